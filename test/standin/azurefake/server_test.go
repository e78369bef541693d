package azurefake

import (
	"net/http"
	"net/url"
	"slices"
	"testing"
)

func TestProxiedRequestIsRefusedAndLogged(t *testing.T) {
	s, err := Start()
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if !slices.Contains(s.Env(), "HTTPS_PROXY="+s.https.URL) {
		t.Fatalf("the stand-in is not the proxy in %q", s.Env())
	}
	// The stand-in is the target too, so that nothing leaves loopback even if this fails.
	client := s.https.Client()
	client.Transport.(*http.Transport).Proxy = func(*http.Request) (*url.URL, error) { return url.Parse(s.https.URL) }
	if response, err := client.Get(s.https.URL); err == nil {
		_ = response.Body.Close()
		t.Error("the request went through")
	}
	if calls := s.Calls(); len(calls) != 1 || calls[0].Method != http.MethodConnect || calls[0].Actions[0] != Stray {
		t.Errorf("got the calls %+v", calls)
	}
}

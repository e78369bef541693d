package azurefake

import (
	"net/http"
	"slices"
	"strings"
)

const (
	tenant    = "00000000-0000-0000-0000-000000000002"
	client    = "00000000-0000-0000-0000-000000000003"
	assertion = "dummy-service-account-assertion"
	bearer    = "dummy-access"
)

func (s *Server) describeAuthority(w http.ResponseWriter, _ *http.Request) {
	base := s.https.URL + "/" + tenant
	ok(map[string]string{
		"issuer":                 base + "/v2.0",
		"authorization_endpoint": base + "/oauth2/v2.0/authorize",
		"token_endpoint":         base + "/oauth2/v2.0/token",
	}).write(w)
}

// signIn takes only a federated assertion, and only for the stand-in's own audience.
func (s *Server) signIn(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, largestBody)
	valid := r.PostFormValue("grant_type") == "client_credentials" && r.PostFormValue("client_id") == client &&
		r.PostFormValue("client_assertion") == assertion && slices.Contains(strings.Fields(r.PostFormValue("scope")), s.https.URL+"/.default")
	answer := ok(struct {
		Type    string `json:"token_type"`
		Value   string `json:"access_token"`
		Seconds int    `json:"expires_in"`
	}{"Bearer", bearer, 3600})
	s.locked(func() {
		if !valid || s.denied[SignIn] {
			answer = jsonReply(http.StatusUnauthorized, map[string]string{
				"error": "invalid_client", "error_description": "AADSTS700213: No matching federated identity record found for presented assertion subject.",
			})
		}
		s.calls = append(s.calls, Call{Actions: []string{SignIn}, Method: r.Method, Path: r.URL.Path, Status: answer.status})
	})
	answer.write(w)
}

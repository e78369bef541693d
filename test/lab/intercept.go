package lab

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Interceptor stands between a program and each write that it sends. It calls
// send, which gives the API server's status, or does not. If it returns a status
// other than zero, the program gets that in place of the API server's answer.
type Interceptor func(write Write, body []byte, send func() int) (status int)

// Intercept rewrites a service account's kubeconfig, so that it leads through a proxy on loopback.
func (c *Cluster) Intercept(kubeconfig string, intercept Interceptor) error {
	target, err := url.Parse(c.server)
	if err != nil {
		return err
	}
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(c.Config))
	if err != nil {
		return err
	}
	pair, err := tls.LoadX509KeyPair(c.path(servingCertFile), c.path(servingKeyFile))
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", loopback+":0")
	if err != nil {
		return fmt.Errorf("starting the proxy for writes: %w", err)
	}
	silent := log.New(io.Discard, "", 0) // Programs are killed in mid-request on purpose.
	upstream := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: transport, FlushInterval: -1, ErrorLog: silent,
	}
	server := &http.Server{
		Handler: interceptWrites(upstream, intercept), ReadHeaderTimeout: time.Minute, ErrorLog: silent,
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{pair}},
	}
	context.AfterFunc(c.running, func() { _ = server.Close() })
	go func() { _ = server.ServeTLS(listener, "", "") }() // It ends only with Close.

	config, err := clientcmd.LoadFromFile(kubeconfig)
	if err != nil {
		return err
	}
	for _, cluster := range config.Clusters {
		cluster.Server = "https://" + listener.Addr().String()
	}
	return clientcmd.WriteToFile(*config, kubeconfig)
}

func interceptWrites(upstream http.Handler, intercept Interceptor) http.HandlerFunc {
	paths := request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}
	return func(response http.ResponseWriter, r *http.Request) {
		info, err := paths.NewRequestInfo(r)
		if err != nil || r.Method == http.MethodGet {
			upstream.ServeHTTP(response, r)
			return
		}
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		write := Write{
			Verb: info.Verb, Resource: info.Resource, Subresource: info.Subresource,
			Namespace: info.Namespace, Name: info.Name, DryRun: r.URL.Query().Has("dryRun"),
		}
		// The answer is held back, so that the program can be killed before it has it.
		answer := httptest.NewRecorder()
		status := intercept(write, body, func() int {
			r.Body = io.NopCloser(bytes.NewReader(body))
			upstream.ServeHTTP(answer, r)
			return answer.Code
		})
		if status != 0 {
			http.Error(response, "the lab has failed this write on purpose", status)
			return
		}
		for key, values := range answer.Header() {
			response.Header()[key] = values
		}
		response.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(response) // The program may be dead by now.
	}
}

package controllers

import (
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/elbowroom/elbowroom/internal/install"
)

// WebhookOptions say where the webhook is served in a cluster, and with which certificate.
type WebhookOptions struct {
	// Address is host:port. Without a host it means every interface.
	Address string
	// CertDir holds a tls.crt and a tls.key that someone else renews.
	CertDir string
	// CertSecret is where the controller keeps a certificate of its own.
	CertSecret string
	// Name is that of the registration and of the Service.
	Name string
}

// server gives the server's options, and the rotator that has to run beside it if there is one.
func (o WebhookOptions) server(live client.Client, namespace string) (webhook.Options, *install.Rotator, error) {
	host, digits, err := net.SplitHostPort(o.Address)
	port, portErr := strconv.ParseUint(digits, 10, 16)
	if err != nil || portErr != nil || port == 0 {
		return webhook.Options{}, nil, fmt.Errorf("--webhook-bind-address: %q is not an address such as :9443", o.Address)
	}
	serving := webhook.Options{Host: host, Port: int(port), CertDir: o.CertDir, TLSOpts: []func(*tls.Config){withoutHTTP2}}
	switch {
	case (o.CertDir == "") == (o.CertSecret == ""):
		return serving, nil, errors.New("the webhook needs either --webhook-cert-secret or --webhook-cert-dir; outside a cluster, use --local")
	case o.CertDir != "":
		return serving, nil, nil
	}
	rotator := &install.Rotator{Client: live, Secret: client.ObjectKey{Namespace: namespace, Name: o.CertSecret}, Name: o.Name}
	serving.TLSOpts = append(serving.TLSOpts, rotator.Serve)
	return serving, rotator, nil
}

// withoutHTTP2 spares a port that any pod can reach the stream floods of that protocol.
func withoutHTTP2(config *tls.Config) { config.NextProtos = []string{"http/1.1"} }

// onlyWith keeps a webhook that has an effect from callers who do not know its secret path. The port authenticates nobody.
func onlyWith(secret func() string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if known := secret(); known == "" || subtle.ConstantTimeCompare([]byte(r.URL.Path), []byte(install.EvictionPath+known)) == 0 {
			http.NotFound(w, r)
			return
		}
		next.ServeHTTP(w, r)
	})
}

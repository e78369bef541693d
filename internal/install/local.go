package install

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"strconv"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
)

const (
	loopback = "127.0.0.1"
	// LocalWebhookName is not the chart's, so that a local run never takes over an installed webhook.
	LocalWebhookName = "elbowroom-local"
	installPatience  = 30 * time.Second
)

// Local is where a controller outside the cluster serves. The API server has to be on the same machine to reach its webhook.
type Local struct {
	MetricsAddress, HealthAddress string
	Webhook                       webhook.Options

	authority []byte
}

// PrepareLocal picks free ports, and makes a certificate that lives only in memory.
func PrepareLocal() (*Local, error) {
	var ports [3]int
	for i := range ports {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(loopback)})
		if err != nil {
			return nil, fmt.Errorf("finding a free port: %w", err)
		}
		// Each stays open until all are picked, so that they differ.
		defer func() { _ = listener.Close() }()
		ports[i] = listener.Addr().(*net.TCPAddr).Port //nolint:errcheck,forcetypeassert // a TCP listener has a TCP address
	}
	chain, key, err := cert.GenerateSelfSignedCertKey(loopback, nil, nil)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, err
	}
	serve := func(config *tls.Config) {
		config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	return &Local{
		MetricsAddress: address(ports[0]),
		HealthAddress:  address(ports[1]),
		Webhook:        webhook.Options{Host: loopback, Port: ports[2], TLSOpts: []func(*tls.Config){serve}},
		authority:      chain,
	}, nil
}

func address(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }

// Install creates or updates the CRD, the namespace, the priority classes with their guard, and the webhook's registration.
func (l *Local) Install(ctx context.Context, c client.Client, namespace string) error {
	if err := installCRD(ctx, c); err != nil {
		return fmt.Errorf("installing the Remediation resource: %w", err)
	}
	if err := installPriorityGuard(ctx, c); err != nil {
		return fmt.Errorf("installing the guard of the PriorityClasses: %w", err)
	}
	objects := []client.Object{&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}}
	for _, class := range PriorityClasses() {
		objects = append(objects, class)
	}
	for _, object := range objects {
		if err := c.Create(ctx, object); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	registration := localRegistration()
	_, err := controllerutil.CreateOrUpdate(ctx, c, registration, func() error {
		at := func(path string) admissionregistrationv1.WebhookClientConfig {
			return admissionregistrationv1.WebhookClientConfig{URL: new("https://" + address(l.Webhook.Port) + path), CABundle: l.authority}
		}
		registration.Webhooks = []admissionregistrationv1.MutatingWebhook{PodWebhook(at(PodPath)), AnnotationWebhook(at(AnnotationPath)), EvictionWebhook(at(""))}
		return nil
	})
	return err
}

// RemoveWebhook takes the registration away on the way out. One that is left behind is harmless, as it fails open.
func (*Local) RemoveWebhook(ctx context.Context, c client.Client) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), installPatience/6)
	defer cancel()
	if err := c.Delete(ctx, localRegistration()); client.IgnoreNotFound(err) != nil {
		log.FromContext(ctx).Error(err, "removing the webhook's registration")
	}
}

func localRegistration() *admissionregistrationv1.MutatingWebhookConfiguration {
	return &admissionregistrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: LocalWebhookName}}
}

func installCRD(ctx context.Context, c client.Client) error {
	wanted, err := CRD()
	if err != nil {
		return err
	}
	crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: wanted.Name}}
	if _, err := controllerutil.CreateOrUpdate(ctx, c, crd, func() error {
		crd.Spec = wanted.Spec
		return nil
	}); err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, installPatience, true, func(ctx context.Context) (bool, error) {
		if err := c.Get(ctx, client.ObjectKeyFromObject(crd), crd); err != nil {
			return false, err
		}
		established := apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established)
		// Discovery follows a moment later.
		return established && c.List(ctx, &v1alpha1.RemediationList{}, client.Limit(1)) == nil, nil
	})
}

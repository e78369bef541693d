package install

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"testing"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
)

const day = 24 * time.Hour

// release is a cluster with the chart's empty Secret and registration, and a clock.
type release struct {
	*testing.T
	client       client.WithWatch
	secret       *corev1.Secret
	registration *admissionregistrationv1.MutatingWebhookConfiguration
	now          time.Time
}

func newRelease(t *testing.T) *release {
	r := &release{
		T: t, now: time.Now(),
		secret: &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "system", Name: "keys"}},
		registration: &admissionregistrationv1.MutatingWebhookConfiguration{
			ObjectMeta: metav1.ObjectMeta{Name: "elbowroom"}, Webhooks: []admissionregistrationv1.MutatingWebhook{{Name: "a"}, {Name: "b"}},
		},
	}
	r.client = fake.NewClientBuilder().WithObjects(r.secret, r.registration).Build()
	return r
}

func (r *release) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *release) replica() *Rotator {
	return &Rotator{Client: r.client, Secret: client.ObjectKeyFromObject(r.secret), Name: r.registration.Name}
}

// turn has a replica take one, and gives what it then serves.
func (r *release) turn(replica *Rotator) *x509.Certificate {
	r.Helper()
	r.must(replica.turn(r.Context(), r.now))
	return r.trusted(replica)
}

// trusted gives what a replica serves, and demands that every webhook trusts it.
func (r *release) trusted(replica *Rotator) *x509.Certificate {
	r.Helper()
	var config tls.Config
	replica.Serve(&config)
	pair, err := config.GetCertificate(nil)
	r.must(err)
	r.must(r.client.Get(r.Context(), client.ObjectKeyFromObject(r.registration), r.registration))
	for _, webhook := range r.registration.Webhooks {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(webhook.ClientConfig.CABundle)
		_, err := pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "elbowroom.system.svc", CurrentTime: r.now})
		r.must(err)
	}
	return pair.Leaf
}

func TestANewCertificateIsTrustedBeforeItIsServed(t *testing.T) {
	r := newRelease(t)
	a, b := r.replica(), r.replica()
	old := r.turn(a)
	for range 3 {
		if r.now = r.now.Add(59 * day); !r.turn(b).Equal(old) || !r.turn(b).Equal(old) { //nolint:staticcheck // a renewal shows at the second turn
			t.Fatal("the certificate was replaced before it was due")
		}
		if r.now = r.now.Add(2 * day); !r.turn(a).Equal(old) || !r.turn(b).Equal(old) {
			t.Fatal("a certificate was served in the turn that published it")
		}
		renewed := r.turn(a)
		if r.trusted(b); renewed.Equal(old) || !r.turn(b).Equal(renewed) {
			t.Fatal("the replicas do not serve one new certificate")
		}
		old = renewed
	}
}

func TestAnUnusableCertificateIsReplacedAtOnce(t *testing.T) {
	write := func(r *release, data keys) {
		r.must(r.client.Get(r.Context(), client.ObjectKeyFromObject(r.secret), r.secret))
		r.secret.Data = data
		r.must(r.client.Update(r.Context(), r.secret))
	}
	for name, spoil := range map[string]func(*release){
		"expired": func(r *release) { r.now = r.now.Add(100 * day) },
		"emptied": func(r *release) { write(r, nil) },
		"garbled": func(r *release) { write(r, keys{corev1.TLSCertKey: []byte("x"), corev1.TLSPrivateKeyKey: []byte("y")}) },
		"for another host": func(r *release) {
			other, err := keys{}.renewed("other.system.svc", r.now)
			r.must(err)
			write(r, other)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRelease(t)
			replica := r.replica()
			old := r.turn(replica)
			if spoil(r); r.turn(replica).Equal(old) {
				t.Error("the old certificate is still served")
			}
		})
	}
}

func TestARegistrationThatComesLateIsFilledIn(t *testing.T) {
	r := newRelease(t)
	replica := r.replica()
	r.must(r.client.Delete(t.Context(), r.registration))
	if err := replica.turn(t.Context(), r.now); !apierrors.IsNotFound(err) || replica.serving.Load() == nil {
		t.Fatalf("got %v, want the registration missed and a certificate served all the same", err)
	}
	r.registration.ResourceVersion = ""
	r.must(r.client.Create(t.Context(), r.registration))
	r.turn(replica)
}

func TestASlowReplicaDoesNotPublishOlderKeys(t *testing.T) {
	r := newRelease(t)
	slow, fast := r.replica(), r.replica()
	slow.Client = interceptor.NewClient(r.client, interceptor.Funcs{
		Patch: func(ctx context.Context, c client.WithWatch, object client.Object, patch client.Patch, options ...client.PatchOption) error {
			r.now = r.now.Add(61 * day)
			r.turn(fast)
			return c.Patch(ctx, object, patch, options...)
		},
	})
	if err := slow.turn(t.Context(), r.now); !apierrors.IsConflict(err) {
		t.Errorf("got %v, want a conflict", err)
	}
	r.trusted(fast)
}

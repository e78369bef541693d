package install

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	rotatorInterval = 10 * time.Second
	rotatorRetry    = 250 * time.Millisecond
)

// Rotator issues the webhook's certificate, renews it, and has the API server trust it. Every replica runs one.
//
// It stands in for cert-controller, which has to list and watch all webhook registrations and the namespace's
// Secrets, and serves only once the kubelet has mounted the Secret. This reads two objects by name, and serves from memory.
type Rotator struct {
	// Client must read from the API server, not from a cache.
	Client client.Client
	// Secret has to exist, and may be empty.
	Secret client.ObjectKey
	// Name is that of the webhook's registration, and of its Service in the Secret's namespace.
	Name string

	serving atomic.Pointer[tls.Certificate]
	// published is the bundle that the registration had at the end of the last turn.
	published []byte
}

// Serve has a TLS server present the current certificate.
func (r *Rotator) Serve(config *tls.Config) {
	config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		if pair := r.serving.Load(); pair != nil {
			return pair, nil
		}
		return nil, errors.New("no certificate has been issued yet")
	}
}

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (*Rotator) NeedLeaderElection() bool { return false }

// Start implements manager.Runnable.
func (r *Rotator) Start(ctx context.Context) error {
	for retry := rotatorRetry; ; {
		pause := rotatorInterval
		if err := r.turn(ctx, time.Now()); err == nil {
			retry = rotatorRetry
		} else {
			// A conflict means that another replica was first.
			if !apierrors.IsConflict(err) && ctx.Err() == nil {
				log.FromContext(ctx).Error(err, "keeping the webhook's certificate")
			}
			pause, retry = retry, min(2*retry, rotatorInterval)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		}
	}
}

func (r *Rotator) turn(ctx context.Context, now time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, installPatience)
	defer cancel()
	// The registration is read first, so that its version stops a replica that holds older keys from publishing them.
	var registration admissionregistrationv1.MutatingWebhookConfiguration
	unregistered := r.Client.Get(ctx, client.ObjectKey{Name: r.Name}, &registration)
	current, err := r.currentKeys(ctx, now)
	if err != nil {
		return err
	}
	pair, err := current.pair()
	if err != nil {
		return err
	}
	// A new certificate waits a turn, for every API server to hear of it, unless the old one is of no more use.
	if old := r.serving.Load(); old == nil || !current.trusts(old) || bytes.Equal(r.published, current.bundle()) {
		r.serving.Store(&pair)
	}
	if unregistered != nil {
		return fmt.Errorf("reading the webhook's registration: %w", unregistered)
	}
	return r.publish(ctx, &registration, current.bundle())
}

// currentKeys reads the Secret, and renews it if that is due.
func (r *Rotator) currentKeys(ctx context.Context, now time.Time) (keys, error) {
	var secret corev1.Secret
	if err := r.Client.Get(ctx, r.Secret, &secret); err != nil {
		return nil, fmt.Errorf("reading Secret %s: %w", r.Secret, err)
	}
	host := r.Name + "." + r.Secret.Namespace + ".svc"
	if !keys(secret.Data).due(host, now) {
		return secret.Data, nil
	}
	renewed, err := keys(secret.Data).renewed(host, now)
	if err != nil {
		return nil, fmt.Errorf("issuing a certificate: %w", err)
	}
	secret.Data = renewed
	if err := r.Client.Update(ctx, &secret); err != nil {
		return nil, fmt.Errorf("writing Secret %s: %w", r.Secret, err)
	}
	log.FromContext(ctx).Info("issued the webhook's certificate", "host", host, "expires", now.Add(certificateLife))
	return renewed, nil
}

func (r *Rotator) publish(ctx context.Context, registration *admissionregistrationv1.MutatingWebhookConfiguration, bundle []byte) error {
	before, stale := registration.DeepCopy(), false
	for i := range registration.Webhooks {
		target := &registration.Webhooks[i].ClientConfig
		stale = stale || !bytes.Equal(target.CABundle, bundle)
		target.CABundle = bundle
	}
	if stale {
		// A strategic patch touches caBundle alone, and leaves the other fields to Helm or Argo CD.
		if err := r.Client.Patch(ctx, registration, client.StrategicMergeFrom(before, client.MergeFromWithOptimisticLock{})); err != nil {
			return fmt.Errorf("having the API server trust the certificate: %w", err)
		}
	}
	r.published = bundle
	return nil
}

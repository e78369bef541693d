package install

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	certificateLife = 90 * 24 * time.Hour
	// clockSkew dates a certificate back, for an API server whose clock is behind.
	clockSkew = time.Hour
	// previousKey holds the certificate that tls.crt replaced, which a replica may still be serving.
	previousKey = "previous.crt"
)

// keys are the content of the webhook's Secret. Each certificate signs itself, so there is no authority's key to guard.
type keys map[string][]byte

func (k keys) pair() (tls.Certificate, error) {
	return tls.X509KeyPair(k[corev1.TLSCertKey], k[corev1.TLSPrivateKeyKey])
}

// bundle is what the API server has to trust.
func (k keys) bundle() []byte {
	if _, err := cert.ParseCertsPEM(k[previousKey]); err != nil {
		return k[corev1.TLSCertKey]
	}
	return slices.Concat(k[corev1.TLSCertKey], k[previousKey])
}

func (k keys) trusts(pair *tls.Certificate) bool {
	trusted, _ := cert.ParseCertsPEM(k.bundle()) // what does not parse trusts nothing
	return slices.ContainsFunc(trusted, func(c *x509.Certificate) bool { return bytes.Equal(c.Raw, pair.Leaf.Raw) })
}

// due reports whether the certificate is unusable, or in the last third of its life.
func (k keys) due(host string, now time.Time) bool {
	pair, err := k.pair()
	if err != nil {
		return true
	}
	leaf := pair.Leaf
	return leaf.VerifyHostname(host) != nil || leaf.NotAfter.Sub(now) < leaf.NotAfter.Sub(leaf.NotBefore)/3
}

// renewed gives a new certificate and key, and keeps the old certificate while that is valid.
func (k keys) renewed(host string, now time.Time) (keys, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "elbowroom-webhook"}, DNSNames: []string{host},
		NotBefore: now.Add(-clockSkew), NotAfter: now.Add(certificateLife),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	next := keys{corev1.TLSCertKey: pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: der})}
	if old, err := k.pair(); err == nil && now.Before(old.Leaf.NotAfter) {
		next[previousKey] = k[corev1.TLSCertKey]
	}
	next[corev1.TLSPrivateKeyKey], err = keyutil.MarshalPrivateKeyToPEM(key)
	return next, err
}

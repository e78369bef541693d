package main

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"io"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// The Dockerfile has the same.
const (
	// imageUser is a number, so that the kubelet can check runAsNonRoot.
	imageUser  = "65532:65532"
	entrypoint = "/elbowroom-controller"
	rootsFile  = "etc/ssl/certs/ca-certificates.crt"
)

func (r *release) imageTag() (name.Tag, error) { return name.NewTag(r.repository + ":" + r.version) }

// writeImage writes the format of `docker save`.
func (r *release) writeImage(p platform, plugin, license []byte) error {
	controller, err := r.compile("elbowroom-controller", p)
	if err != nil {
		return err
	}
	image, err := r.image(p, []file{
		{"LICENSE", document, license},
		{"elbowroom", executable, plugin},
		{"elbowroom-controller", executable, controller},
		{"etc/", executable, nil},
		{"etc/ssl/", executable, nil},
		{"etc/ssl/certs/", executable, nil},
		{rootsFile, document, roots()},
	})
	if err != nil {
		return err
	}
	tag, err := r.imageTag()
	if err != nil {
		return err
	}
	var saved bytes.Buffer
	if err := tarball.Write(tag, image, &saved); err != nil {
		return err
	}
	return r.save(fmt.Sprintf("elbowroom-image_%s_%s_%s.tar", r.version, p.os, p.arch), saved.Bytes())
}

func (r *release) image(p platform, files []file) (v1.Image, error) {
	packed, err := tarGz(files)
	if err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed)), nil })
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: p.os, Architecture: p.arch, Created: v1.Time{Time: epoch}, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{User: imageUser, Entrypoint: []string{entrypoint}, Labels: map[string]string{
			"org.opencontainers.image.title":    "elbowroom",
			"org.opencontainers.image.version":  r.version,
			"org.opencontainers.image.licenses": "Apache-2.0",
		}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

// roots are Mozilla's, as go.mod pins them. The build machine's bundle would differ from one machine to the next,
// and may hold a private CA.
func roots() []byte {
	var all []byte
	for root := range bundle.Roots() {
		// A PEM file cannot say that a root is trusted only in part.
		if root.Constraint == nil {
			all = append(all, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return all
}

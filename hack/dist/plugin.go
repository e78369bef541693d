package main

import (
	"fmt"
	"strings"
)

func (p platform) pluginBinary() string {
	if p.os == "windows" {
		return "kubectl-elbowroom.exe"
	}
	return "kubectl-elbowroom"
}

func (r *release) pluginArchive(p platform) string {
	name := fmt.Sprintf("kubectl-elbowroom_%s_%s_%s", r.version, p.os, p.arch)
	if p.os == "windows" {
		return name + ".zip"
	}
	return name + ".tar.gz"
}

func (r *release) writePlugin(p platform, plugin, license []byte) error {
	pack := tarGz
	if p.os == "windows" {
		pack = zipped
	}
	archive, err := pack([]file{{"LICENSE", document, license}, {p.pluginBinary(), executable, plugin}})
	if err != nil {
		return err
	}
	return r.save(r.pluginArchive(p), archive)
}

const (
	krewHead = `apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: elbowroom
spec:
  version: %s
  shortDescription: Explain stuck and badly placed pods
  description: |
    Finds pods that are stuck or badly placed, says why in numbers, and prints
    the lasting fix. It shows what the loss of a node, a zone or a spot pool
    would leave of each workload.
  caveats: |
    Only "kubectl elbowroom fix" needs the Elbowroom controller in the cluster.
  platforms:
`
	krewPlatform = `  - selector:
      matchLabels:
        os: %s
        arch: %s
    uri: %q
    sha256: %q
    bin: %s
`
)

// writeKrewManifest names the file after the plugin, as krew's index demands.
func (r *release) writeKrewManifest() error {
	manifest := fmt.Appendf(nil, krewHead, r.version)
	for _, p := range r.platforms {
		archive := r.pluginArchive(p)
		uri := archive
		if r.baseURL != "" {
			uri = strings.TrimSuffix(r.baseURL, "/") + "/" + archive
		}
		manifest = fmt.Appendf(manifest, krewPlatform, p.os, p.arch, uri, r.digests[archive], p.pluginBinary())
	}
	return r.save("elbowroom.yaml", manifest)
}

package cli

import (
	"strings"
	"testing"
)

const hugeManifest = `apiVersion: apps/v1
kind: Deployment
metadata: {name: huge}
spec:
  selector: {matchLabels: {app: huge}}
  template:
    metadata: {labels: {app: huge}}
    spec:
      containers:
      - {name: main, image: huge, resources: {requests: {cpu: "64"}}}
`

func TestDiagnoseWithAManifest(t *testing.T) {
	h := newHarness(t)
	h.stdin = hugeManifest
	h.run("diagnose", "--with", "-").want(1, "Deployment/huge in shop", "PodTooLarge", "if the manifest is applied")
	h.run("diagnose", "--with", "-", "-f", h.file("saved.json", h.saved())).want(1, "Deployment/huge in default")
	h.run("diagnose", "--with", "-", "deploy/huge").want(1, "PodTooLarge")
	h.run("diagnose", "--with", "-", "deploy/cart").want(0, "!PodTooLarge")
	h.run("diagnose", "--with", "-", "deploy/hgue").want(2, "is not in the manifest")

	// The context's namespace must not hide an object that names another.
	h.stdin = strings.Replace(hugeManifest, "{name: huge}", "{name: huge, namespace: new}", 1)
	h.run("diagnose", "--with", "-").want(1, "Deployment/huge in new", "judged as a first install")

	h.run("diagnose", "--with", "-", "-f", "-").want(2, "only one of -f and --with")
	h.stdin = ""
	h.run("diagnose", "--with", "-").want(2, "standard input")
}

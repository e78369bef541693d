// Package chart renders the Helm chart with the lab's Helm, and runs it on the lab. Its tests check what needs no cluster.
package chart

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/elbowroom/elbowroom/test/lab"
)

// Dir is the chart, as seen from a package in the test folder. A program that runs elsewhere sets it.
var Dir = "../../charts/elbowroom"

const (
	// Release is also the name of most of the chart's objects.
	Release = "elbowroom"
	// Namespace is the release's.
	Namespace = "elbowroom-system"
	// User is the controller's ServiceAccount, as the API server names it.
	User = "system:serviceaccount:" + Namespace + ":" + Release
	// Repository is never pulled from.
	Repository = "example.invalid/elbowroom"
)

// Args completes a helm command that takes a release and a chart. Later flags override earlier ones.
func Args(command string, flags ...string) []string {
	return append([]string{command, Release, Dir, "--namespace", Namespace, "--set", "image.repository=" + Repository}, flags...)
}

// Objects are a rendered chart, in the order in which Helm installs them.
type Objects []*unstructured.Unstructured

// Render runs helm template.
func Render(ctx context.Context, flags ...string) (Objects, error) {
	manifest, err := lab.Helm(ctx, Args("template", flags...)...)
	if err != nil {
		return nil, err
	}
	var objects Objects
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifest)); ; {
		var object *unstructured.Unstructured
		switch err := decoder.Decode(&object); {
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil:
			return nil, fmt.Errorf("reading the rendered chart: %w", err)
		case object != nil:
			objects = append(objects, object)
		}
	}
}

// Find gives an object, or nil.
func (o Objects) Find(kind, name string) *unstructured.Unstructured {
	if i := slices.IndexFunc(o, func(u *unstructured.Unstructured) bool { return u.GetKind() == kind && u.GetName() == name }); i >= 0 {
		return o[i]
	}
	return nil
}

// Get reads an object into its type. A field that the type lacks is an error.
func (o Objects) Get(kind, name string, into runtime.Object) error {
	object := o.Find(kind, name)
	if object == nil {
		return fmt.Errorf("the chart has no %s %s", kind, name)
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(object.Object, into, true)
}

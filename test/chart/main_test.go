package chart_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/elbowroom/elbowroom/test/chart"
	"github.com/elbowroom/elbowroom/test/lab"
)

func TestMain(m *testing.M) {
	flag.Parse()
	if testing.Short() {
		fmt.Println("SKIPPED: the chart's tests build Helm, and do not run with -short")
		return
	}
	if _, err := lab.HelmProgram(context.Background(), os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path ...string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return content
}

// valuesFlag writes a values file, and gives the flag that names it.
func valuesFlag(t *testing.T, values string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "values.yaml")
	must(t, os.WriteFile(path, []byte(values), 0o600))
	return "--values=" + path
}

func render(t *testing.T, values string) chart.Objects {
	t.Helper()
	objects, err := chart.Render(t.Context(), valuesFlag(t, values))
	must(t, err)
	return objects
}

func get[T any, P interface {
	*T
	runtime.Object
}](t *testing.T, objects chart.Objects, kind, name string) P {
	t.Helper()
	object := P(new(T))
	must(t, objects.Get(kind, name, object))
	return object
}

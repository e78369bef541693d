package collect

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	nodeYAML = "apiVersion: v1\nkind: Node\nmetadata:\n  name: a\n"
	podYAML  = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: p\nspec:\n  containers:\n  - name: c\n"
	nodeJSON = `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}}`
	podJSON  = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": {"containers": [{"name": "c"}]}}`
)

// asItems indents documents as the items of a list.
func asItems(documents ...string) string {
	var items strings.Builder
	for _, doc := range documents {
		items.WriteString("- " + strings.ReplaceAll(strings.TrimSuffix(doc, "\n"), "\n", "\n  ") + "\n")
	}
	return items.String()
}

// kubectlList has its keys in kubectl's order: the kind comes after the items.
func kubectlList(kind string, documents ...string) string {
	return "apiVersion: v1\nitems:\n" + asItems(documents...) + "kind: " + kind + "\nmetadata:\n  resourceVersion: \"\"\n"
}

func fromText(text string) (*Inventory, error) {
	return FromFiles([]string{"-"}, strings.NewReader(text))
}

func mustRead(t testing.TB, text string) *Inventory {
	t.Helper()
	inv, err := fromText(text)
	if err != nil {
		t.Fatal(err)
	}
	return inv
}

func testdata(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func saved(t testing.TB, inv *Inventory, format Format) string {
	t.Helper()
	var out bytes.Buffer
	if err := inv.Save(&out, format); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// folderWith writes files, by their relative paths, into a new folder.
func folderWith(t *testing.T, files map[string]string) string {
	t.Helper()
	folder := t.TempDir()
	for name, text := range files {
		path := filepath.Join(folder, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

// contents names an inventory's objects, such as "Node/a Pod/default/p".
func contents(inv *Inventory) string {
	var names []string
	for _, k := range kinds {
		for _, obj := range k.get(inv) {
			names = append(names, strings.ReplaceAll(k.Kind+"/"+obj.GetNamespace()+"/"+obj.GetName(), "//", "/"))
		}
	}
	return strings.Join(names, " ")
}

func wantEqual[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !equality.Semantic.DeepEqual(got, want) {
		t.Errorf("%s differs (-want +got):\n%s", what, cmp.Diff(want, got))
	}
}

func wantSameInventory(t testing.TB, got, want *Inventory) {
	t.Helper()
	wantEqual(t, "the time", got.Now.String(), want.Now.String())
	wantEqual(t, "the version", got.Version, want.Version)
	wantEqual(t, "the gaps", got.Gaps, want.Gaps)
	for _, k := range kinds {
		wantEqual(t, k.resource, k.get(got), k.get(want))
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v\nwant one with %q", err, want)
	}
}

func quantity(text string) resource.Quantity { return resource.MustParse(text) }

package imports

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

// part gives a package's place in the module, down to a controller or a provider, or is empty for another module's.
func part(path string) string {
	rest, ours := strings.CutPrefix(path, module)
	folders := strings.Split(rest, "/")
	switch {
	case !ours:
		return ""
	case len(folders) > 1 && (folders[0] == "controllers" || folders[0] == "providers"):
		return folders[0] + "/" + folders[1]
	default:
		return folders[0]
	}
}

// mayImport is the table of docs/architecture.md.
func mayImport(from, to string) bool {
	switch {
	case to == "" || to == from || to == "api" || from == "test":
		return true
	case from == "api" || under(to, "cmd", "test", "hack"):
		return false
	case to == "controllers" || under(to, "providers/aws", "providers/azure"):
		return from == "cmd"
	case under(to, "controllers"):
		return from == "controllers"
	case under(from, "providers") && under(to, "providers"):
		return to == "providers/instancetype"
	default:
		return true
	}
}

func TestEachPackageImportsOnlyWhatItsPlaceAllows(t *testing.T) {
	top := map[string]bool{}
	for _, p := range load(t, module+"...") {
		from := part(p.ImportPath)
		if from == "" {
			continue
		}
		top[strings.Split(from, "/")[0]] = true
		for _, imported := range p.Imports {
			if !mayImport(from, part(imported)) {
				t.Errorf("%s imports %s", p.ImportPath, imported)
			}
		}
	}
	if got, want := strings.Join(slices.Sorted(maps.Keys(top)), " "), "api cmd controllers hack internal providers test"; got != want {
		t.Errorf("the folders with code are %q, want %q", got, want)
	}
}

func TestTheRulesForbidSomething(t *testing.T) {
	for from, to := range map[string]string{
		"internal/install": "controllers/admission/scope", "controllers/detection": "controllers/capacity", "providers/karpenter": "controllers",
		"controllers/remediation": "providers/aws", "providers/aws": "providers/karpenter", "internal/plan": "test/fixture", "api/v1alpha1": "internal/marks",
	} {
		if mayImport(part(module+from), part(module+to)) {
			t.Errorf("%s may import %s", from, to)
		}
	}
}

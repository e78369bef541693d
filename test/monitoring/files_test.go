package monitoring

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"sigs.k8s.io/yaml"
)

const (
	chart     = "../../charts/elbowroom"
	rulesFile = chart + "/files/alerts.yaml"
	ruleTests = "testdata/alerts_test.yaml"
)

type rule struct {
	Alert, Expr, For    string
	Labels, Annotations map[string]string
}

type ruleGroups struct{ Groups []struct{ Rules []rule } }

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func decode[T any](t *testing.T, document string) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(document), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func (g ruleGroups) rules() (all []rule) {
	for _, group := range g.Groups {
		all = append(all, group.Rules...)
	}
	return all
}

func alerts(t *testing.T) []rule {
	t.Helper()
	all := decode[ruleGroups](t, read(t, rulesFile)).rules()
	if len(all) == 0 {
		t.Fatal("there are no rules")
	}
	return all
}

// panelQueries gives the dashboard's queries, and apart from them those of its variables, which are not PromQL.
func panelQueries(t *testing.T) (panels, variables []string) {
	t.Helper()
	dashboard := decode[struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
		Templating struct {
			List []struct{ Type, Query string }
		}
	}](t, read(t, chart+"/files/dashboard.json"))
	for _, panel := range dashboard.Panels {
		if len(panel.Targets) == 0 {
			t.Errorf("the panel %q has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			panels = append(panels, target.Expr)
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			variables = append(variables, variable.Query)
		}
	}
	return panels, variables
}

// run skips the test if the program is not installed.
func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		fmt.Printf("SKIPPED: %s needs %s on PATH\n", t.Name(), program)
		t.Skip(err)
	}
	command := exec.CommandContext(t.Context(), program, args...)
	command.Env = []string{"HOME=" + t.TempDir()}
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, output)
	}
	return string(output)
}

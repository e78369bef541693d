package monitoring

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/metrics"
)

var (
	metricName = regexp.MustCompile(`elbowroom_\w+`)
	// notNames are strings, ranges, functions, and the keywords in use. Any other word is a metric or a label.
	notNames = regexp.MustCompile(`"[^"]*"|\[[^\]]*\]|\w+\s*(by\s*)?\(|\b(or|unless)\b`)
	word     = regexp.MustCompile(`\b[a-zA-Z_]\w*`)
	reasons  = regexp.MustCompile(`reason=~?"([^"]*)"`)
)

func TestEveryQueryNamesMetricsLabelsAndReasonsThatExist(t *testing.T) {
	labels := map[string][]string{}
	for _, d := range metrics.Definitions() {
		if d.Type == "histogram" {
			labels[d.Name+"_bucket"], labels[d.Name+"_sum"], labels[d.Name+"_count"] = append([]string{"le"}, d.Labels...), d.Labels, d.Labels
		} else {
			labels[d.Name] = d.Labels
		}
	}
	panels, variables := panelQueries(t)
	queries := slices.Concat(panels, variables)
	for _, alert := range alerts(t) {
		queries = append(queries, alert.Expr)
	}
	for _, query := range queries {
		known := []string{"__name__"}
		for _, name := range metricName.FindAllString(query, -1) {
			if _, exists := labels[name]; !exists {
				t.Errorf("there is no metric %s: %s", name, query)
			}
			known = append(append(known, name), labels[name]...)
		}
		if len(known) == 1 {
			t.Errorf("no metric is named: %s", query)
		}
		for _, name := range word.FindAllString(notNames.ReplaceAllString(query, " "), -1) {
			if !slices.Contains(known, name) {
				t.Errorf("%s is neither a metric nor one of its labels: %s", name, query)
			}
		}
		for _, match := range reasons.FindAllStringSubmatch(query, -1) {
			for reason := range strings.SplitSeq(match[1], "|") {
				if !slices.Contains(v1alpha1.Reasons(), v1alpha1.Reason(reason)) {
					t.Errorf("there is no reason %s: %s", reason, query)
				}
			}
		}
	}
}

func TestNoLabelClashesWithATargets(t *testing.T) {
	for _, d := range metrics.Definitions() {
		for _, label := range strings.Fields("job instance namespace pod service endpoint container node cluster") {
			if slices.Contains(d.Labels, label) {
				t.Errorf("%s has the label %s", d.Name, label)
			}
		}
	}
}

func TestTheDashboardsQueriesParse(t *testing.T) {
	rules := "groups:\n- name: dashboard\n  rules:\n"
	panels, _ := panelQueries(t)
	for i, query := range panels {
		rules += fmt.Sprintf("  - {record: query%d, expr: %q}\n", i, strings.ReplaceAll(query, "$__rate_interval", "5m"))
	}
	path := filepath.Join(t.TempDir(), "rules.yaml")
	if err := os.WriteFile(path, []byte(rules), 0o600); err != nil {
		t.Fatal(err)
	}
	run(t, "promtool", "check", "rules", path)
}

func TestEachAlertPassesAUnitTestInWhichItFires(t *testing.T) {
	for _, alert := range alerts(t) {
		if !regexp.MustCompile(`alertname: ` + alert.Alert + `\s+eval_time: \w+\s+exp_alerts:\s+- `).MatchString(read(t, ruleTests)) {
			t.Errorf("%s fires in no test of %s", alert.Alert, ruleTests)
		}
	}
	run(t, "promtool", "check", "rules", rulesFile)
	run(t, "promtool", "test", "rules", ruleTests)
}

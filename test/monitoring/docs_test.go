package monitoring

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/elbowroom/elbowroom/internal/metrics"
)

func TestTheMetricsPageHasARowForEachMetric(t *testing.T) {
	var want []string
	for _, d := range metrics.Definitions() {
		var labels []string
		for _, label := range d.Labels {
			labels = append(labels, "`"+label+"`")
		}
		want = append(want, fmt.Sprintf("| `%s` | %s | %s | %s |", d.Name, d.Type, strings.Join(labels, ", "), d.Help))
	}
	got := regexp.MustCompile("(?m)^\\| `elbowroom_.*$").FindAllString(read(t, "../../docs/metrics.md"), -1)
	for _, row := range want {
		if !slices.Contains(got, row) {
			t.Errorf("docs/metrics.md lacks:\n%s", row)
		}
	}
	for _, row := range got {
		if !slices.Contains(want, row) {
			t.Errorf("docs/metrics.md should not have:\n%s", row)
		}
	}
}

func TestEachAlertHasARunbook(t *testing.T) {
	page := read(t, "../../docs/alerts.md")
	var want []string
	for _, alert := range alerts(t) {
		want = append(want, "## "+alert.Alert)
		row := fmt.Sprintf("| [%s](#%s) | %s | %s |", alert.Alert, strings.ToLower(alert.Alert), alert.Labels["severity"], alert.For)
		if !strings.Contains(page, row) {
			t.Errorf("docs/alerts.md lacks a row that begins:\n%s", row)
		}
	}
	if got := regexp.MustCompile(`(?m)^## Elbowroom\w+$`).FindAllString(page, -1); !slices.Equal(got, want) {
		t.Errorf("docs/alerts.md has the headings %q, want %q", got, want)
	}
}

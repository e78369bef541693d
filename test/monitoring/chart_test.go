package monitoring

import (
	"reflect"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/test/lab"
)

// render gives one template's output, with all monitoring enabled.
func render(t *testing.T, template string, values ...string) string {
	t.Helper()
	if testing.Short() {
		t.Skip("SKIPPED: Helm is not built with -short")
	}
	values = append(values, "image.repository=elbowroom")
	for _, part := range []string{"serviceMonitor", "prometheusRule", "dashboard"} {
		values = append(values, "monitoring."+part+".enabled=true", "monitoring."+part+".labels.release=stack")
	}
	output, err := lab.Helm(t.Context(), "template", "elbowroom", chart, "--namespace", "elbowroom-system", "--kube-version", "1.33.0",
		"--show-only", "templates/"+template, "--set", strings.Join(values, ","))
	if err != nil {
		t.Fatal(err)
	}
	return output
}

func TestThePrometheusRuleHasTheTestedRulesAndLinksToTheirRunbooks(t *testing.T) {
	rendered := func(values ...string) []rule {
		return decode[struct{ Spec ruleGroups }](t, render(t, "monitoring/prometheusrule.yaml", values...)).Spec.rules()
	}
	want := alerts(t)
	if got := rendered(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
	for _, alert := range want {
		alert.Annotations["runbook_url"] = "https://example.com/alerts#" + strings.ToLower(alert.Alert)
	}
	if got := rendered("monitoring.prometheusRule.runbookURL=https://example.com/alerts"); !reflect.DeepEqual(got, want) {
		t.Errorf("with runbookURL: got %v", got)
	}
}

func TestTheServiceMonitorSelectsTheServicesMetricsPort(t *testing.T) {
	monitor := decode[struct {
		Metadata metav1.ObjectMeta
		Spec     struct {
			Selector  metav1.LabelSelector
			Endpoints []struct{ Port, Scheme, BearerTokenFile string }
		}
	}](t, render(t, "monitoring/servicemonitor.yaml"))
	output := render(t, "service.yaml")
	service := decode[struct{ Metadata metav1.ObjectMeta }](t, output)
	for key, value := range monitor.Spec.Selector.MatchLabels {
		if service.Metadata.Labels[key] != value {
			t.Errorf("the Service lacks the label %s=%s", key, value)
		}
	}
	if endpoint := monitor.Spec.Endpoints[0]; endpoint.Scheme != "https" || endpoint.BearerTokenFile == "" {
		t.Errorf("the controller would refuse a scrape of %+v", endpoint)
	}
	if !strings.Contains(output, "name: "+monitor.Spec.Endpoints[0].Port) || monitor.Metadata.Labels["release"] != "stack" {
		t.Errorf("got %+v for the Service\n%s", monitor, output)
	}
}

func TestTheConfigMapHoldsTheDashboard(t *testing.T) {
	configMap := decode[struct {
		Metadata metav1.ObjectMeta
		Data     map[string]string
	}](t, render(t, "monitoring/dashboard.yaml"))
	if configMap.Data["elbowroom.json"] != read(t, chart+"/files/dashboard.json") || configMap.Metadata.Labels["grafana_dashboard"] != "1" {
		t.Errorf("got %+v", configMap)
	}
}

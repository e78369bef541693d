package policy_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// annotations turns "repair=true" into a map.
func annotations(text string) map[string]string {
	key, value, ok := strings.Cut(text, "=")
	if !ok {
		return nil
	}
	return map[string]string{"elbowroom.dev/" + key: value}
}

func read(t *testing.T, configuration, kind, template, workload, namespace string) (policy.Policy, *snapshot.Workload, policy.WorkloadPolicy) {
	t.Helper()
	parsed, err := config.Parse([]byte(configuration))
	if err != nil {
		t.Fatal(err)
	}
	p := policy.New(parsed)
	w := &snapshot.Workload{
		Reference: v1alpha1.Reference{Kind: kind, Namespace: "team-a", Name: "web"},
		Meta:      &metav1.ObjectMeta{Annotations: annotations(workload)},
		Template:  &corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Annotations: annotations(template)}},
	}
	return p, w, p.ForWorkload(w, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "team-a", Annotations: annotations(namespace)}})
}

func TestWhoConsents(t *testing.T) {
	for _, test := range []struct {
		config, kind, template, workload, namespace string
		requested                                   bool
		withheld                                    string
	}{
		{withheld: "annotate Deployment/web"},
		{workload: "repair= True,"},
		{workload: "spread=zone"},
		{namespace: "min-on-demand=1"},
		{namespace: "spread=zone", workload: "spread=none", withheld: "annotate"},
		{config: "defaultSpread: zone", withheld: "annotate"},
		{config: "mode: all"},
		{config: "mode: all", namespace: "repair=false", withheld: "remove the annotation"},
		{namespace: "repair=false", workload: "spread=zone", withheld: "remove the annotation"},
		{namespace: "repair=false", workload: "repair=true"},
		{workload: "repair=false", template: "repair=true", withheld: "remove the annotation"},
		{config: "mode: all", workload: "repair=no", withheld: "remove the annotation"},
		{config: "mode: observe", workload: "repair=true", withheld: "set mode"},
		{config: "paused: true", workload: "repair=true", withheld: "paused"},
		{config: "excludedNamespaces: [team-*]", workload: "repair=true", withheld: "excludedNamespaces"},
		{requested: true},
		{config: "allowRequests: false", requested: true, withheld: "annotate"},
		{workload: "repair=false", requested: true, withheld: "remove the annotation"},
		{config: "mode: all", kind: "DaemonSet", workload: "repair=true", requested: true, withheld: "daemonSets.namespaces"},
		{config: "daemonSets: {namespaces: [team-a]}", kind: "DaemonSet"},
	} {
		if test.kind == "" {
			test.kind = "Deployment"
		}
		p, w, asked := read(t, test.config, test.kind, test.template, test.workload, test.namespace)
		if got := p.DeniedBy(w, asked, test.requested); !strings.Contains(got, test.withheld) || test.withheld == "" && got != "" {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

func TestTheNearestSpreadWins(t *testing.T) {
	_, _, asked := read(t, "defaultSpread: node", "Deployment", "spread= Zone , INSTANCE-TYPE = 3, example.com/Rack,", "spread=spot-pool", "spread=node")
	want := []policy.Spread{{Key: topology.Zone, Most: 10}, {Key: topology.InstanceType, Count: 3, Most: 10}, {Key: "example.com/Rack", Most: 10}}
	if !slices.Equal(asked.Spread, want) || len(asked.Mistakes) > 0 {
		t.Errorf("got %+v, want %+v", asked, want)
	}
}

func TestAMistakeNamesTheAnnotationThePartAndTheForms(t *testing.T) {
	for written, want := range map[string][]string{
		"spread=zone, node=two":     {"elbowroom.dev/spread on the Deployment", `"node=two"`, "KEY=NUMBER"},
		"spread=zone node":          {`"zone node"`, "separated by commas"},
		"spread=zone,zone=2":        {"a second time"},
		"spread=zone=0":             {"1 or more"},
		"min-on-demand=120%":        {`"120%"`, "percentage"},
		"allow-downtime=yes":        {`"yes"`, `"true" or "false"`},
		"ignore=SpotConcentration;": {`"SpotConcentration;"`, "ReplicasClumped"},
		"spred=zone":                {"elbowroom.dev/spred", "no such annotation"}, //nolint:misspell // on purpose
	} {
		_, _, asked := read(t, "", "Deployment", "", written, "")
		for _, part := range want {
			if len(asked.Mistakes) != 1 || !strings.Contains(asked.Mistakes[0], part) || asked.OptedIn {
				t.Errorf("%s: got %+v, want %s", written, asked, part)
			}
		}
	}
}

func TestAShareRoundsUp(t *testing.T) {
	for written, want := range map[string]int{"25%": 2, " 1 ,": 1, "9": 5, "0%": 0} { //nolint:gocritic // the spaces are the point
		if _, _, asked := read(t, "", "Deployment", "", "min-on-demand="+written, ""); asked.MinOnDemand.Of(5) != want {
			t.Errorf("%q of 5: got %d, want %d", written, asked.MinOnDemand.Of(5), want)
		}
	}
}

func FuzzParseSpread(f *testing.F) {
	f.Add("zone, instance-type=2,")
	f.Fuzz(func(t *testing.T, text string) {
		spreads, err := policy.ParseSpread(text)
		if slices.ContainsFunc(spreads, func(s policy.Spread) bool { return err != nil || s.Key == "" || s.Count < 0 }) {
			t.Errorf("got %v, %v", spreads, err)
		}
	})
}

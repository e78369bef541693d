package surge_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/surge"
	"github.com/elbowroom/elbowroom/test/fixture"
)

func policyOf(t *testing.T, configuration string) policy.Policy {
	t.Helper()
	parsed, err := config.Parse([]byte(configuration))
	if err != nil {
		t.Fatal(err)
	}
	return policy.New(parsed)
}

func TestWhoseEvictionsWait(t *testing.T) {
	const atRisk, all = "surge: {workloads: atRisk}", "surge: {workloads: all}"
	asks, declines := fixture.Annotation(v1alpha1.AnnotationSurge, "true"), fixture.Annotation(v1alpha1.AnnotationSurge, "false")
	type cluster = *fixture.Cluster
	web := func(options ...fixture.Option) func(cluster) {
		return func(c cluster) { c.Deployment("web", options...).On("a") }
	}
	for name, test := range map[string]struct {
		configuration string
		build         func(cluster)
		want          bool
	}{
		"annotated":              {"", web(asks), true},
		"no mode turns it on":    {"mode: all", web(), false},
		"observing":              {"mode: observe", web(asks), false},
		"paused":                 {"paused: true", web(asks), false},
		"excluded":               {"excludedNamespaces: [default]", web(asks), false},
		"declined":               {all, web(declines), false},
		"a slip asks for none":   {all, web(fixture.Annotation(v1alpha1.AnnotationSurge, "flase")), false},
		"opted out":              {"", web(asks, fixture.Annotation(v1alpha1.AnnotationRepair, "false")), false},
		"marked":                 {"", web(asks, fixture.Annotation(marks.DoNotDisrupt, "true")), false},
		"Recreate":               {all, func(c cluster) { c.Deployment("web").Recreate().On("a") }, false},
		"a StatefulSet":          {all, func(c cluster) { c.StatefulSet("web").On("a") }, false},
		"not Ready":              {all, func(c cluster) { fixture.Unready(c.Deployment("web").On("a").Pods[0]) }, false},
		"any replica":            {all, func(c cluster) { c.Deployment("web").On("a", "b") }, true},
		"the last":               {atRisk, web(), true},
		"one stays":              {atRisk, func(c cluster) { c.Deployment("web").On("a", "b") }, false},
		"both on the node":       {atRisk, func(c cluster) { c.Deployment("web").On("a", "a") }, true},
		"the other is drained":   {atRisk, func(c cluster) { c.Deployment("web").On("a", "cordoned") }, true},
		"the other is down":      {atRisk, func(c cluster) { fixture.Unready(c.Deployment("web").On("a", "b").Pods[1]) }, true},
		"a budget that has room": {atRisk, func(c cluster) { c.Deployment("web").On("a", "b"); c.Budget("web", 1) }, false},
		"one that never has":     {atRisk, func(c cluster) { c.Deployment("web").On("a", "b"); c.Budget("web", 2) }, true},
	} {
		c := fixture.New()
		c.Nodes("a", "b")
		c.Node(fixture.Node{Name: "cordoned", Cordoned: true})
		test.build(c)
		s := c.Snapshot()
		if got := surge.Applies(fit.New(s), policyOf(t, test.configuration), s.Node("a").Pods[0]); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestAWaitLeavesAPodItsGracePeriod(t *testing.T) {
	notice := corev1.NodeCondition{Type: "VMEventScheduled", Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(fixture.Now)}
	for name, test := range map[string]struct {
		node      fixture.Node
		condition corev1.NodeCondition
		deadline  time.Duration
		want      time.Duration
	}{
		"no deadline":          {want: 5 * time.Minute},
		"a far one":            {deadline: time.Hour, want: 5 * time.Minute},
		"a near one":           {deadline: 2 * time.Minute, want: 75 * time.Second},
		"the handler's taint":  {node: fixture.Node{Taints: []corev1.Taint{fixture.Taint("aws-node-termination-handler/spot-itn")}}, want: 75 * time.Second},
		"Azure's spot notice":  {node: fixture.Node{Spot: true}, condition: notice, want: -15 * time.Second},
		"Azure's other events": {condition: notice, want: 5 * time.Minute},
	} {
		c := fixture.New()
		test.node.Name = "a"
		node := c.Node(test.node)
		node.Status.Conditions = append(node.Status.Conditions, test.condition)
		if c.Deployment("web").On("a"); test.deadline > 0 {
			c.Capacity.Deadlines = map[string]time.Time{"a": fixture.Now.Add(test.deadline)}
		}
		s := c.Snapshot()
		if got := surge.Until(s, policyOf(t, ""), s.Pods[0], marks.Want{At: fixture.Now}).Sub(fixture.Now); got != test.want {
			t.Errorf("%s: it ends after %s, want %s", name, got, test.want)
		}
	}
}

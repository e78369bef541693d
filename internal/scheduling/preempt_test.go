package scheduling_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/scheduling"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/test/fixture"
)

type options = []fixture.Option

func TestPreempt(t *testing.T) {
	high, whole := fixture.Priority(100), fixture.CPU("1")
	never := func(p *corev1.PodTemplateSpec) { p.Spec.PreemptionPolicy = new(corev1.PreemptNever) }
	for name, test := range map[string]struct {
		pod    options
		victim string
	}{
		"the less important of two":         {options{high, whole}, "low"},
		"none of equal priority":            {options{fixture.Priority(-5), whole}, ""},
		"none where it fits":                {options{high, fixture.CPU("0")}, ""},
		"none where all below free too few": {options{fixture.Priority(1), fixture.CPU("1500m")}, ""},
		"none if it never preempts":         {options{high, whole, never}, ""},
		"none on a node it cannot use":      {options{high, whole, fixture.NodeSelector(topology.Zone, "zone-b")}, ""},
		"for a host port":                   {options{high, fixture.CPU("0"), fixture.HostPort(80)}, "low"},
		"none where a higher pod repels it": {options{fixture.Priority(1), whole, fixture.AntiAffinity(fixture.Term("middle", topology.Node))}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			c := fixture.New()
			c.Node(fixture.Node{Name: "a", CPU: "2"})
			c.Pod("middle", "a", whole, fixture.Priority(10))
			c.Pod("low", "a", whole, fixture.Priority(-5), fixture.HostPort(80))
			pending := c.Pod("new", fixture.Pending, test.pod...)
			s := c.Snapshot()
			_, victims := scheduling.Preempt(fit.New(s), s.Pod(snapshot.PodRef(pending)), s.Nodes)
			if got := names(victims); got != test.victim {
				t.Errorf("got the victims %q, want %q", got, test.victim)
			}
		})
	}
}

package state_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/elbowroom/elbowroom/internal/collect"
	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
	"github.com/elbowroom/elbowroom/test/fixture"
)

// countingView has only what Cluster.Snapshot calls.
type countingView struct {
	state.View
	inventory  collect.Inventory
	generation uint64
	reads      int
}

func (v *countingView) Generation() uint64 { return v.generation }

func (v *countingView) Inventory() *collect.Inventory {
	v.reads++
	return new(v.inventory)
}

func viewing(c *fixture.Cluster) (*state.Cluster, *countingView, *clocktesting.FakeClock) {
	view, clock := &countingView{inventory: collect.Inventory{Objects: c.Objects()}}, clocktesting.NewFakeClock(fixture.Now)
	return &state.Cluster{View: view, Clock: clock}, view, clock
}

func TestSnapshotIsLinkedAgainOnlyAfterAChangeOrAnExpiry(t *testing.T) {
	cluster, view, clock := viewing(fixture.New())
	// cluster-autoscaler's status goes stale ten minutes after it was written.
	view.inventory.AutoscalerStatus = &corev1.ConfigMap{}
	marks.Annotate(view.inventory.AutoscalerStatus, "cluster-autoscaler.kubernetes.io/last-updated", fixture.Now.String())
	first := cluster.Snapshot()
	for _, step := range []struct {
		name       string
		wait       time.Duration
		generation uint64
		reads      int
	}{
		{"time passes", time.Minute, 0, 1},
		{"an object changes", 0, 1, 2},
		{"the status is about to go stale", 9 * time.Minute, 1, 2},
		{"it has", time.Second, 1, 3},
		{"nothing is left to expire", time.Hour, 1, 3},
	} {
		clock.Step(step.wait)
		view.generation = step.generation
		if s := cluster.Snapshot(); view.reads != step.reads || !s.Now.Equal(clock.Now()) {
			t.Errorf("%s: %d reads and the time %v, want %d and %v", step.name, view.reads, s.Now, step.reads, clock.Now())
		}
	}
	if !first.Now.Equal(fixture.Now) {
		t.Errorf("an earlier caller's time moved to %v", first.Now)
	}
}

func TestEachDiagnosisIsTheCallersOwn(t *testing.T) {
	c := fixture.New()
	c.Nodes("a")
	web := c.Deployment("web").On("a")
	cluster, _, clock := viewing(c)
	s, p := cluster.Snapshot(), policy.New(config.Default())
	pod, first := s.Pod(snapshot.PodRef(web.Pods[0])), s.Diagnose(p)
	first.Now.Unbind(pod)
	clock.Step(time.Minute)
	second := cluster.Snapshot().Diagnose(p)
	if first.Now.NodeOf(pod) != nil || second.Now.NodeOf(pod) == nil {
		t.Error("the pod should be off its node in the first diagnosis alone")
	}
	if !first.Snapshot.Now.Equal(fixture.Now) || !second.Snapshot.Now.Equal(clock.Now()) {
		t.Errorf("the diagnoses are as of %v and %v", first.Snapshot.Now, second.Snapshot.Now)
	}
}

func TestUnreservedDropsOnlyThatRepairsTaintAndOnlyInACopy(t *testing.T) {
	ours, theirs, gpu := marks.IDOf("ours"), marks.IDOf("theirs"), fixture.Taint("gpu")
	c := fixture.New()
	c.Node(fixture.Node{Name: "a", Taints: []corev1.Taint{ours.Taint(), gpu}})
	c.Node(fixture.Node{Name: "b", Taints: []corev1.Taint{theirs.Taint()}})
	cluster, _, _ := viewing(c)
	shared := cluster.Snapshot()
	unreserved := shared.Unreserved(ours)
	for name, test := range map[string]struct{ got, want []corev1.Taint }{
		"our node":             {unreserved.Node("a").Spec.Taints, []corev1.Taint{gpu}},
		"their node":           {unreserved.Node("b").Spec.Taints, []corev1.Taint{theirs.Taint()}},
		"the shared snapshot":  {cluster.Snapshot().Node("a").Spec.Taints, []corev1.Taint{ours.Taint(), gpu}},
		"the shared inventory": {shared.Inventory.Nodes[0].Spec.Taints, []corev1.Taint{ours.Taint(), gpu}},
	} {
		if !slices.Equal(test.got, test.want) {
			t.Errorf("%s has %v, want %v", name, test.got, test.want)
		}
	}
}

package steer_test

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/steer"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/test/fixture"
)

var outOfZoneA = []corev1.NodeSelectorRequirement{{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpNotIn, Values: []string{"zone-a"}}}

func TestWhereASteeredPodMayRun(t *testing.T) {
	id := marks.IDOf("repair")
	type steering func(pod, old *corev1.Pod)
	require := func(p v1alpha1.Placement) steering {
		return func(pod, _ *corev1.Pod) { steer.Require(pod, &p, id) }
	}
	follow := func(action v1alpha1.Action, reason v1alpha1.Reason) steering {
		return func(pod, old *corev1.Pod) {
			fallback := &v1alpha1.Fallback{Node: "a", Domains: map[string]string{corev1.LabelTopologyZone: "zone-a"}}
			steer.Successor(pod, &v1alpha1.StepStatus{Step: v1alpha1.Step{
				Action: action, Reason: reason, Target: snapshot.PodRef(old), Placement: &v1alpha1.Placement{Requirements: outOfZoneA, Fallback: fallback},
			}}, id)
		}
	}
	for name, test := range map[string]struct {
		steer   steering
		own     []fixture.Option
		oldDied bool
		want    string
	}{
		"nodes are ruled out by name":     {steer: require(v1alpha1.Placement{AvoidNodes: []string{"a", "b"}}), want: "c"},
		"not where one is to be launched": {steer: require(v1alpha1.Placement{AvoidNodes: []string{"a"}, MayLaunch: true}), want: "abc"},
		"a labelled pod repels":           {steer: require(v1alpha1.Placement{AvoidPods: []v1alpha1.Reference{{Namespace: "default"}}}), want: "bc"},
		"a replacement is confined":       {steer: follow(v1alpha1.ActionMovePod, v1alpha1.ReasonReplicasClumped), want: "bc"},
		"only while the old pod lives":    {steer: follow(v1alpha1.ActionMovePod, v1alpha1.ReasonReplicasClumped), oldDied: true, want: "abc"},
		"a needed pod is not confined":    {steer: follow(v1alpha1.ActionEvictPod, v1alpha1.ReasonReplicasClumped), want: "abc"},
		"a rollout's surplus pod is":      {steer: follow(v1alpha1.ActionEvictPod, v1alpha1.ReasonRolloutDeadlock), want: "bc"},
		"the owner's terms still all hold": {steer: require(v1alpha1.Placement{Requirements: outOfZoneA}), want: "b", own: []fixture.Option{
			fixture.NodeAffinity(topology.Zone, corev1.NodeSelectorOpIn, "zone-a"), fixture.NodeAffinity(topology.Zone, corev1.NodeSelectorOpIn, "zone-b"),
		}},
	} {
		c := fixture.New()
		for _, node := range []string{"a", "b", "c"} {
			c.Node(fixture.Node{Name: node, Zone: "zone-" + node})
		}
		old, pod := c.Pod("old", "a", fixture.Label(id.AvoidLabel(), "true")), c.Pod("new", fixture.Pending, test.own...)
		marks.Label(old, marks.Detached, string(old.UID))
		if test.steer(pod, old); test.oldDied {
			c.Remove(old)
		}
		s, got := c.Snapshot(), ""
		for _, node := range fit.New(s).Check(s.Pod(snapshot.PodRef(pod))).Passing(s.Nodes, fit.Every) {
			got += node.Name
		}
		if got != test.want || pod.Annotations[marks.Adjusted] == "" {
			t.Errorf("%s: may run on %q, want %q; annotations %v", name, got, test.want, pod.Annotations)
		}
	}
}

func TestNarrowLeavesAPodThatMatchesNoNodeAsItIs(t *testing.T) {
	spec := corev1.PodSpec{Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{}}},
	}}}
	before := spec.DeepCopy()
	steer.Narrow(&spec, corev1.NodeSelectorTerm{MatchExpressions: outOfZoneA})
	if diff := cmp.Diff(before, &spec); diff != "" {
		t.Error(diff)
	}
}

// Admission may be called again for the same pod.
func TestAdjustChangesAPodOnceAndKeepsWhatItsOwnerSet(t *testing.T) {
	zone := []string{corev1.LabelTopologyZone}
	ignoreTaints := func(c *corev1.TopologySpreadConstraint) { c.NodeTaintsPolicy = new(corev1.NodeInclusionPolicyIgnore) }
	perRevision := func(c *corev1.TopologySpreadConstraint) { c.MatchLabelKeys = []string{"pod-template-hash"} }
	honorTaints := func(c *corev1.TopologySpreadConstraint) { c.NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor) }
	plain := fixture.HardSpread(topology.Zone)
	for name, test := range map[string]struct {
		adjustment    v1alpha1.Adjustment
		before, after []fixture.Option
	}{
		"per revision":       {v1alpha1.Adjustment{SpreadPerRevision: zone}, []fixture.Option{plain}, []fixture.Option{fixture.HardSpread(topology.Zone, perRevision)}},
		"honor taints":       {v1alpha1.Adjustment{HonorTaints: zone}, []fixture.Option{plain}, []fixture.Option{fixture.HardSpread(topology.Zone, honorTaints)}},
		"a requirement":      {v1alpha1.Adjustment{Requirements: outOfZoneA}, nil, []fixture.Option{fixture.NodeAffinity(topology.Zone, corev1.NodeSelectorOpNotIn, "zone-a")}},
		"the owner's policy": {v1alpha1.Adjustment{HonorTaints: zone}, []fixture.Option{fixture.HardSpread(topology.Zone, ignoreTaints)}, nil},
		"another key":        {v1alpha1.Adjustment{SpreadPerRevision: zone, HonorTaints: zone}, []fixture.Option{fixture.HardSpread(topology.Node)}, nil},
	} {
		pod := fixture.New().Pod("web", fixture.Pending, test.before...)
		want := pod.DeepCopy()
		if test.after != nil {
			want = fixture.New().Pod("web", fixture.Pending, append(slices.Clip(test.after), fixture.Annotation(marks.Adjusted, "true"))...)
		}
		steer.Adjust(pod, &test.adjustment)
		if steer.AdjustSpec(&pod.Spec, &test.adjustment) {
			t.Errorf("%s: changed a second time", name)
		}
		if diff := cmp.Diff(want, pod); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

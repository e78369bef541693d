package advice

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/utils/ptr"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/scheduling"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

const (
	nodeCritical               = "system-node-critical"
	nodeCriticalPriority int32 = 2_000_001_000
)

// RaisePriority names one class for both of a DaemonSet's problems.
func (a *Adviser) RaisePriority() *finding.Patch {
	if a.workload.DaemonSet == nil {
		return nil
	}
	for _, p := range a.Problems(a.workload) {
		if p.Reason == v1alpha1.ReasonDaemonSetNoRoom && !slices.ContainsFunc(p.Pods, a.cannotPreempt) {
			return a.patchPriority(nodeCritical)
		}
	}
	outranker := a.problem.Outranker
	if outranker == nil {
		return nil
	}
	// Elbowroom's own classes go when it is uninstalled, and a pod that names a missing class is refused.
	above := slices.DeleteFunc(snapshot.Sorted(a.Snapshot.PriorityClasses), func(class *schedulingv1.PriorityClass) bool {
		return class.Value <= outranker.Priority() || class.Value > policy.DaemonSetPriority ||
			class.Name == policy.DaemonSetClass || class.Name == policy.PreemptingDaemonSetClass
	})
	if len(above) == 0 {
		return a.patchPriority(nodeCritical)
	}
	return a.patchPriority(slices.MinFunc(above, func(x, y *schedulingv1.PriorityClass) int { return cmp.Compare(x.Value, y.Value) }).Name)
}

// cannotPreempt reports whether even the highest priority would not get the pod onto its node.
func (a *Adviser) cannotPreempt(pod *snapshot.Pod) bool {
	raised := pod.Variant(func(p *corev1.Pod) { p.Spec.Priority, p.Spec.PreemptionPolicy = new(nodeCriticalPriority), nil })
	node, _ := scheduling.Preempt(a.Soon, raised, []*snapshot.Node{a.Snapshot.Node(pod.PinnedTo())})
	return pod.Priority() >= nodeCriticalPriority || node == nil
}

func (a *Adviser) patchPriority(name string) *finding.Patch {
	description := "run it above ordinary pods; this restarts its pods"
	if class := a.Snapshot.PriorityClass(name); class == nil || ptr.Deref(class.PreemptionPolicy, "") != corev1.PreemptNever {
		description += ", and on a full node the scheduler then deletes another pod for it, with no replacement first"
	}
	return a.patchPods(podPatch{PriorityClassName: name}, "%s", description)
}

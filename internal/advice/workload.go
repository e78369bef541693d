package advice

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

const (
	nodeCritical               = "system-node-critical"
	nodeCriticalPriority int32 = 2_000_001_000
)

// stopBeforeStarting ends a deadlock through the strategy. matchLabelKeys on the
// anti-affinity would too, but by letting two revisions share what the rule says they must not.
func (a *adviser) stopBeforeStarting() *finding.Patch {
	none, some := intstr.FromInt32(0), intstr.FromInt32(1)
	var spec specPatch
	description := "stop one old pod before starting each new one"
	switch w := a.workload; {
	case w.DaemonSet != nil:
		spec.UpdateStrategy = &appsv1.DaemonSetUpdateStrategy{RollingUpdate: &appsv1.RollingUpdateDaemonSet{MaxSurge: &none, MaxUnavailable: &some}}
	case w.Deployment != nil:
		// Pending pods of the new revision count as unavailable, and the allowance has to pass them.
		if _, unavailable := w.Surge(); unavailable > 0 {
			some = intstr.FromInt32(int32(unavailable + 1)) //nolint:gosec // a count of pods
			description = "let one more old pod stop before new ones start"
		}
		spec.Strategy = &appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: &none, MaxUnavailable: &some}}
		if w.Desired() == 1 {
			description += "; with one replica, that is a short outage at each rollout"
		}
	default:
		return nil
	}
	return a.patchWorkload(workloadPatch{Spec: spec}, "%s", description)
}

func (a *adviser) raisePriority() *finding.Patch {
	if a.workload.DaemonSet == nil {
		return nil
	}
	if outranker := a.problem.Outranker; outranker != nil {
		name := nodeCritical
		above := slices.DeleteFunc(snapshot.Sorted(a.Snapshot.PriorityClasses), func(class *schedulingv1.PriorityClass) bool {
			return class.Value <= outranker.Priority() || class.Value > nodeCriticalPriority/2
		})
		if len(above) > 0 {
			name = slices.MinFunc(above, func(x, y *schedulingv1.PriorityClass) int { return int(int64(x.Value) - int64(y.Value)) }).Name
		}
		return a.patchPriority(name)
	}
	// For room, only advise what would work: that on every node, preemption frees enough.
	for _, pod := range a.problem.Pods {
		raised := pod.Variant(func(p *corev1.Pod) { p.Spec.Priority, p.Spec.PreemptionPolicy = new(nodeCriticalPriority), nil })
		if pod.Priority() >= nodeCriticalPriority || a.Soon.Check(raised).Victim([]*snapshot.Node{a.Snapshot.Node(pod.PinnedTo())}) == nil {
			return nil
		}
	}
	return a.patchPriority(nodeCritical)
}

func (a *adviser) patchPriority(name string) *finding.Patch {
	description := "run it above ordinary pods; this restarts its pods"
	if class := a.Snapshot.PriorityClass(name); class == nil || ptr.Deref(class.PreemptionPolicy, "") != corev1.PreemptNever {
		description += ", and on a full node the scheduler then deletes another pod for it, with no replacement first"
	}
	return a.patchPods(podPatch{PriorityClassName: name}, "%s", description)
}

// lowerRequests takes the excess off the container that asks for the most.
func (a *adviser) lowerRequests() *finding.Patch {
	if !a.editable() || a.problem.Reason != v1alpha1.ReasonPodTooLarge || a.workload.Template.Spec.Resources != nil {
		return nil
	}
	pod := a.problem.Pods[0]
	spec := a.workload.Template.Spec.DeepCopy()
	before := snapshot.NewPod(&corev1.Pod{Spec: *spec.DeepCopy()}, a.workload).Requests
	lowered := map[string]corev1.ResourceList{}
	for name, excess := range pod.Requests.Beyond(a.problem.Largest).All() {
		request := func(c *corev1.Container) int64 { return snapshot.ResourcesOf(c.Resources.Requests).Get(name) }
		largest := &spec.Containers[0]
		for i := range spec.Containers {
			if request(&spec.Containers[i]) > request(largest) {
				largest = &spec.Containers[i]
			}
		}
		amount := request(largest) - excess
		if name == corev1.ResourceMemory {
			amount -= amount % (1 << 20)
		}
		if amount <= 0 || name != corev1.ResourceCPU && name != corev1.ResourceMemory {
			return nil
		}
		if lowered[largest.Name] == nil {
			lowered[largest.Name] = corev1.ResourceList{}
		}
		largest.Resources.Requests[name] = snapshot.Quantity(name, amount)
		lowered[largest.Name][name] = largest.Resources.Requests[name]
	}
	// An init container may be what is too large, and a node that exists may have no such room free.
	smaller := pod.Variant(func(*corev1.Pod) {})
	smaller.Requests = pod.Requests.Minus(before).Plus(snapshot.NewPod(&corev1.Pod{Spec: *spec}, a.workload).Requests)
	if a.Soon.Fork().Land(smaller, true) == nil {
		return nil
	}
	var patch podPatch
	for _, container := range spec.Containers {
		if requests := lowered[container.Name]; requests != nil {
			patch.Containers = append(patch.Containers, corev1.Container{Name: container.Name, Resources: corev1.ResourceRequirements{Requests: requests}})
		}
	}
	return a.patchPods(patch, "if it can run on less, ask for what a node has beside the DaemonSets")
}

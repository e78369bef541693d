package advice

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/scheduling"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// LowerRequests takes the excess off the container that asks for the most.
func (a *Adviser) LowerRequests() *finding.Patch {
	if !a.editable() || a.problem.Reason != v1alpha1.ReasonPodTooLarge || a.problem.Largest.IsZero() || a.workload.Template.Spec.Resources != nil {
		return nil
	}
	pod := a.problem.Pods[0]
	spec := a.workload.Template.Spec.DeepCopy()
	before := snapshot.NewPod(&corev1.Pod{Spec: *spec.DeepCopy()}, a.workload).Requests
	lowered := map[string]corev1.ResourceList{}
	for name, excess := range pod.Requests.Beyond(a.problem.Largest).All() {
		request := func(c *corev1.Container) int64 { return snapshot.ResourcesOf(c.Resources.Requests).Get(name) }
		largest := slices.MaxFunc(lists.Pointers(spec.Containers), func(x, y *corev1.Container) int { return cmp.Compare(request(x), request(y)) })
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
	// An init container may be what is too large, and the nodes may not have such room free for every pod.
	requests := pod.Requests.Minus(before).Plus(snapshot.NewPod(&corev1.Pod{Spec: *spec}, a.workload).Requests)
	state := a.Soon.Fork()
	for _, waiting := range a.problem.Pods {
		smaller := waiting.Variant(func(*corev1.Pod) {})
		smaller.Requests = requests
		if scheduling.Schedule(state, smaller, true) == nil {
			return nil
		}
	}
	var patch podPatch
	for _, container := range spec.Containers {
		if requests := lowered[container.Name]; requests != nil {
			patch.Containers = append(patch.Containers, corev1.Container{Name: container.Name, Resources: corev1.ResourceRequirements{Requests: requests}})
		}
	}
	return a.patchPods(patch, "if it can run on less, ask for what a node has beside the DaemonSets")
}

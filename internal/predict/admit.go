package predict

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// admit gives the pod that the API server would store for a template, yet to be named, or nil if it would refuse it.
func (s *simulation) admit(w *snapshot.Workload, template *corev1.PodTemplateSpec, owners []metav1.OwnerReference) *corev1.Pod {
	template = template.DeepCopy()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Labels: template.Labels, Annotations: template.Annotations, OwnerReferences: owners},
		Spec:       template.Spec,
	}
	s.addSidecars(w, &pod.Spec)
	s.applied.AddDefaultResources(pod.Namespace, &pod.Spec)
	refusal := cmp.Or(s.applied.OutsideLimits(pod.Namespace, &pod.Spec), s.addRuntime(&pod.Spec))
	if !s.resolvePriority(w, &pod.Spec) {
		refusal = fmt.Sprintf("PriorityClass %s is neither in the cluster nor in the manifest", pod.Spec.PriorityClassName)
	}
	if subject := keyOf(w.Reference); refusal != "" || s.refusals[subject] != "" {
		s.refused[subject] = cmp.Or(s.refusals[subject], "the API server would refuse its pods: "+refusal)
		return nil
	}
	if w.DaemonSet != nil && s.policy.DeniedBy(w, s.policy.ForWorkload(w, s.applied.Namespace(w.Namespace)), false) == "" {
		s.policy.GrantFor(pod, &s.applied.Objects).Apply(&pod.Spec)
	}
	return pod
}

// addSidecars takes the containers that a running pod has beyond its template for what webhooks will add again.
func (c *change) addSidecars(w *snapshot.Workload, spec *corev1.PodSpec) {
	old := c.live.Workload(w.Reference)
	if old == nil || old.Template == nil || len(old.Pods) == 0 {
		return
	}
	sample := old.Pods[0]
	written := &old.TemplateOf(sample).Spec
	known := slices.Concat(written.InitContainers, written.Containers, spec.InitContainers, spec.Containers)
	injected := func(containers []corev1.Container) []corev1.Container {
		added := lists.Without(containers, func(container corev1.Container) bool {
			return slices.ContainsFunc(known, func(k corev1.Container) bool { return k.Name == container.Name })
		})
		return lists.Map(added, func(container corev1.Container) corev1.Container { return *container.DeepCopy() })
	}
	spec.InitContainers = append(spec.InitContainers, injected(sample.Spec.InitContainers)...)
	spec.Containers = append(spec.Containers, injected(sample.Spec.Containers)...)
	if spec.Overhead == nil && ptr.Equal(spec.RuntimeClassName, sample.Spec.RuntimeClassName) {
		spec.Overhead = sample.Spec.Overhead
	}
}

// addRuntime gives a pod what its RuntimeClass adds, or says that there is no such class.
func (c *change) addRuntime(spec *corev1.PodSpec) (refusal string) {
	name := ptr.Deref(spec.RuntimeClassName, "")
	class := lists.Find(c.applied.RuntimeClasses, func(class *nodev1.RuntimeClass) bool { return class.Name == name })
	if class == nil {
		inUse := func(pod *snapshot.Pod) bool { return ptr.Deref(pod.Spec.RuntimeClassName, "") == name }
		if name == "" || c.live.Unread("runtimeclasses", "") || len(c.live.RuntimeClasses) == 0 && slices.ContainsFunc(c.live.Pods, inUse) {
			return ""
		}
		return fmt.Sprintf("RuntimeClass %s is neither among the objects read nor in the manifest", name)
	}
	if class.Overhead != nil {
		spec.Overhead = class.Overhead.PodFixed
	}
	if class.Scheduling != nil {
		spec.NodeSelector, spec.Tolerations = labels.Merge(spec.NodeSelector, class.Scheduling.NodeSelector), append(spec.Tolerations, class.Scheduling.Tolerations...)
	}
	return ""
}

// resolvePriority reports false if the pod names a class that is known not to exist.
func (c *change) resolvePriority(w *snapshot.Workload, spec *corev1.PodSpec) bool {
	if c.applied.ResolvePriority(spec) {
		return true
	}
	if i := slices.IndexFunc(w.Pods, func(pod *snapshot.Pod) bool { return pod.Spec.PriorityClassName == spec.PriorityClassName }); i >= 0 {
		spec.Priority, spec.PreemptionPolicy = w.Pods[i].Spec.Priority, w.Pods[i].Spec.PreemptionPolicy
	}
	return len(c.live.PriorityClasses) == 0
}

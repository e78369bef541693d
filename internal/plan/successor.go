package plan

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/steer"
)

// successor gives the pod that would take this one's place, as the API server and the webhook would admit it.
func (p *Planner) successor(pod *snapshot.Pod) *snapshot.Pod {
	next, _ := admit(p.Cluster, pod)
	w := pod.Workload
	if w != p.subject && p.Policy.DeniedBy(w, p.PolicyOf(w), false) != "" {
		return next
	}
	if adjustment := p.adjustment(w); adjustment != nil {
		next.Pod = next.DeepCopy()
		steer.Adjust(next.Pod, adjustment)
	}
	return next
}

// refusal says why the API server would not take a pod's successor, or is empty.
func (p *Planner) refusal(pod *snapshot.Pod) string {
	rehearsal := p.Rehearsals[pod.Workload]
	if rehearsal.Refusal != "" {
		return "the API server refuses its next pod: " + rehearsal.Refusal
	}
	if rehearsal.Pod != nil || p.Policy.Rehearses && rehearsal.Modelled == "" {
		return ""
	}
	next, why := admit(p.Cluster, pod)
	if why == "" {
		why = p.quotaRefusal(pod, next)
	}
	if why != "" {
		return "its next pod would be refused: " + why
	}
	return ""
}

// admit gives a pod's successor as it was rehearsed. Without a rehearsal it models priority classes
// and LimitRanges, and says why one of them would refuse the pod.
func admit(c *diagnose.Cluster, pod *snapshot.Pod) (next *snapshot.Pod, refusal string) {
	next = pod.Successor()
	if rehearsed := c.Rehearsals[pod.Workload].Pod; rehearsed != nil {
		// It may have been rehearsed for another member of a StatefulSet.
		labels, volumes := maps.Clone(rehearsed.Labels), next.Spec.Volumes
		maps.Copy(labels, next.Labels)
		next.Labels, next.Spec = labels, rehearsed.Spec
		next.Spec.Volumes = volumes
		return snapshot.NewPod(next.Pod, pod.Workload), ""
	}
	template := pod.Workload.TemplateOf(pod)
	if template == nil {
		return next, ""
	}
	if limits := c.Snapshot.ContainerLimits(pod.Namespace); len(limits) > 0 {
		// Today's defaults may be higher than those that the running pod got.
		written := template.Spec
		c.Snapshot.AddDefaultResources(pod.Namespace, &written)
		c.Snapshot.AddDefaultResources(pod.Namespace, &next.Spec)
		for _, spec := range []corev1.PodSpec{written, next.Spec} {
			next.Requests = next.Requests.Plus(snapshot.NewPod(&corev1.Pod{Spec: spec}, nil).Requests.Beyond(next.Requests))
		}
		refusal = outsideLimits(&written, limits)
	}
	// A class that the template does not name came from a default or a webhook, and may be gone with no harm.
	named := template.Spec.PriorityClassName
	if !c.Snapshot.ResolvePriority(&next.Spec) && named != "" && len(c.Snapshot.PriorityClasses) > 0 {
		refusal = fmt.Sprintf("PriorityClass %s does not exist", named)
	}
	return next, refusal
}

func outsideLimits(spec *corev1.PodSpec, limits []corev1.LimitRangeItem) string {
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, item := range limits {
			for _, name := range slices.Sorted(maps.Keys(item.Min)) {
				if request, least := container.Resources.Requests[name], item.Min[name]; request.Cmp(least) < 0 {
					return fmt.Sprintf("container %s requests %s %s, and a LimitRange demands at least %s", container.Name, &request, name, &least)
				}
			}
			for _, name := range slices.Sorted(maps.Keys(item.Max)) {
				if limit, most := container.Resources.Limits[name], item.Max[name]; limit.Cmp(most) > 0 {
					return fmt.Sprintf("container %s has a limit of %s %s, and a LimitRange allows at most %s", container.Name, &limit, name, &most)
				}
			}
		}
	}
	return ""
}

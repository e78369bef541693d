package plan

import (
	"fmt"
	"maps"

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
		why = QuotaRefusal(p.Snapshot, []*snapshot.Pod{next}, pod)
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
	if len(c.Snapshot.ContainerLimits(pod.Namespace)) > 0 {
		// Today's defaults may be higher than those that the running pod got.
		written := template.Spec
		c.Snapshot.AddDefaultResources(pod.Namespace, &written)
		c.Snapshot.AddDefaultResources(pod.Namespace, &next.Spec)
		for _, spec := range []corev1.PodSpec{written, next.Spec} {
			next.Requests = next.Requests.Plus(snapshot.NewPod(&corev1.Pod{Spec: spec}, nil).Requests.Beyond(next.Requests))
		}
		refusal = c.Snapshot.OutsideLimits(pod.Namespace, &written)
	}
	// A class that the template does not name came from a default or a webhook, and may be gone with no harm.
	named := template.Spec.PriorityClassName
	if !c.Snapshot.ResolvePriority(&next.Spec) && named != "" && len(c.Snapshot.PriorityClasses) > 0 {
		refusal = fmt.Sprintf("PriorityClass %s does not exist", named)
	}
	return next, refusal
}

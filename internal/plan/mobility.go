package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/surge"
)

// mustRead are the resources without which a move cannot be shown to be safe.
var mustRead = []string{
	"deployments", "replicasets", "statefulsets", "daemonsets", "poddisruptionbudgets", "resourcequotas", "namespaces",
}

// untouchable says why a pod may not be stopped by any means, or is empty.
func (p *Planner) untouchable(pod *snapshot.Pod) string {
	w := pod.Workload
	switch {
	case w.Kind == snapshot.KindPod:
		return fmt.Sprintf("%s has no controller that would replace it", w)
	case w.Deployment == nil && w.StatefulSet == nil || w.Deployment != nil && len(w.ReplicaSets) == 0:
		return fmt.Sprintf("%s is not moved: only the pods of Deployments and StatefulSets are", w)
	case w != p.subject && (p.PolicyOf(w).OptedOut || p.Policy.Excludes(w.Namespace)):
		return fmt.Sprintf("%s has opted out, or its namespace is excluded", w)
	}
	if mark := policy.Protection(pod.Pod, p.Snapshot.Now); mark != "" {
		return fmt.Sprintf("the pods of %s are marked %s", w, mark)
	}
	if node := p.state.NodeOf(pod); node != nil && !fit.Usable(node) {
		return fmt.Sprintf("%s is cordoned, being drained or not Ready, and is left to whoever drains it", node.Name)
	}
	if i := slices.IndexFunc(mustRead, func(resource string) bool { return p.Snapshot.Unread(resource, w.Namespace) }); i >= 0 {
		return fmt.Sprintf("%s could not be read, so no move can be shown to be safe", mustRead[i])
	}
	if p.Snapshot.Unread("pods", "") || p.Snapshot.Unread("nodes", "") {
		return "not all pods and nodes could be read, so free room is not known"
	}
	if cause := p.state.Check(pod).Unmodelled(); cause != "" {
		return fmt.Sprintf("%s is not moved: %s, which is not modelled", w, cause)
	}
	return ""
}

// immobile says why a pod may not be relocated now, or is empty.
func (p *Planner) immobile(pod *snapshot.Pod) string {
	w := pod.Workload
	if why := p.untouchable(pod); why != "" {
		return why
	}
	if why := w.Unsettled(); why != "" {
		return fmt.Sprintf("%s is not moved while %s", w, why)
	}
	if p.Available(w) < w.Desired() {
		return fmt.Sprintf("%s is not moved until all its replicas are available", w)
	}
	if why := cmp.Or(p.wouldLoseData(pod), p.refusal(pod)); why != "" {
		return fmt.Sprintf("%s is not moved: %s", w, why)
	}
	if why := surge.CannotRunTwice(p.Snapshot, pod); why != "" {
		if obstacle := p.cannotSpare(pod); obstacle != "" {
			return fmt.Sprintf("%s cannot run a pod twice (%s), and %s", w, why, obstacle)
		}
		return ""
	}
	if why := p.Now.BudgetRefusal(pod, true); why != "" {
		return fmt.Sprintf("%s is not moved: %s", w, why)
	}
	return ""
}

// wouldLoseData names a volume whose content a move loses, unless the owner has agreed to that. It follows
// cluster-autoscaler's rule and annotations, but for a generic ephemeral volume, which that overlooks.
func (p *Planner) wouldLoseData(pod *snapshot.Pod) string {
	if p.PolicyOf(pod.Workload).OptedIn || marks.OwnersAnnotation(pod, marks.SafeToEvict) == "true" {
		return ""
	}
	for _, v := range pod.Spec.Volumes {
		local := v.HostPath != nil || v.Ephemeral != nil || v.EmptyDir != nil && v.EmptyDir.Medium != corev1.StorageMediumMemory
		if local && !slices.Contains(strings.Split(pod.Annotations[marks.SafeLocalVolumes], ","), v.Name) {
			return fmt.Sprintf(`what its volume %s holds would be lost, and it has not agreed to that with %s: "true"`, v.Name, v1alpha1.AnnotationRepair)
		}
	}
	return ""
}

// cannotSpare says why a Ready pod may not be stopped before its successor runs, or is empty.
func (p *Planner) cannotSpare(pod *snapshot.Pod) string {
	w := pod.Workload
	asked := p.PolicyOf(w)
	switch {
	case w != p.subject && !p.Policy.Consents(asked):
		return fmt.Sprintf(`it has not agreed to an eviction with %s: "true"`, v1alpha1.AnnotationRepair)
	case w.ReadyCount() < 2 && !asked.AllowDowntime:
		return fmt.Sprintf(`its last Ready replica is stopped only with %s: "true"`, v1alpha1.AnnotationAllowDowntime)
	case len(p.successor(pod).Spec.SchedulingGates) > 0:
		return "its next pod would have a scheduling gate, which may stay shut"
	default:
		return p.Now.BudgetRefusal(pod, false)
	}
}

package steer

import (
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// IsSurplus reports whether a new pod of a ReplicaSet can wait without costing a Ready one: it is of the newest revision, the
// rollout stops no old pod until a new one is available, and all the replicas are Ready. Sets and pods are the Deployment's.
func IsSurplus(pod *snapshot.Pod, sets []*appsv1.ReplicaSet, pods []*corev1.Pod) bool {
	w := pod.Workload
	if w.Deployment == nil {
		return false
	}
	// A set so new that it is not known yet is the newest. One that fails to create pods may be refused them for their guard.
	if own := lists.Find(sets, func(set *appsv1.ReplicaSet) bool { return metav1.IsControlledBy(pod, set) }); own != nil {
		if own != (&snapshot.Workload{ReplicaSets: sets}).Newest() || snapshot.CreationFailure(own) != "" {
			return false
		}
	}
	_, unavailable := w.Surge()
	ready := lists.Filter(pods, snapshot.IsReady)
	return unavailable == 0 && len(ready) >= w.Desired() &&
		slices.ContainsFunc(ready, func(other *corev1.Pod) bool {
			return other.Labels[appsv1.DefaultDeploymentUniqueLabelKey] != pod.Hash()
		})
}

// guard keeps a surplus pod out of the domains of its siblings in other lanes. The scheduler binds a pod to any room
// that it finds, whatever the pod prefers, and Karpenter then never sees it. The term goes by labels, and ends when they are taken off.
func (r LaneRequest) guard(axis int, topologyKey, lane string) {
	label, others := marks.GuardLabel(axis), r.revision()
	others.MatchExpressions = append(others.MatchExpressions,
		metav1.LabelSelectorRequirement{Key: label, Operator: metav1.LabelSelectorOpExists},
		metav1.LabelSelectorRequirement{Key: label, Operator: metav1.LabelSelectorOpNotIn, Values: []string{lane}})
	anti := antiAffinity(&r.Pod.Spec)
	anti.RequiredDuringSchedulingIgnoredDuringExecution = append(anti.RequiredDuringSchedulingIgnoredDuringExecution,
		corev1.PodAffinityTerm{TopologyKey: topologyKey, LabelSelector: others})
	marks.Label(r.Pod, label, lane)
	marks.Annotate(r.Pod, marks.Adjusted, "true")
}

func guardValue(lane Lane) string { return string(marks.IDOf(types.UID(lane.String())))[:8] }

// emptiestGuard gives the one of so many groups of nodes that has the fewest siblings.
func emptiestGuard(siblings []Sibling, groups int) string {
	counts := make([]int, groups)
	for i := range counts {
		counts[i] = lists.Count(siblings, func(s Sibling) bool { return s.Labels[marks.GuardLabel(0)] == strconv.Itoa(i) })
	}
	return strconv.Itoa(slices.Index(counts, slices.Min(counts)))
}

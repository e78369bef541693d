package steer

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// Lane is the nodes that a pod of an annotated workload is told to prefer. Under each key, the values are dealt out
// to as many lanes as the annotation wants domains. So pods in different lanes stand in different domains wherever
// Karpenter puts them, and each leaves the cloud many types to choose from.
//
// A soft spread over instance types would make Karpenter buy a node of a different type for every pod.
type Lane []corev1.NodeSelectorRequirement

// LaneOf gives a pod's lane, which begins its first preference.
func LaneOf(pod *corev1.Pod) Lane {
	a := pod.Spec.Affinity
	if pod.Annotations[marks.Lane] == "" || a == nil || a.NodeAffinity == nil || len(a.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution) == 0 {
		return nil
	}
	// Without a lane, as under a spread by node alone, the first may be a light one of the owner's.
	if first := a.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution[0]; first.Weight == fullWeight {
		return first.Preference.MatchExpressions
	}
	return nil
}

// Under gives the part of a lane that decides its domain under a key.
func (l Lane) Under(key topology.Key) (part Lane) {
	labels := key.Labels()
	for _, r := range l {
		read := slices.Contains(labels, r.Key) || namesFamily(r.Key) && slices.Contains(labels, corev1.LabelInstanceTypeStable)
		listsValues := r.Operator == corev1.NodeSelectorOpIn || r.Operator == corev1.NodeSelectorOpNotIn
		// A later one on the same label is the owner's.
		if read && listsValues && !slices.ContainsFunc(part, func(earlier corev1.NodeSelectorRequirement) bool { return earlier.Key == r.Key }) {
			part = append(part, r)
		}
	}
	return part
}

// Admits reports whether a node with these labels is in the lane. One without a family label is of the family that its type names.
func (l Lane) Admits(labels map[string]string) bool {
	return !slices.ContainsFunc(l, func(r corev1.NodeSelectorRequirement) bool {
		value, labelled := labels[r.Key]
		if !labelled && namesFamily(r.Key) {
			value, labelled = topology.InstanceFamily.Value(labels)
		}
		return (labelled && slices.Contains(r.Values, value)) != (r.Operator == corev1.NodeSelectorOpIn)
	})
}

// Overlaps reports whether a node could be in both lanes.
func (l Lane) Overlaps(other Lane) bool {
	apart := func(listing, other Lane) bool {
		return slices.ContainsFunc(listing, func(r corev1.NodeSelectorRequirement) bool {
			related := lists.Filter(other, func(o corev1.NodeSelectorRequirement) bool {
				return o.Key == r.Key || namesFamily(o.Key) && r.Key == corev1.LabelInstanceTypeStable
			})
			return r.Operator == corev1.NodeSelectorOpIn && !slices.ContainsFunc(r.Values, func(value string) bool { return related.Admits(map[string]string{r.Key: value}) })
		})
	}
	return !apart(l, other) && !apart(other, l)
}

// String is equal for equal lanes.
func (l Lane) String() string {
	return strings.Join(lists.Map(l, func(r corev1.NodeSelectorRequirement) string {
		return fmt.Sprint(r.Key, " ", r.Operator, " ", r.Values)
	}), ", ")
}

func namesFamily(label string) bool {
	return strings.HasSuffix(label, "/instance-family") || strings.HasSuffix(label, "/sku-series")
}

func in(label string, values ...string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: label, Operator: corev1.NodeSelectorOpIn, Values: values}
}

// prefer puts a lane ahead of a pod's preferences. Karpenter heeds only the first of the heaviest, and drops it if it
// cannot be met. So where some node has both, the first is the lane with the owner's heaviest, and the lane alone comes after that.
func (l Lane) prefer(pod *corev1.Pod, withOwners bool) {
	owners, nodes := snapshot.HeaviestPreference(&pod.Spec), nodeAffinity(&pod.Spec)
	first := corev1.PreferredSchedulingTerm{Weight: fullWeight, Preference: corev1.NodeSelectorTerm{MatchExpressions: l}}
	terms := nodes.PreferredDuringSchedulingIgnoredDuringExecution
	if withOwners && len(owners.Preference.MatchExpressions) > 0 {
		terms = append(slices.Clip(terms), corev1.PreferredSchedulingTerm{Weight: max(1, owners.Weight-1), Preference: first.Preference})
		first.Preference.MatchExpressions = slices.Concat(l, owners.Preference.MatchExpressions)
	}
	nodes.PreferredDuringSchedulingIgnoredDuringExecution = slices.Insert(slices.Clip(terms), 0, first)
	marks.Annotate(pod, marks.Adjusted, "true")
}

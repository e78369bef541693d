package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/rules"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// Pins gives, for each replica that an autoscaler would otherwise pack in with its siblings, the annotation that stops it.
//
// Karpenter respects a preference for the domain that a pod is in, so only a pod without one is pinned.
// cluster-autoscaler respects none. No pod is pinned to a node that is drifted, expired, cordoned or on its way out.
func Pins(c *diagnose.Cluster, w *snapshot.Workload) map[*snapshot.Pod]string {
	wishes := c.Wishes(w)
	repaired := slices.ContainsFunc(w.Pods, func(pod *snapshot.Pod) bool { return pod.Annotations[marks.Replaces] != "" })
	if len(c.Snapshot.Pools) == 0 || !wishes.Diverse() && !repaired || w.Deployment == nil && w.StatefulSet == nil || c.Policy.Withheld(w, wishes, false) != "" {
		return nil
	}
	pins := map[*snapshot.Pod]string{}
	for _, s := range rules.Measure(c.Now, w, wishes) {
		for _, pod := range carriers(s, w) {
			node := pod.Node
			switch autoscaler := autoscalerOf(c.Snapshot, node); {
			case !fit.Usable(node) || c.Snapshot.Retiring[node.Name]:
			case autoscaler == snapshot.ClusterAutoscaler && (s.Annotated() || s.Soft && repaired):
				pins[pod] = marks.SafeToEvict
			case autoscaler == snapshot.Karpenter && s.Annotated() && !keepsItself(pod, s):
				pins[pod] = marks.DoNotDisrupt
			}
		}
	}
	return pins
}

// autoscalerOf takes a node of no known pool for cluster-autoscaler's, where that runs: its status does not say which nodes are a group's.
func autoscalerOf(s *snapshot.Snapshot, node *snapshot.Node) snapshot.Autoscaler {
	switch {
	case node.Pool != nil:
		return node.Pool.Autoscaler
	case slices.ContainsFunc(s.Pools, func(pool *snapshot.Pool) bool { return pool.Autoscaler == snapshot.ClusterAutoscaler }):
		return snapshot.ClusterAutoscaler
	default:
		return ""
	}
}

// carriers lists the replicas that a rule's standing rests on.
func carriers(s *rules.Standing, w *snapshot.Workload) []*snapshot.Pod {
	bound := slices.DeleteFunc(w.Replicas(), func(pod *snapshot.Pod) bool { return pod.Node == nil })
	if s.Source != rules.MinOnDemand {
		if len(s.Counts) < 2 {
			return nil
		}
		return bound
	}
	bound = slices.DeleteFunc(bound, func(pod *snapshot.Pod) bool { return topology.IsSpot(pod.Node.Labels) })
	slices.SortStableFunc(bound, func(a, b *snapshot.Pod) int { return falseFirst(!keepsItself(a, s), !keepsItself(b, s)) })
	return bound[:min(len(bound), s.Wanted)]
}

// keepsItself reports whether a pod carries a preference that holds it in its domain under a rule.
func keepsItself(pod *snapshot.Pod, s *rules.Standing) bool {
	if s.Key == topology.Node {
		return slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
			return c.TopologyKey == string(s.Key) && int(c.MaxSkew) <= s.Cap() && fit.Selects(c.LabelSelector, pod.Labels)
		})
	}
	lane := snapshot.LaneOf(pod.Pod)
	preferred, ok := s.Key.Value(lane)
	actual, _ := s.Key.Value(pod.Node.Labels)
	return ok && preferred == actual && slices.ContainsFunc(s.Key.Labels(), func(label string) bool { return lane[label] != "" })
}

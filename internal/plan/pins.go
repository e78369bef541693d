package plan

import (
	"cmp"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/rules"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// Pins gives, for each replica that an autoscaler would otherwise pack in with its siblings, the annotation that stops it.
//
// Karpenter moves a pod only within its lane, so only one that could then break the rule is pinned.
// cluster-autoscaler respects none. No pod is pinned to a node that is drifted, expired, cordoned or on its way out.
func Pins(c *diagnose.Cluster, w *snapshot.Workload) map[*snapshot.Pod]string {
	asked := c.PolicyOf(w)
	repaired := slices.ContainsFunc(w.Pods, func(pod *snapshot.Pod) bool { return pod.Annotations[marks.Replaces] != "" })
	if len(c.Snapshot.Pools) == 0 || !asked.Diverse() && !repaired || w.Deployment == nil && w.StatefulSet == nil || c.Policy.DeniedBy(w, asked, false) != "" {
		return nil
	}
	pins, rolling := map[*snapshot.Pod]string{}, w.RollingOut()
	for _, s := range rules.Measure(c.Now, w, asked) {
		held := carriers(s, w, int(c.Policy.Limits.MaxDomains))
		anchors, free := nodeAnchors(s, w, held), newTraffic(c.Now, s, w.Replicas()).free()
		for _, pod := range held {
			node := pod.Node
			switch autoscaler := autoscalerOf(c.Snapshot, node); {
			case !fit.Usable(node) || c.Snapshot.Retiring[node.Name]:
			case autoscaler == snapshot.ClusterAutoscaler && (s.Annotated() || s.Soft && repaired):
				pins[pod] = marks.SafeToEvict
			case rolling && pod.Annotations[marks.Lane] != "" && !pinned(pod):
				// Each revision has lanes of its own.
			case autoscaler == snapshot.Karpenter && s.Annotated() && (!free[pod] && (s.Key != topology.Node || !keepsItself(pod, s)) || anchors[pod]):
				pins[pod] = marks.DoNotDisrupt
			}
		}
	}
	return pins
}

// autoscalerOf takes a node of no known pool for cluster-autoscaler's, where that runs: its status does not say which nodes are a group's.
func autoscalerOf(s *snapshot.Snapshot, node *snapshot.Node) snapshot.Autoscaler {
	switch {
	case node.Pool != nil && node.Pool.Replicas != nil:
		// A static pool is never consolidated.
		return ""
	case node.Pool != nil:
		return node.Pool.Autoscaler
	case slices.ContainsFunc(s.Pools, func(pool *snapshot.Pool) bool { return pool.Autoscaler == snapshot.ClusterAutoscaler }):
		return snapshot.ClusterAutoscaler
	default:
		return ""
	}
}

// carriers lists the replicas that compliance with a rule rests on. Under an annotation they stand in at most so many domains.
func carriers(s *rules.Compliance, w *snapshot.Workload, maxDomains int) []*snapshot.Pod {
	bound := lists.Filter(w.Replicas(), func(pod *snapshot.Pod) bool { return pod.Node != nil })
	if s.Source != rules.MinOnDemand {
		if len(s.Counts) < 2 {
			return nil
		}
		if s.Annotated() && len(s.Counts) > maxDomains {
			return slices.Concat(firstDomains(bound, s.Key, maxDomains)...)
		}
		return bound
	}
	bound = slices.DeleteFunc(bound, func(pod *snapshot.Pod) bool { return topology.IsSpot(pod.Node.Labels) })
	slices.SortStableFunc(bound, func(a, b *snapshot.Pod) int { return lists.FalseFirst(!keepsItself(a, s), !keepsItself(b, s)) })
	return bound[:min(len(bound), s.Wanted)]
}

// firstDomains groups pods by domain, and gives at most so many groups. Those with a pin come first, so that pins stay where they are.
func firstDomains(pods []*snapshot.Pod, key topology.Key, count int) [][]*snapshot.Pod {
	byDomain := groupBy(lists.Filter(pods, func(pod *snapshot.Pod) bool {
		_, labelled := key.Value(pod.Node.Labels)
		return labelled
	}), key)
	groups := lists.Map(slices.Sorted(maps.Keys(byDomain)), func(domain string) []*snapshot.Pod { return byDomain[domain] })
	slices.SortStableFunc(groups, func(a, b []*snapshot.Pod) int {
		return cmp.Or(lists.FalseFirst(!slices.ContainsFunc(a, pinned), !slices.ContainsFunc(b, pinned)), len(b)-len(a))
	})
	return groups[:min(count, len(groups))]
}

func pinned(pod *snapshot.Pod) bool { return pod.Annotations[marks.Pinned] != "" }

// nodeAnchors picks a replica on each node that the annotation asks for, where their skews alone would let Karpenter do with fewer.
func nodeAnchors(s *rules.Compliance, w *snapshot.Workload, held []*snapshot.Pod) map[*snapshot.Pod]bool {
	if s.Key != topology.Node || !s.Annotated() {
		return nil
	}
	loosest := 0
	for _, pod := range w.Replicas() {
		// A carrier whose skew is above the cap is pinned for that, and so does not move.
		if skew := nodeSkewOf(pod); skew <= s.Cap() || !slices.Contains(held, pod) {
			loosest = max(loosest, min(skew, s.Replicas))
		}
	}
	if rules.FewestNodes(slices.Collect(maps.Values(s.Counts)), loosest) >= s.Available {
		return nil
	}
	anchors := map[*snapshot.Pod]bool{}
	for _, pods := range firstDomains(held, s.Key, s.Available) {
		anchors[slices.MinFunc(pods, func(a, b *snapshot.Pod) int {
			return cmp.Or(lists.FalseFirst(keepsItself(a, s), keepsItself(b, s)), lists.FalseFirst(!pinned(a), !pinned(b)))
		})] = true
	}
	return anchors
}

// nodeSkewOf gives the most replicas that Karpenter leaves on a node to which it sends this one.
func nodeSkewOf(pod *snapshot.Pod) int {
	skew := math.MaxInt
	if pod.Node != nil && drops(pod, nil) {
		return skew
	}
	for _, c := range pod.Spec.TopologySpreadConstraints {
		if c.TopologyKey == corev1.LabelHostname && fit.Selects(c.LabelSelector, pod.Labels) {
			skew = min(skew, int(c.MaxSkew))
		}
	}
	return skew
}

// keepsItself reports whether a pod stands where a preference of its own wants it under a rule.
func keepsItself(pod *snapshot.Pod, s *rules.Compliance) bool {
	if s.Key == topology.Node {
		return nodeSkewOf(pod) <= s.Cap()
	}
	return inLane(pod, s.Key)
}

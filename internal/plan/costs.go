package plan

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/rules"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// DeletionCosts gives the pod-deletion-cost for each of a Deployment's pods that keeps a scale-down balanced,
// or nil where costs are to be left alone.
//
// A ReplicaSet sorts its pods once, knows nothing of zones, and deletes the cheapest. So the n-th
// replica of each domain costs -n: whatever number is kept, the domains then differ by one at most.
// The values stay small because Karpenter takes a node for empty if its pods cost very little.
func DeletionCosts(c *diagnose.Cluster, w *snapshot.Workload) map[*snapshot.Pod]int64 {
	if w.Deployment == nil || w.Unsettled() != "" || slices.ContainsFunc(w.Pods, costsAreTaken) {
		return nil
	}
	measured := rules.Measure(c.Now, w, c.PolicyOf(w))
	if len(measured) == 0 {
		return nil
	}
	// The strictest, coarsest rule sets the ranks, and the others order the replicas within its domains.
	slices.SortStableFunc(measured, func(a, b *rules.Compliance) int {
		last := func(s *rules.Compliance) bool { return s.Source == rules.MinOnDemand || s.Key == topology.Node }
		return cmp.Or(lists.FalseFirst(last(a), last(b)), lists.FalseFirst(a.Soft, b.Soft), len(a.Counts)-len(b.Counts))
	})
	primary, secondary := measured[0].Key, topology.Node
	if len(measured) > 1 && measured[1].Key != primary {
		secondary = measured[1].Key
	}
	costs := map[*snapshot.Pod]int64{}
	for _, pods := range groupBy(w.Replicas(), primary) {
		rank := int64(0)
		for _, layer := range layers(pods, secondary) {
			assignRanks(costs, layer, rank)
			rank += int64(len(layer))
		}
	}
	keepOnDemand(costs, w, measured)
	return costs
}

// costsAreTaken reports whether someone else sets the pod's cost, or a repair has it in hand.
func costsAreTaken(pod *snapshot.Pod) bool {
	return pod.Annotations[corev1.PodDeletionCost] != pod.Annotations[marks.CostSet] || pod.Labels[marks.HeldBy] != ""
}

func groupBy(pods []*snapshot.Pod, key topology.Key) map[string][]*snapshot.Pod {
	groups := map[string][]*snapshot.Pod{}
	for _, pod := range pods {
		domain, _ := key.Value(pod.Node.Labels)
		groups[domain] = append(groups[domain], pod)
	}
	return groups
}

// layers deals pods out so that layer n holds the n-th of each domain.
func layers(pods []*snapshot.Pod, key topology.Key) [][]*snapshot.Pod {
	var dealt [][]*snapshot.Pod
	groups := groupBy(pods, key)
	for _, domain := range slices.Sorted(maps.Keys(groups)) {
		slices.SortStableFunc(groups[domain], keptLonger)
		for n, pod := range groups[domain] {
			if n == len(dealt) {
				dealt = append(dealt, nil)
			}
			dealt[n] = append(dealt[n], pod)
		}
	}
	return dealt
}

// keptLonger keeps the order that pods already have, and puts new ones last.
func keptLonger(a, b *snapshot.Pod) int {
	return cmp.Or(lists.FalseFirst(a.Annotations[marks.CostSet] == "", b.Annotations[marks.CostSet] == ""),
		cmp.Compare(snapshot.DeletionCost(b.Pod), snapshot.DeletionCost(a.Pod)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
}

// assignRanks gives a layer the ranks after first. A pod keeps the one it has where it can, which saves a write.
func assignRanks(costs map[*snapshot.Pod]int64, layer []*snapshot.Pod, first int64) {
	slices.SortStableFunc(layer, keptLonger)
	taken := map[int64]bool{}
	rest := lists.Without(layer, func(pod *snapshot.Pod) bool {
		rank := -snapshot.DeletionCost(pod.Pod)
		keeps := rank > first && rank <= first+int64(len(layer)) && !taken[rank]
		if keeps {
			costs[pod], taken[rank] = -rank, true
		}
		return keeps
	})
	for rank := first + 1; len(rest) > 0; rank++ {
		if !taken[rank] {
			costs[rest[0]], rest = -rank, rest[1:]
		}
	}
}

// keepOnDemand puts the replicas that min-on-demand rests on above all others.
func keepOnDemand(costs map[*snapshot.Pod]int64, w *snapshot.Workload, measured []*rules.Compliance) {
	i := slices.IndexFunc(measured, func(s *rules.Compliance) bool { return s.Source == rules.MinOnDemand })
	if i < 0 {
		return
	}
	onDemand := groupBy(w.Replicas(), topology.CapacityType)[topology.OnDemand]
	slices.SortStableFunc(onDemand, func(a, b *snapshot.Pod) int {
		return cmp.Or(cmp.Compare(max(snapshot.DeletionCost(b.Pod), 0), max(snapshot.DeletionCost(a.Pod), 0)), cmp.Compare(costs[b], costs[a]))
	})
	for _, pod := range onDemand[:min(len(onDemand), measured[i].Wanted)] {
		costs[pod] = 1
	}
}

package scheduling

import (
	"cmp"
	"slices"

	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// mostCandidates is how many nodes are compared for a preemption. The scheduler also stops early.
const mostCandidates = 100

// Preempt gives the node on which a pod costs the least important pods, and of those the fewest, with
// those pods, the most important first. The node is nil if the pod may not preempt, or that would not help.
func Preempt(state *fit.State, pod *snapshot.Pod, nodes []*snapshot.Node) (chosen *snapshot.Node, least []*snapshot.Pod) {
	if !pod.CanPreempt() {
		return nil, nil
	}
	check, candidates := state.Check(pod), 0
	for _, node := range nodes {
		victims := victimsOn(state, check, node)
		if len(victims) == 0 {
			continue
		}
		if chosen == nil || cmp.Or(cmp.Compare(victims[0].Priority(), least[0].Priority()), len(victims)-len(least)) < 0 {
			chosen, least = node, victims
		}
		if candidates++; candidates == mostCandidates {
			break
		}
	}
	return chosen, least
}

// victimsOn takes off all pods of lower priority, and spares as many of them as it can.
func victimsOn(state *fit.State, check *fit.Check, node *snapshot.Node) []*snapshot.Pod {
	pod, free := check.Pod, state.Free(node)
	var lower []*snapshot.Pod
	for _, other := range state.PodsOn(node) {
		if other.Priority() < pod.Priority() && !other.Terminating() && (node.Offer == nil || !other.IsDaemon()) {
			lower, free = append(lower, other), free.Plus(other.Requests)
		}
	}
	if len(lower) == 0 || !pod.Requests.FitsIn(free) || !check.Passes(node, fit.Fixed) {
		return nil
	}
	trial := state.Without(lower...)
	if !trial.Check(pod).Fits(node) {
		return nil
	}
	slices.SortStableFunc(lower, byImportance)
	return slices.DeleteFunc(lower, func(other *snapshot.Pod) (spared bool) {
		trial.Bind(other, node)
		if spared = trial.Check(pod).Fits(node); !spared {
			trial.Unbind(other)
		}
		return spared
	})
}

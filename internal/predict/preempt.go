package predict

import (
	"cmp"
	"slices"

	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// mostCandidates is how many nodes are compared for a preemption. The scheduler also stops early.
const mostCandidates = 100

// preemption is one pod that the scheduler deleted for another.
type preemption struct {
	by   *snapshot.Workload
	node string
}

// preempt binds the pod where that costs the least important pods, and of those the fewest.
func (s *simulation) preempt(check *fit.Check, nodes []*snapshot.Node) bool {
	if !check.Pod.CanPreempt() {
		return false
	}
	var chosen *snapshot.Node
	var least []*snapshot.Pod
	candidates := 0
	for _, node := range nodes {
		victims := s.victims(check, node)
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
	if chosen == nil {
		return false
	}
	for _, victim := range least {
		s.remove(victim)
		s.succeed(victim)
		subject := keyOf(victim.Workload.Reference)
		s.preempted[subject] = append(s.preempted[subject], preemption{by: check.Pod.Workload, node: chosen.Name})
	}
	s.bind(check, chosen)
	return true
}

// victims lists the pods that must leave a node for this one, the most important first; none if that would not help.
func (s *simulation) victims(check *fit.Check, node *snapshot.Node) []*snapshot.Pod {
	pod, free := check.Pod, s.state.Free(node)
	var lower []*snapshot.Pod
	for _, other := range s.state.PodsOn(node) {
		if other.Priority() < pod.Priority() && !other.Terminating() && (node.Offer == nil || !other.IsDaemon()) {
			lower, free = append(lower, other), free.Plus(other.Requests)
		}
	}
	if len(lower) == 0 || !pod.Requests.FitsIn(free) || !check.Passes(node, fit.Fixed) {
		return nil
	}
	trial := s.state.Without(lower...)
	if !trial.Check(pod).Fits(node) {
		return nil
	}
	slices.SortStableFunc(lower, func(a, b *snapshot.Pod) int {
		return cmp.Or(cmp.Compare(b.Priority(), a.Priority()), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
	})
	return slices.DeleteFunc(lower, func(other *snapshot.Pod) (spared bool) {
		trial.Bind(other, node)
		if spared = trial.Check(pod).Fits(node); !spared {
			trial.Unbind(other)
		}
		return spared
	})
}

// succeed creates a preempted pod again, for an owner that is not played out.
func (s *simulation) succeed(victim *snapshot.Pod) {
	w := victim.Workload
	if s.controllers[w] != nil || w.Kind == snapshot.KindPod || victim.Detached() {
		return
	}
	next := victim.Successor().Pod
	if w.Kind != snapshot.KindStatefulSet {
		next.Name = ""
	}
	s.create(w, next)
}

package predict

import (
	"cmp"
	"slices"

	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// schedule gives each Pending pod one try on the nodes that there are.
func (s *simulation) schedule() {
	freed := s.freed
	s.freed = nil
	s.serve(func(check *fit.Check) bool {
		pod, nodes := check.Pod, s.state.Nodes()
		switch node := s.applied.Node(pod.PinnedTo()); {
		case !s.madeUp[pod]:
			// It was stuck before the change, so only room that comes free can help it.
			nodes = freed
		case node != nil && pod.IsDaemon():
			nodes = []*snapshot.Node{node}
		}
		if fitting := check.Passing(nodes, fit.Every); len(fitting) > 0 {
			s.bind(check, s.pickNode(check, fitting))
			return true
		}
		return s.madeUp[pod] && s.preempt(check, nodes)
	})
}

// serve offers the Pending pods to place in the scheduler's order. After a refusal it skips the pods that are just like that one.
func (s *simulation) serve(place func(*fit.Check) bool) {
	s.queue = slices.DeleteFunc(s.queue, func(pod *snapshot.Pod) bool { return s.gone[pod] || s.placed(pod) })
	slices.SortStableFunc(s.queue, func(a, b *snapshot.Pod) int {
		return cmp.Or(cmp.Compare(b.Priority(), a.Priority()), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
	})
	refused := map[likeness]bool{}
	for _, pod := range slices.Clone(s.queue) {
		if like := s.likenessOf(pod); len(pod.Spec.SchedulingGates) == 0 && !refused[like] {
			refused[like] = !place(s.state.Check(pod))
		}
	}
}

// likeness is equal for pods that the scheduler treats alike.
type likeness struct {
	workload *snapshot.Workload
	hash     string
	madeUp   bool
	// pod is set for one with a node or volumes of its own.
	pod *snapshot.Pod
}

func (s *simulation) likenessOf(pod *snapshot.Pod) likeness {
	if w := pod.Workload; w.Template == nil || w.StatefulSet != nil || w.DaemonSet != nil {
		return likeness{pod: pod}
	}
	return likeness{workload: pod.Workload, hash: pod.Hash(), madeUp: s.madeUp[pod]}
}

func (s *simulation) bind(check *fit.Check, node *snapshot.Node) {
	pod, subject := check.Pod, keyOf(check.Pod.Workload.Reference)
	if cause := check.Unmodelled(); cause != "" && s.madeUp[pod] {
		s.unmodelled[subject] = cause
	}
	if node.Offer != nil && s.madeUp[pod] {
		s.onNewNodes[subject] = append(s.onNewNodes[subject], node)
	}
	s.state.Bind(pod, node)
	s.events++
}

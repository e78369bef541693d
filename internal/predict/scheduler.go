package predict

import (
	"slices"

	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/scheduling"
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

func (s *simulation) serve(place func(*fit.Check) bool) {
	s.queue = slices.DeleteFunc(s.queue, func(pod *snapshot.Pod) bool { return s.gone[pod] || s.placed(pod) })
	scheduling.Serve(s.applied, s.queue, func(pod *snapshot.Pod) bool { return place(s.state.Check(pod)) })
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

// preemption is one pod that the scheduler deleted for another.
type preemption struct {
	by   *snapshot.Workload
	node string
}

func (s *simulation) preempt(check *fit.Check, nodes []*snapshot.Node) bool {
	node, victims := scheduling.Preempt(s.state, check.Pod, nodes)
	for _, victim := range victims {
		s.remove(victim)
		s.succeed(victim)
		subject := keyOf(victim.Workload.Reference)
		s.preempted[subject] = append(s.preempted[subject], preemption{by: check.Pod.Workload, node: node.Name})
	}
	if node != nil {
		s.bind(check, node)
	}
	return node != nil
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

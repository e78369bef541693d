package scheduling

import (
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// enoughNodes is how many fitting nodes a batch chooses among. The scheduler too stops looking, and goes on from there for the next pod.
const enoughNodes = 100

// Batch binds pods that differ in nothing but their names, at a cost for each that does not grow with their number.
// Nothing else may change its state meanwhile.
type Batch struct {
	state *fit.State
	check *fit.Check
	next  int
}

// NewBatch begins one.
func NewBatch(state *fit.State) *Batch { return &Batch{state: state} }

// Schedule binds a pod to a node that it fits, or else to one of those that launchable gives. It gives nil if there is none.
func (b *Batch) Schedule(pod *snapshot.Pod, launchable func(*fit.Check) []*snapshot.Node) *snapshot.Node {
	if b.check == nil || len(fit.ClaimNames(&pod.Spec)) > 0 {
		b.check = b.state.Check(pod)
	}
	var fitting []*snapshot.Node
	nodes := b.state.Nodes()
	for looked := 0; looked < len(nodes) && len(fitting) < enoughNodes; looked++ {
		if node := nodes[b.next%len(nodes)]; b.check.Fits(node) {
			fitting = append(fitting, node)
		}
		b.next = (b.next + 1) % len(nodes)
	}
	if node := Choose(b.state, fitting); node != nil {
		b.state.Bind(pod, node)
		b.check.Follow(pod, node)
		return node
	}
	node := Choose(b.state, launchable(b.check))
	if node != nil {
		b.state.Bind(pod, node)
		b.check = nil
	}
	return node
}

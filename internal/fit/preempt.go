package fit

import (
	"slices"

	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// Victim gives a pod that the scheduler could preempt to fit this one on one of the nodes, or nil.
func (c *Check) Victim(nodes []*snapshot.Node) *snapshot.Pod {
	if !c.Pod.CanPreempt() {
		return nil
	}
	for _, node := range nodes {
		var lower []*snapshot.Pod
		free := c.state.Free(node)
		for _, other := range c.state.PodsOn(node) {
			if other.Priority() < c.Pod.Priority() {
				lower, free = append(lower, other), free.Plus(other.Requests)
			}
		}
		if len(lower) > 0 && c.Pod.Requests.FitsIn(free) && c.Passes(node, Fixed) && !c.Fits(node) &&
			c.state.Without(lower...).Check(c.Pod).Fits(node) {
			return slices.MinFunc(lower, func(a, b *snapshot.Pod) int { return int(int64(a.Priority()) - int64(b.Priority())) })
		}
	}
	return nil
}

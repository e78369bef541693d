package diagnose

import (
	"fmt"
	"slices"

	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/words"
)

// lingerers is evidence that names the pods which should have gone long ago, where the pod would have a node without them.
func (c *Cluster) lingerers(pod *snapshot.Pod) []string {
	if len(c.lingering) == 0 {
		return nil
	}
	check := c.Soon.Check(pod)
	var lines []string
	named := map[*snapshot.Pod]bool{}
	for _, node := range c.Soon.Without(c.lingering...).Check(pod).Passing(c.Snapshot.Nodes, fit.Every) {
		obstacles := check.Obstacles(node, fit.Every)
		for _, other := range c.lingering {
			inTheWay := func(o fit.Obstacle) bool { return o.Pod == other || o.Rule == fit.Room && other.Node == node }
			if !named[other] && slices.ContainsFunc(obstacles, inTheWay) {
				named[other] = true
				lines = append(lines, fmt.Sprintf("%s/%s is stuck terminating on %s, and in its way: check that node, and the pod's finalizers",
					other.Namespace, other.Name, other.Node.Name))
			}
		}
	}
	return words.Lines(lines)
}

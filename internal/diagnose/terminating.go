package diagnose

import (
	"fmt"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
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

// leavers names, after a lead, the terminating pods that keep a pod off a node for now. It is empty if there are none.
func (c *Cluster) leavers(pod *snapshot.Pod, node *snapshot.Node, lead string) string {
	var leaving []*snapshot.Pod
	for _, o := range c.Now.Check(pod).Obstacles(node, fit.Every) {
		if o.Pod != nil {
			leaving = append(leaving, o.Pod)
		} else {
			leaving = append(leaving, node.Pods...)
		}
	}
	names := lists.Map(lists.Filter(leaving, (*snapshot.Pod).Terminating), func(other *snapshot.Pod) string {
		return fmt.Sprintf("%s/%s (grace period %ds)", other.Namespace, other.Name, ptr.Deref(other.DeletionGracePeriodSeconds, 0))
	})
	if slices.Sort(names); len(names) == 0 {
		return ""
	}
	return lead + words.List(slices.Compact(names))
}

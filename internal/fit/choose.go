package fit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/words"
)

// Roomiest picks the node with the most CPU to spare, much as the scheduler does; nil if there is none.
func (s *State) Roomiest(nodes []*snapshot.Node) *snapshot.Node {
	if len(nodes) == 0 {
		return nil
	}
	return slices.MaxFunc(nodes, func(a, b *snapshot.Node) int { return cmp.Compare(s.Free(a).CPU, s.Free(b).CPU) })
}

// Likeliest picks the offer that is best known, and of those the smallest, much as an autoscaler does; nil if there is none.
func Likeliest(offers []*snapshot.Node) *snapshot.Node {
	if len(offers) == 0 {
		return nil
	}
	return slices.MinFunc(offers, func(a, b *snapshot.Node) int {
		assumed := func(n *snapshot.Node) int { return int(n.Offer.Certainty / snapshot.Assumed) }
		return cmp.Or(assumed(a)-assumed(b), cmp.Compare(a.Offer.Capacity.CPU, b.Offer.Capacity.CPU), cmp.Compare(a.Offer.Capacity.Memory, b.Offer.Capacity.Memory))
	})
}

// Land binds the pod to the node that it would most likely get, one that an
// autoscaler launches if mayLaunch is set and no other fits. It gives nil if there is none.
func (s *State) Land(pod *snapshot.Pod, mayLaunch bool) *snapshot.Node {
	check := s.Check(pod)
	node := s.Roomiest(check.Passing(s.Nodes(), Every))
	if node == nil && mayLaunch {
		node = Likeliest(check.Launchable())
	}
	if node != nil {
		s.Bind(pod, node)
	}
	return node
}

// Tally says, a line for each cause, on how many of the nodes it is the first that keeps the pod off.
func (c *Check) Tally(nodes []*snapshot.Node, rules Rule) []string {
	type entry struct {
		first    *snapshot.Node
		nodes    int
		obstacle Obstacle
	}
	causes := map[string]*entry{}
	var e *entry
	for _, node := range nodes {
		c.visit(node, rules, func(o Obstacle) bool {
			// Most nodes have the cause of the one before, which need not be worded again.
			if e == nil || !o.alike(&e.obstacle) {
				if e = causes[o.Summary()]; e == nil {
					e = &entry{first: node, obstacle: o}
					causes[o.Summary()] = e
				}
			}
			if e.nodes++; o.Free > e.obstacle.Free {
				e.obstacle = o
			}
			return false
		})
	}
	var lines []string
	for _, summary := range slices.SortedFunc(maps.Keys(causes), func(a, b string) int {
		return cmp.Or(causes[b].nodes-causes[a].nodes, cmp.Compare(a, b))
	}) {
		e := causes[summary]
		line := fmt.Sprintf("%s: %s", words.Count(e.nodes, "node"), summary)
		if e.nodes == 1 {
			line = e.obstacle.On(e.first)
		} else if e.obstacle.Rule == Room {
			line += " (the most is " + Figure(e.obstacle.Resource, e.obstacle.Free) + ")"
		}
		lines = append(lines, line)
	}
	return words.Lines(lines)
}

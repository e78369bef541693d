package fit

import (
	"maps"
	"slices"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// Follow keeps the check good after a pod just like its own has been bound to a node that was already there.
func (c *Check) Follow(pod *snapshot.Pod, node *snapshot.Node) {
	c.karpenter = nil
	for _, spread := range c.spreads {
		if spread.self == 1 && !IsBlank(SpreadSelector(spread.TopologySpreadConstraint, c.Pod)) && c.CountsNode(spread.TopologySpreadConstraint, node) {
			spread.add(node.Labels[spread.TopologyKey])
		}
	}
	if c.neighbours == nil || len(c.neighbours.wanted) > 0 {
		c.neighbours = nil
		return
	}
	for _, term := range snapshot.RequiredAntiAffinity(&pod.Spec) {
		column := c.state.Column(topology.Key(term.TopologyKey))
		if c.looksIn(&term, pod.Namespace) && Selects(TermSelector(&term, c.Pod), pod.Labels) {
			c.neighbours.avoided.add(column, pod, node)
		}
		if c.state.TermMatches(&term, pod, c.Pod) {
			c.neighbours.repelling.add(column, pod, node)
		}
	}
}

func (s *SpreadCount) add(domain string) {
	if s.Counts[domain]++; s.Counts[domain] == s.Least+1 {
		if s.emptiest--; s.emptiest == 0 {
			s.findLeast()
		}
	}
}

func (s *SpreadCount) findLeast() {
	if s.LacksDomains() || len(s.Counts) == 0 {
		return
	}
	counts := slices.Collect(maps.Values(s.Counts))
	s.Least = slices.Min(counts)
	s.emptiest = lists.Count(counts, func(count int) bool { return count == s.Least })
}

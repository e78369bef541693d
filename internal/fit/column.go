package fit

import (
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// Column holds every node's domain under one key. On a large cluster, looking into each node's labels would be most of the work.
type Column struct {
	Key topology.Key
	// Firsts has the first of the snapshot's nodes in each domain.
	Firsts []*snapshot.Node

	domains []string
	// places gives, by a node's index, its domain's place in Firsts and domains, or -1.
	places []int
	// partial is set where some node is in no domain.
	partial bool
}

// Column gives a key's column.
func (s *State) Column(key topology.Key) *Column {
	return s.index.columns.get(key, func() *Column { return newColumn(s.Snapshot.Nodes, key) })
}

func newColumn(nodes []*snapshot.Node, key topology.Key) *Column {
	c, known := &Column{Key: key, places: make([]int, len(nodes))}, map[string]int{}
	for i, node := range nodes {
		domain, ok := key.Value(node.Labels)
		place, seen := known[domain]
		switch {
		case !ok:
			place, c.partial = -1, true
		case !seen:
			place, known[domain] = len(c.domains), len(c.domains)
			c.domains, c.Firsts = append(c.domains, domain), append(c.Firsts, node)
		}
		c.places[i] = place
	}
	return c
}

// Value gives the domain of one of the snapshot's nodes, or of one on offer.
func (c *Column) Value(node *snapshot.Node) (string, bool) {
	switch {
	case node.Offer != nil:
		return c.Key.Value(node.Labels)
	case c.places[node.Index] < 0:
		return "", false
	default:
		return c.domains[c.places[node.Index]], true
	}
}

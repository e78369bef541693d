package fit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/words"
)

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

package rules

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/words"
)

// Conflict is two hard spreads that no placement of all replicas satisfies, on the nodes that there are and may be.
type Conflict struct {
	// Each of Fine's domains lies within one of Coarse's, as a node does in a zone.
	Fine, Coarse *fit.SpreadCount
	// Sizes counts the fine domains in each coarse one, the largest first.
	Sizes    []int
	Replicas int
}

// ConflictOf gives the conflict among a pod's spreads, or nil.
func ConflictOf(state *fit.State, check *fit.Check) *Conflict {
	if len(check.Pod.Spec.TopologySpreadConstraints) < 2 {
		return nil
	}
	own := lists.Filter(check.Spreads(), func(spread *fit.SpreadCount) bool { return countsOnlyItsOwn(check, spread) })
	for _, fine := range own {
		for _, coarse := range own {
			c := &Conflict{Fine: fine, Coarse: coarse, Replicas: check.Pod.Workload.Desired()}
			if len(fine.Counts) <= len(coarse.Counts) {
				continue
			}
			if c.Sizes = nested(check, fine, coarse); c.Sizes != nil && !c.HoldsWith(int(fine.MaxSkew)) && !mayGrow(state, check) {
				return c
			}
		}
	}
	return nil
}

func countsOnlyItsOwn(check *fit.Check, spread *fit.SpreadCount) bool {
	for other := range check.CountedPods(spread.TopologySpreadConstraint) {
		if other.Workload != check.Pod.Workload {
			return false
		}
	}
	return !spread.LacksDomains() && !fit.IsBlank(spread.LabelSelector) && fit.Selects(spread.LabelSelector, check.Pod.Labels)
}

// nested gives Sizes, or nil if a fine domain lies in two coarse ones or is out of the pod's reach.
func nested(check *fit.Check, fine, coarse *fit.SpreadCount) []int {
	reachable, sizes := check.Reach().Domains(fine.Key), map[string]int{}
	for domain := range fine.Counts {
		within := slices.Compact(lists.Map(reachable[domain], func(node *snapshot.Node) string { return node.Labels[coarse.TopologyKey] }))
		if len(within) != 1 {
			return nil
		}
		sizes[within[0]]++
	}
	return slices.SortedFunc(maps.Values(sizes), func(a, b int) int { return b - a })
}

func mayGrow(state *fit.State, check *fit.Check) bool {
	return slices.ContainsFunc(check.Passing(check.Offers(), fit.Fixed|fit.Room), state.MayLaunch)
}

// HoldsWith reports whether both rules could hold if the fine one had this maxSkew.
// It tries each count that the emptiest fine domain and the emptiest coarse one could have.
func (c *Conflict) HoldsWith(fineSkew int) bool {
	for fineFloor := range c.Replicas/len(c.Fine.Counts) + 1 {
		for coarseFloor := range c.Replicas/len(c.Sizes) + 1 {
			least, most, possible := 0, 0, true
			for _, size := range c.Sizes {
				low, high := max(coarseFloor, size*fineFloor), min(coarseFloor+int(c.Coarse.MaxSkew), size*(fineFloor+fineSkew))
				least, most, possible = least+low, most+high, possible && low <= high
			}
			if possible && least <= c.Replicas && c.Replicas <= most {
				return true
			}
		}
	}
	return false
}

// String states the conflict in a clause.
func (c *Conflict) String() string {
	return fmt.Sprintf("its hard spreads by %s (maxSkew %d) and by %s (maxSkew %d) cannot both hold for %s, since its %ss have %s %ss",
		c.Coarse.Key.Name(), c.Coarse.MaxSkew, c.Fine.Key.Name(), c.Fine.MaxSkew, words.Count(c.Replicas, "replica"),
		c.Coarse.Key.Noun(), words.List(lists.Map(c.Sizes, strconv.Itoa)), c.Fine.Key.Noun())
}

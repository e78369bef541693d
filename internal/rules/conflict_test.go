package rules

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/fit"
)

// holds tries every placement of the replicas that are left on the nodes that are left.
func holds(zoneOf, placed []int, left, nodeSkew, zoneSkew int) bool {
	if len(placed) < len(zoneOf) {
		for count := range left + 1 {
			if holds(zoneOf, append(placed, count), left-count, nodeSkew, zoneSkew) {
				return true
			}
		}
		return false
	}
	zones := make([]int, slices.Max(zoneOf)+1)
	for node, count := range placed {
		zones[zoneOf[node]] += count
	}
	return left == 0 && slices.Max(placed)-slices.Min(placed) <= nodeSkew && slices.Max(zones)-slices.Min(zones) <= zoneSkew
}

func TestAConflictIsFoundJustWhereNoPlacementHolds(t *testing.T) {
	dice, verdicts := rand.New(rand.NewPCG(1, 0)), map[bool]int{}
	for range 300 {
		c := &Conflict{Replicas: 1 + dice.IntN(7), Fine: &fit.SpreadCount{Counts: map[string]int{}}}
		c.Coarse = &fit.SpreadCount{TopologySpreadConstraint: &corev1.TopologySpreadConstraint{MaxSkew: 1 + dice.Int32N(2)}}
		var zoneOf []int
		for zone := range 2 + dice.IntN(2) {
			c.Sizes = append(c.Sizes, 1+dice.IntN(4-zone))
			for range c.Sizes[zone] {
				c.Fine.Counts[strconv.Itoa(len(zoneOf))], zoneOf = 0, append(zoneOf, zone)
			}
		}
		skew := 1 + dice.IntN(2)
		want := holds(zoneOf, nil, c.Replicas, skew, int(c.Coarse.MaxSkew))
		if verdicts[want]++; c.HoldsWith(skew) != want {
			t.Fatalf("%d replicas on %v, maxSkew %d by node and %d by zone: want %t", c.Replicas, c.Sizes, skew, c.Coarse.MaxSkew, want)
		}
	}
	if min(verdicts[true], verdicts[false]) < 10 {
		t.Errorf("the cases are too one-sided: %v", verdicts)
	}
}

// Package scheduling is the one simulated scheduler, behind diagnosis, prediction and planning: the order in
// which Pending pods are served, the node that each gets, and whom it preempts. The filters are package fit's.
package scheduling

import (
	"cmp"
	"math"
	"slices"

	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// Choose picks among the nodes that a pod fits, or gives nil if there is none. Of those that run it is the one with the most CPU
// to spare, much as the scheduler does. Else it is the offer that is best known, and of those the cheapest, much as an autoscaler does.
func Choose(state *fit.State, nodes []*snapshot.Node) *snapshot.Node {
	if len(nodes) == 0 {
		return nil
	}
	onOffer := func(node *snapshot.Node) int {
		if node.Offer == nil || slices.Contains(state.Added(), node) {
			return 0
		}
		return 1 + int(node.Offer.Certainty/snapshot.Assumed)
	}
	return slices.MinFunc(nodes, func(a, b *snapshot.Node) int {
		switch order := onOffer(a) - onOffer(b); {
		case order != 0:
			return order
		case onOffer(a) == 0:
			return cmp.Compare(state.Free(b).CPU, state.Free(a).CPU)
		default:
			return Cheaper(a.Offer, b.Offer)
		}
	})
}

// Cheaper orders offers by their list prices. Those without one come last, the smallest first.
func Cheaper(a, b *snapshot.Offer) int {
	return cmp.Or(cmp.Compare(cmp.Or(a.ListPrice, math.Inf(1)), cmp.Or(b.ListPrice, math.Inf(1))),
		cmp.Compare(a.Capacity.CPU, b.Capacity.CPU), cmp.Compare(a.Capacity.Memory, b.Capacity.Memory))
}

// Select gives the one of some nodes that a pod would most likely get, or nil if it fits none.
func Select(state *fit.State, pod *snapshot.Pod, nodes []*snapshot.Node) *snapshot.Node {
	return Choose(state, state.Check(pod).Passing(nodes, fit.Every))
}

// Schedule binds a pod to the node that it would most likely get: one that an
// autoscaler launches if mayLaunch is set and no other fits. It gives nil if there is none.
func Schedule(state *fit.State, pod *snapshot.Pod, mayLaunch bool) *snapshot.Node {
	node := Select(state, pod, state.Nodes())
	if node == nil && mayLaunch {
		node = Choose(state, state.Check(pod).Launchable())
	}
	if node != nil {
		state.Bind(pod, node)
	}
	return node
}

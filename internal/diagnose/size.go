package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

func (b *blocked) tooLarge() *Problem {
	requests := b.check.Pod.Requests
	if len(b.eligible) == 0 || slices.ContainsFunc(b.eligible, b.largeEnough) {
		return nil
	}
	// Show the node that comes nearest, by the resource that it lacks most.
	lack := func(node *snapshot.Node) float64 {
		worst := 0.0
		for name, amount := range requests.Beyond(b.state.EmptyRoom(node)).All() {
			worst = max(worst, float64(amount)/float64(requests.Get(name)))
		}
		return worst
	}
	nearest := slices.MinFunc(b.eligible, func(x, y *snapshot.Node) int { return cmp.Compare(lack(x), lack(y)) })
	p := problem(v1alpha1.ReasonPodTooLarge, "it is too large for every node that it could use, running or yet to be launched")
	if slices.ContainsFunc(b.eligible, func(node *snapshot.Node) bool { return requests.FitsIn(node.Allocatable) }) {
		p.Message = "beside the DaemonSets, " + p.Message
	}
	p.Largest = b.state.EmptyRoom(nearest)
	for name := range requests.Beyond(p.Largest).All() {
		whole, left := nearest.Allocatable.Get(name), p.Largest.Get(name)
		line := fmt.Sprintf("needs %s; the nearest is %s with %s allocatable", snapshot.Amount(name, requests.Get(name)), nearest.Name, fit.Figure(name, whole))
		if left < whole {
			line += fmt.Sprintf(", of which DaemonSets take %s and leave %s", fit.Figure(name, whole-left), fit.Figure(name, left))
		}
		p.because(line)
	}
	if nearest.Offer != nil && nearest.Offer.Certainty != snapshot.Seen {
		p.because("that size is an estimate, as no such node has been seen")
	}
	for _, line := range b.check.Tally(lists.Filter(b.nodes, b.largeEnough), fit.Fixed) {
		p.because("large enough, but ruled out: " + line)
	}
	return p
}

func (b *blocked) largeEnough(node *snapshot.Node) bool {
	return b.check.Pod.Requests.FitsIn(b.state.EmptyRoom(node))
}

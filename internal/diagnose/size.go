package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/scheduling"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/words"
)

func (b *blocked) tooLarge() *Problem {
	requests := b.check.Pod.Requests
	if len(b.eligible) == 0 || slices.ContainsFunc(b.eligible, b.largeEnough) {
		return nil
	}
	// Show the node that comes nearest, by the resource that it lacks most.
	lack := func(node *snapshot.Node) float64 { return requests.Shortfall(b.state.EmptyRoom(node)) }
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
	p.because(b.fattened(nearest, requests.Beyond(p.Largest))...)
	if nearest.Offer != nil && nearest.Offer.Basis != "" {
		p.because("no such node has been seen, so that size is from " + nearest.Offer.Basis)
	}
	b.qualify(p)
	for _, line := range b.check.Tally(lists.Filter(b.nodes, b.largeEnough), fit.Fixed) {
		p.because("large enough, but ruled out: " + line)
	}
	return p
}

// qualify takes back what the sources of the sizes do not bear out. No request is cut to a size that may not be the largest.
func (b *blocked) qualify(p *Problem) {
	estimated := slices.ContainsFunc(b.eligible, func(node *snapshot.Node) bool { return node.Offer != nil && node.Offer.Certainty == snapshot.Estimated })
	refuted := scheduling.Choose(b.state, b.refuted())
	switch {
	case refuted != nil && refuted.Offer.Certainty == snapshot.Assumed:
		p.because(fmt.Sprintf("the largest node that %s can launch is not known", refuted.Pool.Ref))
	case refuted != nil:
		p.because(fmt.Sprintf("the cause is not fully known: by %s it would fit %s, which may be sold out or not sold there", refuted.Offer.Basis, refuted.Name))
	case estimated && !b.Snapshot.Signals[b.check.Pod.UID].Declines():
		p.rated(finding.Info).because("only an estimate says so, until the autoscaler has judged the pod")
	case !estimated:
		return
	}
	p.Largest = snapshot.Resources{}
}

func (b *blocked) largeEnough(node *snapshot.Node) bool {
	return b.check.Pod.Requests.FitsIn(b.state.EmptyRoom(node))
}

// addedByAdmission gives what a DaemonSet's pod asks for beyond its template.
func addedByAdmission(pod *snapshot.Pod) snapshot.Resources {
	if pod.Workload.DaemonSet == nil {
		return snapshot.Resources{}
	}
	return pod.Requests.Beyond(snapshot.NewPod(&corev1.Pod{Spec: pod.Workload.Template.Spec}, nil).Requests)
}

// fattened names the DaemonSets that take more of what a node lacks than their templates say, and what makes them.
func (b *blocked) fattened(node *snapshot.Node, lacking snapshot.Resources) (lines []string) {
	for _, pod := range b.state.PodsOn(node) {
		for name, added := range addedByAdmission(pod).All() {
			if lacking.Get(name) == 0 {
				continue
			}
			source := "admission"
			if limits := lists.Find(b.Snapshot.LimitRanges, func(l *corev1.LimitRange) bool {
				return l.Namespace == pod.Namespace && slices.ContainsFunc(l.Spec.Limits, func(item corev1.LimitRangeItem) bool { _, ok := item.DefaultRequest[name]; return ok })
			}); limits != nil {
				source = "LimitRange/" + limits.Name
			}
			lines = append(lines, fmt.Sprintf("%s gives %s in %s %s that its template does not ask for; an autoscaler that goes by the template launches nodes that are too small",
				source, pod.Workload, pod.Namespace, snapshot.Amount(name, added)))
		}
	}
	return words.Lines(lines)
}

// misled reports whether the pod would fit a node on offer only if the DaemonSets were as small as their templates.
func (c *Cluster) misled(check *fit.Check) bool {
	offers := check.Passing(c.offers(check), fit.Fixed)
	return len(check.Passing(offers, fit.Room)) == 0 && slices.ContainsFunc(offers, func(node *snapshot.Node) bool {
		room := c.Soon.EmptyRoom(node)
		for _, daemon := range node.Pods {
			room = room.Plus(addedByAdmission(daemon))
		}
		return check.Pod.Requests.FitsIn(room)
	})
}

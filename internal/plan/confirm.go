package plan

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/rules"
	"github.com/elbowroom/elbowroom/internal/scheduling"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/steer"
)

// Departure is a pod that is about to be evicted, with the pod that holds its new place.
type Departure struct {
	Pod *snapshot.Pod
	// Holder is its replacement or a placeholder. It is nil for an old pod of a deadlocked rollout.
	Holder *snapshot.Pod
	// For is the Pending pod that is to take its place, if that still waits.
	For *snapshot.Pod
}

// Confirm simulates a round's evictions on the cluster as it is now, with each successor where it really
// landed, and says why they must not go ahead; it is empty if they may. With mustHelp they also have
// to serve their purpose, and without it only to do no harm.
func Confirm(c *diagnose.Cluster, subject *snapshot.Workload, departures []Departure, mustHelp bool) string {
	p := newPlanner(c, subject)
	// Start from how things stood before the round.
	pods := make([]*snapshot.Pod, len(departures))
	for i, d := range departures {
		pods[i] = d.Pod
		if d.Holder != nil {
			p.state.Unbind(d.Holder)
		}
		if d.Pod.Detached() {
			// The replacement is the best rehearsal there is.
			c.Rehearsals[d.Pod.Workload] = diagnose.Rehearsal{Pod: d.Holder.Successor().Pod}
			pods[i] = attached(d.Pod)
			p.state.Unbind(d.Pod)
			p.state.Bind(pods[i], d.Pod.Node)
		}
	}
	for i, d := range departures {
		if why := p.confirmOne(pods[i], d, mustHelp); why != "" {
			return why
		}
	}
	last := departures[len(departures)-1]
	if last.For == nil || !mustHelp {
		return ""
	}
	leaving := lists.Filter(p.state.PodsOn(last.Pod.Node), func(pod *snapshot.Pod) bool { return pod.Leaving(c.Snapshot.Now) })
	if len(p.state.Without(leaving...).Check(last.For).Passing(c.Snapshot.Nodes, fit.Every)) == 0 {
		return fmt.Sprintf("%s would still have no place", last.For.Name)
	}
	return ""
}

func (p *Planner) confirmOne(pod *snapshot.Pod, d Departure, mustHelp bool) string {
	w := pod.Workload
	if mark := policy.Protection(pod.Pod, p.Snapshot.Now); mark != "" {
		return fmt.Sprintf("%s has been marked %s", pod.Name, mark)
	}
	if !d.Pod.Detached() {
		// Nothing stands in for this pod, so all that was true when the step was planned must still be.
		why := p.immobile(d.Pod)
		if d.Holder == nil {
			why = p.deadlockHolds(d)
		}
		if why != "" {
			return why
		}
	}
	if d.Holder == nil {
		p.state.Unbind(pod)
		return ""
	}
	e := p.evaluator(p.state, pod, rules.Measure(p.state, w, p.PolicyOf(w)))
	to := d.Holder.Node
	change, harmless := e.change(to)
	if !harmless || !e.admits(to) {
		return fmt.Sprintf("its new place on %s would break a rule, or is no longer usable", to.Name)
	}
	if mustHelp && w == p.subject && !change.improves() {
		return fmt.Sprintf("its new place on %s is no better than the old one", to.Name)
	}
	p.state.Unbind(pod)
	p.state.Bind(e.successor, to)
	return ""
}

func (p *Planner) deadlockHolds(d Departure) string {
	deadlocked := func(q *diagnose.Problem) bool { return q.Reason == v1alpha1.ReasonRolloutDeadlock }
	if d.For == nil || !slices.ContainsFunc(p.Problems(p.subject), deadlocked) {
		return "the rollout is no longer deadlocked"
	}
	return cmp.Or(p.mayNotEvict(d.Pod), p.outrun(p.state.Without(d.Pod), d.For))
}

// ConfirmMove gives the node that a step's replacement will most likely get, or says why it must not be asked for after all.
// The room that it was planned for may have gone, and admission may since make another pod of it.
func ConfirmMove(c *diagnose.Cluster, subject *snapshot.Workload, pod *snapshot.Pod, step *v1alpha1.StepStatus) (*snapshot.Node, string) {
	p := newPlanner(c, subject)
	if why := p.refusal(pod); why != "" {
		return nil, why
	}
	successor := p.successor(pod).Variant(func(next *corev1.Pod) { steer.Replace(next, step.Placement, pod.UID) })
	if step.Placement.Fallback == nil {
		return nil, "it was planned by an earlier release"
	}
	if why := couldPreempt(pod, successor); why != "" {
		return nil, why
	}
	during, nodes := c.Now.Without(pod), c.Snapshot.Nodes
	if reserved := c.Snapshot.Node(step.ReservedNode); reserved != nil {
		// No Pending pod can come first there.
		during, nodes = fit.New(c.Snapshot).Without(pod), []*snapshot.Node{reserved}
	}
	during.Bind(detached(pod), pod.Node)
	if node := scheduling.Select(during, successor, nodes); node != nil {
		return node, ""
	}
	return nil, fmt.Sprintf("there is no longer a place for a replacement for %s", pod.Name)
}

func attached(pod *snapshot.Pod) *snapshot.Pod {
	return pod.Variant(func(p *corev1.Pod) { delete(p.Labels, marks.Detached) })
}

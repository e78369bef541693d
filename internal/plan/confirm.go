package plan

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/rules"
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
	leaving := slices.DeleteFunc(slices.Clone(p.state.PodsOn(last.Pod.Node)), func(pod *snapshot.Pod) bool { return !pod.Leaving(c.Snapshot.Now) })
	if len(p.state.Without(leaving...).Check(last.For).Passing(c.Snapshot.Nodes, fit.Every)) == 0 {
		return fmt.Sprintf("%s would still have no place", last.For.Name)
	}
	return ""
}

func (p *planner) confirmOne(pod *snapshot.Pod, d Departure, mustHelp bool) string {
	w := pod.Workload
	if mark := Protection(pod.Pod, p.Snapshot.Now); mark != "" {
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
	j := p.judge(p.state, pod, rules.Measure(p.state, w, p.Wishes(w)))
	to := d.Holder.Node
	change, harmless := j.change(to)
	if !harmless || !j.admits(to) {
		return fmt.Sprintf("its new place on %s would break a rule, or is no longer usable", to.Name)
	}
	if mustHelp && w == p.subject && !change.improves() {
		return fmt.Sprintf("its new place on %s is no better than the old one", to.Name)
	}
	p.state.Unbind(pod)
	p.state.Bind(j.successor, to)
	return ""
}

func (p *planner) deadlockHolds(d Departure) string {
	deadlocked := func(q *diagnose.Problem) bool { return q.Reason == v1alpha1.ReasonRolloutDeadlock }
	if d.For == nil || !slices.ContainsFunc(p.Problems(p.subject), deadlocked) {
		return "the rollout is no longer deadlocked"
	}
	return cmp.Or(p.mayNotEvict(d.Pod), p.outrun(p.state.Without(d.Pod), d.For))
}

// ConfirmMove says why a pod's replacement must not be asked for after all, or is empty.
// The room that it was planned for may have gone, and it would then preempt.
func ConfirmMove(c *diagnose.Cluster, pod *snapshot.Pod, placement *v1alpha1.Placement) string {
	successor := pod.Successor()
	open := slices.DeleteFunc(slices.Clone(c.Snapshot.Nodes), func(node *snapshot.Node) bool { return !steer.Allows(placement, node.Node) })
	during := c.Now.Without(pod)
	during.Bind(detached(pod), pod.Node)
	check := during.Check(successor)
	if len(check.Passing(open, fit.Every&^fit.Spread)) > 0 {
		return ""
	}
	if victim := check.Victim(open); victim != nil {
		return fmt.Sprintf("a replacement for %s would now preempt %s/%s", pod.Name, victim.Namespace, victim.Name)
	}
	return ""
}

// MayYield reports whether a placeholder should go just before the eviction that it serves. A successor that does not
// fit beside it would rather go back to its old node than preempt. It stays where a Pending pod could take its place.
func MayYield(c *diagnose.Cluster, d Departure) bool {
	return !d.Holder.Requests.FitsIn(c.Now.Free(d.Holder.Node)) &&
		len(rivals(c.Now.Without(d.Holder), d.Pod.Workload, []*snapshot.Node{d.Holder.Node})) == 0
}

func attached(pod *snapshot.Pod) *snapshot.Pod {
	return pod.Variant(func(p *corev1.Pod) {
		marks.Label(p, hashLabel, p.Annotations[marks.DetachedHash])
		delete(p.Annotations, marks.DetachedHash)
	})
}

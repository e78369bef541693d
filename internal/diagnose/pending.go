package diagnose

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/scheduling"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/words"
)

// pending explains every pod of a workload that has no node.
func (c *Cluster) pending(w *snapshot.Workload) []*Problem {
	var problems []*Problem
	causes := map[scheduling.Likeness]*Problem{}
	for _, pod := range w.Pods {
		if !pod.Unscheduled() {
			continue
		}
		like := scheduling.LikenessOf(c.Snapshot, pod)
		cause := causes[like]
		if wait := c.waits[pod]; wait != "" {
			cause = problem(v1alpha1.ReasonWaitingForCapacity, "%s", wait).rated(finding.Info)
		} else if cause == nil {
			cause = c.explain(pod)
			causes[like] = cause
		}
		problems = addCause(problems, cause, pod)
		if cause.Reason == v1alpha1.ReasonDaemonSetNoRoom {
			// Room can be made, and so can be repaired, but the lasting fix is the strategy.
			if deadlock := c.surgeDeadlock(pod); deadlock != nil {
				problems = addCause(problems, deadlock, pod)
			}
		}
	}
	for _, p := range problems {
		p.Evidence = words.Lines(p.Evidence)
		if w.Kind == snapshot.KindDaemonSet && p.Reason == v1alpha1.ReasonDaemonSetNoRoom {
			p.Message = fmt.Sprintf("no room for its pod on %s: %s", words.Count(len(p.Pods), "node"), p.Message)
		} else {
			p.Message = fmt.Sprintf("%s %s Pending: %s", words.Count(len(p.Pods), "pod"), words.Verb(len(p.Pods), "is", "are"), p.Message)
		}
		if p.Severity == finding.Info {
			continue
		}
		p.because(c.lingerers(p.Pods[0])...).because(c.sharedSelectors(p.Pods[0])...)
		if !p.Pods[0].IsDaemon() {
			p.because(c.autoscalerNotes(p.Pods[0])...)
		}
		if w.ReadyCount() == 0 && (w.Replicated() || w.Kind == snapshot.KindDaemonSet) {
			p.rated(finding.Critical)
		}
	}
	return problems
}

// addCause counts a pod under its reason. The first cause of a reason gives the message, and others that differ become evidence.
func addCause(problems []*Problem, cause *Problem, pod *snapshot.Pod) []*Problem {
	i := slices.IndexFunc(problems, func(p *Problem) bool { return p.Reason == cause.Reason && p.Severity == cause.Severity })
	if i < 0 {
		cause.Pods = []*snapshot.Pod{pod}
		return append(problems, cause)
	}
	p := problems[i]
	p.Pods = append(p.Pods, pod)
	if cause.Message == p.Message && pod.IsDaemon() {
		// What differs from node to node is in the evidence.
		p.addNew(cause.Evidence...)
	} else {
		p.addNew(cause.Message)
	}
	return problems
}

// explain gives the cause for a pod that will not get a node by itself.
func (c *Cluster) explain(pod *snapshot.Pod) *Problem {
	check := c.Soon.Check(pod)
	if gates := pod.Spec.SchedulingGates; len(gates) > 0 {
		return problem(v1alpha1.ReasonUnschedulable, "it is held by the scheduling gate %s, which only that gate's controller lifts", gates[0].Name).rated(finding.Info)
	}
	if name := pod.Spec.SchedulerName; name != "" && name != corev1.DefaultSchedulerName {
		return problem(v1alpha1.ReasonUnschedulable, "%s, which is not modelled", check.Unmodelled()).because(schedulersWord(pod)...)
	}
	if c.Snapshot.Unread("nodes", "") {
		return problem(v1alpha1.ReasonUnschedulable, "the nodes could not be read, so the cause is not known").because(schedulersWord(pod)...)
	}
	if node := scheduling.Choose(c.Soon, check.Passing(c.Snapshot.Nodes, fit.Every)); node != nil {
		return unexplained(check, node)
	}
	if node := c.Snapshot.Node(pod.PinnedTo()); node != nil && pod.IsDaemon() {
		return c.explainDaemon(check, node)
	}
	if p := c.stillAwaits(check); p != nil {
		return p
	}
	if p := c.explainRollout(check); p != nil {
		return p
	}
	return c.explainIn(c.Soon, check)
}

// explainIn tries the causes from the most specific to the least.
func (c *Cluster) explainIn(state *fit.State, check *fit.Check) *Problem {
	b := &blocked{Cluster: c, state: state, check: check, offers: c.offers(check)}
	b.nodes = slices.Concat(state.Nodes(), b.offers)
	b.eligible = check.Passing(b.nodes, fit.Fixed&^fit.SpreadLabel)
	for _, cause := range []func() *Problem{
		b.hindered, b.static, b.barren, b.volume, b.tooLarge, b.conflict, b.spread, b.crowded, b.hostPort, b.partner, b.hiddenGroup,
	} {
		if p := cause(); p != nil {
			return p
		}
	}
	if len(b.nodes) == 0 {
		return problem(v1alpha1.ReasonUnschedulable, "the cluster has no nodes, and no autoscaler offers one")
	}
	p := problem(v1alpha1.ReasonUnschedulable, "it fits no node that exists").because(b.tally()...)
	if len(c.Snapshot.Pools) > 0 {
		p.Message += " or may be launched"
	}
	return p
}

func unexplained(check *fit.Check, node *snapshot.Node) *Problem {
	if cause := check.Unmodelled(); cause != "" {
		return problem(v1alpha1.ReasonUnschedulable, "it would fit %s, but %s, which is not modelled", node.Name, cause).because(schedulersWord(check.Pod)...)
	}
	if !schedulerRefused(check.Pod) {
		return problem(v1alpha1.ReasonUnschedulable, "it fits %s, but the scheduler has not looked at it; check that the scheduler is running", node.Name)
	}
	return problem(v1alpha1.ReasonUnschedulable, "it fits %s by every rule that is modelled, yet the scheduler refuses it", node.Name).because(schedulersWord(check.Pod)...)
}

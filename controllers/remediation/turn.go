package remediation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/analysis"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
)

// mustWait says why the round cannot begin yet, or is empty.
func (r *run) mustWait(c *diagnose.Cluster, round []*v1alpha1.StepStatus, past state.History) string {
	others := past.Where(func(other *v1alpha1.Remediation) bool { return other.UID != r.remediation.UID })
	moves := lists.Count(round, func(step *v1alpha1.StepStatus) bool { return state.Disrupts(step.Step) })
	if why := r.heldBack(c, moves, others.Repairs()); why != "" {
		return why
	}
	for _, step := range round {
		if why := r.contested(c, step, others); why != "" {
			return why
		}
	}
	for _, other := range others.Busy() {
		// Room that another repair is about to use looks free until its pod exists.
		if moves > 0 && slices.ContainsFunc(other.Status.Steps, func(step v1alpha1.StepStatus) bool { return r.hasUnseenClaim(c, other, step) }) {
			r.again = poll / 4
			return fmt.Sprintf("Remediation %s is placing a pod", other.Name)
		}
	}
	return ""
}

// heldBack says which outage or limit keeps a repair waiting, or is empty. A surge goes at its drainer's pace.
func (r *run) heldBack(c *diagnose.Cluster, moves int, others state.History) string {
	if r.surges() {
		return ""
	}
	r.rate(c)
	if outage := diagnose.Outage(c.Snapshot); outage != "" {
		return outage
	}
	why := r.overLimit(moves, others)
	if !strings.HasSuffix(r.status.Message, why) {
		r.announcements = append(r.announcements, func() { r.Events.HeldBack(r.subject(), why) })
	}
	return why
}

// rate records the worst severity that the repair has been for, by which the others give way to it.
func (r *run) rate(c *diagnose.Cluster) {
	if state.IsCritical(r.remediation) {
		return
	}
	for _, p := range c.Problems(c.Snapshot.Workload(r.subject())) {
		if analysis.Serves(p) && p.Severity.Rank() > finding.Severity(r.status.Severity).Rank() {
			r.status.Severity = string(p.Severity)
		}
	}
}

// overLimit says which limit leaves nothing for the round, once the more urgent repairs that wait have had their share.
func (r *run) overLimit(needed int, others state.History) string {
	slots, moves := state.Slots(r.Policy.Limits), append(state.History{r.remediation}, others...).Moves(r.Policy.Limits, r.now)
	for _, other := range others.Busy() {
		slots.Take(state.IsCritical(other), 1)
	}
	for _, other := range others.Ahead(r.remediation) {
		critical, theirs := state.IsCritical(other), state.MovesIn(state.NextRound(other))
		if moves.Refusal(critical, theirs) == "" {
			slots.Take(critical, 1)
		}
		moves.Take(critical, theirs)
	}
	critical := state.IsCritical(r.remediation)
	return cmp.Or(moves.Refusal(critical, needed), slots.Refusal(critical, 1))
}

func (r *run) contested(c *diagnose.Cluster, step *v1alpha1.StepStatus, others state.History) string {
	for _, other := range others.Busy() {
		if plan.AddsCapacity(step.Step) && slices.ContainsFunc(other.Status.Steps, func(s v1alpha1.StepStatus) bool { return state.IsOpen(s) && plan.AddsCapacity(s.Step) }) {
			return fmt.Sprintf("Remediation %s is adding capacity, and there is one such change at a time", other.Name)
		}
	}
	nodes := []string{step.Node}
	if step.Placement != nil {
		nodes = append(nodes, step.Placement.ExpectedNode)
	}
	for _, name := range nodes {
		if node := c.Snapshot.Node(name); node != nil && slices.ContainsFunc(marks.On(node), func(id marks.ID) bool { return id != r.id }) {
			return fmt.Sprintf("another repair holds node %s", name)
		}
	}
	if step.Workload == nil {
		return ""
	}
	if rivals := others.Touching(*step.Workload); len(rivals) > 0 {
		return fmt.Sprintf("Remediation %s is working on %s", rivals[0].Name, step.Workload)
	}
	if slices.ContainsFunc(c.Snapshot.Workload(*step.Workload).Replicas(), func(pod *snapshot.Pod) bool {
		return pod.Labels[marks.HeldBy] != "" && pod.Labels[marks.HeldBy] != string(r.id)
	}) {
		return fmt.Sprintf("another repair still holds %s", step.Workload)
	}
	for _, other := range others.Busy() {
		if step.MakesRoomFor != nil && slices.ContainsFunc(other.Status.Steps, func(s v1alpha1.StepStatus) bool { return state.IsOpen(s) && s.Node == step.Node }) {
			return fmt.Sprintf("Remediation %s is working on node %s", other.Name, step.Node)
		}
	}
	return ""
}

func (r *run) hasUnseenClaim(c *diagnose.Cluster, other *v1alpha1.Remediation, step v1alpha1.StepStatus) bool {
	claims := step.Action == v1alpha1.ActionMovePod || step.Action == v1alpha1.ActionReserveCapacity
	if !claims || !state.IsOpen(step) || r.now.Sub(step.StartedAt.Time) >= catchUpTime {
		return false
	}
	if step.Replacement != nil {
		return c.Snapshot.Pod(*step.Replacement) == nil
	}
	// A placeholder shows the claim while it waits for its node.
	id := string(marks.IDOf(other.UID))
	return step.State != v1alpha1.StepPreparing ||
		!slices.ContainsFunc(c.Snapshot.Pods, func(pod *snapshot.Pod) bool { return pod.Labels[marks.PlaceholderFor] == id })
}

package repair

import (
	"fmt"
	"slices"
	"time"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/controllers/history"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// mustWait says why the round cannot begin yet, or is empty.
func (r *run) mustWait(c *diagnose.Cluster, round []*v1alpha1.StepStatus, past history.History) string {
	if outage := diagnose.Outage(c.Snapshot); outage != "" {
		return outage
	}
	limits := r.Policy.Limits
	others := past.Where(func(other *v1alpha1.Remediation) bool { return other.UID != r.remediation.UID })
	if len(others.Busy()) >= int(limits.ConcurrentRepairs) {
		return fmt.Sprintf("limits.concurrentRepairs (%d) is reached", limits.ConcurrentRepairs)
	}
	moves := 0
	for _, step := range round {
		if history.Disrupts(step.Step) {
			moves++
		}
		if why := r.contested(c, step, others); why != "" {
			return why
		}
	}
	// A round that is larger than the whole allowance would otherwise wait for ever.
	if recent := past.MovesSince(r.now.Add(-time.Hour)); moves > 0 && recent > 0 && recent+moves > int(limits.MovesPerHour) {
		return fmt.Sprintf("limits.movesPerHour (%d) is reached", limits.MovesPerHour)
	}
	for _, other := range others.Busy() {
		// Room that another repair is about to use looks free until its pod exists.
		if moves > 0 && slices.ContainsFunc(other.Status.Steps, func(step v1alpha1.StepStatus) bool { return r.hasUnseenClaim(c, step) }) {
			r.again = poll / 4
			return fmt.Sprintf("Remediation %s is placing a pod", other.Name)
		}
	}
	return ""
}

func (r *run) contested(c *diagnose.Cluster, step *v1alpha1.StepStatus, others history.History) string {
	for _, other := range others.Busy() {
		if plan.AddsCapacity(step.Step) && slices.ContainsFunc(other.Status.Steps, func(s v1alpha1.StepStatus) bool { return history.IsOpen(s) && plan.AddsCapacity(s.Step) }) {
			return fmt.Sprintf("Remediation %s is adding capacity, and there is one such change at a time", other.Name)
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
		if step.MakesRoomFor != nil && slices.ContainsFunc(other.Status.Steps, func(s v1alpha1.StepStatus) bool { return history.IsOpen(s) && s.Node == step.Node }) {
			return fmt.Sprintf("Remediation %s is working on node %s", other.Name, step.Node)
		}
	}
	return ""
}

func (r *run) hasUnseenClaim(c *diagnose.Cluster, step v1alpha1.StepStatus) bool {
	claims := step.Action == v1alpha1.ActionMovePod || step.Action == v1alpha1.ActionReserveCapacity
	return claims && history.IsOpen(step) && r.now.Sub(step.StartedAt.Time) < catchUpTime &&
		(step.Replacement == nil || c.Snapshot.Pod(*step.Replacement) == nil)
}

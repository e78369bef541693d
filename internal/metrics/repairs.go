package metrics

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/state"
)

// noAction labels a repair that began no step.
const noAction = "None"

var (
	repairs        = counter("repairs_total", "Finished repairs, by their first action and their outcome.", "action", "outcome")
	repairDuration = histogram("repair_duration_seconds", "Time from the creation of a Remediation to its end.",
		[]float64{5, 15, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200}, "outcome")
	steps = counter("steps_total", "Steps that repairs have begun.", "action")
)

// Repairs are rare, and increase() misses the first one unless the series was there at zero.
func init() {
	actions := []v1alpha1.Action{
		v1alpha1.ActionMovePod, v1alpha1.ActionEvictPod, v1alpha1.ActionRecreatePod, v1alpha1.ActionAdjustPods,
		v1alpha1.ActionGrantPriority, v1alpha1.ActionReserveCapacity, v1alpha1.ActionWidenNodePool,
		v1alpha1.ActionAddNodePool, v1alpha1.ActionRaiseLimit, v1alpha1.ActionAddNodeGroup,
	}
	for _, outcome := range []v1alpha1.Phase{v1alpha1.PhaseSucceeded, v1alpha1.PhaseFailed, v1alpha1.PhaseCancelled, v1alpha1.PhaseRefused} {
		repairDuration.WithLabelValues(string(outcome))
		repairs.WithLabelValues(noAction, string(outcome))
		for _, action := range actions {
			steps.WithLabelValues(string(action))
			repairs.WithLabelValues(string(action), string(outcome))
		}
	}
}

// ObserveStep counts a step that has begun.
func ObserveStep(action v1alpha1.Action) { steps.WithLabelValues(string(action)).Inc() }

// Ledger counts each repair once, on the replica that leads when it ends. The zero value is ready.
type Ledger struct {
	finished map[types.UID]bool
}

// started has the precision of a Remediation's times.
var started = time.Now().Truncate(time.Second)

// Observe takes in the Remediations of a pass. A standby only notes them, so as not to count them once it leads.
func (l *Ledger) Observe(past state.History, leading bool) {
	finished := make(map[types.UID]bool, len(l.finished))
	for _, r := range past {
		at := r.Status.FinishedAt
		if at == nil {
			continue
		}
		finished[r.UID] = true
		if leading && !l.finished[r.UID] && !at.Time.Before(started) {
			repairs.WithLabelValues(firstAction(r), string(r.Status.Phase)).Inc()
			// The two times come from different clocks.
			repairDuration.WithLabelValues(string(r.Status.Phase)).Observe(max(0, at.Sub(r.CreationTimestamp.Time).Seconds()))
		}
	}
	l.finished = finished
}

// firstAction passes over a reservation, which only serves another step, unless the repair got no further.
func firstAction(r *v1alpha1.Remediation) string {
	action := noAction
	for _, step := range r.Status.Steps {
		if step.State == v1alpha1.StepPlanned {
			continue
		}
		if action = string(step.Action); step.Action != v1alpha1.ActionReserveCapacity {
			break
		}
	}
	return action
}

// failuresInARow counts, by the subject's UID, the failed repairs since the last that succeeded.
func failuresInARow(past state.History) map[types.UID]int {
	failures, succeeded := map[types.UID]int{}, map[types.UID]bool{}
	for _, r := range past {
		switch subject := r.Status.SubjectUID; {
		case subject == "" || succeeded[subject]:
		case r.Status.Phase == v1alpha1.PhaseSucceeded:
			succeeded[subject] = true
		case r.Status.Phase == v1alpha1.PhaseFailed:
			failures[subject]++
		}
	}
	return failures
}

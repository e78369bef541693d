package state

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/lists"
)

// Allowance is a limit that all repairs share, and what they have taken of it. A fifth, and at least one, is kept for critical repairs.
type Allowance struct {
	setting                   string
	limit, ordinary, critical int
}

// Slots gives limits.concurrentRepairs, with nothing taken.
func Slots(limits v1alpha1.LimitConfiguration) *Allowance {
	return &Allowance{setting: "limits.concurrentRepairs", limit: int(limits.ConcurrentRepairs)}
}

// Moves gives limits.movesPerHour, less the moves and evictions of the last hour.
func (h History) Moves(limits v1alpha1.LimitConfiguration, now time.Time) *Allowance {
	moves := &Allowance{setting: "limits.movesPerHour", limit: int(limits.MovesPerHour)}
	for _, r := range h.Repairs() {
		moves.Take(IsCritical(r), History{r}.MovesSince(now.Add(-time.Hour)))
	}
	return moves
}

// Take counts some as used.
func (a *Allowance) Take(critical bool, count int) {
	if critical {
		a.critical += count
	} else {
		a.ordinary += count
	}
}

// Refusal says why a repair cannot have so many now, or is empty.
// Where nothing is taken, any number is granted: a round that is larger than its share would otherwise wait for ever.
func (a *Allowance) Refusal(critical bool, count int) string {
	kept, taken := max(a.limit/5, 1), a.ordinary+a.critical
	switch {
	case count == 0 || taken == 0 || critical && (a.critical == 0 || a.critical+count <= kept):
		return ""
	case taken+count > a.limit:
		return fmt.Sprintf("%s (%d) is reached", a.setting, a.limit)
	case !critical && a.ordinary+count > a.limit-kept:
		return fmt.Sprintf("%s (%d) is reached, but for the %d kept for critical findings", a.setting, a.limit, kept)
	default:
		return ""
	}
}

// IsCritical reports whether a repair is for a critical finding.
func IsCritical(r *v1alpha1.Remediation) bool {
	return finding.Severity(r.Status.Severity) == finding.Critical
}

// Urgency is what decides which repair goes first.
type Urgency struct {
	Severity finding.Severity
	Since    time.Time
}

// Compare puts the worse first, and then the older.
func (u Urgency) Compare(other Urgency) int {
	return cmp.Or(other.Severity.Rank()-u.Severity.Rank(), u.Since.Compare(other.Since))
}

// Ahead keeps the repairs that wait for their next round, and whose turn comes before that of this one.
func (h History) Ahead(of *v1alpha1.Remediation) History {
	urgency := func(r *v1alpha1.Remediation) Urgency {
		return Urgency{finding.Severity(r.Status.Severity), r.CreationTimestamp.Time}
	}
	return h.Where(func(r *v1alpha1.Remediation) bool {
		return len(NextRound(r)) > 0 && cmp.Or(urgency(r).Compare(urgency(of)), cmp.Compare(r.UID, of.UID)) < 0
	})
}

// NextRound gives the steps that a repair waits to begin. It is empty for one that is busy or has finished.
func NextRound(r *v1alpha1.Remediation) (round []v1alpha1.Step) {
	if r.Status.Phase != v1alpha1.PhaseRunning || slices.ContainsFunc(r.Status.Steps, IsOpen) {
		return nil
	}
	for _, step := range r.Status.Steps {
		if step.State == v1alpha1.StepPlanned && (len(round) == 0 || step.Round == round[0].Round) {
			round = append(round, step.Step)
		}
	}
	return round
}

// MovesIn counts the moves and evictions among some steps.
func MovesIn(steps []v1alpha1.Step) int { return lists.Count(steps, Disrupts) }

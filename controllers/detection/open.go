package detection

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/elbowroom/elbowroom/internal/apply"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
)

// Open creates a Remediation for each workload that is due one, in their order and within the limits.
func (d *Controller) Open(ctx context.Context, pass *state.Pass) error {
	startable := d.startable(pass.Cluster, d.due, pass.History)
	pass.Busy, pass.Again, d.due = pass.Busy || len(d.due) > 0, append(pass.Again, startable...), nil
	// The room that an earlier pass planned on may be gone.
	due := lists.Filter(startable, func(w *snapshot.Workload) bool { return slices.Contains(pass.Changed, w) })
	if len(due) == 0 {
		return nil
	}
	// The cache may lack the one that the last pass created.
	past, err := state.ReadHistory(ctx, d.Live)
	if err != nil {
		return err
	}
	for _, w := range d.startable(pass.Cluster, due, past) {
		remediation := apply.NewRemediation(w.Reference)
		remediation.Labels = map[string]string{state.LabelOrigin: state.OriginController}
		if createErr := d.Live.Create(ctx, remediation); createErr != nil {
			err = errors.Join(err, fmt.Errorf("opening a repair of %s in %s: %w", w, w.Namespace, createErr))
		}
	}
	return err
}

// startable gives the workloads whose repair may begin, and tells the others why theirs does not.
func (d *Controller) startable(c *diagnose.Cluster, due []*snapshot.Workload, past state.History) []*snapshot.Workload {
	if len(due) == 0 {
		return nil
	}
	open, outage := past.Open(), diagnose.Outage(c.Snapshot)
	slots, moves := d.allowances(c.Snapshot, past)
	var startable []*snapshot.Workload
	for _, w := range due {
		if len(open.For(w.Reference)) > 0 {
			// Its next wait is told anew.
			delete(d.tracker.heldBack, w.Reference)
			continue
		}
		why, lasting := past.Backoff(w.Reference, w.Incarnation(), c.Snapshot.Now)
		if outage != "" {
			why, lasting = "repairs are paused while "+outage, true
		}
		critical, needed := d.isCritical(w), d.verdicts[w.Reference].moves
		if why == "" {
			why, lasting = cmp.Or(moves.Refusal(critical, needed), slots.Refusal(critical, 1)), true
		}
		if why == "" {
			slots.Take(critical, 1)
			moves.Take(critical, needed)
			startable = append(startable, w)
		} else if lasting {
			d.tracker.holdBack(w.Reference, why)
		}
	}
	return startable
}

// allowances gives what the open repairs leave to new ones.
func (d *Controller) allowances(s *snapshot.Snapshot, past state.History) (slots, moves *state.Allowance) {
	slots, moves = state.Slots(d.Policy.Limits), past.Moves(d.Policy.Limits, s.Now)
	for _, r := range past.Open().Repairs() {
		critical, needed := state.IsCritical(r), state.MovesIn(state.NextRound(r))
		if w := s.Workload(state.SubjectOf(r)); w != nil && r.Status.Phase == "" {
			// It has not been planned yet.
			critical, needed = d.isCritical(w), d.verdicts[w.Reference].moves
		}
		// One that waits for moves may do so for an hour, and leaves its slot to those that need none.
		if moves.Refusal(critical, needed) == "" {
			slots.Take(critical, 1)
			moves.Take(critical, needed)
		}
	}
	return slots, moves
}

func (d *Controller) isCritical(w *snapshot.Workload) bool {
	return d.urgency(w).Severity == finding.Critical
}

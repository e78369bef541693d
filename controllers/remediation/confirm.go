package remediation

import (
	"cmp"
	"context"
	"slices"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
)

// authorize checks a prepared round once more. It records the intent to evict, and in the next pass, having checked again, lets the round commit.
func (r *run) authorize(ctx context.Context, round []*LiveStep) (waiting Wait, err error) {
	steps := lists.Filter(round, func(s *LiveStep) bool { return state.Disrupts(s.Step) })
	if len(steps) == 0 {
		return Wait{}, nil
	}
	// A budget that refuses is better learnt of before a place is given up.
	for _, s := range steps {
		if waiting, err = r.tryEviction(ctx, s, r.Pods().MayEvict); err != nil {
			return Wait{}, err
		} else if waiting.pending() {
			// No room is kept for an eviction that has to wait.
			for _, s := range steps {
				s.enter(v1alpha1.StepReady)
				s.ReservedNode = ""
			}
			return waiting, nil
		}
	}
	// There is nothing to weigh where the pods go with their node anyway, or someone else has decided that they go.
	if !steps[0].fleeing() && !steps[0].surges() {
		if waiting, err = r.confirm(ctx, steps); waiting.pending() || err != nil {
			return waiting, err
		}
	}
	if steps[0].State == v1alpha1.StepEvicting {
		return Wait{}, nil
	}
	for _, s := range steps {
		s.enter(v1alpha1.StepEvicting)
	}
	r.status.Message = "evicting " + steps[0].Target.Name
	return Wait{Requeue: true}, nil
}

// confirm simulates the round's evictions, with each successor as it is or as the API server says that it will be.
func (r *run) confirm(ctx context.Context, steps []*LiveStep) (Wait, error) {
	c, first := r.diagnose(), steps[0]
	departures, seen := departuresIn(c.Snapshot, steps)
	subject, replaced := c.Snapshot.Workload(r.subject()), first.target.Detached()
	if !seen || subject == nil {
		return cacheLag, nil
	}
	for _, d := range departures {
		if d.Holder != nil && marks.ReservedBy(d.Holder.Node.Node) != "" {
			return nodeIsHeld(d.Holder.Node.Name), nil
		}
	}
	// A move is finished whatever has happened, as it costs no replica. An eviction is not.
	if !replaced {
		if outage := diagnose.Outage(c.Snapshot); outage != "" {
			return Wait{}, cancelled("nothing was evicted: %s", outage)
		}
		if first.MakesRoomFor != nil && departures[0].For == nil {
			return Wait{}, cancelled("nothing was evicted: %s no longer waits", first.MakesRoomFor.Name)
		}
		if waiting, err := r.rehearse(ctx, c, first.StepStatus); waiting.pending() || err != nil {
			return waiting, err
		}
	}
	scaled := slices.ContainsFunc(steps, (*LiveStep).scaled)
	if why := plan.Confirm(c, subject, departures, first.staleRound() == "" && (!scaled || !replaced)); why != "" {
		retry, err := r.firstUnsteered(ctx, steps)
		switch {
		case err != nil:
			return Wait{}, err
		case scaled || retry || first.Reason == v1alpha1.ReasonRolloutDeadlock:
			return Wait{}, cancelled("nothing was evicted: %s", why)
		}
		return Wait{}, failed("nothing was evicted: %s", why)
	}
	if !replaced && first.State != v1alpha1.StepEvicting {
		if node := plan.NodeToReserve(c, departures[0]); node != nil {
			first.ReservedNode = node.Name
		}
	}
	return Wait{}, nil
}

// firstUnsteered reports whether a replacement missed the webhook, and the last repair's did not.
// The replica that admitted it may not have seen the step yet, which is worth one more try.
func (r *run) firstUnsteered(ctx context.Context, steps []*LiveStep) (bool, error) {
	if !slices.ContainsFunc(steps, func(s *LiveStep) bool { return s.Unsteered }) {
		return false, nil
	}
	past, err := state.ReadHistory(ctx, r.View)
	past = past.For(r.subject()).Where(func(other *v1alpha1.Remediation) bool { return other.UID != r.remediation.UID })
	return len(past) == 0 || !slices.ContainsFunc(past[0].Status.Steps, func(step v1alpha1.StepStatus) bool { return step.Unsteered }), err
}

// departuresIn finds the round's pods in a snapshot, and reports whether that shows them as the API server does.
func departuresIn(cluster *snapshot.Snapshot, steps []*LiveStep) ([]plan.Departure, bool) {
	departures := make([]plan.Departure, len(steps))
	for i, s := range steps {
		d := &departures[i]
		if d.Pod = cluster.Pod(s.Target); d.Pod == nil || d.Pod.Node == nil || d.Pod.Detached() != s.target.Detached() {
			return nil, false
		}
		if holder := cmp.Or(s.reservation(), s.Replacement); holder != nil {
			if d.Holder = cluster.Pod(*holder); d.Holder == nil || d.Holder.Node == nil {
				return nil, false
			}
		}
		if s.MakesRoomFor != nil {
			if waiting := cluster.Pod(*s.MakesRoomFor); waiting != nil && waiting.Unscheduled() {
				d.For = waiting
			}
		}
	}
	return departures, true
}

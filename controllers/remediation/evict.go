package remediation

import (
	"context"
	"errors"
	"slices"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/apply"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
)

// evict is the one irreversible stage. It checks the round once more, records the intent,
// and in the next pass, having checked again, evicts. It says what it waits for.
func (r *run) evict(ctx context.Context, all []*scene, mustHelp bool) (wait, error) {
	reservation, scenes := splitReservation(all)
	waiting, err := r.mayEvict(ctx, scenes)
	if waiting.pending() {
		// No room is kept for an eviction that has to wait.
		for _, s := range scenes {
			r.enter(s.StepStatus, v1alpha1.StepReady)
			s.ReservedNode = ""
		}
	}
	// There is nothing to weigh where the pods go with their node anyway.
	if !waiting.pending() && err == nil && !scenes[0].fleeing() {
		waiting, err = r.confirm(ctx, scenes, reservation, mustHelp)
	}
	if waiting.pending() || err != nil {
		return waiting, err
	}
	if scenes[0].State != v1alpha1.StepEvicting {
		for _, s := range scenes {
			r.enter(s.StepStatus, v1alpha1.StepEvicting)
		}
		r.status.Message = "evicting " + scenes[0].Target.Name
		return nextPass, nil
	}
	if reservation != nil && scenes[0].ReservedNode != "" {
		if err := r.writer.DeletePlaceholder(ctx, *reservation.Replacement); err != nil {
			return wait{}, err
		}
	}
	for _, s := range scenes {
		if refusal, err := refused(r.writer.Evict(ctx, s.Target)); refusal.pending() || err != nil {
			return refusal, err
		}
	}
	return nextPass, nil
}

// mayEvict waits for the other replicas and for the budgets. One that refuses is better learnt of before a place is given up.
func (r *run) mayEvict(ctx context.Context, scenes []*scene) (wait, error) {
	for _, s := range scenes {
		if s.unsafe() {
			return forOthers(s.Workload), nil
		}
		if refusal, err := refused(r.writer.MayEvict(ctx, s.Target)); refusal.pending() || err != nil {
			return refusal, err
		}
	}
	return wait{}, nil
}

// confirm simulates the round's evictions, with each successor as it is or as the API server says that it will be.
func (r *run) confirm(ctx context.Context, scenes []*scene, reservation *scene, mustHelp bool) (wait, error) {
	c, first := r.cluster(), scenes[0]
	departures, seen := departuresIn(c.Snapshot, scenes, reservation)
	subject := c.Snapshot.Workload(r.subject())
	if !seen || subject == nil {
		return cacheLag, nil
	}
	// A move is finished whatever has happened, as it costs no replica. An eviction is not.
	if first.Action == v1alpha1.ActionEvictPod {
		if outage := diagnose.Outage(c.Snapshot); outage != "" {
			return wait{}, cancelled("nothing was evicted: %s", outage)
		}
		if first.MakesRoomFor != nil && departures[0].For == nil {
			return wait{}, cancelled("nothing was evicted: %s no longer waits", first.MakesRoomFor.Name)
		}
		if waiting, err := r.rehearse(ctx, c, first.StepStatus); waiting.pending() || err != nil {
			return waiting, err
		}
	}
	scaled := slices.ContainsFunc(scenes, (*scene).scaled)
	if why := plan.Confirm(c, subject, departures, mustHelp && !(scaled && first.Action == v1alpha1.ActionMovePod)); why != "" {
		retry, err := r.firstUnsteered(ctx, scenes)
		switch {
		case err != nil:
			return wait{}, err
		case scaled || retry || first.Reason == v1alpha1.ReasonRolloutDeadlock:
			return wait{}, cancelled("nothing was evicted: %s", why)
		}
		return wait{}, failed("nothing was evicted: %s", why)
	}
	if first.Action == v1alpha1.ActionEvictPod && first.State != v1alpha1.StepEvicting {
		if node := plan.NodeToReserve(c, departures[0]); node != nil {
			first.ReservedNode = node.Name
		}
	}
	return wait{}, nil
}

// firstUnsteered reports whether a replacement missed the webhook, and the last repair's did not.
// The replica that admitted it may not have seen the step yet, which is worth one more try.
func (r *run) firstUnsteered(ctx context.Context, scenes []*scene) (bool, error) {
	if !slices.ContainsFunc(scenes, func(s *scene) bool { return s.Unsteered }) {
		return false, nil
	}
	past, err := state.ReadHistory(ctx, r.Cached)
	past = past.For(r.subject()).Where(func(other *v1alpha1.Remediation) bool { return other.UID != r.remediation.UID })
	return len(past) == 0 || !slices.ContainsFunc(past[0].Status.Steps, func(step v1alpha1.StepStatus) bool { return step.Unsteered }), err
}

func splitReservation(scenes []*scene) (reservation *scene, rest []*scene) {
	if scenes[0].Action == v1alpha1.ActionReserveCapacity {
		return scenes[0], scenes[1:]
	}
	return nil, scenes
}

// departuresIn finds the round's pods in a snapshot, and reports whether that shows them as the API server does.
func departuresIn(cluster *snapshot.Snapshot, scenes []*scene, reservation *scene) ([]plan.Departure, bool) {
	departures := make([]plan.Departure, len(scenes))
	for i, s := range scenes {
		d := &departures[i]
		if d.Pod = cluster.Pod(s.Target); d.Pod == nil || d.Pod.Node == nil || d.Pod.Detached() != s.target.Detached() {
			return nil, false
		}
		holder := s.Replacement
		if reservation != nil {
			holder = reservation.Replacement
		}
		if holder != nil {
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

// unsafe is the last check of the promise, on what the API server said a moment ago.
func (s *scene) unsafe() bool {
	if s.Action == v1alpha1.ActionMovePod {
		return !s.available(s.replacement()) || !s.fullWithoutTarget()
	}
	floor := s.workload.Desired()
	if s.Reason == v1alpha1.ReasonRolloutDeadlock {
		if !snapshot.IsReady(s.target.Pod) {
			return false
		}
		_, unavailable := s.workload.Surge()
		floor -= unavailable
	}
	return len(slices.DeleteFunc(s.workload.Replicas(), func(pod *snapshot.Pod) bool { return !s.available(pod) })) < floor
}

func refused(err error) (wait, error) {
	if refusal, ok := errors.AsType[*apply.RefusedError](err); ok {
		return wait{what: "a disruption budget to allow the eviction: " + refusal.Cause}, nil
	}
	return wait{}, err
}

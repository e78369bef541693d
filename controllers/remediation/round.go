package remediation

import (
	"cmp"
	"context"
	"slices"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/state"
)

// continueRound takes a round through three stages: every step gets ready, all their pods are evicted
// together, and the outcome is awaited. Together, because room that is freed bit by bit is taken by others.
func (r *run) continueRound(ctx context.Context, round []*v1alpha1.StepStatus) error {
	if err := r.stillAllowed(ctx); err != nil {
		return err
	}
	if err := r.checkEdits(ctx); err != nil {
		return err
	}
	if err := r.earlierOnesHold(ctx); err != nil {
		return err
	}
	if plan.AddsCapacity(round[0].Step) {
		return r.addCapacity(ctx, round[0])
	}
	var scenes []*scene
	for _, step := range round {
		if instant, err := r.takeInstantStep(ctx, step); instant || err != nil {
			if err != nil {
				return err
			}
			continue
		}
		s, err := r.readScene(ctx, step)
		if err != nil {
			return err
		}
		if s.workload == nil {
			return cancelled("%s was deleted", step.Workload)
		}
		if r.Policy.WishesOf(s.workload, s.namespace).OptedOut || r.Policy.Excludes(s.workload.Namespace) {
			return cancelled("%s has opted out", step.Workload)
		}
		if s.target != nil && s.target.Annotations[marks.DetachedHash] != "" {
			return cancelled("it was begun by an earlier release")
		}
		scenes = append(scenes, s)
	}
	if len(scenes) == 0 {
		return nil
	}
	// Whoever took the old pod has finished the move.
	if s := scenes[0]; len(scenes) == 1 && s.Action == v1alpha1.ActionMovePod && !s.targetRuns() && s.replacementIsBound() {
		r.enter(s.StepStatus, v1alpha1.StepEvicting)
	}
	waiting, err := r.keepRoom(ctx, scenes)
	evicted := func(s *scene) bool {
		return s.Action != v1alpha1.ActionReserveCapacity && s.State == v1alpha1.StepEvicting && !s.targetRuns()
	}
	switch {
	case err != nil:
		return err
	case slices.ContainsFunc(scenes, evicted):
		return r.awaitOutcome(ctx, scenes)
	case !waiting.pending():
		if waiting, err = r.prepareAndEvict(ctx, scenes); err != nil {
			return err
		}
	}
	return r.await(waiting, scenes[0].StartedAt.Add(scenes[0].workload.MinReady()))
}

// takeInstantStep handles the steps that have no stages.
func (r *run) takeInstantStep(ctx context.Context, step *v1alpha1.StepStatus) (instant bool, err error) {
	if plan.Active(step.Step) && step.Action != v1alpha1.ActionRecreatePod {
		return false, nil
	}
	if step.Action == v1alpha1.ActionRecreatePod {
		if err := r.writer.DeleteUnscheduled(ctx, step.Target); err != nil {
			return true, err
		}
	}
	r.enter(step, v1alpha1.StepDone)
	return true, nil
}

// stillAllowed stops a repair whose consent has been withdrawn, or that a new configuration forbids.
func (r *run) stillAllowed(ctx context.Context) error {
	subject := r.subject()
	w, namespace, err := state.Workload(ctx, r.Cached, subject)
	if err != nil {
		return err
	}
	if w == nil {
		return cancelled("%s was deleted", subject)
	}
	if setting := r.Policy.Withheld(w, r.Policy.WishesOf(w, namespace), r.requested()); setting != "" {
		return cancelled("no longer allowed: to allow it, %s", setting)
	}
	return nil
}

func (r *run) prepareAndEvict(ctx context.Context, scenes []*scene) (waiting wait, _ error) {
	overtaken := ""
	for _, s := range scenes {
		overtaken = cmp.Or(overtaken, s.overtaken())
	}
	// Such a move is finished whatever has happened: one of its two pods has to go either way.
	pastReturn := func(s *scene) bool {
		return s.Action == v1alpha1.ActionMovePod && (s.available(s.replacement()) || s.fleeing() && s.replacementIsBound())
	}
	if overtaken != "" && slices.ContainsFunc(scenes, func(s *scene) bool { return !pastReturn(s) }) {
		return wait{}, cancelled("%s", overtaken)
	}
	for i, s := range scenes {
		w, err := r.prepare(ctx, s, scenes[:i], scenes[len(scenes)-1])
		if err != nil {
			return wait{}, err
		}
		waiting = cmp.Or(waiting, w)
	}
	if waiting.pending() {
		return waiting, nil
	}
	return r.evict(ctx, scenes, overtaken == "")
}

// prepare takes a step towards Ready, and says what it still waits for. The round's last scene is its eviction, if it has a reservation.
func (r *run) prepare(ctx context.Context, s *scene, earlier []*scene, last *scene) (wait, error) {
	if s.Action == v1alpha1.ActionReserveCapacity {
		return r.reserve(ctx, s, last)
	}
	if !s.targetRuns() {
		return wait{}, cancelled("%s has gone", s.Target)
	}
	if err := s.stillUnprotected(); err != nil {
		return wait{}, err
	}
	if s.Action == v1alpha1.ActionMovePod {
		return r.replace(ctx, s, earlier)
	}
	if s.State == v1alpha1.StepPreparing {
		r.enter(s.StepStatus, v1alpha1.StepReady)
	}
	return wait{}, nil
}

// protect holds the workload's pods.
func (r *run) protect(ctx context.Context, s *scene) error {
	for _, pod := range s.workload.Replicas() {
		if pod.Labels[marks.HeldBy] != string(r.id) {
			if err := r.writer.Hold(ctx, pod.Ref(), r.id, r.View.MoveLease(r.Policy)); err != nil {
				return err
			}
		}
	}
	return nil
}

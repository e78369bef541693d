package repair

import (
	"context"
	"slices"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/controllers/view"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/plan"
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
		scenes = append(scenes, s)
	}
	if len(scenes) == 0 {
		return nil
	}
	evicted := func(s *scene) bool {
		return s.Action != v1alpha1.ActionReserveCapacity && s.State == v1alpha1.StepEvicting && !s.targetRuns()
	}
	if slices.ContainsFunc(scenes, evicted) {
		return r.awaitOutcome(ctx, scenes)
	}
	return r.prepareAndEvict(ctx, scenes)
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
	w, namespace, err := view.Workload(ctx, r.Cached, subject)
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

func (r *run) prepareAndEvict(ctx context.Context, scenes []*scene) error {
	overtaken := ""
	for _, s := range scenes {
		if why := s.overtaken(); why != "" {
			overtaken = why
		}
	}
	// A move whose replacement is available is finished whatever has happened: one of the two pods has to go either way.
	if overtaken != "" && slices.ContainsFunc(scenes, func(s *scene) bool { return s.Action != v1alpha1.ActionMovePod || !s.available(s.replacement()) }) {
		return cancelled("%s", overtaken)
	}
	waiting := ""
	for i, s := range scenes {
		wait, err := r.prepare(ctx, s, scenes[:i], scenes[len(scenes)-1])
		if err != nil {
			return err
		}
		if waiting == "" {
			waiting = wait
		}
	}
	if waiting == "" {
		var err error
		if waiting, err = r.evict(ctx, scenes, overtaken == ""); err != nil {
			return err
		}
	}
	return r.waitFor(waiting, scenes[0].StepStatus)
}

// waitFor notes what the round waits for, or gives up on it.
func (r *run) waitFor(what string, step *v1alpha1.StepStatus) error {
	switch {
	case what == "":
	case what == nextPass:
		r.again = poll / 4
	case r.overdue([]*v1alpha1.StepStatus{step}):
		return failed("gave up after %s of waiting for %s", r.Policy.Limits.MoveTimeout.Duration, what)
	default:
		r.status.Message = "waiting for " + what
	}
	return nil
}

// nextPass is what a step waits for when only its new state has to be recorded, or the cache has to catch up.
const nextPass = "the next pass"

// prepare takes a step towards Ready, and says what it still waits for. The round's last scene is its eviction, if it has a reservation.
func (r *run) prepare(ctx context.Context, s *scene, earlier []*scene, last *scene) (string, error) {
	switch {
	case s.Action == v1alpha1.ActionReserveCapacity:
		return r.reserve(ctx, s, last)
	case !s.targetRuns():
		return "", cancelled("%s has gone", s.Target)
	case s.Action == v1alpha1.ActionMovePod:
		return r.replace(ctx, s, earlier)
	case s.State == v1alpha1.StepPreparing:
		r.enter(s.StepStatus, v1alpha1.StepReady)
	}
	return "", nil
}

// protect holds the workload's pods, and labels those that the successor is to keep away from.
func (r *run) protect(ctx context.Context, s *scene) error {
	for _, pod := range s.workload.Replicas() {
		if pod.Labels[marks.HeldBy] != string(r.id) {
			if err := r.writer.Hold(ctx, pod.Ref(), r.id, r.View.MoveLease(r.Policy)); err != nil {
				return err
			}
		}
	}
	for _, pod := range s.Placement.AvoidPods {
		if err := r.writer.Repel(ctx, pod, r.id); err != nil {
			return err
		}
	}
	return nil
}

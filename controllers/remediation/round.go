package remediation

import (
	"cmp"
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
)

// continueRound takes a round's steps through their stages together, because room that is freed bit by bit is taken by others.
func (r *run) continueRound(ctx context.Context, open []*v1alpha1.StepStatus) error {
	steps, relocations, err := r.readRound(ctx, open)
	if err == nil && !slices.ContainsFunc(relocations, (*LiveStep).owesAPlace) {
		err = cmp.Or(r.stillAllowed(ctx, relocations), r.checkEdits(ctx), r.earlierOnesHold(ctx))
	}
	if err != nil {
		return err
	}
	each := func(stage func(Executor, context.Context, *LiveStep) (Wait, error), inOrder bool) func() (Wait, error) {
		return func() (all Wait, _ error) {
			for _, s := range steps {
				waiting, err := stage(s.executor, ctx, s)
				if all = all.and(waiting); err != nil || inOrder && all.What != "" {
					return all, err
				}
			}
			return all, nil
		}
	}
	roomWait, err := r.keepRoom(ctx, relocations)
	if err != nil {
		return err
	}
	stages := []func() (Wait, error){each(Executor.Commit, true), each(Executor.Verify, true)}
	// After its first eviction there is no way back for a round.
	if !slices.ContainsFunc(relocations, (*LiveStep).evicted) {
		stages = slices.Insert(stages, 0,
			func() (Wait, error) { return roomWait, nil }, each(Executor.Prepare, false), func() (Wait, error) { return r.authorize(ctx, relocations) })
	}
	for _, stage := range stages {
		if waiting, err := stage(); err != nil {
			return err
		} else if waiting.pending() {
			return r.await(waiting, slices.MaxFunc(lists.Map(steps, (*LiveStep).waitsSince), time.Time.Compare))
		}
	}
	return r.closeRound(ctx, steps, relocations)
}

// readRound gives a round's steps, and those of them that take a pod to another place.
func (r *run) readRound(ctx context.Context, open []*v1alpha1.StepStatus) (steps, relocations []*LiveStep, err error) {
	for _, step := range open {
		s := &LiveStep{StepStatus: step, executor: r.executorOf(step.Step), now: r.now}
		if steps = append(steps, s); s.executor == nil {
			return nil, nil, cancelled("this release does not know the action %s", step.Action)
		}
		if step.Placement == nil {
			continue
		}
		switch err := r.readObjects(ctx, s); {
		case err != nil:
			return nil, nil, err
		case s.workload == nil:
			return nil, nil, cancelled("%s was deleted", step.Workload)
		case s.targetRuns() && s.target.Annotations[marks.DetachedHash] != "":
			return nil, nil, cancelled("it was begun by an earlier release")
		case s.target == nil && s.evicted() && s.StoppedAt == nil:
			s.StoppedAt = &metav1.Time{Time: r.now}
		}
		if s.surges() && s.target != nil {
			s.unwanted = r.unwanted(s)
		}
		relocations = append(relocations, s)
	}
	for _, s := range relocations {
		s.round = relocations
	}
	return steps, relocations, nil
}

func (r *run) closeRound(ctx context.Context, steps, relocations []*LiveStep) error {
	if len(relocations) > 0 {
		// The subject's own pods stay held for its next round, unless a rollout is replacing them.
		release := r.Pods().Release
		if first := relocations[0]; first.workload.UID == r.status.SubjectUID && first.Reason != v1alpha1.ReasonRolloutDeadlock {
			release = r.Pods().CloseRound
		}
		if done, err := release(ctx, r.id); !done {
			return err
		}
	}
	for _, s := range steps {
		s.enter(v1alpha1.StepDone)
	}
	return nil
}

// stillAllowed stops a repair whose consent has been withdrawn, or that a new configuration forbids.
func (r *run) stillAllowed(ctx context.Context, relocations []*LiveStep) error {
	subject := r.subject()
	w, namespace, err := r.Workload(ctx, subject)
	if err != nil {
		return err
	}
	if w == nil {
		return cancelled("%s was deleted", subject)
	}
	if setting := r.deniedBy(w, r.Policy.ForWorkload(w, namespace)); setting != "" {
		return cancelled("no longer allowed: to allow it, %s", setting)
	}
	for _, s := range relocations {
		if r.Policy.ForWorkload(s.workload, s.namespace).OptedOut || r.Policy.Excludes(s.workload.Namespace) {
			return cancelled("%s has opted out", s.Workload)
		}
	}
	return nil
}

// protect holds the workload's pods.
func (r *run) protect(ctx context.Context, s *LiveStep) error {
	for _, pod := range s.workload.Replicas() {
		if pod.Labels[marks.HeldBy] != string(r.id) {
			if err := r.Pods().Hold(ctx, pod.Ref(), r.id, r.MoveLease()); err != nil {
				return err
			}
		}
	}
	return nil
}

package remediation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/apply"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// placingTime is how long a pod may be refused, by a quota or by the scheduler, when no new node is to come for it.
const placingTime = 30 * time.Second

// staleTime is how long a move may stand between its plan and its first lasting write.
const staleTime = time.Minute

// replace brings a move to where its replacement has proven itself.
func (r *run) replace(ctx context.Context, s *scene, earlier []*scene) (wait, error) {
	switch {
	case s.State == v1alpha1.StepPreparing:
		return r.beginMove(ctx, s, earlier)
	case !s.target.Detached():
		return r.detach(ctx, s, earlier)
	case s.Replacement == nil:
		return r.findReplacement(ctx, s)
	}
	replacement := s.replacement()
	if replacement == nil {
		return wait{}, failed("the replacement %s was deleted", s.Replacement.Name)
	}
	// A pod that was steered with it, as in a scale-up, is needed and must be free to run anywhere.
	for _, extra := range s.successors() {
		if extra != replacement && extra.Annotations[marks.Replaces] != "" && extra.Unscheduled() {
			if err := r.writer.DeleteUnscheduled(ctx, extra.Ref()); err != nil {
				return wait{}, err
			}
		}
	}
	if replacement.Unscheduled() {
		if !snapshot.IsReady(s.target.Pod) {
			return wait{}, cancelled("%s is no longer Ready, so its replacement may not be held to a placement", s.Target)
		}
		return r.awaitRoom(s, replacement.Pod)
	}
	waiting, err := r.prove(s, replacement)
	if !waiting.pending() && err == nil && s.State == v1alpha1.StepReplacing {
		r.enter(s.StepStatus, v1alpha1.StepReady)
	}
	return waiting, err
}

// beginMove has a placeholder bring the node, if one is needed. The replacement itself would
// preempt sooner than wait for an autoscaler, and would be stuck if the controller died meanwhile.
func (r *run) beginMove(ctx context.Context, s *scene, earlier []*scene) (wait, error) {
	if s.Placement.MayLaunch && s.ReservedNode == "" {
		placeholder, waiting, err := r.holdPlace(ctx, s, s.Target)
		if waiting.pending() || err != nil {
			return waiting, err
		}
		s.ReservedNode = placeholder.Spec.NodeName
		return nextPass, nil
	}
	// The webhook knows a replacement only by its ReplicaSet, so one is asked for at a time.
	if slices.ContainsFunc(earlier, func(e *scene) bool { return !e.replacementIsBound() }) {
		return wait{what: "the step before it"}, nil
	}
	if err := r.protect(ctx, s); err != nil {
		return wait{}, err
	}
	r.enter(s.StepStatus, v1alpha1.StepReplacing)
	return nextPass, nil
}

// detach checks once more that the replacement will be admitted and has a place, and has the ReplicaSet create it.
func (r *run) detach(ctx context.Context, s *scene, earlier []*scene) (wait, error) {
	switch {
	case s.Replacement != nil:
		return wait{}, cancelled("%s was given back to its ReplicaSet", s.Target)
	case r.now.Sub(s.Since.Time) > staleTime:
		// It has waited for a controller that was down.
		return wait{}, cancelled("its plan is too old to begin")
	case len(s.siblings()) < s.workload.Desired():
		return wait{}, cancelled("%s is short of a replica", s.workload)
	}
	if s.Placement.MayLaunch {
		placeholder, err := r.readPod(ctx, r.placeholderFor(s.Target))
		if placeholder != nil {
			err = r.writer.DeletePlaceholder(ctx, snapshot.PodRef(placeholder))
		}
		if placeholder != nil || err != nil {
			return nextPass, err
		}
	}
	c := r.cluster()
	pod, subject := c.Snapshot.Pod(s.Target), c.Snapshot.Workload(r.subject())
	unseen := func(e *scene) bool {
		return e.Replacement != nil && (c.Snapshot.Pod(*e.Replacement) == nil || c.Snapshot.Pod(*e.Replacement).Node == nil)
	}
	if pod == nil || pod.Node == nil || subject == nil || slices.ContainsFunc(earlier, unseen) || c.Snapshot.Workload(r.placeholderFor(s.Target)) != nil {
		return cacheLag, nil
	}
	if waiting, err := r.rehearse(ctx, c, s.StepStatus); waiting.pending() || err != nil {
		return waiting, err
	}
	node, why := plan.ConfirmMove(c, subject, pod, s.StepStatus)
	switch {
	case why != "" && (s.Placement.MayLaunch || c.Rehearsals[pod.Workload].Refusal != ""):
		return wait{}, failed("%s", why)
	case why != "":
		return wait{}, cancelled("%s", why)
	case s.ReservedNode == "" && plan.MayPreempt(c, pod):
		s.ReservedNode = node.Name
		return nextPass, nil
	}
	// A pod that came since the others were held would be taken for the replacement.
	if err := r.protect(ctx, s); err != nil {
		return wait{}, err
	}
	err := r.writer.Detach(ctx, s.Target, s.workload.Reference, r.id)
	if errors.Is(err, apply.ErrChanged) {
		return wait{}, cancelled("%s has changed", s.Target)
	}
	return nextPass, err
}

// findReplacement records the replacement once it is seen. Until then the webhook keeps steering,
// since it is also called for pods that a quota then refuses.
func (r *run) findReplacement(ctx context.Context, s *scene) (wait, error) {
	if successors := s.successors(); len(successors) > 0 {
		s.Replacement, s.Unsteered = new(successors[0].Ref()), successors[0].Annotations[marks.Adjusted] == ""
		return nextPass, r.writer.Claim(ctx, *s.Replacement, s.Target.UID, r.id, r.View.MoveLease(r.Policy))
	}
	if set := s.replicaSet(); set != nil && r.now.Sub(s.Since.Time) > placingTime/3 {
		for _, condition := range set.Status.Conditions {
			if condition.Type == appsv1.ReplicaSetReplicaFailure && condition.Status == corev1.ConditionTrue {
				return wait{}, failed("the replacement could not be created: %s", condition.Message)
			}
		}
	}
	return wait{what: fmt.Sprintf("a replacement for %s to be created", s.Target.Name)}, nil
}

// awaitRoom waits for a pod that was planned for room that exists.
func (r *run) awaitRoom(s *scene, pod *corev1.Pod) (wait, error) {
	scheduled := snapshot.PodCondition(pod, corev1.PodScheduled)
	if scheduled.Status != corev1.ConditionFalse || r.now.Sub(scheduled.LastTransitionTime.Time) < placingTime {
		return wait{what: "a node for " + pod.Name}, nil
	}
	if s.scaled() {
		return wait{}, cancelled("%s was scaled, and the room for %s is gone", s.workload, pod.Name)
	}
	return wait{}, failed("the room for %s is gone: %s", pod.Name, scheduled.Message)
}

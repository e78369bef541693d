package repair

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
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// placingTime is how long a pod may be refused, by a quota or by the scheduler, when no new node is to come for it.
const placingTime = 30 * time.Second

// replace brings a move to where its replacement is available.
func (r *run) replace(ctx context.Context, s *scene, earlier []*scene) (string, error) {
	if s.State == v1alpha1.StepPreparing {
		// The webhook knows a replacement only by its ReplicaSet, so one is asked for at a time.
		if slices.ContainsFunc(earlier, func(e *scene) bool { return e.Replacement == nil }) {
			return "the step before it", nil
		}
		if err := r.protect(ctx, s); err != nil {
			return "", err
		}
		r.enter(s.StepStatus, v1alpha1.StepReplacing)
		return nextPass, nil
	}
	if !s.target.Detached() {
		return r.detach(ctx, s)
	}
	if s.Replacement == nil {
		return r.findReplacement(ctx, s)
	}
	replacement := s.replacement()
	if replacement == nil {
		return "", failed("the replacement %s was deleted", s.Replacement.Name)
	}
	// A pod that was steered with it, as in a scale-up, is needed and must be free to run anywhere.
	for _, extra := range s.successors() {
		if extra != replacement && extra.Annotations[marks.Replaces] != "" && extra.Unscheduled() {
			if err := r.writer.DeleteUnscheduled(ctx, extra.Ref()); err != nil {
				return "", err
			}
		}
	}
	switch {
	case replacement.Unscheduled() && !snapshot.IsReady(s.target.Pod):
		return "", cancelled("%s is no longer Ready, so its replacement may not be held to a placement", s.Target)
	case replacement.Unscheduled():
		return r.awaitNode(s, replacement.Pod)
	case !s.available(replacement):
		return fmt.Sprintf("%s to become available on %s", replacement.Name, replacement.Spec.NodeName), nil
	case !s.fullWithoutTarget():
		return fmt.Sprintf("the other replicas of %s to be available", s.workload), nil
	case s.State == v1alpha1.StepReplacing:
		r.enter(s.StepStatus, v1alpha1.StepReady)
	}
	return "", nil
}

func (r *run) detach(ctx context.Context, s *scene) (string, error) {
	if s.Replacement != nil {
		return "", cancelled("%s was given back to its ReplicaSet", s.Target)
	}
	// A plan that waited for a controller which was down rests on room that may be gone.
	if r.now.Sub(s.Since.Time) > catchUpTime {
		return "", cancelled("its plan is too old to begin")
	}
	if len(s.siblings()) < s.workload.Desired() {
		return "", cancelled("%s is short of a replica", s.workload)
	}
	c := diagnose.New(r.View.Snapshot(), r.Policy)
	if pod := c.Snapshot.Pod(s.Target); pod != nil && pod.Node != nil {
		if why := plan.ConfirmMove(c, pod, s.Placement); why != "" {
			return "", cancelled("%s", why)
		}
	}
	// A pod that came since the others were held would be taken for the replacement.
	if err := r.protect(ctx, s); err != nil {
		return "", err
	}
	err := r.writer.Detach(ctx, s.Target, r.id)
	if errors.Is(err, apply.ErrChanged) {
		return "", cancelled("%s has changed", s.Target)
	}
	return nextPass, err
}

// findReplacement records the replacement once it is seen. Until then the webhook keeps steering,
// since it is also called for pods that a quota then refuses.
func (r *run) findReplacement(ctx context.Context, s *scene) (string, error) {
	if successors := s.successors(); len(successors) > 0 {
		s.Replacement = new(successors[0].Ref())
		return nextPass, r.writer.Claim(ctx, *s.Replacement, s.Target.UID, r.id, r.View.MoveLease(r.Policy))
	}
	if set := s.replicaSet(); set != nil && r.now.Sub(s.Since.Time) > placingTime/3 {
		for _, condition := range set.Status.Conditions {
			if condition.Type == appsv1.ReplicaSetReplicaFailure && condition.Status == corev1.ConditionTrue {
				return "", failed("the replacement could not be created: %s", condition.Message)
			}
		}
	}
	return fmt.Sprintf("a replacement for %s to be created", s.Target.Name), nil
}

func (r *run) awaitNode(s *scene, pod *corev1.Pod) (string, error) {
	scheduled := snapshot.PodCondition(pod, corev1.PodScheduled)
	if !s.Placement.MayLaunch && scheduled.Status == corev1.ConditionFalse && r.now.Sub(scheduled.LastTransitionTime.Time) > placingTime {
		return "", failed("the room for %s is gone: %s", pod.Name, scheduled.Message)
	}
	if s.Placement.MayLaunch {
		return "a node for " + pod.Name, r.checkLaunch(snapshot.PodRef(pod), pod.CreationTimestamp.Time)
	}
	return "a node for " + pod.Name, nil
}

// reserve brings a placeholder onto a node, for the pod that an eviction is about.
func (r *run) reserve(ctx context.Context, s, eviction *scene) (string, error) {
	ref := v1alpha1.Reference{Kind: snapshot.KindPod, Namespace: r.Namespace, Name: plan.PlaceholderName(r.id, eviction.Target)}
	placeholder, err := r.readPod(ctx, ref)
	switch {
	case err != nil:
		return "", err
	case placeholder == nil && s.Replacement == nil:
		c := diagnose.New(r.View.Snapshot(), r.Policy)
		pod := c.Snapshot.Pod(eviction.Target)
		if pod == nil {
			return "", cancelled("%s has gone", eviction.Target)
		}
		if err := r.protect(ctx, s); err != nil {
			return "", err
		}
		return nextPass, r.writer.CreatePlaceholder(ctx, plan.Placeholder(c, pod, s.Placement, r.Namespace, r.id))
	case placeholder == nil || placeholder.DeletionTimestamp != nil || snapshot.IsFinished(placeholder):
		return "", failed("the place reserved for %s was lost", eviction.Target.Name)
	}
	s.Replacement = new(snapshot.PodRef(placeholder))
	if placeholder.Spec.NodeName == "" {
		return r.awaitNode(s, placeholder)
	}
	if s.State == v1alpha1.StepPreparing {
		r.enter(s.StepStatus, v1alpha1.StepReady)
	}
	return "", nil
}

package remediation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/apply"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// placingTime is how long a pod may be refused, by a quota or by the scheduler, when no new node is to come for it.
const placingTime = 30 * time.Second

// staleTime is how long a move may stand between its plan and its first lasting write.
const staleTime = time.Minute

// move has a pod's ReplicaSet start a replacement elsewhere, and evicts the pod once that has proven itself.
type move struct{ *run }

func (r move) Prepare(ctx context.Context, s *LiveStep) (Wait, error) {
	if len(s.round) == 1 && !s.targetRuns() && s.replacementIsBound() {
		// Whoever took the old pod has finished the move.
		s.enter(v1alpha1.StepEvicting)
		return Wait{Requeue: true}, nil
	}
	// Such a move is finished whatever has happened: one of its two pods has to go either way.
	switch err := s.stillWanted(s.available(s.replacement()) || s.fleeing() && s.replacementIsBound()); {
	case err != nil:
		return Wait{}, err
	case s.State == v1alpha1.StepPreparing:
		return r.begin(ctx, s)
	case !s.target.Detached():
		return r.detach(ctx, s)
	case s.Replacement == nil:
		return r.findReplacement(ctx, s)
	default:
		return r.awaitReplacement(ctx, s)
	}
}

// canSpare demands that the ReplicaSet has all the available pods that it asks for, the detached one aside.
// A surge only trades one pod for another, since the drain would not wait for the rest either.
func (move) canSpare(s *LiveStep) bool {
	set := s.replicaSet()
	return set != nil && s.available(s.replacement()) && (s.surges() || lists.Count(s.siblings(), s.available) >= int(ptr.Deref(set.Spec.Replicas, 1)))
}

func (r move) Commit(ctx context.Context, s *LiveStep) (Wait, error) { return r.evict(ctx, s) }

func (r move) Verify(ctx context.Context, s *LiveStep) (Wait, error) {
	// Its room and its anti-affinity count until it has gone, but a slow shutdown is no failure.
	if s.target != nil && !s.fleeing() && r.now.Sub(s.Since.Time) < r.Policy.Limits.MoveTimeout.Duration {
		return Wait{What: s.Target.Name + " to stop"}, nil
	}
	return r.awaitDaemon(ctx, s)
}

func (r move) awaitReplacement(ctx context.Context, s *LiveStep) (Wait, error) {
	replacement := s.replacement()
	if replacement == nil {
		deleted := failed("the replacement %s was deleted", s.Replacement.Name)
		if s.surges() {
			// Its own node may have been drained, and another will do.
			deleted.outcome = v1alpha1.PhaseCancelled
		}
		return Wait{}, deleted
	}
	// A pod that was steered with it, as in a scale-up, is needed and must be free to run anywhere.
	for _, extra := range s.successors() {
		if extra != replacement && extra.Annotations[marks.Replaces] != "" && extra.Unscheduled() {
			if err := r.Pods().DeleteUnscheduled(ctx, extra.Ref()); err != nil {
				return Wait{}, err
			}
		}
	}
	if replacement.Unscheduled() {
		if !snapshot.IsReady(s.target.Pod) {
			return Wait{}, cancelled("%s is no longer Ready, so its replacement may not be held to a placement", s.Target)
		}
		return r.awaitRoom(s, replacement.Pod)
	}
	waiting, err := r.prove(ctx, s, replacement)
	if !waiting.pending() && err == nil && s.State == v1alpha1.StepReplacing {
		s.enter(v1alpha1.StepReady)
	}
	return waiting, err
}

// begin has a placeholder bring the node, if one is needed. The replacement itself would
// preempt sooner than wait for an autoscaler, and would be stuck if the controller died meanwhile.
func (r move) begin(ctx context.Context, s *LiveStep) (Wait, error) {
	if s.Placement.MayLaunch && s.ReservedNode == "" {
		placeholder, waiting, err := r.holdPlace(ctx, s, s.Target)
		if waiting.pending() || err != nil {
			return waiting, err
		}
		s.ReservedNode = placeholder.Spec.NodeName
		return Wait{Requeue: true}, nil
	}
	// The webhook knows a replacement only by its ReplicaSet, so one is asked for at a time.
	if slices.ContainsFunc(s.earlier(), func(e *LiveStep) bool { return !e.replacementIsBound() }) {
		return Wait{What: "the step before it"}, nil
	}
	if err := r.protect(ctx, s); err != nil {
		return Wait{}, err
	}
	s.enter(v1alpha1.StepReplacing)
	return Wait{Requeue: true}, nil
}

// detach checks once more that the replacement will be admitted and has a place, and has the ReplicaSet create it.
func (r move) detach(ctx context.Context, s *LiveStep) (Wait, error) {
	switch {
	case s.Replacement != nil:
		return Wait{}, cancelled("%s was given back to its ReplicaSet", s.Target)
	case r.now.Sub(s.Since.Time) > staleTime:
		// It has waited for a controller that was down.
		return Wait{}, cancelled("its plan is too old to begin")
	case len(s.siblings()) < s.workload.Desired():
		return Wait{}, cancelled("%s is short of a replica", s.workload)
	}
	if s.Placement.MayLaunch {
		placeholder, err := r.readPod(ctx, r.placeholderFor(s.Target))
		if placeholder != nil {
			err = r.Pods().DeletePlaceholder(ctx, snapshot.PodRef(placeholder))
		}
		if placeholder != nil || err != nil {
			return Wait{Requeue: true}, err
		}
	}
	c := r.diagnose()
	pod, subject := c.Snapshot.Pod(s.Target), c.Snapshot.Workload(r.subject())
	unseen := func(e *LiveStep) bool {
		return e.Replacement != nil && (c.Snapshot.Pod(*e.Replacement) == nil || c.Snapshot.Pod(*e.Replacement).Node == nil)
	}
	if pod == nil || pod.Node == nil || subject == nil || slices.ContainsFunc(s.earlier(), unseen) || c.Snapshot.Workload(r.placeholderFor(s.Target)) != nil {
		return cacheLag, nil
	}
	if waiting, err := r.rehearse(ctx, c, s.StepStatus); waiting.pending() || err != nil {
		return waiting, err
	}
	if s.surges() {
		subject = nil
	}
	node, why := plan.ConfirmMove(c, subject, pod, s.StepStatus)
	switch {
	case why != "" && (s.Placement.MayLaunch && !s.Placement.SharesNode || c.Rehearsals[pod.Workload].Refusal != ""):
		return Wait{}, failed("%s", why)
	case why != "":
		return Wait{}, cancelled("%s", why)
	case s.ReservedNode == "" && plan.MayPreempt(c, pod):
		s.ReservedNode = node.Name
		return Wait{Requeue: true}, nil
	}
	// A pod that came since the others were held would be taken for the replacement.
	if err := r.protect(ctx, s); err != nil {
		return Wait{}, err
	}
	err := r.Pods().Detach(ctx, s.Target, s.workload.Reference, r.id)
	if errors.Is(err, apply.ErrChanged) {
		return Wait{}, cancelled("%s has changed", s.Target)
	}
	return Wait{Requeue: true}, err
}

// findReplacement records the replacement once it is seen. Until then the webhook keeps steering,
// since it is also called for pods that a quota then refuses.
func (r move) findReplacement(ctx context.Context, s *LiveStep) (Wait, error) {
	if successors := s.successors(); len(successors) > 0 {
		s.Replacement, s.Unsteered = new(successors[0].Ref()), successors[0].Annotations[marks.Adjusted] == ""
		return Wait{Requeue: true}, r.Pods().Claim(ctx, *s.Replacement, s.Target.UID, r.id, r.MoveLease())
	}
	if set := s.replicaSet(); set != nil && r.now.Sub(s.Since.Time) > placingTime/3 {
		if refusal := snapshot.CreationFailure(set); refusal != "" {
			return Wait{}, failed("the replacement could not be created: %s", refusal)
		}
	}
	return Wait{What: fmt.Sprintf("a replacement for %s to be created", s.Target.Name)}, nil
}

// awaitRoom waits for a pod that was planned for room that exists.
func (r *run) awaitRoom(s *LiveStep, pod *corev1.Pod) (Wait, error) {
	scheduled := snapshot.PodCondition(pod, corev1.PodScheduled)
	if scheduled.Status == corev1.ConditionFalse && s.surges() && r.now.Sub(scheduled.LastTransitionTime.Time) > placingTime/6 {
		// The other pods of the node compete for room, and the next try may bring more.
		return Wait{}, cancelled("the room for %s is gone: %s", pod.Name, scheduled.Message)
	}
	if scheduled.Status != corev1.ConditionFalse || r.now.Sub(scheduled.LastTransitionTime.Time) < placingTime {
		return Wait{What: "a node for " + pod.Name}, nil
	}
	if s.scaled() {
		return Wait{}, cancelled("%s was scaled, and the room for %s is gone", s.workload, pod.Name)
	}
	return Wait{}, failed("the room for %s is gone: %s", pod.Name, scheduled.Message)
}

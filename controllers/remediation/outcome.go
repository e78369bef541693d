package remediation

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/steer"
)

// awaitOutcome follows a round from its first eviction until it has had its effect, and closes it.
func (r *run) awaitOutcome(ctx context.Context, all []*scene) error {
	reservation, scenes := splitReservation(all)
	for _, s := range scenes {
		if s.target == nil && s.StoppedAt == nil {
			s.StoppedAt = &metav1.Time{Time: r.now}
		}
		waiting, err := r.awaitStep(ctx, s, reservation)
		if !waiting.pending() && err == nil && s == scenes[len(scenes)-1] && s.Reason == v1alpha1.ReasonDaemonSetNoRoom {
			waiting, err = r.awaitDaemon(ctx, s)
		}
		if err != nil {
			return err
		}
		if waiting.pending() {
			return r.await(waiting, s.stopsAt().Add(s.workload.MinReady()))
		}
	}
	// The subject's own pods stay held for its next round.
	closeRound := r.writer.Release
	if scenes[0].workload.UID == r.status.SubjectUID && scenes[0].Reason != v1alpha1.ReasonRolloutDeadlock {
		closeRound = r.writer.CloseRound
	}
	if done, err := closeRound(ctx, r.id); !done {
		return err
	}
	for _, s := range all {
		r.enter(s.StepStatus, v1alpha1.StepDone)
	}
	return nil
}

// stopsAt is when the time-out for what follows an eviction begins. A pod may take its whole grace period.
func (s *scene) stopsAt() time.Time {
	switch {
	case s.StoppedAt != nil:
		return s.StoppedAt.Time
	case s.target.Terminating():
		return s.target.DeletionTimestamp.Time
	default:
		return s.Since.Time
	}
}

func (r *run) awaitStep(ctx context.Context, s, reservation *scene) (wait, error) {
	if s.targetRuns() {
		// The round was cut short between two evictions.
		if err := s.stillUnprotected(); err != nil {
			return wait{}, err
		}
		if s.unsafe() {
			return forOthers(s.Workload), nil
		}
		if refusal, err := refused(r.writer.Evict(ctx, s.Target)); refusal.pending() || err != nil {
			return refusal, err
		}
		return nextPass, nil
	}
	if s.Action == v1alpha1.ActionMovePod {
		// Its room and its anti-affinity count until it has gone, but a slow shutdown is no failure.
		if s.target != nil && !s.fleeing() && r.now.Sub(s.Since.Time) < r.Policy.Limits.MoveTimeout.Duration {
			return wait{what: s.Target.Name + " to stop"}, nil
		}
		return wait{}, nil
	}
	if why := s.overtaken(); why != "" {
		return wait{}, cancelled("%s", why)
	}
	if s.Reason == v1alpha1.ReasonRolloutDeadlock {
		return r.awaitNewRevision(s)
	}
	return r.awaitSuccessor(ctx, s, reservation)
}

func (r *run) awaitNewRevision(s *scene) (wait, error) {
	revision := slices.DeleteFunc(s.workload.Replicas(), s.workload.Outdated)
	// With several Pending, any may have taken the place.
	if i := slices.IndexFunc(revision, s.boundSinceEviction); i >= 0 && s.Replacement == nil {
		s.Replacement = new(revision[i].Ref())
	}
	for _, pod := range revision {
		switch {
		case s.Replacement != nil && pod.UID == s.Replacement.UID:
			if waiting, err := r.prove(s, pod); waiting.pending() || err != nil {
				return waiting, err
			}
		case !pod.Unscheduled() && !s.available(pod):
			return wait{what: fmt.Sprintf("the new revision's %s to become available", pod.Name)}, nil
		case pod.Unscheduled() && pod.UID == s.MakesRoomFor.UID && s.Replacement == nil:
			return wait{what: "the new revision to take the place of " + s.Target.Name}, nil
		}
	}
	return wait{}, nil
}

func (s *scene) boundSinceEviction(pod *snapshot.Pod) bool {
	bound := snapshot.PodCondition(pod.Pod, corev1.PodScheduled).LastTransitionTime
	return !pod.Unscheduled() && !bound.Before(s.Since)
}

// awaitSuccessor follows the pod that comes after one which could not run twice.
func (r *run) awaitSuccessor(ctx context.Context, s, reservation *scene) (wait, error) {
	successors := s.successors()
	if len(successors) == 0 {
		return wait{what: "a successor to " + s.Target.Name}, nil
	}
	successor := successors[0]
	if s.Replacement == nil || s.Replacement.UID != successor.UID {
		s.Replacement, s.ReadyAt = new(successor.Ref()), nil
	}
	if err := r.writer.DeletePlaceholder(ctx, *reservation.Replacement); err != nil {
		return wait{}, err
	}
	if successor.Unscheduled() {
		return wait{what: "a node for " + successor.Name}, nil
	}
	if waiting, err := r.prove(s, successor); waiting.pending() || err != nil {
		return waiting, err
	}
	node, err := read[corev1.Node](ctx, r.Live, v1alpha1.Reference{Name: successor.Spec.NodeName})
	if node == nil {
		return wait{what: "the node of " + successor.Name}, err
	}
	// It had only a preference. Without this check, a pod that always goes back would be evicted for ever.
	if s.Reason != v1alpha1.ReasonDaemonSetNoRoom && !steer.Allows(s.Placement, node) {
		return wait{}, failed("%s came back on %s, which is no better", successor.Name, node.Name)
	}
	return wait{}, nil
}

// awaitDaemon waits while the DaemonSet's pod is unbound and its node has the room for it. If another
// DaemonSet has taken that room, the next round makes more.
func (r *run) awaitDaemon(ctx context.Context, s *scene) (wait, error) {
	pod, err := r.readPod(ctx, *s.MakesRoomFor)
	if pod == nil || pod.Spec.NodeName != "" || s.nodeIsGoing() || s.target != nil {
		return wait{}, err
	}
	var onNode corev1.PodList
	if err := r.Live.List(ctx, &onNode, client.MatchingFields{"spec.nodeName": s.Node}); err != nil {
		return wait{}, err
	}
	node := snapshot.New(snapshot.Objects{Nodes: []*corev1.Node{s.node.Node}, Pods: append(pointers(onNode.Items), pod)}, snapshot.Capacity{})
	leaving := slices.DeleteFunc(slices.Clone(node.Pods), func(p *snapshot.Pod) bool { return !p.Terminating() })
	if !fit.New(node).Without(leaving...).Check(node.Pod(*s.MakesRoomFor)).Passes(node.Nodes[0], fit.Room) {
		return wait{}, nil
	}
	return wait{what: fmt.Sprintf("%s to be bound to %s", pod.Name, s.Node)}, nil
}

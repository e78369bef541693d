package repair

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/steer"
)

// awaitOutcome follows a round from its first eviction until it has had its effect, and closes it.
func (r *run) awaitOutcome(ctx context.Context, all []*scene) error {
	reservation, scenes := splitReservation(all)
	for _, s := range scenes {
		waiting, err := r.awaitStep(ctx, s, reservation)
		if err != nil {
			return err
		}
		if waiting != "" {
			return r.waitSinceEviction(waiting, s)
		}
	}
	if s := scenes[0]; s.Reason == v1alpha1.ReasonDaemonSetNoRoom {
		waiting, err := r.awaitDaemon(ctx, s)
		if err != nil {
			return err
		}
		if waiting != "" {
			return r.waitSinceEviction(waiting, s)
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

// waitSinceEviction gives what follows an eviction a time-out of its own, since that can no longer be undone.
func (r *run) waitSinceEviction(what string, s *scene) error {
	timeout := r.Policy.Limits.MoveTimeout.Duration
	switch {
	case what == nextPass:
		r.again = poll / 4
	case r.now.Sub(s.Since.Time) > timeout:
		return failed("gave up after %s of waiting for %s", timeout, what)
	default:
		r.status.Message = "waiting for " + what
	}
	return nil
}

func (r *run) awaitStep(ctx context.Context, s, reservation *scene) (string, error) {
	if s.targetRuns() {
		// The round was cut short between two evictions.
		if mark := plan.Protection(s.target.Pod, r.now); mark != "" {
			return "", cancelled("%s has been marked %s", s.Target.Name, mark)
		}
		if why := s.unsafe(); why != "" {
			return why, nil
		}
		if refusal, err := refused(r.writer.Evict(ctx, s.Target)); refusal != "" || err != nil {
			return refusal, err
		}
		return nextPass, nil
	}
	if s.Action == v1alpha1.ActionMovePod {
		// Its room and its anti-affinity count until it has gone, but a slow shutdown is no failure.
		if s.target != nil && (s.MakesRoomFor != nil || r.now.Sub(s.Since.Time) < r.Policy.Limits.MoveTimeout.Duration/2) {
			return s.Target.Name + " to stop", nil
		}
		return "", nil
	}
	if why := s.overtaken(); why != "" {
		return "", cancelled("%s", why)
	}
	if s.Reason == v1alpha1.ReasonRolloutDeadlock {
		return awaitNewRevision(s), nil
	}
	return r.awaitSuccessor(ctx, s, reservation)
}

func awaitNewRevision(s *scene) string {
	replicas := s.workload.Replicas()
	i := slices.IndexFunc(replicas, func(pod *snapshot.Pod) bool { return pod.UID == s.MakesRoomFor.UID })
	starting := func(pod *snapshot.Pod) bool {
		return !s.workload.Outdated(pod) && !pod.Unscheduled() && !s.available(pod)
	}
	switch j := slices.IndexFunc(replicas, starting); {
	case j >= 0:
		return fmt.Sprintf("the new revision's %s to become available", replicas[j].Name)
	case i >= 0 && replicas[i].Unscheduled() && !s.newerThanEviction():
		return "the new revision to take the place of " + s.Target.Name
	default:
		return ""
	}
}

// newerThanEviction reports whether a pod of the new revision has got a node since the eviction. With several Pending, any may.
func (s *scene) newerThanEviction() bool {
	return slices.ContainsFunc(s.workload.Replicas(), func(pod *snapshot.Pod) bool {
		bound := snapshot.PodCondition(pod.Pod, corev1.PodScheduled).LastTransitionTime
		return !s.workload.Outdated(pod) && !pod.Unscheduled() && !bound.Before(s.Since)
	})
}

// awaitSuccessor follows the pod that comes after one which could not run twice.
func (r *run) awaitSuccessor(ctx context.Context, s, reservation *scene) (string, error) {
	successors := s.successors()
	if len(successors) == 0 {
		return "a successor to " + s.Target.Name, nil
	}
	successor := successors[0]
	s.Replacement = new(successor.Ref())
	if err := r.writer.DeletePlaceholder(ctx, *reservation.Replacement); err != nil {
		return "", err
	}
	if s.Reason == v1alpha1.ReasonDaemonSetNoRoom {
		// The cordon is not kept for as long as the successor takes to start.
		if waiting, err := r.awaitDaemon(ctx, s); err != nil || waiting != "" || s.target != nil {
			return "the room on " + s.Node + " to be taken", err
		}
		if err := r.writer.ReleaseNodes(ctx, r.id); err != nil {
			return "", err
		}
	}
	if !s.available(successor) {
		return successor.Name + " to become available", nil
	}
	node, err := read[corev1.Node](ctx, r.Live, v1alpha1.Reference{Name: successor.Spec.NodeName})
	if node == nil {
		return "the node of " + successor.Name, err
	}
	// It had only a preference. Without this check, a pod that always goes back would be evicted for ever.
	if s.Reason != v1alpha1.ReasonDaemonSetNoRoom && !steer.Allows(s.Placement, node) {
		return "", failed("%s came back on %s, which is no better", successor.Name, node.Name)
	}
	return "", nil
}

// awaitDaemon waits while the DaemonSet's pod is unbound and its node has the room for it. If another
// DaemonSet has taken that room, the next round makes more.
func (r *run) awaitDaemon(ctx context.Context, s *scene) (string, error) {
	pod, err := r.readPod(ctx, *s.MakesRoomFor)
	if pod == nil || pod.Spec.NodeName != "" || s.node == nil {
		return "", err
	}
	var onNode corev1.PodList
	if err := r.Live.List(ctx, &onNode, client.MatchingFields{"spec.nodeName": s.Node}); err != nil {
		return "", err
	}
	node := snapshot.New(snapshot.Objects{Nodes: []*corev1.Node{s.node.Node}, Pods: append(pointers(onNode.Items), pod)}, snapshot.Capacity{})
	leaving := slices.DeleteFunc(slices.Clone(node.Pods), func(p *snapshot.Pod) bool { return !p.Terminating() })
	if !fit.New(node).Without(leaving...).Check(node.Pod(*s.MakesRoomFor)).Passes(node.Nodes[0], fit.Room) {
		return "", nil
	}
	return fmt.Sprintf("%s to be bound to %s", pod.Name, s.Node), nil
}

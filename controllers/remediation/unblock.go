package remediation

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// unblock evicts an old pod of a deadlocked rollout, so that the new revision can take its place.
type unblock struct{ stopFirst }

func (unblock) canSpare(s *LiveStep) bool {
	_, unavailable := s.workload.Surge()
	return !snapshot.IsReady(s.target.Pod) || lists.Count(s.workload.Replicas(), s.available) >= s.workload.Desired()-unavailable
}

func (r unblock) Verify(ctx context.Context, s *LiveStep) (Wait, error) {
	if why := s.staleReason(); why != "" {
		return Wait{}, cancelled("%s", why)
	}
	revision := slices.DeleteFunc(s.workload.Replicas(), s.workload.Outdated)
	// With several Pending, any may have taken the place.
	if i := slices.IndexFunc(revision, s.boundSinceEviction); i >= 0 && s.Replacement == nil {
		s.Replacement = new(revision[i].Ref())
	}
	for _, pod := range revision {
		switch {
		case s.Replacement != nil && pod.UID == s.Replacement.UID:
			if waiting, err := r.prove(ctx, s, pod); waiting.pending() || err != nil {
				return waiting, err
			}
		case !pod.Unscheduled() && !s.available(pod):
			return Wait{What: fmt.Sprintf("the new revision's %s to become available", pod.Name)}, nil
		case pod.Unscheduled() && pod.UID == s.MakesRoomFor.UID && s.Replacement == nil:
			return Wait{What: "the new revision to take the place of " + s.Target.Name}, nil
		}
	}
	return Wait{}, nil
}

func (s *LiveStep) boundSinceEviction(pod *snapshot.Pod) bool {
	bound := snapshot.PodCondition(pod.Pod, corev1.PodScheduled).LastTransitionTime
	return !pod.Unscheduled() && !bound.Before(s.Since)
}

package remediation

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/apply"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/steer"
)

// stopFirst evicts a pod that cannot run twice, once the step before it has reserved a place for the successor.
type stopFirst struct{ *run }

func (stopFirst) Prepare(_ context.Context, s *LiveStep) (Wait, error) {
	if s.State == v1alpha1.StepPreparing {
		s.enter(v1alpha1.StepReady)
	}
	return Wait{}, s.stillWanted(false)
}

func (stopFirst) canSpare(s *LiveStep) bool {
	return lists.Count(s.workload.Replicas(), s.available) >= s.workload.Desired()
}

func (r stopFirst) Commit(ctx context.Context, s *LiveStep) (Wait, error) { return r.evict(ctx, s) }

func (r stopFirst) Verify(ctx context.Context, s *LiveStep) (Wait, error) {
	if why := s.staleReason(); why != "" && !s.owesAPlace() {
		return Wait{}, cancelled("%s", why)
	}
	successors := s.successors()
	if len(successors) == 0 {
		return Wait{What: "a successor to " + s.Target.Name}, nil
	}
	successor := successors[0]
	if s.Replacement == nil || s.Replacement.UID != successor.UID {
		s.Replacement, s.ReadyAt = new(successor.Ref()), nil
	}
	if err := r.Pods().DeletePlaceholder(ctx, *s.reservation()); err != nil {
		return Wait{}, err
	}
	if successor.Unscheduled() {
		return Wait{What: "a node for " + successor.Name}, nil
	}
	if waiting, err := r.prove(ctx, s, successor); waiting.pending() || err != nil {
		return waiting, err
	}
	node, err := read[corev1.Node](ctx, r.Live, v1alpha1.Reference{Name: successor.Spec.NodeName})
	if node == nil {
		return Wait{What: "the node of " + successor.Name}, err
	}
	// It had only a preference. Without this check, a pod that always goes back would be evicted for ever.
	if s.Reason != v1alpha1.ReasonDaemonSetNoRoom && !steer.Allows(s.Placement, node) {
		return Wait{}, failed("%s came back on %s, which is no better", successor.Name, node.Name)
	}
	return r.awaitDaemon(ctx, s)
}

// evict is the one write that cannot be taken back. It checks again, since a round may have been cut short between two evictions.
func (r *run) evict(ctx context.Context, s *LiveStep) (Wait, error) {
	if !s.targetRuns() {
		return Wait{}, nil
	}
	waiting, err := r.tryEviction(ctx, s, r.Pods().Evict)
	return waiting.and(Wait{Requeue: !waiting.pending()}), err
}

// tryEviction waits for the other replicas and for the budgets.
func (r *run) tryEviction(ctx context.Context, s *LiveStep, evict func(context.Context, v1alpha1.Reference) error) (Wait, error) {
	if err := s.stillWanted(true); err != nil {
		return Wait{}, err
	}
	if e, evicts := s.executor.(evictor); !evicts || !e.canSpare(s) {
		return Wait{What: "the other replicas of " + s.Workload.String() + " to be available", Blameless: true}, nil
	}
	err := evict(ctx, s.Target)
	if refusal, refused := errors.AsType[*apply.RefusedError](err); refused {
		return Wait{What: "a disruption budget to allow the eviction: " + refusal.Cause}, nil
	}
	return Wait{}, err
}

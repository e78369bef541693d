package remediation

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

func (r *run) placeholderFor(pod v1alpha1.Reference) v1alpha1.Reference {
	return v1alpha1.Reference{Kind: snapshot.KindPod, Namespace: r.Namespace, Name: plan.PlaceholderName(r.id, pod)}
}

// reserve brings a placeholder onto a node, for the pod that the next step of its round evicts.
type reserve struct {
	*run
	noStages
}

func (r reserve) Prepare(ctx context.Context, s *LiveStep) (Wait, error) {
	if why := s.staleRound(); why != "" {
		return Wait{}, cancelled("%s", why)
	}
	// A pod that came since the others were held would be taken for the successor.
	if err := r.protect(ctx, s); err != nil {
		return Wait{}, err
	}
	placeholder, waiting, err := r.holdPlace(ctx, s, s.round[1].Target)
	if placeholder != nil {
		s.Replacement = new(snapshot.PodRef(placeholder))
	}
	if !waiting.pending() && err == nil && s.State == v1alpha1.StepPreparing {
		s.enter(v1alpha1.StepReady)
	}
	return waiting, err
}

// Commit gives up the place just before the eviction, where the successor needs its very room and a taint keeps that.
func (r reserve) Commit(ctx context.Context, s *LiveStep) (Wait, error) {
	if eviction := s.round[1]; eviction.ReservedNode != "" && eviction.targetRuns() {
		if node := r.Snapshot().Node(eviction.ReservedNode); node == nil || marks.ReservedBy(node.Node) != r.id {
			return Wait{}, nil
		}
		return Wait{}, r.Pods().DeletePlaceholder(ctx, *s.Replacement)
	}
	return Wait{}, nil
}

// holdPlace creates the placeholder for a pod's successor, and waits until it has a node.
func (r *run) holdPlace(ctx context.Context, s *LiveStep, target v1alpha1.Reference) (*corev1.Pod, Wait, error) {
	placeholder, err := r.readPod(ctx, r.placeholderFor(target))
	switch {
	case err != nil:
		return nil, Wait{}, err
	case placeholder == nil && s.Replacement == nil:
		waiting, err := r.createPlaceholder(ctx, s, target)
		return nil, waiting, err
	case placeholder == nil || placeholder.DeletionTimestamp != nil || snapshot.IsFinished(placeholder):
		return nil, Wait{}, failed("the place reserved for %s was lost", target.Name)
	case placeholder.Spec.NodeName != "":
		return placeholder, Wait{}, nil
	case s.Placement.MayLaunch:
		return placeholder, Wait{What: "a node for " + placeholder.Name}, r.checkLaunch(snapshot.PodRef(placeholder), placeholder.CreationTimestamp.Time)
	}
	waiting, err := r.awaitRoom(s, placeholder)
	return placeholder, waiting, err
}

func (r *run) createPlaceholder(ctx context.Context, s *LiveStep, target v1alpha1.Reference) (Wait, error) {
	c := r.diagnose()
	pod := c.Snapshot.Pod(target)
	if pod == nil {
		return Wait{}, cancelled("%s has gone", target)
	}
	// It has to be as large as the successor will really be.
	step := *s.StepStatus
	if step.Target = target; step.Action == v1alpha1.ActionReserveCapacity {
		step.Action = v1alpha1.ActionEvictPod
	}
	if waiting, err := r.rehearse(ctx, c, &step); waiting.pending() || err != nil {
		return waiting, err
	}
	if err := r.protect(ctx, s); err != nil {
		return Wait{}, err
	}
	for _, anchor := range s.Placement.AvoidPods {
		if err := r.Pods().Repel(ctx, anchor, r.id); err != nil {
			return Wait{}, err
		}
	}
	return Wait{Requeue: true}, r.Pods().CreatePlaceholder(ctx, plan.Placeholder(c, pod, s.Placement, r.Namespace, r.id, r.MoveLease()))
}

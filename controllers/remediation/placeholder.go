package remediation

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

func (r *run) placeholderFor(pod v1alpha1.Reference) v1alpha1.Reference {
	return v1alpha1.Reference{Kind: snapshot.KindPod, Namespace: r.Namespace, Name: plan.PlaceholderName(r.id, pod)}
}

// reserve brings a placeholder onto a node, for the pod that an eviction is about.
func (r *run) reserve(ctx context.Context, s, eviction *scene) (wait, error) {
	placeholder, waiting, err := r.holdPlace(ctx, s, eviction.Target)
	if placeholder != nil {
		s.Replacement = new(snapshot.PodRef(placeholder))
	}
	if !waiting.pending() && err == nil && s.State == v1alpha1.StepPreparing {
		r.enter(s.StepStatus, v1alpha1.StepReady)
	}
	return waiting, err
}

// holdPlace creates the placeholder for a pod's successor, and waits until it has a node.
func (r *run) holdPlace(ctx context.Context, s *scene, target v1alpha1.Reference) (*corev1.Pod, wait, error) {
	placeholder, err := r.readPod(ctx, r.placeholderFor(target))
	switch {
	case err != nil:
		return nil, wait{}, err
	case placeholder == nil && s.Replacement == nil:
		waiting, err := r.createPlaceholder(ctx, s, target)
		return nil, waiting, err
	case placeholder == nil || placeholder.DeletionTimestamp != nil || snapshot.IsFinished(placeholder):
		return nil, wait{}, failed("the place reserved for %s was lost", target.Name)
	case placeholder.Spec.NodeName != "":
		return placeholder, wait{}, nil
	case s.Placement.MayLaunch:
		return placeholder, wait{what: "a node for " + placeholder.Name}, r.checkLaunch(snapshot.PodRef(placeholder), placeholder.CreationTimestamp.Time)
	}
	waiting, err := r.awaitRoom(s, placeholder)
	return placeholder, waiting, err
}

func (r *run) createPlaceholder(ctx context.Context, s *scene, target v1alpha1.Reference) (wait, error) {
	c := r.cluster()
	pod := c.Snapshot.Pod(target)
	if pod == nil {
		return wait{}, cancelled("%s has gone", target)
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
		return wait{}, err
	}
	for _, anchor := range s.Placement.AvoidPods {
		if err := r.writer.Repel(ctx, anchor, r.id); err != nil {
			return wait{}, err
		}
	}
	return nextPass, r.writer.CreatePlaceholder(ctx, plan.Placeholder(c, pod, s.Placement, r.Namespace, r.id, r.View.MoveLease(r.Policy)))
}

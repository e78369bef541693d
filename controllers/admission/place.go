package admission

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
	"github.com/elbowroom/elbowroom/internal/steer"
)

// place adjusts a replica, and steers it if an open step is waiting for it.
func (h *Handler) place(ctx context.Context, pod *corev1.Pod, owner *metav1.OwnerReference, requestID string) error {
	open, err := state.OpenRemediations(ctx, h.View, state.AnyOpen)
	if err != nil {
		return err
	}
	workload := snapshot.WorkloadOf(pod, owner)
	adjustment := h.Adjustments.adjustmentFor(workload, pod)
	var awaiting *v1alpha1.StepStatus
	var id marks.ID
	for _, remediation := range open {
		if remediation.Status.Phase != v1alpha1.PhaseRunning {
			continue
		}
		for j := range remediation.Status.Steps {
			step := &remediation.Status.Steps[j]
			if step.Adjustment != nil && step.State != v1alpha1.StepPlanned && state.SameObject(step.Target, workload) && adjustment == nil {
				// It was worked out for one template, and may leave a pod of another with no node at all.
				if w, _, _ := h.lookUp(ctx, workload); w != nil && strings.HasPrefix(remediation.Status.Revision, w.Revision()+"/") {
					adjustment = step.Adjustment
				}
			}
			if awaits(step, pod, owner) {
				awaiting, id = step, marks.IDOf(remediation.UID)
			}
		}
	}
	if adjustment != nil {
		steer.Adjust(pod, adjustment)
	}
	if awaiting == nil {
		return h.assignLane(ctx, pod, owner, nil, requestID)
	}
	marks.Succeed(pod, awaiting.Target.UID, id, h.MoveLease())
	steer.Successor(pod, awaiting, id)
	return h.assignLane(ctx, pod, owner, awaiting, requestID)
}

// awaits reports whether a step is waiting for this pod as its target's successor.
func awaits(step *v1alpha1.StepStatus, pod *corev1.Pod, owner *metav1.OwnerReference) bool {
	if step.Controller == nil || step.Controller.UID != owner.UID || step.Replacement != nil || step.Placement == nil {
		return false
	}
	if step.Action == v1alpha1.ActionMovePod {
		return step.State == v1alpha1.StepReplacing
	}
	return step.State == v1alpha1.StepEvicting && (owner.Kind != snapshot.KindStatefulSet || pod.Name == step.Target.Name)
}

package remediation

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// prove waits until a step's new pod is available. The first of each workload also has to stay Ready for the
// canary time: a pod that starts today may meet a Secret, an image or a database that its running siblings never did.
func (r *run) prove(s *LiveStep, pod *snapshot.Pod) (Wait, error) {
	if s.ReadyAt == nil && snapshot.IsReady(pod.Pod) {
		s.ReadyAt = new(snapshot.PodCondition(pod.Pod, corev1.PodReady).LastTransitionTime)
	}
	if err := stayedReady(pod.Pod, s.StepStatus); err != nil {
		return Wait{}, err
	}
	if !s.available(pod) {
		return Wait{What: fmt.Sprintf("%s to become available on %s", pod.Name, pod.Spec.NodeName)}, nil
	}
	proven := slices.ContainsFunc(r.status.Steps, func(other v1alpha1.StepStatus) bool {
		return other.State == v1alpha1.StepDone && other.ReadyAt != nil && other.Workload.UID == s.Workload.UID
	})
	// A pod whose node is going is better replaced by an unproven one than by none.
	if canaryTime := r.Policy.CanaryTime(); !proven && !s.fleeing() && r.now.Sub(s.ReadyAt.Time) < canaryTime {
		return Wait{What: fmt.Sprintf("the canary %s to stay Ready for %s", pod.Name, canaryTime)}, nil
	}
	return Wait{}, nil
}

// stayedReady also sees a pod that has crashed and come back between two passes.
func stayedReady(pod *corev1.Pod, step *v1alpha1.StepStatus) error {
	if step.ReadyAt != nil && pod.DeletionTimestamp == nil && snapshot.PodCondition(pod, corev1.PodReady).LastTransitionTime.After(step.ReadyAt.Time) {
		return failed("the new pod %s did not stay Ready, so no other is replaced", pod.Name)
	}
	return nil
}

// earlierOnesHold stops a repair one of whose finished steps has left a pod that fails.
func (r *run) earlierOnesHold(ctx context.Context) error {
	for i := range r.status.Steps {
		step := &r.status.Steps[i]
		if step.State != v1alpha1.StepDone || step.ReadyAt == nil {
			continue
		}
		pod, err := read[corev1.Pod](ctx, r.View, *step.Replacement)
		if pod != nil {
			err = stayedReady(pod, step)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

package remediation

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// prove waits until a step's new pod is available. The first of each workload also has to stay Ready for the
// canary time: a pod that starts today may meet a Secret, an image or a database that its running siblings never did.
func (r *run) prove(ctx context.Context, s *LiveStep, pod *snapshot.Pod) (Wait, error) {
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
	canaryTime := r.Policy.CanaryTime()
	switch {
	case s.fleeing() || r.now.Sub(s.ReadyAt.Time) >= canaryTime:
		return Wait{}, nil
	case !proven:
		return Wait{What: fmt.Sprintf("the canary %s to stay Ready for %s", pod.Name, canaryTime)}, nil
	}
	if early, err := readyBeforeServing(ctx, r.Live, pod); !early {
		return Wait{}, err
	}
	return Wait{What: fmt.Sprintf("a load balancer to take up %s, which has no readiness gate", pod.Name)}, nil
}

// targetGroupBindings are the kinds by which the AWS Load Balancer Controller and EKS Auto Mode send traffic to pods.
var targetGroupBindings = []schema.GroupVersionKind{
	{Group: "elbv2.k8s.aws", Version: "v1beta1", Kind: "TargetGroupBindingList"},
	{Group: "eks.amazonaws.com", Version: "v1", Kind: "TargetGroupBindingList"},
}

// readyBeforeServing reports whether a pod may be Ready before a load balancer has found it healthy, as on AWS without a readiness gate.
func readyBeforeServing(ctx context.Context, c client.Reader, pod *snapshot.Pod) (bool, error) {
	gated := slices.ContainsFunc(pod.Spec.ReadinessGates, func(gate corev1.PodReadinessGate) bool {
		return strings.HasPrefix(string(gate.ConditionType), "target-health.")
	})
	if gated || pod.Node == nil || !strings.HasPrefix(pod.Node.Spec.ProviderID, "aws:") {
		return false, nil
	}
	for _, kind := range targetGroupBindings {
		var bindings metav1.PartialObjectMetadataList
		bindings.SetGroupVersionKind(kind)
		err := c.List(ctx, &bindings, client.InNamespace(pod.Namespace), client.Limit(1))
		if len(bindings.Items) > 0 || !meta.IsNoMatchError(err) && client.IgnoreNotFound(err) != nil {
			return err == nil, err
		}
	}
	return false, nil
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

package install

import (
	"context"
	"fmt"
	"slices"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/internal/apply"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

const (
	stopPoll     = 500 * time.Millisecond
	stopPatience = 2 * time.Minute
)

// Uninstall readies a cluster for the removal of the chart, and reports each thing that it does and the capacity that stays.
// The controller's Deployment and the webhook's registration both have the release's name. It can be run again.
func Uninstall(ctx context.Context, c client.Client, release client.ObjectKey, report func(line string)) error {
	// A controller that still ran would open repairs as fast as they are closed.
	if err := stopController(ctx, c, release); err != nil {
		return fmt.Errorf("stopping Deployment %s: %w", release, err)
	}
	report("stopped the controller")
	// Helm would remove the PriorityClasses first, and a pod that is granted one which has gone is refused.
	registration := &admissionregistrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: release.Name}}
	if err := c.Delete(ctx, registration); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("removing the webhook: %w", err)
	}
	report("removed the webhook")
	if err := apply.Cleanup(ctx, c, report); err != nil {
		return err
	}
	report("nothing is left to undo")
	return nil
}

// stopController scales the Deployment to zero, and waits for its pods to end.
func stopController(ctx context.Context, c client.Client, key client.ObjectKey) error {
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	var scale autoscalingv1.Scale
	toZero := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"replicas":0}}`))
	if err := c.SubResource("scale").Patch(ctx, deployment, toZero, client.WithSubResourceBody(&scale)); err != nil {
		return client.IgnoreNotFound(err)
	}
	selector, err := labels.Parse(scale.Status.Selector)
	if err != nil {
		return err
	}
	var pods corev1.PodList
	err = wait.PollUntilContextTimeout(ctx, stopPoll, stopPatience, true, func(ctx context.Context) (bool, error) {
		err := c.List(ctx, &pods, client.InNamespace(key.Namespace), client.MatchingLabelsSelector{Selector: selector})
		pods.Items = slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return snapshot.IsFinished(&pod) })
		return len(pods.Items) == 0, err
	})
	if err != nil && len(pods.Items) > 0 {
		return fmt.Errorf("waiting for pod %s to end: %w", pods.Items[0].Name, err)
	}
	return err
}

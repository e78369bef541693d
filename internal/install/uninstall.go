package install

import (
	"context"
	"fmt"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/internal/cleanup"
)

const (
	// UninstallTime is the most that Uninstall takes. It has to say why it failed before its Job is ended.
	UninstallTime = 3 * time.Minute

	stopPoll     = 500 * time.Millisecond
	stopPatience = time.Minute
)

// Uninstall readies a cluster for the removal of the chart, or of its rights, and reports each thing that it does and the capacity
// that stays. The controller's Deployment and the webhook's registration both have the release's name. It can be run again.
func Uninstall(ctx context.Context, c client.Client, release client.ObjectKey, groupsConfigMap string, report func(line string)) error {
	ctx, cancel := context.WithTimeout(ctx, UninstallTime)
	defer cancel()
	// A controller that still ran would open repairs as fast as they are closed.
	if err := stopController(ctx, c, release); err != nil {
		return fmt.Errorf("waiting for Deployment %s and its pods to go: %w", release, err)
	}
	report("stopped the controller")
	// Helm would remove the PriorityClasses first, and a pod that is granted one which has gone is refused.
	registration := &admissionregistrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: release.Name}}
	if err := c.Delete(ctx, registration); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("removing the webhook: %w", err)
	}
	report("removed the webhook")
	groups, err := recordedGroups(ctx, c, client.ObjectKey{Namespace: release.Namespace, Name: groupsConfigMap})
	if err != nil {
		return fmt.Errorf("reading the list of node groups: %w", err)
	}
	return cleanup.Run(ctx, c, cleanup.Options{Groups: groups}, report)
}

// stopController deletes the Deployment, which goes after its pods. Scaling it would take
// spec.replicas from Helm, whose next upgrade would then fail with a conflict.
func stopController(ctx context.Context, c client.Client, key client.ObjectKey) error {
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	if err := c.Delete(ctx, deployment, client.PropagationPolicy(metav1.DeletePropagationForeground)); err != nil {
		return client.IgnoreNotFound(err)
	}
	return wait.PollUntilContextTimeout(ctx, stopPoll, stopPatience, true, func(ctx context.Context) (bool, error) {
		err := c.Get(ctx, key, deployment)
		return apierrors.IsNotFound(err), client.IgnoreNotFound(err)
	})
}

// Package remediation carries Remediations out. Each pass reads the few objects that a step is about
// straight from the API server, takes the step as far as it goes, and records a state before
// it makes the writes that the state stands for. No progress is kept in memory between passes.
package remediation

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/internal/events"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/state"
)

const (
	// poll is how often an open step is looked at when no event has come.
	poll = time.Second
	// idlePoll is how often a repair that waits for its turn is.
	idlePoll = 3 * time.Second
	// mostRetryDelay keeps errors from delaying an undo for long.
	mostRetryDelay = 10 * time.Second
)

// Controller reconciles Remediations, one at a time, so that no two decide on the same facts.
type Controller struct {
	*state.Cluster
	Events *events.Recorder
	// WantGroup asks the cloud for a node group, and has to be called until that is Ready. It is nil where no cloud is configured.
	WantGroup func(cloud.Pool) (*cloud.Group, *cloud.Error)
	// Namespace is where placeholders run.
	Namespace string

	// failing holds since when each repair has met nothing but errors. It cannot be recorded, as that may be what fails.
	failing map[client.ObjectKey]time.Time
}

// Register adds the controller to a manager.
func (c *Controller) Register(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).
		Named("remediation").
		For(&v1alpha1.Remediation{}).
		Watches(&corev1.Pod{}, handler.EnqueueRequestsFromMapFunc(c.repairsOf)).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: 1,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](100*time.Millisecond, mostRetryDelay),
		}).
		Complete(c)
}

// repairsOf wakes the repairs that have marked a pod.
func (c *Controller) repairsOf(ctx context.Context, pod client.Object) []reconcile.Request {
	var requests []reconcile.Request
	for _, id := range marks.On(pod) {
		open, err := state.OpenRemediations(ctx, c.View, id)
		if err != nil {
			log.FromContext(ctx).Error(err, "looking for a pod's repair")
		}
		for _, remediation := range open {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(remediation)})
		}
	}
	return requests
}

// Reconcile implements reconcile.Reconciler.
func (c *Controller) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	select {
	case <-c.View.Synced():
	case <-ctx.Done():
		return reconcile.Result{}, nil
	}
	var cached, live v1alpha1.Remediation
	if err := c.View.Get(ctx, request.NamespacedName, &cached, client.UnsafeDisableDeepCopy); err != nil || cached.Status.Phase.Finished() {
		delete(c.failing, request.NamespacedName)
		// The marks of a Remediation that was deleted are left to Sweep.
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if err := c.Live.Get(ctx, request.NamespacedName, &live); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if live.ResourceVersion != cached.ResourceVersion {
		// The webhook steers by the cache, so nothing is done before that has the last record. Its arrival wakes us.
		return reconcile.Result{RequeueAfter: poll}, nil
	}
	r := &run{Controller: c, remediation: &live, status: &live.Status, id: marks.IDOf(live.UID), now: c.Clock.Now(), again: poll}
	r.failingSince = c.failing[request.NamespacedName]
	err := r.advance(ctx)
	if c.failing == nil {
		c.failing = map[client.ObjectKey]time.Time{}
	}
	if c.failing[request.NamespacedName] = cmp.Or(r.failingSince, r.now); err == nil {
		delete(c.failing, request.NamespacedName)
	}
	if apierrors.IsConflict(err) {
		return reconcile.Result{RequeueAfter: poll / 4}, nil
	}
	if err != nil || r.status.Phase.Finished() {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: r.again}, nil
}

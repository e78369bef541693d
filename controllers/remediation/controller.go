// Package remediation carries Remediations out. Each pass reads the few objects that a step is about
// straight from the API server, takes the step as far as it goes, and records a state before
// it makes the writes that the state stands for. Nothing is kept in memory between passes.
package remediation

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/controllers/capacity"
	"github.com/elbowroom/elbowroom/internal/apply"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/events"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/policy"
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
	// Live reads from the API server, and Cached from the informers that the webhook also reads.
	Live   client.Client
	Cached client.Reader
	View   *state.View
	Policy policy.Policy
	Events *events.Recorder
	// Cloud is nil where none is configured.
	Cloud *capacity.Keeper
	// Namespace is where placeholders run.
	Namespace string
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
		var list v1alpha1.RemediationList
		if err := c.Cached.List(ctx, &list, client.MatchingFields{state.IndexOpen: string(id)}, client.UnsafeDisableDeepCopy); err != nil {
			log.FromContext(ctx).Error(err, "looking for a pod's repair")
		}
		for i := range list.Items {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&list.Items[i])})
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
	if err := c.Cached.Get(ctx, request.NamespacedName, &cached); err != nil || cached.Status.Phase.Finished() {
		// The marks of a Remediation that was deleted are swept up with the findings.
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if err := c.Live.Get(ctx, request.NamespacedName, &live); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if live.ResourceVersion != cached.ResourceVersion {
		// The webhook steers by the cache, so nothing is done before that has the last record. Its arrival wakes us.
		return reconcile.Result{RequeueAfter: poll}, nil
	}
	r := &run{Controller: c, remediation: &live, status: &live.Status, id: marks.IDOf(live.UID), writer: apply.New(c.Live), now: time.Now(), again: poll}
	err := r.advance(ctx)
	if apierrors.IsConflict(err) {
		return reconcile.Result{RequeueAfter: poll / 4}, nil
	}
	if err != nil || r.status.Phase.Finished() {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: r.again}, nil
}

// run is one pass over one Remediation.
type run struct {
	*Controller
	remediation *v1alpha1.Remediation
	status      *v1alpha1.RemediationStatus
	id          marks.ID
	writer      *apply.Writer
	now         time.Time
	again       time.Duration
	// announcements are made once what they tell of has been recorded.
	announcements []func()
}

// stop is an error that ends a repair, by undoing its open steps.
type stop struct {
	outcome v1alpha1.Phase
	why     string
}

func (s *stop) Error() string { return s.why }

func failed(format string, args ...any) *stop {
	return &stop{v1alpha1.PhaseFailed, fmt.Sprintf(format, args...)}
}

func cancelled(format string, args ...any) *stop {
	return &stop{v1alpha1.PhaseCancelled, fmt.Sprintf(format, args...)}
}

func (r *run) advance(ctx context.Context) error {
	before := r.status.DeepCopy()
	err := r.safely(ctx, r.step)
	round := r.openRound()
	s, stopped := errors.AsType[*stop](err)
	switch {
	case before.Phase == v1alpha1.PhaseUndoing && !r.status.Phase.Finished():
		err = r.boundUndo(err)
	case !stopped && err != nil && !apierrors.IsConflict(err) && len(round) > 0 && r.overdue(round[0].StartedAt.Time):
		s = failed("a step kept failing until its time was up: %v", err)
		fallthrough
	case stopped:
		r.status.Phase, r.status.Outcome, r.status.Message, err = v1alpha1.PhaseUndoing, s.outcome, s.why, nil
		r.status.UndoingSince = &metav1.Time{Time: r.now}
	}
	if err != nil || equality.Semantic.DeepEqual(before, r.status) {
		return err
	}
	return r.record(ctx)
}

func (r *run) step(ctx context.Context) error {
	switch round := r.openRound(); {
	case r.status.Phase == v1alpha1.PhaseUndoing:
		return r.undo(ctx)
	case len(round) == 0:
		return r.beginRound(ctx)
	default:
		return r.continueRound(ctx, round)
	}
}

// safely turns a panic into a failure. Tried again, it would come back for ever, with pods held.
func (r *run) safely(ctx context.Context, step func(context.Context) error) (err error) {
	before := r.status.DeepCopy()
	defer func() {
		if cause := recover(); cause != nil {
			log.FromContext(ctx).Error(fmt.Errorf("%v", cause), "a repair panicked", "stack", string(debug.Stack()))
			*r.status, r.announcements, err = *before, nil, failed("an internal error: %v", cause)
		}
	}()
	return step(ctx)
}

// boundUndo ends an undo that has taken too long, since it holds one of the few places for repairs. The sweep goes on trying.
func (r *run) boundUndo(err error) error {
	if r.status.UndoingSince == nil {
		r.status.UndoingSince = &metav1.Time{Time: r.now}
		return nil
	}
	if !r.overdue(r.status.UndoingSince.Time) {
		return err
	}
	message := r.status.Message + "; it is not wholly undone yet"
	if err != nil {
		message += ": " + err.Error()
	}
	r.finish(v1alpha1.PhaseFailed, events.Clip(message))
	return nil
}

func (r *run) record(ctx context.Context) error {
	r.status.Message = events.Clip(r.status.Message)
	apply.SetComplete(r.remediation)
	if err := r.Live.Status().Update(ctx, r.remediation); err != nil {
		return fmt.Errorf("recording progress: %w", err)
	}
	log.FromContext(ctx).Info(r.status.Message, "phase", r.status.Phase)
	for _, announce := range r.announcements {
		announce()
	}
	return nil
}

// undo releases whatever the repair holds, and then ends it with the outcome that was recorded.
func (r *run) undo(ctx context.Context) error {
	if done, err := r.writer.Release(ctx, r.id); !done {
		r.again = poll / 4
		return err
	}
	if r.status.Outcome == v1alpha1.PhaseFailed {
		if err := r.withdrawTypes(ctx); err != nil {
			// What is left goes once it has stayed unused.
			log.FromContext(ctx).Error(err, "taking back added capacity")
		}
	}
	for _, step := range r.openRound() {
		// An eviction cannot be taken back.
		if step.State == v1alpha1.StepEvicting && state.Disrupts(step.Step) {
			pod, err := r.readPod(ctx, step.Target)
			if err != nil {
				return err
			}
			if pod == nil || pod.DeletionTimestamp != nil {
				r.enter(step, v1alpha1.StepDone)
			}
		}
	}
	r.finish(r.status.Outcome, r.status.Message)
	return nil
}

func (r *run) finish(phase v1alpha1.Phase, message string) {
	apply.Finish(r.remediation, phase, message, r.now)
	r.announcements = append(r.announcements, func() { r.Events.Finished(r.subject(), phase, message) })
}

// subject has its UID once a plan has been made.
func (r *run) subject() v1alpha1.Reference {
	subject := state.SubjectOf(r.remediation)
	subject.UID = r.status.SubjectUID
	return subject
}

func (r *run) openRound() []*v1alpha1.StepStatus {
	var round []*v1alpha1.StepStatus
	for i := range r.status.Steps {
		if state.IsOpen(r.status.Steps[i]) {
			round = append(round, &r.status.Steps[i])
		}
	}
	return round
}

func (r *run) enter(step *v1alpha1.StepStatus, state v1alpha1.StepState) {
	if step.State != state {
		step.State, step.Since = state, &metav1.Time{Time: r.now}
	}
}

// overdue reports whether the time that a step may take has passed since a moment.
func (r *run) overdue(since time.Time) bool {
	return r.now.Sub(since) > r.Policy.Limits.MoveTimeout.Duration+r.Policy.CanaryTime()
}

// cluster diagnoses the cluster as the repair's own pods meet it: without the taints that keep room for them.
func (r *run) cluster() *diagnose.Cluster {
	inventory := r.View.Inventory()
	for i, node := range inventory.Nodes {
		if marks.ReservedBy(node) == r.id {
			inventory.Nodes[i] = node.DeepCopy()
			marks.Unreserve(inventory.Nodes[i])
		}
	}
	return diagnose.New(inventory.Snapshot(), r.Policy)
}

func (r *run) requested() bool { return r.remediation.Labels[state.LabelOrigin] == "" }

package remediation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/apply"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/events"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
)

// run is one pass over one Remediation.
type run struct {
	*Controller
	remediation *v1alpha1.Remediation
	status      *v1alpha1.RemediationStatus
	id          marks.ID
	now         time.Time
	again       time.Duration
	// failingSince is zero if the last pass had no error.
	failingSince time.Time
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
	err := state.Guard(func() error { return r.step(ctx) })
	if caught, panicked := errors.AsType[*state.PanicError](err); panicked {
		// Tried again, it would come back for ever, with pods held.
		log.FromContext(ctx).Error(caught, "a repair panicked", "stack", caught.Stack)
		*r.status, r.announcements, err = *before.DeepCopy(), nil, failed("an internal error: %s", caught.Cause)
	}
	s, stopped := errors.AsType[*stop](err)
	switch {
	case before.Phase == v1alpha1.PhaseUndoing && !r.status.Phase.Finished():
		err = r.boundUndo(err)
	case !stopped && err != nil && !r.failingSince.IsZero() && r.overdue(r.failingSince):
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
	if done, err := r.Pods().Release(ctx, r.id); !done {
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
				enter(step, v1alpha1.StepDone, r.now)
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
	return lists.Filter(lists.Pointers(r.status.Steps), func(step *v1alpha1.StepStatus) bool { return state.IsOpen(*step) })
}

func enter(step *v1alpha1.StepStatus, next v1alpha1.StepState, now time.Time) {
	if step.State != next {
		step.State, step.Since = next, &metav1.Time{Time: now}
	}
}

// diagnose gives the newest that is known of the cluster, as the repair's own pods meet it.
func (r *run) diagnose() *diagnose.Cluster { return r.Snapshot().Unreserved(r.id).Diagnose(r.Policy) }

// deniedBy names the setting that forbids this Remediation, or is empty.
func (r *run) deniedBy(w *snapshot.Workload, asked policy.WorkloadPolicy) string {
	switch {
	case !r.surges():
		return r.Policy.DeniedBy(w, asked, r.remediation.Labels[state.LabelOrigin] == "")
	case w.Deployment == nil || r.Policy.Surges(w.Namespace, asked) == "":
		return cmp.Or(r.Policy.DeniedBy(w, policy.WorkloadPolicy{OptedIn: true, OptedOut: asked.OptedOut}, false), fmt.Sprintf(`annotate %s with %s: "true"`, w, v1alpha1.AnnotationSurge))
	default:
		return ""
	}
}

package remediation

import (
	"time"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
)

// wait is what keeps a step from going on. The zero wait is nothing.
type wait struct {
	// what completes the words "waiting for".
	what string
	// requeue asks for the next pass soon: only a new state has to be recorded, or the cache has to catch up.
	requeue bool
	// blameless is set where the repair is not at fault if the wait does not end, so that the next need not back off.
	blameless bool
}

var (
	nextPass = wait{requeue: true}
	cacheLag = wait{what: "the controller's cache to catch up", requeue: true}
)

func (w wait) pending() bool { return w != wait{} }

func forOthers(workload *v1alpha1.Reference) wait {
	return wait{what: "the other replicas of " + workload.String() + " to be available", blameless: true}
}

// await notes what the round waits for, or gives up on it if its time, which runs from since, is up.
func (r *run) await(w wait, since time.Time) error {
	if w.requeue {
		r.again = poll / 4
	}
	if w.what == "" {
		return nil
	}
	if !r.overdue(since) {
		r.status.Message = "waiting for " + w.what
		return nil
	}
	gaveUp := failed("gave up after %s of waiting for %s", r.Policy.Limits.MoveTimeout.Duration, w.what)
	if w.blameless {
		gaveUp.outcome = v1alpha1.PhaseCancelled
	}
	return gaveUp
}

func (r *run) waitFor(what string, step *v1alpha1.StepStatus) error {
	return r.await(wait{what: what}, step.StartedAt.Time)
}

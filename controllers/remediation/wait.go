package remediation

import (
	"time"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
)

// Wait is what keeps a step from going on. The zero Wait is nothing.
type Wait struct {
	// What completes the words "waiting for".
	What string
	// Requeue asks for the next pass soon: only a new state has to be recorded, or the cache has to catch up.
	Requeue bool
	// Blameless is set where the repair is not at fault if the wait does not end, so that the next need not back off.
	Blameless bool
}

var cacheLag = Wait{What: "the controller's cache to catch up", Requeue: true}

func nodeIsHeld(name string) Wait {
	return Wait{What: "another repair to finish with node " + name, Blameless: true}
}

func (w Wait) pending() bool { return w != Wait{} }

// and tells of the first that has something to tell.
func (w Wait) and(other Wait) Wait {
	if w.What == "" {
		w.What, w.Blameless = other.What, other.Blameless
	}
	w.Requeue = w.Requeue || other.Requeue
	return w
}

// await notes what the round waits for, or gives up on it if its time, which runs from since, is up.
func (r *run) await(w Wait, since time.Time) error {
	if w.Requeue {
		r.again = poll / 4
	}
	if w.What == "" {
		return nil
	}
	if !r.overdue(since) {
		r.status.Message = "waiting for " + w.What
		return nil
	}
	gaveUp := failed("gave up after %s of waiting for %s", r.Policy.Limits.MoveTimeout.Duration, w.What)
	if w.Blameless {
		gaveUp.outcome = v1alpha1.PhaseCancelled
	}
	return gaveUp
}

// overdue reports whether the time that a step may take has passed since a moment.
func (r *run) overdue(since time.Time) bool {
	return r.now.Sub(since) > r.Policy.Limits.MoveTimeout.Duration+r.Policy.CanaryTime()
}

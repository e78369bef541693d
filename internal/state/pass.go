package state

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"

	"github.com/elbowroom/elbowroom/internal/collect"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// WritesPerPass keeps one kind of housekeeping from holding up a pass. The writes bring the next one.
const WritesPerPass = 50

// Pass is one look at the cluster, which each controller gets in turn.
type Pass struct {
	*diagnose.Cluster
	Inventory *collect.Inventory
	History   History
	// Changed has the workloads that have changed since the last pass or have a Pending pod. In a Whole pass it has all.
	Changed []*snapshot.Workload
	Whole   bool
	Leads   bool

	// A controller sets Busy while it waits for time to go by, and adds to Again what the next pass must take as changed.
	Busy  bool
	Again []*snapshot.Workload
}

// Rotated gives a list from some element on, so that those which always fail do not use up every pass. The time decides which.
func Rotated[T any](p *Pass, all []T) []T {
	first := rand.New(rand.NewPCG(uint64(p.Snapshot.Now.UnixNano()), 0)).IntN(len(all) + 1) //nolint:gosec // no secret depends on it
	return slices.Concat(all[first:], all[:first])
}

// PanicError is a panic that Guard has caught.
type PanicError struct{ Cause, Stack string }

func (e *PanicError) Error() string { return "panic: " + e.Cause }

// Guard turns a panic into a *PanicError. Every replica passes over the same objects, so one
// that causes a panic would otherwise end them all, and the webhook with them.
func Guard(do func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = &PanicError{Cause: fmt.Sprint(cause), Stack: string(debug.Stack())}
		}
	}()
	return do()
}

// GuardEach does something for each workload, whatever becomes of the others.
func GuardEach(workloads []*snapshot.Workload, do func(*snapshot.Workload) error) (err error) {
	for _, w := range workloads {
		if failure := Guard(func() error { return do(w) }); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s in %s: %w", w, w.Namespace, failure))
		}
	}
	return err
}

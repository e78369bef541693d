package detection

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/elbowroom/elbowroom/controllers/admission"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// guard turns a panic into an error. Every replica passes over the same objects, so one
// that causes a panic would otherwise end them all, and the webhook with them.
func (l *Loop) guard(ctx context.Context, what string, do func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s: panic: %v", what, cause)
			// The stack is logged once, since it will be the same with every pass.
			if !slices.Contains(l.panicked, what) {
				l.panicked = append(l.panicked, what)
				log.FromContext(ctx).Error(err, "recovered", "stack", string(debug.Stack()))
			}
		}
	}()
	return do()
}

// guardEach does something for each workload, whatever becomes of the others.
func (l *Loop) guardEach(ctx context.Context, what string, workloads []*snapshot.Workload, do func(*snapshot.Workload) error) (err error) {
	for _, w := range workloads {
		if failure := l.guard(ctx, what, func() error { return do(w) }); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s in %s: %w", w, w.Namespace, failure))
		}
	}
	return err
}

// updateStanding leaves out the workloads that the update cannot get past.
func (l *Loop) updateStanding(ctx context.Context, c *diagnose.Cluster, changed []*snapshot.Workload) error {
	const what = "working out what admission does"
	update := func(standing *admission.Standing, workloads ...*snapshot.Workload) error {
		return l.guard(ctx, what, func() error {
			standing.Update(c, workloads)
			return nil
		})
	}
	if update(l.Standing, changed...) == nil {
		return nil
	}
	var sound []*snapshot.Workload
	err := l.guardEach(ctx, what, changed, func(w *snapshot.Workload) error {
		failure := update(&admission.Standing{}, w)
		if failure == nil {
			sound = append(sound, w)
		}
		return failure
	})
	return errors.Join(err, update(l.Standing, sound...))
}

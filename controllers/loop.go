package controllers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/metrics"
	"github.com/elbowroom/elbowroom/internal/state"
)

const (
	// leastPause gathers a burst of changes into one pass.
	leastPause = 200 * time.Millisecond
	// restFactor makes the pause a multiple of what a pass usually spends on changes, which bounds the CPU that passes take on a large cluster.
	restFactor = 16
	// quietInterval brings a pass when nothing changes, since waits run out by themselves.
	quietInterval = 30 * time.Second
	// busyInterval replaces it while something waits to be reported or repaired.
	busyInterval = 2 * time.Second
)

// stage is one controller's part in a pass.
type stage struct {
	name string
	run  func(context.Context, *state.Pass) error
}

// Loop passes over the cluster whenever it changes, on every replica. Each stage runs whatever becomes of the others.
type Loop struct {
	cluster *state.Cluster
	// The readers write nothing but events. The writers follow, in the leader.
	readers, writers []stage

	changes changes
	led     bool
	// usual is what a pass spends on changes. It rises slowly, or one that met the garbage collector would delay the next by seconds.
	usual time.Duration
	// panics lists those whose stack has been logged, since it will be the same with every pass.
	panics []string
}

// run makes passes until the context ends.
func (l *Loop) run(ctx context.Context, changed <-chan struct{}) {
	ctx = log.IntoContext(ctx, log.Log.WithName("findings"))
	select {
	case <-l.cluster.View.Synced():
	case <-ctx.Done():
		return
	}
	for elected, first := l.cluster.Elected, true; ctx.Err() == nil; first = false {
		rest, due := l.Pass(ctx)
		if first {
			log.FromContext(ctx).Info("watching the cluster")
		}
		if l.led {
			elected = nil
		}
		select {
		case <-l.cluster.Clock.After(rest):
		case <-ctx.Done():
		}
		select {
		case <-changed:
		case <-elected:
		case <-l.cluster.Clock.After(-l.cluster.Clock.Since(due)):
		case <-ctx.Done():
		}
	}
}

// Pass makes one pass. It gives how long to rest, and when the next is due if nothing changes.
func (l *Loop) Pass(ctx context.Context) (rest time.Duration, due time.Time) {
	clock, pass := l.cluster.Clock, &state.Pass{Leads: l.cluster.Leads()}
	if pass.Leads && !l.led {
		// A standby has judged nothing.
		l.led, l.changes = true, changes{}
	}
	began, thought := clock.Now(), time.Duration(0)
	err := l.runStages(ctx, pass, stage{"reading the cluster", l.read})
	if err == nil {
		err = l.runStages(ctx, pass, l.readers...)
		if thought = clock.Since(began); pass.Leads {
			err = errors.Join(err, l.runStages(ctx, pass, l.writers...))
		}
	}
	if metrics.ObservePass(clock.Since(began), err); err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "passing over the cluster")
	}
	for _, w := range pass.Again {
		l.changes.again(w)
	}
	if due = clock.Now().Add(quietInterval); pass.Busy || err != nil {
		due = clock.Now().Add(busyInterval)
	}
	if pass.Whole {
		l.changes.judgedAll(began, thought)
		return leastPause, due
	}
	if l.usual = max(min(thought, l.usual+l.usual/4), leastPause/restFactor); l.changes.wholeDue.Before(due) && err == nil {
		due = l.changes.wholeDue
	}
	return restFactor * l.usual, due
}

func (l *Loop) read(ctx context.Context, pass *state.Pass) (err error) {
	if l.cluster.Policy.Mode != v1alpha1.ModeObserve {
		if pass.History, err = state.ReadHistory(ctx, l.cluster.View); err != nil {
			return err
		}
	}
	s := l.cluster.Snapshot()
	pass.Cluster, pass.Inventory = s.Diagnose(pass.History.Inform(l.cluster.Policy, s.Now)), s.Inventory
	pass.Changed, pass.Whole = l.changes.in(s.Snapshot)
	return nil
}

func (l *Loop) runStages(ctx context.Context, pass *state.Pass, stages ...stage) (err error) {
	for _, s := range stages {
		failure := state.Guard(func() error { return s.run(ctx, pass) })
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", s.name, failure))
		}
		if caught, panicked := errors.AsType[*state.PanicError](failure); panicked && !slices.Contains(l.panics, s.name) {
			l.panics = append(l.panics, s.name)
			log.FromContext(ctx).Error(failure, "recovered", "stack", caught.Stack)
		}
	}
	return err
}

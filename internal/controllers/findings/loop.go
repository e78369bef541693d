// Package findings passes over the cluster whenever it changes. It reports what
// has stood for the settle time, opens Remediations, and keeps house.
package findings

import (
	"context"
	"errors"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/analysis"
	"github.com/elbowroom/elbowroom/internal/controllers/admission"
	"github.com/elbowroom/elbowroom/internal/controllers/events"
	"github.com/elbowroom/elbowroom/internal/controllers/groups"
	"github.com/elbowroom/elbowroom/internal/controllers/history"
	"github.com/elbowroom/elbowroom/internal/controllers/view"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

const (
	// leastPause gathers a burst of changes into one pass.
	leastPause = 200 * time.Millisecond
	// restFactor makes the pause a multiple of the last pass, which bounds the CPU that passes take on a large cluster.
	restFactor = 4
	// quietInterval brings a pass when nothing changes, since waits run out by themselves.
	quietInterval = 30 * time.Second
	// busyInterval replaces it while something waits to be reported or repaired.
	busyInterval = 2 * time.Second
)

// Loop runs on every replica. Only the leader's writes anything.
type Loop struct {
	Live     client.Client
	Cached   client.Reader
	View     *view.View
	Policy   policy.Policy
	Events   *events.Recorder
	Standing *admission.Standing
	// Cloud is nil where none is configured.
	Cloud *groups.Keeper
	// Elected is closed once this replica leads.
	Elected <-chan struct{}

	tracker tracker
	idle    idleness
	// evictions carries what the pod watch has seen to the next pass.
	evictions evictions
}

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (*Loop) NeedLeaderElection() bool { return false }

// Start implements manager.Runnable.
func (l *Loop) Start(ctx context.Context) error {
	ctx = log.IntoContext(ctx, log.Log.WithName("findings"))
	select {
	case <-l.View.Synced():
	case <-ctx.Done():
		return nil
	}
	for elected, first := l.Elected, true; ; first = false {
		began := time.Now()
		interval := quietInterval
		busy, err := l.pass(ctx)
		if err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "passing over the cluster")
		}
		if first {
			log.FromContext(ctx).Info("watching the cluster")
		}
		if busy || err != nil {
			interval = busyInterval
		}
		select {
		case <-time.After(max(leastPause, restFactor*time.Since(began))):
		case <-ctx.Done():
			return nil
		}
		select {
		case <-l.View.Changed():
		case <-elected:
			elected = nil
		case <-time.After(interval):
		case <-ctx.Done():
			return nil
		}
	}
}

// pass reports whether anything is waiting for time to go by.
func (l *Loop) pass(ctx context.Context) (busy bool, err error) {
	acts := l.Policy.Mode != v1alpha1.ModeObserve
	var past history.History
	if acts {
		if past, err = history.Read(ctx, l.Cached); err != nil {
			return true, err
		}
	}
	inventory := l.View.Inventory()
	c := diagnose.New(inventory.Snapshot(), past.Inform(l.Policy, inventory.Now))
	if acts {
		l.Standing.Update(c)
	}
	select {
	case <-l.Elected:
	default:
		return false, nil
	}
	var due []*snapshot.Workload
	l.tracker.begin(c.Snapshot.Now, l.Policy.SettleTime.Duration, l.Events)
	for _, w := range c.Snapshot.Workloads {
		if l.Policy.Excludes(w.Namespace) {
			continue
		}
		// One round is enough to know whether there is a repair.
		if verdict := analysis.Judge(c, w, 1); l.tracker.observe(verdict) && verdict.Plan.HasActive() {
			due = append(due, w)
		}
	}
	busy = l.tracker.end(c.Snapshot)
	if !acts {
		return busy, nil
	}
	swept, sweepErr := l.sweep(ctx, c.Snapshot, past)
	idle, takeBackErr := l.takeBack(ctx, inventory, past)
	return busy || len(due) > 0 || swept || idle, errors.Join(sweepErr, takeBackErr,
		l.noteEvictions(ctx, past), l.open(ctx, c, due, past), l.keepPins(ctx, c), l.keepCosts(ctx, c), l.prune(ctx, past, c.Snapshot.Now))
}

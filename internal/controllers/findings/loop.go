// Package findings passes over the cluster whenever it changes. It reports what
// has stood for the settle time, opens Remediations, and keeps house.
package findings

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/analysis"
	"github.com/elbowroom/elbowroom/internal/controllers/admission"
	"github.com/elbowroom/elbowroom/internal/controllers/events"
	"github.com/elbowroom/elbowroom/internal/controllers/groups"
	"github.com/elbowroom/elbowroom/internal/controllers/history"
	"github.com/elbowroom/elbowroom/internal/controllers/metrics"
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
	ledger  metrics.Ledger
	// unjudged are the workloads that the last pass had to skip.
	unjudged map[v1alpha1.Reference]bool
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
		metrics.ObservePass(time.Since(began), err)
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
		l.ledger.Observe(past, true)
	default:
		l.ledger.Observe(past, false)
		return false, nil
	}
	workloads := slices.DeleteFunc(slices.Clone(c.Snapshot.Workloads), func(w *snapshot.Workload) bool { return l.Policy.Excludes(w.Namespace) })
	l.tracker.begin(c.Snapshot.Now, l.Policy.SettleTime.Duration, l.Events)
	// One round is enough to know whether there is a repair.
	due := l.review(ctx, workloads, func(w *snapshot.Workload) analysis.Verdict { return analysis.Judge(c, w, 1) })
	present := indexOf(workloads)
	busy = l.tracker.end(present)
	metrics.Publish(metrics.Pass{Workloads: workloads, Findings: l.tracker.settled(present), Remediations: past, Unjudged: len(l.unjudged)})
	if !acts {
		return busy, nil
	}
	swept, sweepErr := l.sweep(ctx, c.Snapshot, past)
	idle, takeBackErr := l.takeBack(ctx, inventory, past)
	return busy || len(due) > 0 || swept || idle, errors.Join(sweepErr, takeBackErr,
		l.noteEvictions(ctx, past), l.open(ctx, c, due, past), l.keepPins(ctx, c), l.keepCosts(ctx, c), l.prune(ctx, past, c.Snapshot.Now))
}

// judge gives the verdict on one workload.
type judge func(*snapshot.Workload) analysis.Verdict

// review tracks each workload's findings, and gives those that are due a repair.
func (l *Loop) review(ctx context.Context, workloads []*snapshot.Workload, j judge) (due []*snapshot.Workload) {
	unjudged := map[v1alpha1.Reference]bool{}
	for _, w := range workloads {
		verdict, err := j.safely(w)
		if err != nil {
			// Once, since it will fail in the same way with every pass.
			if unjudged[w.Reference] = true; !l.unjudged[w.Reference] {
				log.FromContext(ctx).Error(err, "skipping a workload", "workload", w.String(), "namespace", w.Namespace)
			}
			l.tracker.keep(w.Reference)
			continue
		}
		// An owner that was not read is known only by what its pods claim.
		if l.tracker.observe(verdict) && verdict.Plan.HasActive() && w.Meta != nil {
			due = append(due, w)
		}
	}
	l.unjudged = unjudged
	return due
}

// safely turns a panic into an error, so that one odd workload cannot stop the repairs of all the others.
func (j judge) safely(w *snapshot.Workload) (verdict analysis.Verdict, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return j(w), nil
}

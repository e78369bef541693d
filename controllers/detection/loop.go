// Package detection passes over the cluster whenever it changes. It reports what
// has stood for the settle time, opens Remediations, and keeps house.
package detection

import (
	"context"
	"errors"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/controllers/admission"
	"github.com/elbowroom/elbowroom/controllers/capacity"
	"github.com/elbowroom/elbowroom/internal/analysis"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/events"
	"github.com/elbowroom/elbowroom/internal/metrics"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
)

const (
	// leastPause gathers a burst of changes into one pass.
	leastPause = 200 * time.Millisecond
	// restFactor makes the pause a multiple of what a pass usually spends on changes, which bounds the CPU that passes take on a large cluster.
	restFactor = 7
	// quietInterval brings a pass when nothing changes, since waits run out by themselves.
	quietInterval = 30 * time.Second
	// busyInterval replaces it while something waits to be reported or repaired.
	busyInterval = 2 * time.Second
)

// Loop runs on every replica. Only the leader's writes anything.
type Loop struct {
	Live     client.Client
	Cached   client.Reader
	View     *state.View
	Policy   policy.Policy
	Events   *events.Recorder
	Standing *admission.Standing
	// Cloud is nil where none is configured.
	Cloud *capacity.Keeper
	// Elected is closed once this replica leads.
	Elected <-chan struct{}

	changes  changes
	verdicts verdicts
	tracker  tracker
	idle     idleness
	ledger   metrics.Ledger
	// leads follows Elected between two passes.
	leads bool
	// evictions carries what the pod watch has seen to the next pass.
	evictions evictions
	probe     probe
	// panicked lists the parts of a pass whose panic has been logged.
	panicked []string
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
	// usual rises slowly, or a pass that met the garbage collector would delay the next by seconds.
	usual := leastPause / restFactor
	for elected, first := l.Elected, true; ; first = false {
		select {
		case <-elected:
			// A standby has judged nothing.
			elected, l.leads, l.changes = nil, true, changes{}
		default:
		}
		began := time.Now()
		p, err := l.guardedPass(ctx)
		metrics.ObservePass(time.Since(began), err)
		if err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "passing over the cluster")
		}
		if first {
			log.FromContext(ctx).Info("watching the cluster")
		}
		pause, next := leastPause, time.Now().Add(quietInterval)
		if p.busy || err != nil {
			next = time.Now().Add(busyInterval)
		}
		if p.whole {
			l.changes.judgedAll(began, p.thought)
		} else {
			usual = max(min(p.thought, usual+usual/4), leastPause/restFactor)
			if pause = restFactor * usual; l.changes.wholeDue.Before(next) {
				next = l.changes.wholeDue
			}
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		}
		select {
		case <-l.View.Changed():
		case <-elected:
		case <-time.After(time.Until(next)):
		case <-ctx.Done():
			return nil
		}
	}
}

// passed is how a pass went.
type passed struct {
	// whole means that it judged every workload, and busy that something is waiting for time to go by.
	whole, busy bool
	// thought is the time that it took before it wrote anything.
	thought time.Duration
}

func (l *Loop) guardedPass(ctx context.Context) (p passed, err error) {
	err = l.guard(ctx, "the pass", func() (err error) {
		p, err = l.pass(ctx)
		return err
	})
	return p, err
}

func (l *Loop) pass(ctx context.Context) (p passed, err error) {
	acts := l.Policy.Mode != v1alpha1.ModeObserve
	var past state.History
	if acts {
		if past, err = state.ReadHistory(ctx, l.Cached); err != nil {
			return p, err
		}
	}
	inventory := l.View.Inventory()
	l.View.NoteAutoscalers(inventory)
	c := diagnose.New(inventory.Snapshot(), past.Inform(l.Policy, inventory.Now))
	var changed []*snapshot.Workload
	if changed, p.whole = l.changes.in(c.Snapshot); acts {
		err = l.updateStanding(ctx, c, changed)
	}
	if l.ledger.Observe(past, l.leads); !l.leads {
		p.thought = time.Since(inventory.Now)
		return p, err
	}
	workloads := slices.DeleteFunc(slices.Clone(c.Snapshot.Workloads), func(w *snapshot.Workload) bool { return l.Policy.Excludes(w.Namespace) })
	present := indexOf(workloads)
	l.tracker.begin(c.Snapshot.Now, l.Policy.SettleTime.Duration, l.Events)
	// One round is enough to know whether there is a repair.
	due := l.review(ctx, changed, present, func(w *snapshot.Workload) analysis.Verdict { return analysis.Judge(c, w, 1) })
	if p.busy = l.tracker.end(present); p.whole {
		metrics.Publish(metrics.Pass{Workloads: workloads, Findings: l.tracker.settled(present), Remediations: past, Unjudged: l.verdicts.failures()})
	}
	if p.thought = time.Since(inventory.Now); !acts {
		return p, nil
	}
	// Each part is done whatever becomes of the others.
	part := func(what string, do func() error) { err = errors.Join(err, l.guard(ctx, what, do)) }
	var swept, idle bool
	if p.whole {
		part("sweeping", func() (err error) { swept, err = l.sweep(ctx, c.Snapshot, past); return err })
	}
	part("renewing holds", func() error { return l.renewHolds(ctx, c.Snapshot, past) })
	part("taking capacity back", func() (err error) { idle, err = l.takeBack(ctx, inventory, past); return err })
	part("noting evictions", func() error { return l.noteEvictions(ctx, past) })
	part("opening repairs", func() error { return l.open(ctx, c, due, changed, past) })
	part("keeping pins", func() error { return l.keepPins(ctx, c, changed) })
	part("probing Karpenter", func() error { return l.probeKarpenter(ctx, c, p.whole) })
	part("keeping deletion costs", func() error { return l.keepCosts(ctx, c, changed) })
	part("pruning", func() error { return l.prune(ctx, past, c.Snapshot.Now) })
	p.busy = p.busy || len(due) > 0 || swept || idle || l.probe.pod.UID != ""
	return p, err
}

// Package detection reports the findings that have stood for the settle time, and opens Remediations for them.
package detection

import (
	"context"

	"github.com/elbowroom/elbowroom/internal/analysis"
	"github.com/elbowroom/elbowroom/internal/events"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/metrics"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
)

// Controller remembers, from pass to pass, what was found and since when.
type Controller struct {
	*state.Cluster
	Events *events.Recorder

	verdicts  verdicts
	tracker   tracker
	ledger    metrics.Ledger
	evictions evictions
	// due goes from a pass's Report to its Open.
	due []*snapshot.Workload
}

// Report judges the workloads that have changed, tells of findings, and publishes the metrics.
func (d *Controller) Report(ctx context.Context, pass *state.Pass) error {
	d.due = nil
	if d.ledger.Observe(pass.History, pass.Leads); !pass.Leads {
		return nil
	}
	workloads := lists.Without(pass.Snapshot.Workloads, func(w *snapshot.Workload) bool { return d.Policy.Excludes(w.Namespace) })
	present := indexOf(workloads)
	d.tracker.begin(pass.Snapshot.Now, d.Policy.SettleTime.Duration, d.Events)
	// One round is enough to know whether there is a repair.
	d.due = d.review(ctx, pass.Changed, present, func(w *snapshot.Workload) analysis.Verdict { return analysis.Analyze(pass.Cluster, w, 1) })
	if pass.Busy = d.tracker.end(present) || pass.Busy; pass.Whole {
		metrics.Publish(metrics.Pass{Workloads: workloads, Findings: d.tracker.settled(present), Remediations: pass.History, Unjudged: d.verdicts.failures()})
	}
	return nil
}

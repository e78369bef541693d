package detection

import (
	"context"
	"errors"
	"maps"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/analysis"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
)

// verdict is what was last found on a workload. It holds on to no snapshot.
type verdict struct {
	findings []finding.Finding
	// repairable means that the plan has a step to take, and failed that there is no telling.
	repairable, failed bool
	// moves counts the moves and evictions of the plan's first round.
	moves int
}

// verdicts has no entry for a workload with nothing above info.
type verdicts map[v1alpha1.Reference]verdict

// analyzer gives the verdict on one workload.
type analyzer func(*snapshot.Workload) analysis.Verdict

// review judges the workloads that have changed, tracks the findings of all that are present, and gives those that are due a repair, the most urgent first.
func (d *Controller) review(ctx context.Context, changed []*snapshot.Workload, present workloadIndex, analyze analyzer) (due []*snapshot.Workload) {
	if d.verdicts == nil {
		d.verdicts = verdicts{}
	}
	for _, w := range changed {
		if present[w.Reference] == nil {
			continue
		}
		var v verdict
		caught, panicked := errors.AsType[*state.PanicError](state.Guard(func() error { v = verdictOf(analyze(w)); return nil }))
		// Once, since it will fail in the same way with every pass.
		if v.failed = panicked; panicked && !d.verdicts[w.Reference].failed {
			log.FromContext(ctx).Error(caught, "skipping a workload", "workload", w.String(), "namespace", w.Namespace, "stack", caught.Stack)
		}
		if d.verdicts[w.Reference] = v; !v.failed && len(v.findings) == 0 {
			delete(d.verdicts, w.Reference)
		}
	}
	maps.DeleteFunc(d.verdicts, func(subject v1alpha1.Reference, _ verdict) bool { return present[subject] == nil })
	for subject, v := range d.verdicts {
		if v.failed {
			d.tracker.keep(subject)
		}
		// An owner that was not read is known only by what its pods claim.
		if w := present[subject]; d.tracker.observe(v.findings) && v.repairable && w.Meta != nil {
			due = append(due, w)
		}
	}
	due = snapshot.SortedWorkloads(due)
	slices.SortStableFunc(due, func(a, b *snapshot.Workload) int { return d.urgency(a).Compare(d.urgency(b)) })
	return due
}

// urgency is that of the most urgent finding that a repair of the workload would be for.
func (d *Controller) urgency(w *snapshot.Workload) (most state.Urgency) {
	for _, f := range d.verdicts[w.Reference].findings {
		if u := (state.Urgency{Severity: f.Severity, Since: d.tracker.since(&f)}); f.Repair.Automatic && u.Compare(most) < 0 {
			most = u
		}
	}
	return most
}

func (all verdicts) failures() int {
	return lists.Count(slices.Collect(maps.Values(all)), func(v verdict) bool { return v.failed })
}

func verdictOf(found analysis.Verdict) (v verdict) {
	for _, p := range found.Problems {
		if p.Severity != finding.Info {
			v.findings = append(v.findings, p.Finding)
		}
	}
	v.repairable, v.moves = found.Plan.HasActive(), state.MovesIn(found.Plan.Steps)
	return v
}

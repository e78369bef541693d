package detection

import (
	"context"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/analysis"
	"github.com/elbowroom/elbowroom/internal/finding"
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

// judge gives the verdict on one workload.
type judge func(*snapshot.Workload) analysis.Verdict

// review judges the workloads that have changed, tracks the findings of all that are present, and gives those that are due a repair, the most urgent first.
func (l *Loop) review(ctx context.Context, changed []*snapshot.Workload, present workloadIndex, j judge) (due []*snapshot.Workload) {
	if l.verdicts == nil {
		l.verdicts = verdicts{}
	}
	for _, w := range changed {
		if present[w.Reference] == nil {
			continue
		}
		v, err := j.safely(w)
		// Once, since it will fail in the same way with every pass.
		if err != nil && !l.verdicts[w.Reference].failed {
			log.FromContext(ctx).Error(err, "skipping a workload", "workload", w.String(), "namespace", w.Namespace)
		}
		if l.verdicts[w.Reference] = v; !v.failed && len(v.findings) == 0 {
			delete(l.verdicts, w.Reference)
		}
	}
	maps.DeleteFunc(l.verdicts, func(subject v1alpha1.Reference, _ verdict) bool { return present[subject] == nil })
	for subject, v := range l.verdicts {
		if v.failed {
			l.tracker.keep(subject)
		}
		// An owner that was not read is known only by what its pods claim.
		if w := present[subject]; l.tracker.observe(v.findings) && v.repairable && w.Meta != nil {
			due = append(due, w)
		}
	}
	due = snapshot.SortedWorkloads(due)
	slices.SortStableFunc(due, func(a, b *snapshot.Workload) int { return l.urgency(a).Compare(l.urgency(b)) })
	return due
}

// urgency is that of the most urgent finding that a repair of the workload would be for.
func (l *Loop) urgency(w *snapshot.Workload) (most state.Urgency) {
	for _, f := range l.verdicts[w.Reference].findings {
		if u := (state.Urgency{Severity: f.Severity, Since: l.tracker.since(&f)}); f.Repair.Automatic && u.Compare(most) < 0 {
			most = u
		}
	}
	return most
}

func (all verdicts) failures() (count int) {
	for _, v := range all {
		if v.failed {
			count++
		}
	}
	return count
}

// safely turns a panic into an error, so that one odd workload cannot stop the repairs of all the others.
func (j judge) safely(w *snapshot.Workload) (v verdict, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			v, err = verdict{failed: true}, fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	found := j(w)
	for _, p := range found.Problems {
		if p.Severity != finding.Info {
			v.findings = append(v.findings, p.Finding)
		}
	}
	v.repairable, v.moves = found.Plan.HasActive(), state.MovesIn(found.Plan.Steps)
	return v, nil
}

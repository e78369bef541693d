// Package proof plays each patch out before it is printed, from the very bytes that the user will apply.
package proof

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/elbowroom/elbowroom/internal/analysis"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/predict"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/words"
)

// Patches is an analysis.Prover. Where no patch holds, the problem's evidence says what became of the first.
func Patches(c *diagnose.Cluster, w *snapshot.Workload, p *diagnose.Problem, candidates []finding.Patch) []finding.Patch {
	proven, failure := []finding.Patch{}, ""
	for _, patch := range candidates {
		if why := prove(c, w, p, &patch); why == "" {
			proven = append(proven, patch)
		} else {
			failure = cmp.Or(failure, fmt.Sprintf("a patch for %s is left out: %s", patch.Target, why))
		}
	}
	if len(proven) == 0 && failure != "" {
		p.Evidence = append(p.Evidence, failure)
	}
	slices.SortStableFunc(proven, func(a, b finding.Patch) int { return a.ReadyLost - b.ReadyLost })
	return proven
}

// prove says why a patch does not hold, or else adds what it costs.
func prove(c *diagnose.Cluster, w *snapshot.Workload, p *diagnose.Problem, patch *finding.Patch) (failure string) {
	if w.DaemonSet == nil && w.Desired() > predict.MostTried {
		return fmt.Sprintf("none is played out for more than %d replicas", predict.MostTried)
	}
	edit, err := applied(c.Snapshot, w, patch)
	if err != nil {
		return err.Error()
	}
	best, worst := predict.Try(c, w, edit)
	switch {
	case best.Failure != "":
		return best.Failure
	case worst.Failure != "":
		return "if ties fall badly, " + worst.Failure
	}
	if why := remains(best, p, c.PolicyOf(w).Diverse()); why != "" {
		return why
	}
	addCosts(patch, w, slices.MaxFunc([]predict.Outcome{best, worst}, func(a, b predict.Outcome) int { return cost(a) - cost(b) }))
	return ""
}

// remains says how a problem, or another that is worse, still stands at the end. It is empty if none does.
func remains(end predict.Outcome, p *diagnose.Problem, wasAnnotated bool) string {
	if !wasAnnotated && end.Cluster.PolicyOf(end.Workload).Diverse() {
		// An annotation changes nothing by itself, so it is the controller's plan that has to hold.
		verdict := analysis.Analyze(end.Cluster, end.Workload, predict.MostTried)
		if !verdict.Plan.HasActive() || len(verdict.Plan.Obstacles) > 0 {
			return "the controller could not meet the annotation: " + cmp.Or(words.List(verdict.Plan.Obstacles), "no move would help")
		}
		return ""
	}
	stands := func(left *diagnose.Problem) bool {
		return left.Conflict != nil || left.Reason == p.Reason && (left.Severity != finding.Info || p.Severity == finding.Info && left.Key == p.Key)
	}
	// A plan costs much, and can only make a problem milder.
	if !slices.ContainsFunc(end.Cluster.Problems(end.Workload), stands) {
		return ""
	}
	if left := lists.Find(analysis.Analyze(end.Cluster, end.Workload, 1).Problems, stands); left != nil {
		return "afterwards, " + left.Message
	}
	return ""
}

func cost(outcome predict.Outcome) int { return outcome.ReadyLost + len(outcome.Preempted) }

func addCosts(patch *finding.Patch, w *snapshot.Workload, outcome predict.Outcome) {
	patch.ReadyLost = cost(outcome)
	if outcome.ReadyLost > 0 {
		patch.Description += fmt.Sprintf("; up to %d of its %s %s down meanwhile",
			outcome.ReadyLost, words.Count(w.ReadyCount(), "Ready pod"), words.Verb(outcome.ReadyLost, "is", "are"))
	}
	if victims := lists.Map(snapshot.SortedWorkloads(outcome.Preempted), (*snapshot.Workload).String); len(victims) > 0 {
		patch.Description += fmt.Sprintf("; %s of %s would be preempted, and start again elsewhere", words.Count(len(victims), "pod"), words.List(slices.Compact(victims)))
	}
}

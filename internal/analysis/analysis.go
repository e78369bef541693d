// Package analysis puts diagnosis, plan and advice together into findings.
package analysis

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/rules"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/words"
)

// ShownRounds bounds the plan of a finding. Each round costs as much as the workload is large, and the controller plans afresh as it goes.
const ShownRounds = 50

// Prover gives those of a problem's patches that hold when they are played out, the gentlest first.
type Prover func(*diagnose.Cluster, *snapshot.Workload, *diagnose.Problem, []finding.Patch) []finding.Patch

// Findings reports on the workloads that include accepts, or on all if that is nil, worst first. Without a prover they have no patches.
func Findings(c *diagnose.Cluster, include func(v1alpha1.Reference) bool, prove Prover) []finding.Finding {
	s := c.Snapshot
	// Each workload is judged by itself, and only reads the cluster.
	found := make([][]finding.Finding, len(s.Workloads))
	slots := make(chan struct{}, runtime.GOMAXPROCS(0))
	var judging sync.WaitGroup
	for i, w := range s.Workloads {
		if include != nil && !include(w.Reference) {
			continue
		}
		slots <- struct{}{}
		judging.Go(func() {
			for _, problem := range Analyze(c, w, ShownRounds).Problems {
				if n := len(problem.Steps); n > 0 && problem.Steps[n-1].Round >= ShownRounds {
					problem.Repair.Obstacles = append(problem.Repair.Obstacles, fmt.Sprintf("only the first %d rounds are listed; the controller plans the rest as it goes", ShownRounds))
				}
				if prove != nil {
					problem.Patches = prove(c, w, problem, Patches(c, w, problem))
				}
				found[i] = append(found[i], problem.Finding)
			}
			<-slots
		})
	}
	judging.Wait()
	findings := append([]finding.Finding{}, slices.Concat(found...)...)
	Sort(findings)
	return findings
}

// Sort puts the worst findings first.
func Sort(findings []finding.Finding) {
	slices.SortStableFunc(findings, func(a, b finding.Finding) int {
		return cmp.Or(b.Severity.Rank()-a.Severity.Rank(), snapshot.CompareReferences(a.Subject, b.Subject), cmp.Compare(a.Reason, b.Reason))
	})
}

// Verdict is one workload's problems and the plan that they share.
type Verdict struct {
	Problems []*diagnose.Problem
	Plan     *plan.Plan
}

// Analyze diagnoses one workload and plans up to so many rounds. It writes no patches.
func Analyze(c *diagnose.Cluster, w *snapshot.Workload, rounds int32) Verdict {
	problems := c.Problems(w)
	if len(problems) == 0 {
		return Verdict{Plan: &plan.Plan{}}
	}
	verdict := Verdict{Problems: problems, Plan: Plan(c, w, problems, rounds)}
	denied := c.Policy.DeniedBy(w, c.PolicyOf(w), false)
	for _, p := range problems {
		p.Steps, p.Patches = []v1alpha1.Step{}, []finding.Patch{}
		if p.Evidence == nil {
			p.Evidence = []string{}
		}
		if !Serves(p) {
			continue
		}
		p.Steps = append(p.Steps, verdict.Plan.Steps...)
		p.Repair.Obstacles = words.Lines(verdict.Plan.Obstacles)
		if len(p.Steps) > 0 {
			p.Repair.Automatic, p.Repair.Setting = denied == "", denied
		}
		if p.Reason == v1alpha1.ReasonDaemonSetNoRoom {
			p.Evidence = append(p.Evidence, words.Lines(verdict.Plan.Evidence)...)
		}
		if len(p.Steps) == 0 && asGoodAsItGets(p) {
			p.Severity = finding.Info
		}
	}
	return verdict
}

// asGoodAsItGets reports whether only preferences are unmet, and the replicas are not all in one place.
func asGoodAsItGets(p *diagnose.Problem) bool {
	return len(p.Violations) > 0 && !slices.ContainsFunc(p.Violations, func(s *rules.Compliance) bool { return !s.Soft || s.AllInOne() })
}

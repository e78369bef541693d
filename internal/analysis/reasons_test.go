package analysis

import (
	"slices"
	"testing"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/rules"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/test/fixture"
)

func problem(reason v1alpha1.Reason, kind string, violations ...*rules.Compliance) *diagnose.Problem {
	return &diagnose.Problem{Finding: finding.Finding{Reason: reason, Subject: v1alpha1.Reference{Kind: kind}}, Violations: violations, Pods: []*snapshot.Pod{{}}}
}

func TestOnlyProblemsThatAStepCanMendAreServed(t *testing.T) {
	for p, want := range map[*diagnose.Problem]bool{
		problem(v1alpha1.ReasonDaemonSetNoRoom, snapshot.KindDaemonSet):                         true,
		problem(v1alpha1.ReasonReplicasClumped, snapshot.KindStatefulSet):                       true,
		problem(v1alpha1.ReasonRolloutDeadlock, snapshot.KindDeployment):                        true,
		problem(v1alpha1.ReasonRolloutDeadlock, snapshot.KindDaemonSet):                         false,
		problem(v1alpha1.ReasonPodTooLarge, snapshot.KindStatefulSet):                           true,
		problem(v1alpha1.ReasonPodTooLarge, snapshot.KindDaemonSet):                             false,
		problem(v1alpha1.ReasonSpotConcentration, snapshot.KindDeployment, &rules.Compliance{}): true,
		problem(v1alpha1.ReasonSpotConcentration, snapshot.KindDeployment):                      false,
		problem(v1alpha1.ReasonSinglePointOfFailure, snapshot.KindDeployment):                   false,
		problem(v1alpha1.ReasonWaitingForCapacity, snapshot.KindDeployment):                     false,
	} {
		if got := Serves(p); got != want {
			t.Errorf("%s of a %s that breaks %d rules: got %t", p.Reason, p.Subject.Kind, len(p.Violations), got)
		}
	}
}

// A second row would have its strategy run and its advice ignored.
func TestNoReasonHasTwoRemedies(t *testing.T) {
	seen := map[v1alpha1.Reason]bool{}
	for _, r := range remedies {
		if seen[r.reason] {
			t.Errorf("%s is there twice", r.reason)
		}
		seen[r.reason] = true
	}
}

func TestPodsThatCannotRunArePlannedForBeforeThoseThatStandBadly(t *testing.T) {
	var tried []v1alpha1.Reason
	original := remedies
	t.Cleanup(func() { remedies = original })
	remedies = lists.Map(original, func(r remedy) remedy {
		if r.strategy != nil {
			r.strategy = func(_ *plan.Planner, p *diagnose.Problem) bool {
				tried = append(tried, p.Reason)
				return false
			}
		}
		return r
	})
	c := fixture.New()
	c.Nodes("a")
	c.Deployment("web").On("a")
	s := c.Snapshot()

	want := []v1alpha1.Reason{
		v1alpha1.ReasonRolloutDeadlock, v1alpha1.ReasonUnreachableDomain, v1alpha1.ReasonNotEnoughDomains,
		v1alpha1.ReasonReplicasClumped, v1alpha1.ReasonSpotConcentration,
	}
	problems := []*diagnose.Problem{problem(v1alpha1.ReasonSinglePointOfFailure, snapshot.KindDeployment)}
	for _, reason := range slices.Backward(want) {
		problems = append(problems, problem(reason, snapshot.KindDeployment, &rules.Compliance{}))
	}
	Plan(diagnose.New(s, policy.New(config.Default())), s.Workloads[0], problems, 1)
	if !slices.Equal(tried, want) {
		t.Errorf("tried %v, want %v", tried, want)
	}
}

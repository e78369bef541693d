package analysis

import (
	"slices"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/advice"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// remedy is what is done about one reason.
type remedy struct {
	reason v1alpha1.Reason
	// strategy is nil where no step can help. only, if set, narrows the problems that it is for.
	strategy plan.Strategy
	only     func(*diagnose.Problem) bool
	advice   []advice.Writer
}

type (
	planner = plan.Planner
	adviser = advice.Adviser
	patches = []advice.Writer
)

// remedies is in the order of urgency: a workload's plan is for the first of its problems here.
var remedies = []remedy{
	{v1alpha1.ReasonDaemonSetNoRoom, (*planner).MakeRoom, nil, patches{(*adviser).RaisePriority}},
	{v1alpha1.ReasonDaemonSetOutranked, (*planner).MakeRoom, nil, patches{(*adviser).RaisePriority}},
	{v1alpha1.ReasonRolloutDeadlock, (*planner).BreakDeadlock, ofPendingDeployment, patches{(*adviser).StopBeforeStarting}},
	{v1alpha1.ReasonUnreachableDomain, (*planner).LeaveOutDomain, nil, patches{(*adviser).LeaveOutDomain}},
	{v1alpha1.ReasonPodTooLarge, (*planner).AddCapacity, ofReplicas, patches{(*adviser).WidenPool, (*adviser).LowerRequests}},
	{v1alpha1.ReasonCapacityLimitReached, (*planner).AddCapacity, ofReplicas, nil},
	{v1alpha1.ReasonNotEnoughDomains, (*planner).AddCapacity, ofReplicas, patches{(*adviser).WidenPool, (*adviser).RaiseMaxSkew, (*adviser).LowerMinDomains, (*adviser).FewerReplicas}},
	{v1alpha1.ReasonReplicasClumped, (*planner).Rebalance, nil, patches{(*adviser).RaiseMaxSkew, (*adviser).HoldSpread, (*adviser).AskForDiversity}},
	{v1alpha1.ReasonSpotConcentration, (*planner).Rebalance, breaksARule, patches{(*adviser).AskForDiversity}},
	{v1alpha1.ReasonSinglePointOfFailure, nil, nil, patches{(*adviser).LeaveSinglePoint}},
	{v1alpha1.ReasonIneffectiveRule, nil, nil, patches{(*adviser).CountItsOwn}},
	{v1alpha1.ReasonVolumeZoneConflict, nil, nil, patches{(*adviser).WidenPool}},
}

func ofPendingDeployment(p *diagnose.Problem) bool {
	return p.Subject.Kind == snapshot.KindDeployment && len(p.Pods) > 0
}

func ofReplicas(p *diagnose.Problem) bool  { return p.Subject.Kind != snapshot.KindDaemonSet }
func breaksARule(p *diagnose.Problem) bool { return len(p.Violations) > 0 }

func remedyFor(p *diagnose.Problem) remedy {
	return lists.Find(remedies, func(r remedy) bool { return r.reason == p.Reason })
}

// Serves reports whether a problem is one that a plan addresses. The rest are advice, or nothing that moving pods can mend.
func Serves(p *diagnose.Problem) bool {
	r := remedyFor(p)
	return r.strategy != nil && p.Conflict == nil && (r.only == nil || r.only(p))
}

// Plan plans up to so many rounds for a workload's problems.
func Plan(c *diagnose.Cluster, w *snapshot.Workload, problems []*diagnose.Problem, rounds int32) *plan.Plan {
	var goals []plan.Goal
	for _, r := range remedies {
		if p := lists.Find(problems, func(p *diagnose.Problem) bool { return p.Reason == r.reason }); p != nil && Serves(p) {
			goals = append(goals, plan.Goal{Problem: p, Strategy: r.strategy})
		}
	}
	return plan.For(c, w, goals, rounds)
}

// Patches lists what may fix a problem for good, yet to be proven. A pool's limit can stand behind one of any reason.
func Patches(c *diagnose.Cluster, w *snapshot.Workload, p *diagnose.Problem) []finding.Patch {
	return advice.Patches(c, w, p, append(slices.Clip(remedyFor(p).advice), (*adviser).RaiseLimit))
}

// Package plan turns a workload's problems into steps, each proven on a simulation of the cluster.
package plan

import (
	"math"
	"slices"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// AllRounds asks for a whole plan.
const AllRounds = math.MaxInt32

// Plan is what would repair one workload.
type Plan struct {
	Steps []v1alpha1.Step
	// Obstacles say why there is no step, or why the steps fall short.
	Obstacles []string
	// Evidence is the arithmetic behind the steps.
	Evidence []string
}

// Active reports whether a step needs a Remediation. The others are standing behaviour at admission.
func Active(step v1alpha1.Step) bool {
	return step.Action != v1alpha1.ActionAdjustPods && step.Action != v1alpha1.ActionGrantPriority
}

// HasActive reports whether the plan needs a Remediation.
func (p *Plan) HasActive() bool { return slices.ContainsFunc(p.Steps, Active) }

// planner builds one subject's plan on its own fork of the cluster.
type planner struct {
	*diagnose.Cluster
	subject   *snapshot.Workload
	state     *fit.State
	maxRounds int32
	round     int32
	plan      Plan

	adjustments map[*snapshot.Workload]*v1alpha1.Adjustment
	owed        map[*snapshot.Node]snapshot.Resources
	// homeless remembers workloads whose pods fit no other node, so that a full fleet is not searched again for each node.
	homeless map[search]string
}

func newPlanner(c *diagnose.Cluster, subject *snapshot.Workload) *planner {
	return &planner{
		Cluster:     c,
		subject:     subject,
		state:       c.Now.Fork(),
		adjustments: map[*snapshot.Workload]*v1alpha1.Adjustment{},
		homeless:    map[search]string{},
	}
}

// For plans up to so many rounds for a workload, as if it had agreed to be repaired.
func For(c *diagnose.Cluster, w *snapshot.Workload, problems []*diagnose.Problem, rounds int32) *Plan {
	find := func(reasons ...v1alpha1.Reason) *diagnose.Problem {
		i := slices.IndexFunc(problems, func(p *diagnose.Problem) bool { return slices.Contains(reasons, p.Reason) })
		if i < 0 {
			return nil
		}
		return problems[i]
	}
	if !slices.ContainsFunc(problems, Serves) {
		return &Plan{}
	}
	p := newPlanner(c, w)
	p.maxRounds = rounds
	stuck := find(v1alpha1.ReasonUnreachableDomain, v1alpha1.ReasonRolloutDeadlock)
	short := find(v1alpha1.ReasonNotEnoughDomains, v1alpha1.ReasonPodTooLarge, v1alpha1.ReasonCapacityLimitReached)
	switch {
	case w.Kind == snapshot.KindDaemonSet:
		p.daemonSet(find(v1alpha1.ReasonDaemonSetNoRoom), find(v1alpha1.ReasonDaemonSetOutranked))
	case stuck != nil:
		if !p.readmit(stuck) && stuck.Reason == v1alpha1.ReasonRolloutDeadlock {
			p.breakDeadlock(stuck)
		}
	case short != nil && len(short.Pods) > 0:
		p.addCapacity(short)
	default:
		// Replicas are spread over what there is only when no more can be had, so that none moves twice.
		if short != nil {
			p.addCapacity(short)
		}
		if len(p.plan.Steps) == 0 {
			p.rebalance(problems)
		}
	}
	return &p.plan
}

// Serves reports whether a problem is one that a plan addresses. The rest are advice, or nothing that moving pods can mend.
func Serves(p *diagnose.Problem) bool {
	switch p.Reason {
	case v1alpha1.ReasonReplicasClumped, v1alpha1.ReasonDaemonSetNoRoom, v1alpha1.ReasonDaemonSetOutranked, v1alpha1.ReasonUnreachableDomain:
		return true
	case v1alpha1.ReasonRolloutDeadlock:
		return p.Subject.Kind == snapshot.KindDeployment
	case v1alpha1.ReasonNotEnoughDomains, v1alpha1.ReasonPodTooLarge, v1alpha1.ReasonCapacityLimitReached:
		return p.Subject.Kind != snapshot.KindDaemonSet
	case v1alpha1.ReasonSpotConcentration:
		return len(p.Standings) > 0
	default:
		return false
	}
}

func (p *planner) add(steps ...v1alpha1.Step) {
	for _, step := range steps {
		step.Round = p.round + 1
		p.plan.Steps = append(p.plan.Steps, step)
	}
}

func (p *planner) endRound() { p.round++ }

func (p *planner) wantsMore() bool { return p.round < p.maxRounds }

func (p *planner) obstruct(obstacles ...string) {
	for _, obstacle := range obstacles {
		if !slices.Contains(p.plan.Obstacles, obstacle) {
			p.plan.Obstacles = append(p.plan.Obstacles, obstacle)
		}
	}
}

// Package plan turns a workload's problems into steps, each proven on a simulation of the cluster.
package plan

import (
	"slices"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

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

// Planner builds one subject's plan on its own fork of the cluster.
type Planner struct {
	*diagnose.Cluster
	subject   *snapshot.Workload
	goals     []Goal
	state     *fit.State
	maxRounds int32
	round     int32
	plan      Plan

	adjustments map[*snapshot.Workload]*v1alpha1.Adjustment
	owed        map[*snapshot.Node]snapshot.Resources
	// homeless remembers workloads whose pods fit no other node, so that a full fleet is not searched again for each node.
	homeless map[search]string
}

func newPlanner(c *diagnose.Cluster, subject *snapshot.Workload) *Planner {
	return &Planner{
		Cluster:     c,
		subject:     subject,
		state:       c.Now.Fork(),
		adjustments: map[*snapshot.Workload]*v1alpha1.Adjustment{},
		homeless:    map[search]string{},
	}
}

// Strategy plans for one of the subject's problems. It reports false if a less urgent one may be planned for next.
type Strategy func(*Planner, *diagnose.Problem) (final bool)

// Goal is a problem and the way to plan for it.
type Goal struct {
	*diagnose.Problem
	Strategy Strategy
}

// For plans up to so many rounds for a workload, as if it had agreed to be repaired. The goals are the most urgent first.
func For(c *diagnose.Cluster, w *snapshot.Workload, goals []Goal, rounds int32) *Plan {
	if len(goals) == 0 {
		return &Plan{}
	}
	p := newPlanner(c, w)
	p.maxRounds, p.goals = rounds, goals
	for _, goal := range goals {
		if goal.Strategy(p, goal.Problem) {
			break
		}
	}
	return &p.plan
}

// problem gives the goal of a reason, or nil.
func (p *Planner) problem(reason v1alpha1.Reason) *diagnose.Problem {
	return lists.Find(p.goals, func(goal Goal) bool { return goal.Reason == reason }).Problem
}

func (p *Planner) add(steps ...v1alpha1.Step) {
	for _, step := range steps {
		step.Round = p.round + 1
		p.plan.Steps = append(p.plan.Steps, step)
	}
}

func (p *Planner) endRound() { p.round++ }

func (p *Planner) wantsMore() bool { return p.round < p.maxRounds }

func (p *Planner) obstruct(obstacles ...string) {
	for _, obstacle := range obstacles {
		if !slices.Contains(p.plan.Obstacles, obstacle) {
			p.plan.Obstacles = append(p.plan.Obstacles, obstacle)
		}
	}
}

package plan

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/scheduling"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// BreakDeadlock evicts one old pod a round, each time the new revision's next pod has nowhere else to go, unless an adjustment would do.
func (p *Planner) BreakDeadlock(stuck *diagnose.Problem) bool {
	if p.readmit(stuck) == "" {
		return true
	}
	w := p.subject
	// An old pod that is only about to be bound is not there to evict.
	old := lists.Filter(p.state.Replicas(w), func(pod *snapshot.Pod) bool { return w.Outdated(pod) && pod.Node != nil })
	// A pod that is not Ready costs nothing to lose.
	slices.SortStableFunc(old, func(a, b *snapshot.Pod) int {
		return cmp.Or(lists.FalseFirst(snapshot.IsReady(a.Pod), snapshot.IsReady(b.Pod)), cheaper(a, b))
	})
	waiting := stuck.Pods[0]
	for placed := len(lists.Without(p.state.Replicas(w), w.Outdated)); placed < w.Desired() && len(old) > 0 && p.wantsMore(); placed++ {
		next := waiting
		if p.round > 0 {
			next = waiting.Variant(func(pod *corev1.Pod) { pod.Name, pod.UID = fmt.Sprintf("%s-%d", pod.Name, placed), "" })
		}
		gone := old[0]
		if scheduling.Schedule(p.state, next, false) == nil {
			if gone = p.evictFor(next, old); gone == nil {
				break
			}
		}
		p.state.Unbind(gone)
		old = slices.DeleteFunc(old, func(pod *snapshot.Pod) bool { return pod == gone })
	}
	return true
}

// evictFor adds the eviction of an old pod that gives the next one a place, and binds that one there.
func (p *Planner) evictFor(next *snapshot.Pod, old []*snapshot.Pod) *snapshot.Pod {
	var obstacles []string
	for _, pod := range old {
		opened := p.state.Without(pod).Check(next).Passing(p.Snapshot.Nodes, fit.Every)
		if len(opened) == 0 {
			continue
		}
		if why := cmp.Or(p.mayNotEvict(pod), p.outrun(p.state.Without(pod), next)); why != "" {
			obstacles = append(obstacles, why)
			continue
		}
		// The old ReplicaSet makes another pod at once, which must not win the place back.
		keepOff := &v1alpha1.Placement{AvoidNodes: lists.Map(opened, (*snapshot.Node).GetName)}
		step := v1alpha1.Step{
			Action: v1alpha1.ActionEvictPod, Target: pod.Ref(), Reason: v1alpha1.ReasonRolloutDeadlock,
			Workload: &pod.Workload.Reference, Node: pod.Node.Name, Placement: keepOff,
			Description: fmt.Sprintf("evict the old pod %s from %s, and wait until the new revision is available in its place", pod.Name, pod.Node.Name),
		}
		if next.UID != "" {
			step.MakesRoomFor = new(next.Ref())
		}
		p.add(step)
		p.endRound()
		p.state.Bind(next, scheduling.Choose(p.state, opened))
		return pod
	}
	if len(obstacles) == 0 {
		obstacles = []string{"more than one old pod would have to stop at once"}
	}
	p.obstruct(obstacles...)
	return nil
}

// outrun says which other Pending pod could take the place that is freed for this one, or is empty.
func (p *Planner) outrun(freed *fit.State, next *snapshot.Pod) string {
	opened := freed.Check(next).Passing(p.Snapshot.Nodes, fit.Every)
	for _, rival := range rivals(freed, next.Workload, opened) {
		taken := freed.Check(rival).Passing(opened, fit.Every)
		if len(taken) == 0 {
			continue
		}
		freed.Bind(rival, taken[0])
		if len(freed.Check(next).Passing(opened, fit.Every)) == 0 {
			return fmt.Sprintf("the Pending pod %s/%s could take the freed place on %s first", rival.Namespace, rival.Name, taken[0].Name)
		}
	}
	return ""
}

// rivals lists the Pending pods of other workloads that fit one of the nodes.
func rivals(state *fit.State, w *snapshot.Workload, nodes []*snapshot.Node) []*snapshot.Pod {
	return lists.Filter(state.Snapshot.InFlux, func(pod *snapshot.Pod) bool {
		return pod.Unscheduled() && pod.Workload != w && state.NodeOf(pod) == nil && len(state.Check(pod).Passing(nodes, fit.Every)) > 0
	})
}

func (p *Planner) mayNotEvict(pod *snapshot.Pod) string {
	w := pod.Workload
	if why := p.untouchable(pod); why != "" {
		return why
	}
	if w.Deployment.Spec.Paused {
		return fmt.Sprintf("the rollout of %s is paused", w)
	}
	if !snapshot.IsReady(pod.Pod) {
		return p.Now.BudgetRefusal(pod, false)
	}
	if _, unavailable := w.Surge(); p.Available(w) < w.Desired()-unavailable {
		return fmt.Sprintf("%s already has fewer available replicas than its strategy allows", w)
	}
	if why := p.cannotSpare(pod); why != "" {
		return fmt.Sprintf("no old pod of %s is evicted: %s", w, why)
	}
	return ""
}

package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/rules"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/surge"
	"github.com/elbowroom/elbowroom/internal/words"
)

// MakeRoom grants a DaemonSet priority, then makes room on one node a round.
func (p *Planner) MakeRoom(*diagnose.Problem) bool {
	noRoom, outranked := p.problem(v1alpha1.ReasonDaemonSetNoRoom), p.problem(v1alpha1.ReasonDaemonSetOutranked)
	reason := cmp.Or(outranked, noRoom).Reason
	grant := func(pod *snapshot.Pod) policy.Grant { return p.Policy.GrantFor(pod.Pod, &p.Snapshot.Objects) }
	if slices.ContainsFunc(p.subject.Pods, func(pod *snapshot.Pod) bool { return grant(pod).Due }) {
		p.add(v1alpha1.Step{
			Action: v1alpha1.ActionGrantPriority, Target: p.subject.Reference, Reason: reason,
			Description: fmt.Sprintf("give new pods of %s the PriorityClass %s; running pods are not restarted", p.subject, p.Policy.PriorityClass()),
		})
	}
	if noRoom == nil {
		return true
	}
	// Room made for an outranked pod can be taken from it again, so it needs the class first.
	raised := func(pod *snapshot.Pod) bool { return grant(pod).Possible() }
	if outranked != nil && slices.ContainsFunc(noRoom.Pods, raised) {
		for _, pod := range lists.Filter(noRoom.Pods, raised) {
			p.recreate(pod, reason, "with that class")
		}
		p.endRound()
	}
	for _, pod := range noRoom.Pods {
		if p.wantsMore() {
			p.clearFor(pod, p.Snapshot.Node(pod.PinnedTo()))
		}
	}
	return true
}

func (p *Planner) clearFor(pod *snapshot.Pod, node *snapshot.Node) {
	free := p.state.Free(node)
	for _, other := range p.state.PodsOn(node) {
		if other.Leaving(p.Snapshot.Now) {
			free = free.Plus(other.Requests)
		}
	}
	c := &clearing{Planner: p, node: node}
	for _, other := range p.state.PodsOn(node) {
		if other.Node == nil || other.IsDaemon() || other.Terminating() {
			continue
		}
		if why := p.immobile(other); why != "" {
			c.obstacles = append(c.obstacles, why)
		} else {
			c.movable = append(c.movable, other)
		}
	}
	// Other DaemonSets that wait for this node would race for the room, so make enough for all where that can be done.
	everyones := p.owedOn(node)
	moves := c.clear(everyones.Beyond(free))
	if moves == nil && !everyones.FitsIn(pod.Requests) {
		moves = c.clear(pod.Requests.Beyond(free))
	}
	if moves == nil {
		if len(c.obstacles) == 0 {
			c.obstacles = []string{"moving every pod that may move would not free enough"}
		}
		for _, obstacle := range c.obstacles {
			p.obstruct(fmt.Sprintf("on %s: %s", node.Name, obstacle))
		}
		return
	}
	for _, r := range moves {
		steps := r.steps(v1alpha1.ReasonDaemonSetNoRoom)
		for i := range steps {
			steps[i].MakesRoomFor = new(pod.Ref())
		}
		p.add(steps...)
		p.plan.Evidence = append(p.plan.Evidence, fmt.Sprintf("moving %s frees %s on %s", r.pod.Name, freed(r.pod, pod.Requests.Beyond(free)), node.Name))
		r.apply(p.state)
	}
	p.state.Bind(pod, node)
	p.owed[node] = p.owed[node].Minus(pod.Requests)
	p.endRound()
}

func freed(pod *snapshot.Pod, lacking snapshot.Resources) string {
	var amounts []string
	for name := range lacking.All() {
		amounts = append(amounts, snapshot.Amount(name, pod.Requests.Get(name)))
	}
	return words.List(amounts)
}

// clearing looks for the pods to take off one node.
type clearing struct {
	*Planner
	node      *snapshot.Node
	movable   []*snapshot.Pod
	obstacles []string
}

// clear frees what is lacking by the gentlest means that works: room that exists before a
// new node, and both before the eviction of a pod that cannot run twice.
func (c *clearing) clear(lacking snapshot.Resources) []*relocation {
	var surging, once []*snapshot.Pod
	for _, pod := range c.movable {
		if surge.CannotRunTwice(c.Snapshot, pod) == "" {
			surging = append(surging, pod)
		} else if lacking.FitsIn(pod.Requests) {
			// One pod at a time is stopped, so it has to be enough by itself.
			once = append(once, pod)
		}
	}
	for _, pods := range [][]*snapshot.Pod{surging, once} {
		moves := c.clearWith(slices.Clone(pods), lacking, false)
		if moves == nil && len(c.Snapshot.Pools) > 0 {
			moves = c.clearWith(slices.Clone(pods), lacking, true)
		}
		if moves != nil {
			return moves
		}
	}
	return nil
}

// clearWith picks pods, and picks again without any that turns out to have nowhere to go.
func (c *clearing) clearWith(pods []*snapshot.Pod, lacking snapshot.Resources, mayLaunch bool) []*relocation {
	for {
		chosen := fewest(pods, lacking)
		if chosen == nil {
			return nil
		}
		moves, stuck := c.relocateAll(chosen, mayLaunch)
		if stuck == nil {
			return moves
		}
		pods = slices.DeleteFunc(pods, func(pod *snapshot.Pod) bool { return pod == stuck })
	}
}

func (c *clearing) relocateAll(pods []*snapshot.Pod, mayLaunch bool) (moves []*relocation, stuck *snapshot.Pod) {
	state, during := c.state.Fork(), c.state.Fork()
	var surplus []*snapshot.Pod
	for _, pod := range pods {
		measured := rules.Measure(state, pod.Workload, c.PolicyOf(pod.Workload))
		r, why := c.relocate(state, during, pod, measured, aim{})
		if r == nil && mayLaunch {
			r, why = c.relocate(state, during, pod, measured, aim{launch: true})
		}
		if r != nil && r.surge {
			surplus = append(surplus, r.successor)
			why = blockedByQuota(c.Snapshot, surplus)
		}
		if why != "" {
			c.obstacles = append(c.obstacles, why)
			return nil, pod
		}
		moves = append(moves, r)
		r.apply(state)
		r.apply(during)
		during.Bind(detached(pod), c.node)
	}
	return moves, nil
}

// fewest picks pods that together free what is lacking: the cheapest that is enough by itself,
// or else the one that frees the most, and so on. It gives nil if all of them are not enough.
func fewest(pods []*snapshot.Pod, lacking snapshot.Resources) []*snapshot.Pod {
	pods = slices.Clone(pods)
	// A pod that has been moved before goes last.
	slices.SortStableFunc(pods, func(a, b *snapshot.Pod) int {
		return cmp.Or(cmp.Compare(len(a.Annotations[marks.Replaces]), len(b.Annotations[marks.Replaces])), cheaper(a, b))
	})
	var chosen []*snapshot.Pod
	var total snapshot.Resources
	for rest := lacking; !rest.IsZero(); rest = lacking.Beyond(total) {
		part := func(pod *snapshot.Pod) (sum float64) {
			for name, amount := range rest.All() {
				sum += min(1, float64(pod.Requests.Get(name))/float64(amount))
			}
			return sum
		}
		if len(pods) == 0 {
			return nil
		}
		next := slices.MaxFunc(pods, func(a, b *snapshot.Pod) int { return cmp.Compare(part(a), part(b)) })
		if part(next) == 0 {
			return nil
		}
		pods = slices.DeleteFunc(pods, func(pod *snapshot.Pod) bool { return pod == next })
		chosen, total = append(chosen, next), total.Plus(next.Requests)
	}
	// With several resources lacking, a later pick can make an earlier one needless.
	return slices.DeleteFunc(chosen, func(pod *snapshot.Pod) bool {
		needless := lacking.FitsIn(total.Minus(pod.Requests))
		if needless {
			total = total.Minus(pod.Requests)
		}
		return needless
	})
}

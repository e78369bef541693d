package plan

import (
	"cmp"
	"slices"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/rules"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// Rebalance moves one replica a round, for as long as a move leaves fewer out of place.
// Each such move lies on a shortest way to the rule holding, so the fewest pods move.
func (p *Planner) Rebalance(*diagnose.Problem) bool {
	asked := p.PolicyOf(p.subject)
	if slices.Contains(asked.Ignore, v1alpha1.ReasonSpotConcentration) {
		asked.MinOnDemand = policy.Share{}
	}
	for p.wantsMore() {
		measured := rules.Measure(p.state, p.subject, asked)
		broken := lists.Filter(measured, func(s *rules.Compliance) bool {
			return s.Excess != 0 && p.problem(s.Reason()) != nil
		})
		if len(broken) == 0 {
			break
		}
		r, obstacles := p.bestMove(measured, broken, false)
		if r == nil && len(p.Snapshot.Pools) > 0 && slices.ContainsFunc(broken, (*rules.Compliance).MayBuy) {
			var more []string
			r, more = p.bestMove(measured, broken, true)
			obstacles = append(obstacles, more...)
		}
		if r == nil {
			p.obstruct(obstacles...)
			break
		}
		served := broken[max(0, slices.IndexFunc(broken, func(s *rules.Compliance) bool { return s.After(r.from, r.to) < s.Excess }))]
		if p.round == 0 && r.placement.MayLaunch && served.Annotated() && slices.Contains(p.Policy.Setbacks.Starved, p.subject.UID) {
			p.offerAnother(served)
		}
		if !slices.ContainsFunc(p.plan.Steps, func(step v1alpha1.Step) bool { return step.Placement != nil }) {
			p.announceAdjustment(served.Reason())
		}
		p.add(r.steps(served.Reason())...)
		r.apply(p.state)
		p.endRound()
	}
	return true
}

// offerAnother adds one more kind of node, where those on offer did not come the last time.
func (p *Planner) offerAnother(s *rules.Compliance) {
	problem := &diagnose.Problem{Key: s.Key, Violations: []*rules.Compliance{s}}
	if step, _ := p.addTypes(problem); step != nil {
		step.Reason = s.Reason()
		p.add(*step)
		p.endRound()
	}
}

// bestMove tries the replicas from the most crowded on, and stops at one that helps every broken rule.
func (p *Planner) bestMove(measured, broken []*rules.Compliance, launch bool) (best *relocation, obstacles []string) {
	// enough bounds the search where rules pull apart, and no single move helps them all.
	const enough = 8
	found := 0
	tried := map[*snapshot.Node]bool{}
	for _, pod := range p.mostCrowdedFirst(broken) {
		node := p.state.NodeOf(pod)
		// A Deployment's pods on one node are alike. A StatefulSet's have volumes of their own.
		if tried[node] && p.subject.Deployment != nil || !slices.ContainsFunc(broken, func(s *rules.Compliance) bool { return s.Relieves(node) }) {
			continue
		}
		var r *relocation
		why := p.immobile(pod)
		if why == "" {
			tried[node] = true
			r, why = p.relocate(p.state, p.state, pod, measured, aim{improve: true, launch: launch})
		}
		if r != nil && r.surge {
			why = blockedByQuota(p.Snapshot, []*snapshot.Pod{r.successor})
		}
		if r != nil && launch && !slices.ContainsFunc(broken, func(s *rules.Compliance) bool { return s.MayBuy() && s.After(r.from, r.to) < s.Excess }) {
			why = "a soft rule gets a new node only when all replicas stand in one domain"
		}
		if why != "" {
			obstacles = append(obstacles, why)
			continue
		}
		if best == nil || r.change.compare(best.change) < 0 {
			best = r
		}
		if found++; found == enough || best.change.strict+best.change.soft == -len(broken) {
			break
		}
	}
	return best, obstacles
}

// mostCrowdedFirst lists the replicas that exist; those that the plan has already placed stay.
func (p *Planner) mostCrowdedFirst(broken []*rules.Compliance) []*snapshot.Pod {
	pods := p.state.Replicas(p.subject)
	onNode := map[*snapshot.Node]int{}
	for _, pod := range pods {
		onNode[p.state.NodeOf(pod)]++
	}
	pods = lists.Filter(pods, func(pod *snapshot.Pod) bool { return pod.Node != nil })
	crowd := func(pod *snapshot.Pod) (sum int) {
		for _, s := range broken {
			if s.Source != rules.MinOnDemand || topology.IsSpot(pod.Node.Labels) {
				sum += s.Crowd(pod.Node)
			}
		}
		return sum
	}
	// A pod that is where its own preference wants it would need no pin if it stayed.
	content := func(pod *snapshot.Pod) bool { return keepsItself(pod, broken[0]) }
	slices.SortStableFunc(pods, func(a, b *snapshot.Pod) int {
		return cmp.Or(crowd(b)-crowd(a), lists.FalseFirst(content(a), content(b)), onNode[b.Node]-onNode[a.Node], cheaper(a, b))
	})
	return pods
}

// cheaper orders pods by how little is lost in moving them.
func cheaper(a, b *snapshot.Pod) int {
	return cmp.Or(
		cmp.Compare(a.Priority(), b.Priority()),
		cmp.Compare(a.Requests.CPU, b.Requests.CPU),
		cmp.Compare(a.Requests.Memory, b.Requests.Memory),
		cmp.Compare(snapshot.DeletionCost(a.Pod), snapshot.DeletionCost(b.Pod)),
		b.CreationTimestamp.Compare(a.CreationTimestamp.Time),
	)
}

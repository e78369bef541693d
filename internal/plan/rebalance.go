package plan

import (
	"cmp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/rules"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// rebalance moves one replica a round, for as long as a move leaves fewer out of place.
// Each such move lies on a shortest way to the rule holding, so the fewest pods move.
func (p *planner) rebalance(problems []*diagnose.Problem) {
	wishes := p.Wishes(p.subject)
	if slices.Contains(wishes.Ignore, v1alpha1.ReasonSpotConcentration) {
		wishes.MinOnDemand = policy.Share{}
	}
	for p.wantsMore() {
		standings := rules.Measure(p.state, p.subject, wishes)
		broken := slices.DeleteFunc(slices.Clone(standings), func(s *rules.Standing) bool {
			return s.Excess == 0 || !slices.ContainsFunc(problems, func(q *diagnose.Problem) bool { return q.Reason == s.Reason() })
		})
		if len(broken) == 0 {
			return
		}
		r, obstacles := p.bestMove(standings, broken, false)
		if r == nil && len(p.Snapshot.Pools) > 0 && slices.ContainsFunc(broken, (*rules.Standing).MayBuy) {
			var more []string
			r, more = p.bestMove(standings, broken, true)
			obstacles = append(obstacles, more...)
		}
		if r == nil {
			p.obstruct(obstacles...)
			return
		}
		served := broken[max(0, slices.IndexFunc(broken, func(s *rules.Standing) bool { return s.After(r.from, r.to) < s.Excess }))]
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
}

// offerAnother adds one more kind of node, where those on offer did not come the last time.
func (p *planner) offerAnother(s *rules.Standing) {
	problem := &diagnose.Problem{Key: s.Key, Standings: []*rules.Standing{s}}
	if step, _ := p.addTypes(problem); step != nil {
		step.Reason = s.Reason()
		p.add(*step)
		p.endRound()
	}
}

// bestMove tries the replicas from the most crowded on, and stops at one that helps every broken rule.
func (p *planner) bestMove(standings, broken []*rules.Standing, launch bool) (best *relocation, obstacles []string) {
	// enough bounds the search where rules pull apart, and no single move helps them all.
	const enough = 8
	found := 0
	tried := map[*snapshot.Node]bool{}
	for _, pod := range p.mostCrowdedFirst(broken) {
		node := p.state.NodeOf(pod)
		// A Deployment's pods on one node are alike. A StatefulSet's have volumes of their own.
		if tried[node] && p.subject.Deployment != nil || !slices.ContainsFunc(broken, func(s *rules.Standing) bool { return s.Relieves(node) }) {
			continue
		}
		var r *relocation
		why := p.immobile(pod)
		if why == "" {
			tried[node] = true
			r, why = p.relocate(p.state, p.state, pod, standings, aim{improve: true, launch: launch})
		}
		if r != nil && r.surge {
			why = p.quotaObjects([]*snapshot.Pod{r.successor})
		}
		if r != nil && launch && !slices.ContainsFunc(broken, func(s *rules.Standing) bool { return s.MayBuy() && s.After(r.from, r.to) < s.Excess }) {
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
func (p *planner) mostCrowdedFirst(broken []*rules.Standing) []*snapshot.Pod {
	pods := p.state.Replicas(p.subject)
	onNode := map[*snapshot.Node]int{}
	for _, pod := range pods {
		onNode[p.state.NodeOf(pod)]++
	}
	pods = slices.DeleteFunc(pods, func(pod *snapshot.Pod) bool { return pod.Node == nil })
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
		return cmp.Or(crowd(b)-crowd(a), falseFirst(content(a), content(b)), onNode[b.Node]-onNode[a.Node], cheaper(a, b))
	})
	return pods
}

// cheaper orders pods by how little is lost in moving them.
func cheaper(a, b *snapshot.Pod) int {
	return cmp.Or(
		cmp.Compare(a.Priority(), b.Priority()),
		cmp.Compare(a.Requests.CPU, b.Requests.CPU),
		cmp.Compare(a.Requests.Memory, b.Requests.Memory),
		cmp.Compare(DeletionCost(a.Pod), DeletionCost(b.Pod)),
		b.CreationTimestamp.Compare(a.CreationTimestamp.Time),
	)
}

// DeletionCost reads a pod's cost as its ReplicaSet does: zero if it is missing or no number.
func DeletionCost(pod *corev1.Pod) int64 {
	cost, err := strconv.ParseInt(pod.Annotations[corev1.PodDeletionCost], 10, 32)
	if err != nil {
		return 0
	}
	return cost
}

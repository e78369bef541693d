package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/rules"
	"github.com/elbowroom/elbowroom/internal/scheduling"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/steer"
	"github.com/elbowroom/elbowroom/internal/surge"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// aim is what a relocation is for.
type aim struct {
	// improve demands that the workload's rules hold better afterwards, and not only no worse.
	improve bool
	// launch looks at the nodes that an autoscaler could launch, in place of those that exist.
	launch bool
	// lasting leaves out the nodes that their autoscaler wants to replace.
	lasting bool
}

// search identifies a look for another node.
type search struct {
	workload *snapshot.Workload
	launch   bool
}

// relocation is one pod's way to another node.
type relocation struct {
	pod, successor *snapshot.Pod
	from, to       *snapshot.Node
	placement      *v1alpha1.Placement
	change         change
	// surge is set where the successor starts before the pod stops.
	surge bool
}

// relocate finds where a pod should go and the steering that gets it there, or says why there is nowhere.
// during is the cluster as the scheduler would see it: with the pods still there that this round has yet to evict.
func (p *Planner) relocate(state, during *fit.State, pod *snapshot.Pod, measured []*rules.Compliance, a aim) (*relocation, string) {
	if why := p.homeless[search{pod.Workload, a.launch}]; why != "" {
		return nil, why
	}
	e := p.evaluator(state, pod, measured)
	r := &relocation{pod: pod, successor: e.successor, from: e.from, surge: surge.CannotRunTwice(p.Snapshot, pod) == ""}
	during = during.Without(pod)
	if r.surge {
		if why := couldPreempt(pod, r.successor); why != "" {
			return nil, why
		}
		during.Bind(detached(pod), e.from)
	}
	candidates := state.Nodes()
	if a.launch {
		candidates = e.final.Launchable(e.keys()...)
	}
	if e.lasting = a.lasting; a.lasting {
		candidates = lists.Without(candidates, func(node *snapshot.Node) bool { return p.Snapshot.Retiring[node.Name] })
	}
	best := r.bestOf(e, during.Check(e.successor), candidates, a)
	if len(best) == 0 {
		return nil, p.nowhere(e, during, candidates, a)
	}
	// An on-demand node would mend a spread over spot pools too, but nobody asked to pay for one.
	spot := func(node *snapshot.Node) bool { return topology.IsSpot(node.Labels) }
	if a.launch && spot(e.from) && slices.ContainsFunc(best, spot) {
		best = lists.Filter(best, spot)
	}
	best = outsideFullLanes(state, best, pod, measured)
	if why := p.steer(r, e, during, best, a.launch); why != "" {
		return nil, why
	}
	return r, ""
}

// detached gives the pod as it is while its replacement starts. It keeps its labels, and so still counts in its spreads.
func detached(pod *snapshot.Pod) *snapshot.Pod {
	return pod.Variant(func(p *corev1.Pod) { marks.Label(p, marks.Detached, string(p.UID)) })
}

// bestOf lists the nodes that do the most good.
func (r *relocation) bestOf(e *moveEvaluator, during *fit.Check, candidates []*snapshot.Node, a aim) []*snapshot.Node {
	var best []*snapshot.Node
	for _, node := range candidates {
		// Steering narrows what a spread counts, so that rule is checked once the steering is known.
		if !during.Passes(node, fit.Every&^fit.Spread) {
			continue
		}
		c, ok := e.change(node)
		if !ok || a.improve && !c.improves() || best != nil && c.compare(r.change) > 0 || !e.admits(node) {
			continue
		}
		if c.compare(r.change) != 0 {
			best = nil
		}
		best, r.change = append(best, node), c
	}
	return best
}

// steer works out the placement that leaves the scheduler only the best nodes, and proves that it leaves one.
func (p *Planner) steer(r *relocation, e *moveEvaluator, during *fit.State, best []*snapshot.Node, launch bool) string {
	// A placeholder, which brings a node or stands in for a pod that cannot run twice, has only its size and its node affinity.
	inTheRunning := fit.Every &^ fit.Spread
	if launch || !r.surge {
		inTheRunning = fit.Fixed | fit.Room
	}
	check := during.Check(r.successor)
	isBest := sets.New(best...)
	others := check.Passing(during.Nodes(), inTheRunning)
	if launch {
		others = append(others, slices.DeleteFunc(check.Passing(check.Offers(e.keys()...), inTheRunning), func(node *snapshot.Node) bool {
			c, ok := e.change(node)
			return ok && c.compare(r.change) <= 0 && e.admits(node)
		})...)
	}
	others = slices.DeleteFunc(others, func(node *snapshot.Node) bool { return isBest.Has(node) || node == r.from })
	r.placement = placement(during, e.keys(), best, append(others, r.from))
	r.placement.MayLaunch = launch
	if launch {
		if why := cmp.Or(r.withheld(during, best), p.anchor(r, during)); why != "" {
			return why
		}
	}

	// A pod that cannot run twice gets only a preference.
	steered := r.successor
	if r.surge {
		r.placement.Fallback = r.fallback()
		steered = r.successor.Variant(func(pod *corev1.Pod) { steer.Replace(pod, r.placement, r.pod.UID) })
	}
	r.to = scheduling.Select(during, steered, best)
	if r.to == nil {
		return fmt.Sprintf("a replacement for %s could not start while that pod still counts in its spread", r.pod.Name)
	}
	if r.to.Offer == nil {
		r.placement.ExpectedNode = r.to.Name
	}
	return ""
}

// withheld says why no pool would launch one of the best nodes for a pod that is steered to them, or is empty.
func (r *relocation) withheld(during *fit.State, best []*snapshot.Node) (why string) {
	if len(r.placement.Requirements) == 0 {
		return ""
	}
	check := during.Check(r.successor.Variant(func(pod *corev1.Pod) {
		steer.Narrow(&pod.Spec, corev1.NodeSelectorTerm{MatchExpressions: r.placement.Requirements})
	}))
	for _, pool := range slices.Compact(lists.Map(best, func(node *snapshot.Node) *snapshot.Pool { return node.Pool })) {
		offers := check.OffersOf(pool)
		if len(offers) == 0 || offers[0].Offer.Withheld == "" {
			return ""
		}
		why = fmt.Sprintf("%s would launch no node for a replacement for %s: steered away from its siblings, %s", pool.Ref, r.pod.Name, offers[0].Offer.Withheld)
	}
	return why
}

// fallback gives the place that opens to a replacement if the old pod dies.
func (r *relocation) fallback() *v1alpha1.Fallback {
	fallback := &v1alpha1.Fallback{Node: r.from.Name, Domains: map[string]string{}}
	for _, constraint := range r.successor.Spec.TopologySpreadConstraints {
		key := constraint.TopologyKey
		ruledOut := func(q corev1.NodeSelectorRequirement) bool {
			return q.Key == key && slices.Contains(q.Values, r.from.Labels[key])
		}
		if fit.IsHard(&constraint) && slices.ContainsFunc(r.placement.Requirements, ruledOut) {
			fallback.Domains[key] = r.from.Labels[key]
		}
	}
	return fallback
}

// couldPreempt says why a pod is not moved whose replacement could preempt it for its node, or is empty.
// Closing that node to the replacement would leave it Pending if the old pod died.
func couldPreempt(pod, successor *snapshot.Pod) string {
	if !successor.CanPreempt() || successor.Priority() <= pod.Priority() {
		return ""
	}
	return fmt.Sprintf("a replacement for %s would have priority %d against its %d, and could preempt it; after a rollout of %s it can be moved",
		pod.Name, successor.Priority(), pod.Priority(), pod.Workload)
}

// nowhere says why no candidate will do.
func (p *Planner) nowhere(e *moveEvaluator, during *fit.State, candidates []*snapshot.Node, a aim) string {
	w := e.pod.Workload
	useful := lists.Without(candidates, func(node *snapshot.Node) bool {
		c, ok := e.change(node)
		return node == e.from || !ok || a.improve && !c.improves()
	})
	if len(useful) == 0 && !a.launch {
		// The nodes that the pod cannot reach are in no rule's count, and are the ones to tell of.
		useful = lists.Without(candidates, func(node *snapshot.Node) bool { return e.final.Passes(node, fit.Fixed) })
	}
	var why string
	switch causes := during.Check(e.successor).Tally(useful, fit.Every); {
	case a.launch:
		why = fmt.Sprintf("no autoscaler can launch a node for a pod of %s", w)
	case len(causes) > 0:
		why = fmt.Sprintf("a pod of %s has nowhere to go (%s)", w, strings.Join(causes, "; "))
	case len(useful) > 0:
		why = fmt.Sprintf("a pod of %s has nowhere to go: the nodes with room owe it to a DaemonSet, or a rule would break", w)
	case len(candidates) == 1:
		why = fmt.Sprintf("a pod of %s has nowhere to go: there is no other node", w)
	default:
		why = fmt.Sprintf("no other node would leave %s better placed", w)
	}
	if len(e.measured) == 0 && w.Deployment != nil && len(e.dependents) == 0 {
		p.homeless[search{w, a.launch}] = why
	}
	return why
}

// apply carries a relocation out on a state.
func (r *relocation) apply(state *fit.State) {
	state.Unbind(r.pod)
	state.Bind(r.successor, r.to)
}

// steps words a relocation as steps.
func (r *relocation) steps(reason v1alpha1.Reason) []v1alpha1.Step {
	step := v1alpha1.Step{
		Action: v1alpha1.ActionMovePod, Target: r.pod.Ref(), Reason: reason,
		Workload: &r.pod.Workload.Reference, Node: r.from.Name, Placement: r.placement,
		Description: fmt.Sprintf("move %s from %s to %s, replacement first", r.pod.Name, r.from.Name, r.to.Name),
	}
	if r.surge {
		return []v1alpha1.Step{step}
	}
	reserve := step
	reserve.Action, reserve.Target = v1alpha1.ActionReserveCapacity, r.pod.Workload.Reference
	reserve.Description = fmt.Sprintf("reserve a place for %s on %s", r.pod.Name, r.to.Name)
	step.Action = v1alpha1.ActionEvictPod
	step.Description = fmt.Sprintf("evict %s from %s, as it cannot run twice", r.pod.Name, r.from.Name)
	return []v1alpha1.Step{reserve, step}
}

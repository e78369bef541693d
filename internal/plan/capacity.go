package plan

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/words"
)

// AddsCapacity reports whether a step changes what an autoscaler may launch.
func AddsCapacity(step v1alpha1.Step) bool { return step.Capacity != nil }

// addCapacity plans one change that brings the node which a problem lacks, or says what would allow one.
func (p *planner) addCapacity(problem *diagnose.Problem) {
	var step *v1alpha1.Step
	var obstacle string
	switch {
	case p.subject.Deployment == nil && p.subject.StatefulSet == nil:
		obstacle = "capacity is added only for Deployments and StatefulSets"
	case problem.Offer != nil:
		step, obstacle = p.raiseLimit(problem)
	case problem.Reason == v1alpha1.ReasonCapacityLimitReached:
		obstacle = "only its owner can lift that limit"
	default:
		step, obstacle = p.addTypes(problem)
	}
	if step == nil {
		p.obstruct(obstacle)
		return
	}
	step.Reason = problem.Reason
	if len(problem.Pods) > 0 {
		step.MakesRoomFor = new(problem.Pods[0].Ref())
	}
	p.add(*step)
	p.endRound()
}

func (p *planner) addTypes(problem *diagnose.Problem) (*v1alpha1.Step, string) {
	if len(p.Snapshot.Pools) == 0 {
		return nil, "no autoscaler was found that could launch another node"
	}
	if len(p.Policy.Capacity.InstanceTypes) == 0 {
		return nil, "capacity.instanceTypes is empty, so no type may be added"
	}
	if widening := Widen(p.Cluster, problem, Configured); widening != nil {
		return p.widenStep(widening), ""
	}
	if p.Snapshot.Added >= int(p.Policy.Capacity.MaxAddedPools) {
		return nil, fmt.Sprintf("capacity.maxAddedPools (%d) is reached", p.Policy.Capacity.MaxAddedPools)
	}
	if len(p.Snapshot.Clonable) > 0 {
		return p.cloneGroup(problem)
	}
	if slices.ContainsFunc(p.Snapshot.Pools, func(pool *snapshot.Pool) bool { return pool.Autoscaler == snapshot.ClusterAutoscaler }) {
		return nil, "a node group is added only by a controller that has a cloud and capacity.sourceGroups configured"
	}
	return nil, noTypeHelps
}

const noTypeHelps = "no type in capacity.instanceTypes would help that has the pool's architecture, is within its limits and the price cap, and has not just failed to launch"

func (p *planner) widenStep(w *Widening) *v1alpha1.Step {
	step := &v1alpha1.Step{
		Action: v1alpha1.ActionWidenNodePool, Target: w.Pool.Ref, Capacity: &v1alpha1.Capacity{InstanceTypes: w.Values},
		Description: fmt.Sprintf("let %s launch %s, which drifts no node", w.Pool.Ref, words.List(w.Values)),
	}
	if !w.companion {
		return step
	}
	// Older versions of Karpenter know no limit on nodes, so there is one on CPUs too.
	nodes, cpus := int64(p.Policy.Capacity.MaxNodesPerPool), int64(0)
	for _, node := range w.nodes {
		cpus = max(cpus, node.Offer.Capacity.CPU)
	}
	why := "which picks its types by more than a list"
	if w.Pool.ManagedBy != "" {
		why = "which " + w.Pool.ManagedBy + " owns"
	}
	step.Action, step.Capacity.Limits = v1alpha1.ActionAddNodePool, snapshot.Resources{CPU: nodes * cpus}.With(snapshot.ResourceNodes, nodes).List()
	step.Description = fmt.Sprintf("add a pool of up to %s of %s beside %s, %s", words.Count(int(nodes), "node"), words.List(w.Values), w.Pool.Ref, why)
	return step
}

// cloneGroup picks the one spot pool to create a group for. If more are needed, the next round adds the next.
func (p *planner) cloneGroup(problem *diagnose.Problem) (*v1alpha1.Step, string) {
	s := newShortage(p.Cluster, problem)
	pod, obstacle := s.unplaced()[0], noTypeHelps
	var offers []*snapshot.Node
	for _, source := range p.Snapshot.Clonable {
		check := p.Soon.Check(pod)
		if source.Unavailable != "" {
			obstacle = fmt.Sprintf("%s cannot be cloned: %s", source.Ref, source.Unavailable)
		} else if i := slices.IndexFunc(source.Taints, func(taint corev1.Taint) bool { return !check.Tolerates(taint) }); i >= 0 {
			obstacle = fmt.Sprintf("a spot clone of %s is tainted %s, and the pods are not sent there unless they tolerate that", source.Ref, source.Taints[i].ToString())
		} else {
			offers = append(offers, s.helpful(p.Soon, pod, source, source.Catalogue)...)
		}
	}
	node := s.best(slices.DeleteFunc(offers, func(node *snapshot.Node) bool {
		return !p.Policy.Affords(node.Offer.Price) ||
			slices.Contains(p.Policy.Setbacks.Resting, policy.Rest(node.Labels[corev1.LabelInstanceTypeStable], node.Labels[corev1.LabelTopologyZone]))
	}))
	if node == nil {
		return nil, obstacle
	}
	name, zone := node.Labels[corev1.LabelInstanceTypeStable], node.Labels[corev1.LabelTopologyZone]
	return &v1alpha1.Step{
		Action: v1alpha1.ActionAddNodeGroup, Target: node.Pool.Ref, Capacity: &v1alpha1.Capacity{InstanceTypes: []string{name}, Zone: zone},
		Description: fmt.Sprintf("clone %s for spot %s in %s, at size zero", node.Pool.Ref, name, zone),
	}, ""
}

// raiseLimit allows one more node, if that stays within the configured share of what the pool's owner set.
func (p *planner) raiseLimit(problem *diagnose.Problem) (*v1alpha1.Step, string) {
	pool := problem.Offer.Pool
	catalogue, ok := pool.Catalogue.(snapshot.Widener)
	if !ok {
		return nil, "a node group's maximum is never changed"
	}
	owners, theirs := catalogue.OwnersLimits()
	switch {
	case !theirs:
		return nil, fmt.Sprintf("%s is at capacity.maxNodesPerPool", pool.Ref)
	case pool.ManagedBy != "":
		return nil, fmt.Sprintf("%s is not edited, since %s owns it", pool.Ref, pool.ManagedBy)
	}
	percent := p.Policy.Capacity.LimitRaisePercent
	needed, limits := pool.Usage.Plus(fit.Charge(problem.Offer)), corev1.ResourceList{}
	var raised []string
	for _, name := range slices.Sorted(maps.Keys(pool.Limits)) {
		if needed.Get(name) <= snapshot.ResourcesOf(pool.Limits).Get(name) {
			continue
		}
		set := snapshot.ResourcesOf(owners).Get(name)
		if !policy.WithinRaise(set, needed.Get(name), percent) {
			return nil, fmt.Sprintf("capacity.limitRaisePercent (%d) does not let the limit of %s go from %s to %s",
				percent, pool.Ref, snapshot.Amount(name, set), snapshot.Amount(name, needed.Get(name)))
		}
		limits[name], raised = snapshot.Quantity(name, needed.Get(name)), append(raised, snapshot.Amount(name, needed.Get(name)))
	}
	if len(limits) == 0 {
		return nil, "the nodes that are coming will use up the limit first"
	}
	return &v1alpha1.Step{
		Action: v1alpha1.ActionRaiseLimit, Target: pool.Ref, Capacity: &v1alpha1.Capacity{Limits: limits},
		Description: fmt.Sprintf("raise the limit of %s to %s", pool.Ref, words.List(raised)),
	}, ""
}

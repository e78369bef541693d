package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/words"
)

// AddsCapacity reports whether a step changes what an autoscaler may launch.
func AddsCapacity(step v1alpha1.Step) bool { return step.Capacity != nil }

// AddCapacity plans one change that brings the node which a problem lacks, or says what would allow one.
// Running replicas are spread over what there is only when no more can be had, so that none moves twice.
func (p *Planner) AddCapacity(problem *diagnose.Problem) bool {
	var step *v1alpha1.Step
	var obstacle string
	if len(problem.Pods) == 0 && slices.Contains(p.Policy.Setbacks.Denied, p.subject.UID) {
		// Capacity that does not come must not keep the replicas from being spread over what there is.
		if p.Rebalance(problem); len(p.plan.Steps) > 0 {
			return true
		}
	}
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
		return len(problem.Pods) > 0
	}
	step.Reason = problem.Reason
	if len(problem.Pods) > 0 {
		step.MakesRoomFor = new(problem.Pods[0].Ref())
	}
	p.add(*step)
	p.endRound()
	return true
}

func (p *Planner) addTypes(problem *diagnose.Problem) (*v1alpha1.Step, string) {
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
	return nil, p.noTypeHelps()
}

func (p *Planner) noTypeHelps() string {
	why := "no type in capacity.instanceTypes would help that has the pool's architecture, is within its limits, is not far larger than the pods need, and has not just failed to launch"
	if p.Policy.Capacity.MaxHourlyPrice > 0 {
		why += "; and only a type whose price is known, also on demand where the pool may use that, passes the price cap"
	}
	return why
}

// notEdited says why nothing is added to a pool, in a clause that follows its name, or is empty.
func notEdited(c *diagnose.Cluster, pool *snapshot.Pool) string {
	if pool.NotEdited == "" && slices.Contains(c.Policy.Setbacks.Reverted, pool.Ref.Name) {
		return policy.EditReverted
	}
	return pool.NotEdited
}

// withCompanion gives a copy of a pool that counts its companion's nodes against its limits too.
func withCompanion(s *snapshot.Snapshot, pool *snapshot.Pool) *snapshot.Pool {
	both := *pool
	for _, other := range s.Pools {
		if other.Source == pool.Ref.Name {
			both.Usage = both.Usage.Plus(other.Usage)
		}
	}
	return &both
}

func (p *Planner) widenStep(w *Widening) *v1alpha1.Step {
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
	why := cmp.Or(notEdited(p.Cluster, w.Pool), "which picks its types by more than a list")
	most := snapshot.Resources{CPU: nodes * cpus}.With(snapshot.ResourceNodes, nodes)
	within := ""
	if len(w.Pool.Limits) > 0 {
		within = ", within that pool's limits"
	}
	if limit, limited := w.Pool.Limits[corev1.ResourceCPU]; limited {
		most.CPU = min(most.CPU, limit.MilliValue()-w.Pool.Usage.CPU)
	}
	step.Action, step.Capacity.Limits = v1alpha1.ActionAddNodePool, most.List()
	step.Description = fmt.Sprintf("add a pool of up to %s of %s beside %s, %s%s", words.Count(int(nodes), "node"), words.List(w.Values), w.Pool.Ref, why, within)
	return step
}

// cloneGroup picks the one spot pool to create a group for. If more are needed, the next round adds the next.
func (p *Planner) cloneGroup(problem *diagnose.Problem) (*v1alpha1.Step, string) {
	s := newShortage(p.Cluster, problem)
	pod, obstacle := s.unplaced()[0], p.noTypeHelps()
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
	usable := p.Soon.Check(pod).Passing(p.Snapshot.Nodes, fit.Fixed)
	usual := smallest(lists.Map(usable, func(node *snapshot.Node) int64 { return size(snapshot.ResourcesOf(node.Status.Allocatable)) }))
	node := s.best(slices.DeleteFunc(offers, func(node *snapshot.Node) bool {
		rest := policy.Rest{Pool: node.Pool.Ref.Name, InstanceType: node.Labels[corev1.LabelInstanceTypeStable], Zone: node.Labels[corev1.LabelTopologyZone]}
		return !p.Policy.Affords(node.Offer.Price) || oversized(node, pod, usual) || slices.Contains(p.Policy.Setbacks.Resting, rest)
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
func (p *Planner) raiseLimit(problem *diagnose.Problem) (*v1alpha1.Step, string) {
	pool := problem.Offer.Pool
	catalogue, ok := pool.Catalogue.(snapshot.Widener)
	if !ok {
		return nil, "a node group's maximum is never changed"
	}
	if pool.Replicas != nil {
		return nil, "the size of a static pool is never changed"
	}
	owners, theirs := catalogue.OwnersLimits()
	switch {
	case !theirs:
		return nil, fmt.Sprintf("%s is at capacity.maxNodesPerPool, or at what its source's limits leave", pool.Ref)
	case notEdited(p.Cluster, pool) != "":
		return nil, fmt.Sprintf("%s, %s, is not edited", pool.Ref, notEdited(p.Cluster, pool))
	}
	percent := p.Policy.Capacity.LimitRaisePercent
	needed, limits := pool.Usage.Plus(fit.Charge(problem.Offer)), corev1.ResourceList{}
	var raised []string
	for _, name := range slices.Sorted(maps.Keys(pool.Limits)) {
		if needed.Get(name) <= snapshot.ResourcesOf(pool.Limits).Get(name) {
			continue
		}
		set := snapshot.ResourcesOf(owners).Get(name)
		if total := withCompanion(p.Snapshot, pool).Usage.Plus(fit.Charge(problem.Offer)).Get(name); !policy.WithinRaise(set, total, percent) {
			return nil, fmt.Sprintf("capacity.limitRaisePercent (%d) does not let the limit of %s go from %s to %s",
				percent, pool.Ref, snapshot.Amount(name, set), snapshot.Amount(name, total))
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

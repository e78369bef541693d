package predict

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/words"
)

// surplus is the cause for which a node goes and is not replaced.
const surplus = "its pool has fewer replicas"

// applyDrift takes away the nodes that would drift or be one too many, with their pods, and gives what could be launched in their place.
func (c *change) applyDrift(o *snapshot.Objects, capacity snapshot.Capacity, drifting map[string]string) snapshot.Capacity {
	for name, cause := range drifting {
		c.drifted[c.live.Node(name)] = cause
	}
	for _, pool := range capacity.Static {
		for _, node := range c.surplusOf(pool) {
			c.drifted[node] = surplus
		}
	}
	if len(c.drifted) == 0 {
		return capacity
	}
	drifts := func(node string) bool { return c.drifted[c.live.Node(node)] != "" }
	o.Nodes = lists.Without(o.Nodes, func(node *corev1.Node) bool { return drifts(node.Name) })
	o.Pods = lists.Without(o.Pods, func(pod *corev1.Pod) bool {
		linked := c.live.Pod(snapshot.PodRef(pod))
		return drifts(pod.Spec.NodeName) || linked != nil && linked.IsDaemon() && drifts(linked.PinnedTo())
	})
	shrink := func(pool *snapshot.Pool) *snapshot.Pool {
		left := *pool
		left.Nodes = lists.Without(pool.Nodes, drifts)
		for _, name := range lists.Filter(pool.Nodes, drifts) {
			left.Usage = left.Usage.Beyond(snapshot.ResourcesOf(c.live.Node(name).Status.Capacity).With(snapshot.ResourceNodes, 1))
		}
		if left.Replicas != nil {
			left.Expect(min(len(pool.Nodes), int(*pool.Replicas)) - len(left.Nodes))
		}
		return &left
	}
	capacity.Pools, capacity.Static = lists.Map(capacity.Pools, shrink), lists.Map(capacity.Static, shrink)
	return capacity
}

// surplusOf gives the nodes that Karpenter takes from a static pool that the manifest shrinks, the emptiest first.
func (c *change) surplusOf(pool *snapshot.Pool) []*snapshot.Node {
	if !slices.ContainsFunc(c.live.Static, func(old *snapshot.Pool) bool { return old.Ref.Name == pool.Ref.Name && *old.Replicas > *pool.Replicas }) {
		return nil
	}
	nodes := lists.Map(pool.Nodes, c.live.Node)
	slices.SortFunc(nodes, func(a, b *snapshot.Node) int { return cmp.Or(len(a.Pods)-len(b.Pods), cmp.Compare(a.Name, b.Name)) })
	return nodes[:max(0, len(nodes)-max(0, int(*pool.Replicas)))]
}

// restartDisplaced has the pods of drifted nodes created again.
func (s *simulation) restartDisplaced() {
	for _, pod := range s.live.Pods {
		if s.drifted[pod.Node] == "" || pod.IsDaemon() || pod.Terminating() {
			continue
		}
		displaced := *pod
		displaced.Workload = cmp.Or(s.applied.Workload(pod.Workload.Reference), pod.Workload)
		s.displaced[keyOf(pod.Workload.Reference)] = pod.Node.Name
		s.succeed(&displaced)
	}
}

// noteDrift tells which pools would stop launching, which nodes would go, and whose pods have no place afterwards.
func (s *simulation) noteDrift(n *notes) {
	for subject, node := range s.displaced {
		fate := node + " would drift; Karpenter keeps such a node while its pods have no other place, until it expires or is lost"
		if s.drifted[s.live.Node(node)] == surplus {
			fate = node + " would be removed, since " + surplus
		}
		if subject.Kind == snapshot.KindPod {
			n.add(subject, v1alpha1.ReasonUnschedulable, finding.Warning, "its node %s would go, and no controller would create it again", node)
		} else if stuck := n.aboveInfo(subject); stuck != nil {
			stuck.Evidence = append(stuck.Evidence, fate)
		}
	}
	before := slices.Concat(s.live.Pools, s.live.Static)
	for _, pool := range slices.Concat(s.applied.Pools, s.applied.Static) {
		if pool.Unavailable != "" && !slices.ContainsFunc(before, func(old *snapshot.Pool) bool { return old.Ref.Name == pool.Ref.Name && old.Unavailable != "" }) {
			n.add(pool.Ref, v1alpha1.ReasonUnschedulable, finding.Warning, "it would launch no node: %s", pool.Unavailable)
		}
	}
	for _, pool := range before {
		going := slices.Sorted(slices.Values(lists.Filter(pool.Nodes, func(name string) bool { return s.drifted[s.live.Node(name)] != "" })))
		isSurplus, all := func(name string) bool { return s.drifted[s.live.Node(name)] == surplus }, words.Count(len(pool.Nodes), "node")
		if names := lists.Without(going, isSurplus); len(names) > 0 {
			n.add(pool.Ref, v1alpha1.ReasonWaitingForCapacity, finding.Info, "%d of its %s would drift and be replaced, since %s: %s",
				len(names), all, s.drifted[s.live.Node(names[0])], words.List(names))
		}
		if names := lists.Filter(going, isSurplus); len(names) > 0 {
			n.add(pool.Ref, v1alpha1.ReasonWaitingForCapacity, finding.Info, "%d of its %s would be removed, probably %s", len(names), all, words.List(names))
		}
	}
}

package predict

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/words"
)

// applyDrift takes away the nodes that would drift, with their pods, and gives what could be launched in their place.
func (c *change) applyDrift(o *snapshot.Objects, capacity snapshot.Capacity, drifting map[string]string) snapshot.Capacity {
	if len(drifting) == 0 {
		return capacity
	}
	for name, cause := range drifting {
		c.drifted[c.live.Node(name)] = cause
	}
	drifts := func(node string) bool { return drifting[node] != "" }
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
			left.Expect(len(pool.Nodes) - len(left.Nodes))
		}
		return &left
	}
	capacity.Pools, capacity.Static = lists.Map(capacity.Pools, shrink), lists.Map(capacity.Static, shrink)
	return capacity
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

// noteDrift tells which nodes would be replaced, and whose pods have no place afterwards.
func (s *simulation) noteDrift(n *notes) {
	for subject, node := range s.displaced {
		if subject.Kind == snapshot.KindPod {
			n.add(subject, v1alpha1.ReasonUnschedulable, finding.Warning, "its node %s would drift, and no controller would create it again", node)
		} else if stuck := n.aboveInfo(subject); stuck != nil {
			stuck.Evidence = append(stuck.Evidence, fmt.Sprintf("%s would drift; Karpenter keeps such a node while its pods have no other place, until it expires or is lost", node))
		}
	}
	for _, pool := range slices.Concat(s.live.Pools, s.live.Static) {
		names := slices.Sorted(slices.Values(lists.Filter(pool.Nodes, func(name string) bool { return s.drifted[s.live.Node(name)] != "" })))
		if len(names) > 0 {
			n.add(pool.Ref, v1alpha1.ReasonWaitingForCapacity, finding.Info, "%d of its %s would drift and be replaced, since %s: %s",
				len(names), words.Count(len(pool.Nodes), "node"), s.drifted[s.live.Node(names[0])], words.List(names))
		}
	}
}

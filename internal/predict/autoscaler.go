package predict

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/scheduling"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// autoscale launches nodes for the new pods that fit none.
func (s *simulation) autoscale() {
	if len(s.applied.Pools)+len(s.applied.Static) == 0 {
		return
	}
	s.serve(func(check *fit.Check) bool {
		if !s.madeUp[check.Pod] || check.Pod.IsDaemon() {
			return false
		}
		node := scheduling.Choose(s.state, check.Passing(s.state.Added(), fit.Every))
		if node == nil {
			node = s.newNode(check)
		}
		if node != nil {
			s.bind(check, node)
		}
		return node != nil
	})
}

func (s *simulation) newNode(check *fit.Check) *snapshot.Node {
	if node := lists.Find(s.state.Coming(), func(node *snapshot.Node) bool {
		return node.Pool.NotJoining == "" && !s.joined(node.Offer) && check.Fits(node)
	}); node != nil {
		return node
	}
	// A pool whose launches fail leaves the pod Pending, for the diagnosis to say so.
	offers := lists.Filter(check.Launchable(), func(node *snapshot.Node) bool {
		return cmp.Or(node.Pool.Failing, node.Pool.Barren, node.Pool.NotJoining) == ""
	})
	best := scheduling.Choose(s.state, offers)
	if best == nil || best.Pool.Autoscaler != snapshot.Karpenter || wantsItsOwnNode(check.Pod) {
		return best
	}
	// Karpenter sizes a node for all waiting pods. One small node each would reach a limit that it does not.
	like := scheduling.LikenessOf(s.applied, check.Pod)
	waiting := int64(lists.Count(s.queue, func(pod *snapshot.Pod) bool { return !s.placed(pod) && scheduling.LikenessOf(s.applied, pod) == like }))
	takes := func(node *snapshot.Node) int64 {
		count, free := waiting, s.state.Free(node)
		for name, amount := range check.Pod.Requests.All() {
			count = min(count, free.Get(name)/amount)
		}
		return count
	}
	for _, node := range offers {
		if node.Offer.Certainty != snapshot.Assumed && takes(node)*best.Offer.Capacity.CPU > takes(best)*node.Offer.Capacity.CPU {
			best = node
		}
	}
	return best
}

// joined reports whether an offer has become one of the simulation's nodes.
func (s *simulation) joined(offer *snapshot.Offer) bool {
	return slices.ContainsFunc(s.state.Added(), func(node *snapshot.Node) bool { return node.Offer == offer })
}

// wantsItsOwnNode reports whether a rule may keep a pod's siblings from filling its node.
func wantsItsOwnNode(pod *snapshot.Pod) bool {
	separates := func(c corev1.TopologySpreadConstraint) bool {
		return fit.IsHard(&c) || topology.Key(c.TopologyKey) == topology.Node
	}
	return holdsPort(pod) || slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, separates) ||
		len(snapshot.RequiredAntiAffinity(&pod.Spec)) > 0
}

func holdsPort(pod *snapshot.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(port corev1.ContainerPort) bool { return port.HostPort != 0 })
	})
}

package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/scheduling"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// placement tells wanted nodes from unwanted ones: by the labels behind the keys
// where that is possible, since labels also cover nodes yet to come, and else by name.
// It only ever rules values out, which is how an autoscaler is asked for something that Elbowroom has not seen.
func placement(state *fit.State, keys []topology.Key, wanted, unwanted []*snapshot.Node) *v1alpha1.Placement {
	var labels []*fit.Column
	for _, key := range keys {
		names := key.Labels()
		if key == topology.InstanceFamily {
			// Not all of a family's sizes are among the offers.
			for _, pool := range state.Snapshot.Pools {
				names = slices.Insert(slices.Clone(names), 0, cmp.Or(pool.FamilyLabel, names[0]))
			}
		}
		for _, label := range names {
			if column := state.Column(topology.Key(label)); key != topology.Node && !slices.Contains(labels, column) {
				labels = append(labels, column)
			}
		}
	}
	excluded := map[topology.Key]map[string]bool{}
	ruledOut := func(node *snapshot.Node) bool {
		return slices.ContainsFunc(labels, func(label *fit.Column) bool {
			value, _ := label.Value(node)
			return excluded[label.Key][value]
		})
	}
	exclude := func(nodes, keep []*snapshot.Node) {
		for _, label := range labels {
			kept := map[string]bool{}
			for _, node := range keep {
				value, _ := label.Value(node)
				kept[value] = true
			}
			for _, node := range nodes {
				if value, _ := label.Value(node); value != "" && !kept[value] && !ruledOut(node) && !snapshot.IsUnknown(value) {
					if excluded[label.Key] == nil {
						excluded[label.Key] = map[string]bool{}
					}
					excluded[label.Key][value] = true
				}
			}
		}
	}
	exclude(unwanted, wanted)
	// An offer has no name to rule out. Where it shares each value with some wanted node, settle on one of those.
	if wanted[0].Offer != nil {
		offers := lists.Filter(unwanted, func(node *snapshot.Node) bool { return node.Offer != nil })
		exclude(offers, []*snapshot.Node{scheduling.Choose(state, wanted)})
	}

	result := &v1alpha1.Placement{}
	for _, label := range slices.Sorted(maps.Keys(excluded)) {
		result.Requirements = append(result.Requirements, corev1.NodeSelectorRequirement{
			Key: string(label), Operator: corev1.NodeSelectorOpNotIn, Values: slices.Sorted(maps.Keys(excluded[label])),
		})
	}
	for _, node := range unwanted {
		if node.Offer == nil && !ruledOut(node) {
			result.AvoidNodes = append(result.AvoidNodes, node.Name)
		}
	}
	slices.Sort(result.AvoidNodes)
	return result
}

// anchor picks a pod on each node to avoid, for the placeholder to be repelled by. It prefers the
// workload's own, and takes no DaemonSet's, which cluster-autoscaler would copy onto the node that it simulates.
func (p *Planner) anchor(r *relocation, state *fit.State) string {
	distance := func(pod *snapshot.Pod) int {
		switch {
		case pod.Workload == r.pod.Workload:
			return 0
		case pod.Namespace == r.pod.Namespace:
			return 1
		default:
			return 2
		}
	}
	for _, name := range r.placement.AvoidNodes {
		if name == r.from.Name {
			r.placement.AvoidPods = append(r.placement.AvoidPods, r.pod.Ref())
			continue
		}
		pods := lists.Without(state.PodsOn(p.Snapshot.Node(name)), func(pod *snapshot.Pod) bool {
			return pod.UID == "" || pod.IsDaemon() || pod.Terminating() || p.Policy.Excludes(pod.Namespace) ||
				policy.OptsOut(pod) || p.PolicyOf(pod.Workload).OptedOut
		})
		if len(pods) == 0 {
			return fmt.Sprintf("a replacement for %s could not be kept off %s while a node is launched for it", r.pod.Name, name)
		}
		nearest := slices.MinFunc(pods, func(a, b *snapshot.Pod) int { return cmp.Compare(distance(a), distance(b)) })
		r.placement.AvoidPods = append(r.placement.AvoidPods, nearest.Ref())
	}
	return ""
}

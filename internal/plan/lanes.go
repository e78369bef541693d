package plan

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/rules"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/steer"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// traffic is how a workload's replicas stand against their lanes under one rule. It tells which of them Karpenter
// may move, as it does within a pod's lane, without breaking the rule.
type traffic struct {
	*rules.Compliance
	pods  []*snapshot.Pod
	lanes map[*snapshot.Pod]steer.Lane
	// distinct has each lane once.
	distinct map[string]steer.Lane
}

func newTraffic(state *fit.State, s *rules.Compliance, replicas []*snapshot.Pod) *traffic {
	t := &traffic{Compliance: s, lanes: map[*snapshot.Pod]steer.Lane{}, distinct: map[string]steer.Lane{}}
	t.pods = lists.Filter(replicas, func(pod *snapshot.Pod) bool { return pod.Node != nil })
	for _, pod := range t.pods {
		if lane := steer.LaneOf(pod.Pod).Under(s.Key); len(lane) > 0 && keepsLane(state, pod) {
			t.lanes[pod], t.distinct[lane.String()] = lane, lane
		}
	}
	return t
}

// keepsLane reports whether Karpenter would look for a pod's next node in its lane. It drops the whole of one in which it finds none.
func keepsLane(state *fit.State, pod *snapshot.Pod) bool {
	lane := steer.LaneOf(pod.Pod)
	if drops(pod, lane) {
		return false
	}
	if lane.Admits(pod.Node.Labels) {
		return true
	}
	held := pod.Successor().Variant(func(next *corev1.Pod) { steer.Narrow(&next.Spec, corev1.NodeSelectorTerm{MatchExpressions: lane}) })
	return slices.ContainsFunc(state.Check(held).Launchable(), func(node *snapshot.Node) bool { return node.Pool.Failing == "" })
}

// drops reports whether the autoscaler of a pod's node pays no heed to a preference.
func drops(pod *snapshot.Pod, preference steer.Lane) bool {
	pool := pod.Node.Pool
	return pool != nil && pool.Drops != nil && pool.Drops(preference)
}

// inLane reports whether a pod stands where its own lane wants it.
func inLane(pod *snapshot.Pod, key topology.Key) bool {
	lane := steer.LaneOf(pod.Pod).Under(key)
	return len(lane) > 0 && lane.Admits(pod.Node.Labels)
}

// free lists the pods that need no pin: those whose moves cannot cost a domain. Where the scheduler has put one into
// another's lane, they may come to crowd a domain. One move mends that for good, so it is not worth the nodes that pins would hold.
func (t *traffic) free() map[*snapshot.Pod]bool {
	groups := map[string]bool{}
	for _, pod := range t.pods {
		lane := t.lanes[pod]
		// One that stands in another's lane adds no domain that is sure to stay.
		if domain, _ := t.Key.Value(pod.Node.Labels); lane != nil && (lane.Admits(pod.Node.Labels) || !t.inAny(pod.Node)) {
			groups[lane.String()] = true
		} else if !t.inAny(pod.Node) {
			groups[domain] = true
		}
	}
	free := map[*snapshot.Pod]bool{}
	for pod, lane := range t.lanes {
		if t.Source == rules.MinOnDemand {
			free[pod] = lane.Admits(pod.Node.Labels)
		} else {
			free[pod] = len(groups) >= t.Available && !t.overlaps(lane) || t.confines(lane, pod.Node)
		}
	}
	return free
}

// confines reports whether a lane has no other domain than the node's.
func (t *traffic) confines(lane steer.Lane, node *snapshot.Node) bool {
	labels := map[string]string{}
	for _, r := range lane {
		if r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1 {
			labels[r.Key] = r.Values[0]
		}
	}
	only, named := t.Key.Value(labels)
	domain, _ := t.Key.Value(node.Labels)
	return named && len(labels) == len(lane) && only == domain
}

func (t *traffic) inAny(node *snapshot.Node) bool {
	for _, lane := range t.distinct {
		if lane.Admits(node.Labels) {
			return true
		}
	}
	return false
}

func (t *traffic) overlaps(lane steer.Lane) bool {
	for name, other := range t.distinct {
		if name != lane.String() && lane.Overlaps(other) {
			return true
		}
	}
	return false
}

// outsideFullLanes keeps the nodes on which a pod's successor would need no pin, and cause none, if there are any.
func outsideFullLanes(state *fit.State, nodes []*snapshot.Node, pod *snapshot.Pod, measured []*rules.Compliance) []*snapshot.Node {
	for _, s := range measured {
		if s.Source != rules.SpreadAnnotation {
			continue
		}
		t := newTraffic(state, s, lists.Without(pod.Workload.Replicas(), func(other *snapshot.Pod) bool { return other == pod }))
		maps.DeleteFunc(t.distinct, func(_ string, lane steer.Lane) bool {
			return lists.Count(t.pods, func(pod *snapshot.Pod) bool { return lane.Admits(pod.Node.Labels) }) < s.Cap()
		})
		if outside := lists.Without(nodes, t.inAny); len(outside) > 0 {
			nodes = outside
		}
	}
	return nodes
}

// lead has a placeholder prefer the lane that a pod's successor will get.
func lead(c *diagnose.Cluster, placeholder *corev1.Pod, pod, successor *snapshot.Pod, placement *v1alpha1.Placement) {
	w := pod.Workload
	asked := c.PolicyOf(w)
	if !asked.Diverse() || !placement.MayLaunch {
		return
	}
	var siblings []steer.Sibling
	for _, other := range w.Replicas() {
		if other != pod && other.Node != nil {
			siblings = append(siblings, steer.Sibling{Node: other.Node.Labels, Lane: steer.LaneOf(other.Pod), Surveyed: true})
		}
	}
	request := steer.LaneRequest{Pod: successor, Policy: asked, Replicas: w.Desired(), Placement: placement}
	request.Lead(placeholder, request.Survey(c.Now), siblings)
}

package steer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/rules"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// Lane is a node's labels, cut down to those that a workload's annotations read. Each new pod of an annotated workload
// is given one to prefer. That sends most pods to the right place the first time, and Karpenter's consolidation leaves a pod in
// the domain that it prefers. A soft spread over instance types would make Karpenter buy a node of a different type for every pod.
type Lane = map[string]string

// LaneRequest is one pod at admission.
type LaneRequest struct {
	Pod      *snapshot.Pod
	Policy   policy.WorkloadPolicy
	Replicas int
	Selector *metav1.LabelSelector
	// Placement is that of an open step which waits for this pod, or nil.
	Placement *v1alpha1.Placement
}

// OpenLanes lists the lanes that a pod could take, the best first: where its workload runs, then where there is
// room, then what can be launched. It only reads the state.
func OpenLanes(state *fit.State, r LaneRequest) []Lane {
	keys := r.keys()
	if len(keys) == 0 {
		return nil
	}
	check := state.Check(r.Pod)
	const rules = fit.Cordon | fit.Taint | fit.NodeAffinity | fit.Volume
	var used, roomy []*snapshot.Node
	if w := state.Snapshot.Workload(r.Pod.Workload.Reference); w != nil {
		for _, pod := range w.Replicas() {
			if pod.Node != nil {
				used = append(used, pod.Node)
			}
		}
	}
	// Any other lane would draw the pod away from the node that its step was planned for.
	if planned := check.Passing(r.planned(state.Snapshot), rules); len(planned) > 0 {
		return r.lanesOf(state, planned)
	}
	roomy = check.Passing(state.Snapshot.Nodes, rules|fit.Room)
	offers := lists.Filter(check.Passing(check.Offers(keys...), rules|fit.Room), state.MayLaunch)
	// A lane's type should take its share of the replicas on one node, where one is large enough.
	share := r.Pod.Requests.CPU * int64(r.Replicas) / int64(max(r.wanted(topology.InstanceType, 0), 2))
	slices.SortStableFunc(offers, func(a, b *snapshot.Node) int {
		return cmp.Or(cmp.Compare(max(0, share-state.Free(a).CPU), max(0, share-state.Free(b).CPU)), cmp.Compare(a.Offer.Capacity.CPU, b.Offer.Capacity.CPU),
			cmp.Compare(a.Offer.Capacity.Memory, b.Offer.Capacity.Memory))
	})
	return r.lanesOf(state, slices.Concat(check.Passing(used, rules), roomy, offers))
}

// planned lists the nodes within the placement that the simulation chose, or on which a placeholder keeps a place.
func (r LaneRequest) planned(s *snapshot.Snapshot) []*snapshot.Node {
	if r.Placement == nil {
		return nil
	}
	var nodes []*snapshot.Node
	for _, pod := range s.Pods {
		if pod.Labels[marks.PlaceholderFor] != "" {
			nodes = append(nodes, pod.Node)
		}
	}
	return lists.Filter(append(nodes, s.Node(r.Placement.ExpectedNode)), func(node *snapshot.Node) bool {
		return node != nil && fit.Usable(node) && Allows(r.Placement, node.Node)
	})
}

// lanesOf gives the lanes of the nodes that the pod may use, each once.
func (r LaneRequest) lanesOf(state *fit.State, nodes []*snapshot.Node) []Lane {
	keys := r.keys()
	var columns []*fit.Column
	for _, key := range keys {
		for _, label := range key.Labels() {
			columns = append(columns, state.Column(topology.Key(label)))
		}
	}
	var open []Lane
	var id []byte
	seen := map[string]bool{}
	for _, node := range nodes {
		id = id[:0]
		for _, column := range columns {
			value, _ := column.Value(node)
			id = append(append(id, value...), ',')
		}
		if !seen[string(id)] && !snapshot.IsUnknown(string(id)) && fit.Usable(node) && (r.Placement == nil || Allows(r.Placement, node.Node)) {
			seen[string(id)], open = true, append(open, laneOf(node.Labels, keys))
		}
	}
	return open
}

func laneOf(labels map[string]string, keys []topology.Key) Lane {
	lane := Lane{}
	for _, key := range keys {
		for _, label := range key.Labels() {
			if value, ok := labels[label]; ok {
				lane[label] = value
			}
		}
	}
	return lane
}

// keys are those that a lane can express, which is all but the node.
func (r LaneRequest) keys() []topology.Key {
	var keys []topology.Key
	for _, spread := range r.Policy.Spread {
		if spread.Key != topology.Node && r.Replicas > 1 {
			keys = append(keys, spread.Key)
		}
	}
	if r.Policy.MinOnDemand.Amount > 0 {
		keys = append(keys, topology.CapacityType)
	}
	return keys
}

// wanted gives how many domains of a key the annotation asks for, where so many are open.
func (r LaneRequest) wanted(key topology.Key, open int) int {
	i := slices.IndexFunc(r.Policy.Spread, func(spread policy.Spread) bool { return spread.Key == key })
	if i < 0 {
		return 0
	}
	return min(r.Replicas, r.Policy.Spread[i].Domains(open))
}

// AssignLane gives the pod its preferences, and gives the lane that it got, or nil. Taken are
// the labels of the nodes that its siblings run on, or else the lanes that they were given.
func AssignLane(r LaneRequest, open, taken []Lane, requestID string) Lane {
	pod := r.Pod.Pod
	r.capPerNode()
	lane, requirements := r.choose(open, taken)
	if len(requirements) == 0 {
		return nil
	}
	PreferFirst(pod, requirements)
	marks.Annotate(pod, marks.Lane, requestID)
	return lane
}

func (r LaneRequest) choose(open, taken []Lane) (Lane, []corev1.NodeSelectorRequirement) {
	if len(open) == 0 {
		return nil, nil
	}
	onDemand := lists.Without(taken, func(lane Lane) bool { return len(lane) == 0 || topology.IsSpot(lane) })
	needsOnDemand := len(onDemand) < r.Policy.MinOnDemand.Of(r.Replicas)
	var tallies []*tally
	var keys []topology.Key
	for _, spread := range r.Policy.Spread {
		if spread.Key != topology.Node && r.Replicas > 1 {
			tallies, keys = append(tallies, r.tally(spread.Key, open, taken)), append(keys, spread.Key)
		}
	}
	cost := func(lane Lane) (sum int) {
		if needsOnDemand && topology.IsSpot(lane) {
			sum += r.Replicas * len(tallies) * 4
			sum++
		}
		for _, t := range tallies {
			sum += t.cost(lane)
		}
		return sum
	}
	if !needsOnDemand {
		open = r.withinCap(open, taken, keys, tallies)
	}
	best := slices.MinFunc(open, func(a, b Lane) int { return cost(a) - cost(b) })
	if needsOnDemand && !topology.IsSpot(best) {
		keys = append(keys, topology.CapacityType)
	}
	lane := laneOf(best, keys)
	var requirements []corev1.NodeSelectorRequirement
	for _, t := range tallies {
		// Where too few values are known, an autoscaler is asked for any other. The API server refuses a pod whose list is empty.
		label := t.key.Labels()[0]
		if known := valuesOf(label, open); t.exhausted(best) && label != topology.CapacityType.Labels()[0] && len(known) > 0 {
			delete(lane, label)
			requirements = append(requirements, corev1.NodeSelectorRequirement{Key: label, Operator: corev1.NodeSelectorOpNotIn, Values: known})
		}
	}
	for _, label := range slices.Sorted(maps.Keys(lane)) {
		requirements = append(requirements, corev1.NodeSelectorRequirement{Key: label, Operator: corev1.NodeSelectorOpIn, Values: []string{lane[label]}})
	}
	return lane, requirements
}

// withinCap keeps several keys from multiplying, since each combination of domains takes a node of its own.
// Once as many are in use as one key may have, it leaves only those, unless none of them would meet every key.
func (r LaneRequest) withinCap(open, taken []Lane, keys []topology.Key, tallies []*tally) []Lane {
	if len(keys) < 2 {
		return open
	}
	combination := func(lane Lane) string { return fmt.Sprint(laneOf(lane, keys)) }
	used := map[string]bool{}
	for _, lane := range taken {
		if len(lane) > 0 {
			used[combination(lane)] = true
		}
	}
	if len(used) < r.Policy.Spread[0].Most {
		return open
	}
	again := lists.Filter(open, func(lane Lane) bool {
		return !slices.ContainsFunc(tallies, func(t *tally) bool { return !t.hasRoom(lane) }) && used[combination(lane)]
	})
	if len(again) == 0 {
		return open
	}
	return again
}

func valuesOf(label string, lanes []Lane) []string {
	values := map[string]bool{}
	for _, lane := range lanes {
		if value, ok := lane[label]; ok {
			values[value] = true
		}
	}
	return slices.Sorted(maps.Keys(values))
}

// tally is how the siblings stand over one key.
type tally struct {
	key              topology.Key
	counts           map[string]int
	wanted, replicas int
	// known is how many values the open lanes have.
	known int
	// steered is set where an open step has settled which values are right.
	steered bool
}

func (r LaneRequest) tally(key topology.Key, open, taken []Lane) *tally {
	t := &tally{key: key, counts: map[string]int{}, replicas: r.Replicas, steered: r.Placement != nil}
	values := map[string]bool{}
	for _, lane := range open {
		if value, ok := key.Value(lane); ok {
			values[value] = true
		}
	}
	for _, lane := range taken {
		if value, ok := key.Value(lane); ok && len(lane) > 0 {
			t.counts[value]++
		}
	}
	t.known, t.wanted = len(values), r.wanted(key, len(values))
	return t
}

// cost is lowest for a new value while more are wanted, and after that for the emptiest of those in use.
func (t *tally) cost(lane Lane) int {
	value, ok := t.key.Value(lane)
	switch count := t.counts[value]; {
	case !ok:
		return 2 * t.replicas
	case t.key == topology.SpotPool && value == topology.OnDemand:
		// It would do, but nobody asked to pay for it.
		return t.replicas
	case count == 0 && len(t.counts) >= t.wanted:
		return t.replicas
	default:
		return count
	}
}

// hasRoom reports whether all wanted values are in use, and the lane's may take another replica.
func (t *tally) hasRoom(lane Lane) bool {
	value, _ := t.key.Value(lane)
	domains := min(t.wanted, t.known)
	return len(t.counts) >= domains && t.counts[value] < rules.Cap(t.replicas, domains)
}

// exhausted reports whether the lane's value has had its share, and no other is known.
func (t *tally) exhausted(lane Lane) bool {
	value, ok := t.key.Value(lane)
	return ok && !t.steered && t.known < t.wanted && t.counts[value]*t.wanted >= t.replicas
}

// capPerNode adds a soft spread by node. Karpenter takes the emptiest node as having none, so to it the skew is the most replicas on a node.
func (r LaneRequest) capPerNode() {
	pod, wanted := r.Pod.Pod, r.wanted(topology.Node, 0)
	if wanted < 2 || slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return c.TopologyKey == corev1.LabelHostname && !fit.IsHard(&c)
	}) {
		return
	}
	constraint := corev1.TopologySpreadConstraint{
		TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: r.Selector.DeepCopy(),
		MaxSkew: int32(rules.NodeSkew(r.Replicas, wanted)), //nolint:gosec // a count of replicas
	}
	if hash := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]; hash != "" {
		metav1.AddLabelToSelector(constraint.LabelSelector, appsv1.DefaultDeploymentUniqueLabelKey, hash)
	}
	pod.Spec.TopologySpreadConstraints = append(pod.Spec.TopologySpreadConstraints, constraint)
	marks.Annotate(pod, marks.Adjusted, "true")
}

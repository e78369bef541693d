package steer

import (
	"cmp"
	"slices"
	"strings"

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

// LaneRequest is one pod at admission.
type LaneRequest struct {
	Pod      *snapshot.Pod
	Policy   policy.WorkloadPolicy
	Replicas int
	Selector *metav1.LabelSelector
	// Placement and ReservedNode are those of an open step which waits for this pod.
	Placement    *v1alpha1.Placement
	ReservedNode string
	// Surplus is set for a pod of a rollout that no Ready replica waits for.
	Surplus bool
}

// Sibling is another pod of the same revision.
type Sibling struct {
	// Labels are its own, and Node has those of its node, or is nil.
	Labels, Node map[string]string
	Lane         Lane
	// Surveyed is set where the places' room already counts it.
	Surveyed bool
}

// spreads are those that a lane can express, which is all but the node's.
func (r LaneRequest) spreads() []policy.Spread {
	return lists.Filter(r.Policy.Spread, func(spread policy.Spread) bool { return spread.Key != topology.Node && r.Replicas > 1 })
}

func (r LaneRequest) keys() []topology.Key {
	keys := lists.Map(r.spreads(), func(spread policy.Spread) topology.Key { return spread.Key })
	if r.Policy.MinOnDemand.Amount > 0 {
		keys = append(keys, topology.CapacityType)
	}
	return keys
}

// Assign gives the pod its lane and its other terms.
func (r LaneRequest) Assign(places Places, siblings []Sibling, requestID string) {
	if r.capPerNode(places, siblings); marks.IsGuarded(r.Pod) {
		marks.Annotate(r.Pod, marks.Lane, requestID)
	}
	c := r.choose(places, siblings)
	if c == nil {
		return
	}
	if lane := c.lane(); len(lane) > 0 {
		lane.prefer(r.Pod.Pod, c.best.preferred)
		marks.Annotate(r.Pod, marks.Lane, requestID)
	}
	for i, a := range c.axes {
		// Kept from the other lanes' nodes, a pod must have one of its own.
		if lane := a.laneAt(c.best); len(lane) > 0 && r.Surplus && (c.best.room > 0 || c.best.launchable) {
			// Karpenter would demand the term's label of a node for the pod's whole life.
			if key := a.topologyKey(c.best, lane); key != "" && !places.lacking.Has(key) {
				r.guard(i+1, key, guardValue(lane))
			}
		}
	}
}

// Lead has a placeholder prefer the lane that the pod will get, so that the node which it brings is in that lane.
func (r LaneRequest) Lead(placeholder *corev1.Pod, places Places, siblings []Sibling) {
	if c := r.choose(places, siblings); c != nil && len(c.lane()) > 0 {
		c.lane().prefer(placeholder, false)
	}
}

// choice is where one pod is to go.
type choice struct {
	axes          []*axis
	needsOnDemand bool
	// combinations holds the lanes that siblings are in under all keys together. Each takes a node of its own, so there are at most so many.
	combinations map[string]bool
	most         int

	places []*place
	best   *place
}

func (r LaneRequest) choose(places Places, siblings []Sibling) *choice {
	c := &choice{places: places.takeRoom(siblings), combinations: map[string]bool{}}
	for _, spread := range r.spreads() {
		c.axes, c.most = append(c.axes, newAxis(spread, r.Replicas, c.places, siblings)), spread.Most
	}
	onDemand := lists.Count(siblings, func(s Sibling) bool {
		if lane := s.Lane.Under(topology.CapacityType); s.Node == nil {
			return len(lane) > 0 && !slices.ContainsFunc(lane, asksForSpot)
		}
		return !topology.IsSpot(s.Node)
	})
	c.needsOnDemand = onDemand < r.Policy.MinOnDemand.Of(r.Replicas)
	for _, s := range siblings {
		c.combinations[c.combination(func(a *axis) Lane { return s.Lane.Under(a.unit) })] = true
	}
	// Any other lane would draw the pod away from the node that its step was planned for.
	open := lists.Filter(c.places, func(p *place) bool { return p.planned })
	if len(open) == 0 {
		open = lists.Filter(c.places, func(p *place) bool { return p.allowed })
	}
	if len(open) == 0 || len(r.keys()) == 0 {
		return nil
	}
	costs := map[*place][]int{}
	for _, p := range open {
		costs[p] = c.cost(p, r.Surplus)
	}
	c.best = slices.MinFunc(open, func(a, b *place) int { return slices.Compare(costs[a], costs[b]) })
	return c
}

func asksForSpot(r corev1.NodeSelectorRequirement) bool {
	return (r.Operator == corev1.NodeSelectorOpIn) == slices.ContainsFunc(r.Values, func(value string) bool { return strings.EqualFold(value, topology.Spot) })
}

func (c *choice) combination(laneUnder func(*axis) Lane) string {
	return strings.Join(lists.Map(c.axes, func(a *axis) string { return laneUnder(a).String() }), "; ")
}

// cost ranks a place, by what matters most first. A pod that only prefers its lane lands where there is room, so that comes before an even spread.
func (c *choice) cost(p *place, guarded bool) []int {
	broken, crowd := 0, 0
	for _, a := range c.axes {
		breaks, joined := a.cost(p)
		broken, crowd = broken+count(breaks), crowd+joined
	}
	another := len(c.axes) > 1 && len(c.combinations) >= c.most && !c.combinations[c.combination(func(a *axis) Lane {
		return cmp.Or(a.trackOf(p), &track{}).lane
	})]
	return []int{
		count(c.needsOnDemand && topology.IsSpot(p.labels)), broken, count(another), count(p.room == 0 && !p.launchable),
		count(!p.preferred), count(p.room == 0 && (!guarded || crowd > 0)), crowd,
	}
}

func count(one bool) int { return lists.FalseFirst(one, false) }

func (c *choice) lane() (lane Lane) {
	for _, a := range c.axes {
		lane = append(lane, a.laneAt(c.best)...)
	}
	if c.needsOnDemand && !topology.IsSpot(c.best.labels) && len(lane.Under(topology.CapacityType)) == 0 {
		lane = append(lane, exactLane(topology.CapacityType, c.best, c.places)...)
	}
	return lane
}

// defaultZoneSkew is that of the scheduler's own spread over zones.
const defaultZoneSkew = 5

// capPerNode adds a soft spread by node. Karpenter takes the emptiest node as having none, so to it the skew is the most replicas on a node.
func (r LaneRequest) capPerNode(places Places, siblings []Sibling) {
	spread := lists.Find(r.Policy.Spread, func(spread policy.Spread) bool { return spread.Key == topology.Node })
	spec, wanted := &r.Pod.Spec, min(r.Replicas, spread.Domains(0))
	if spread.Key == "" || wanted < 2 {
		return
	}
	if r.Surplus && (places.roomyNodes >= wanted || slices.ContainsFunc(places.all, func(p *place) bool { return p.launchable })) {
		r.guard(0, corev1.LabelHostname, emptiestGuard(siblings, wanted))
	}
	if slices.ContainsFunc(spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return c.TopologyKey == corev1.LabelHostname && !fit.IsHard(&c)
	}) {
		return
	}
	soft := func(key string, skew int) corev1.TopologySpreadConstraint {
		return corev1.TopologySpreadConstraint{
			TopologyKey: key, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: r.revision(), MaxSkew: int32(skew), //nolint:gosec // a count of replicas
		}
	}
	added := []corev1.TopologySpreadConstraint{soft(corev1.LabelHostname, rules.NodeSkew(r.Replicas, wanted))}
	// Any constraint turns the scheduler's defaults off, so its lean towards other zones is written out. The skew is too wide for Karpenter to buy a node for it.
	if len(spec.TopologySpreadConstraints) == 0 && places.zoned && !slices.Contains(r.keys(), topology.Zone) {
		added = append(added, soft(corev1.LabelTopologyZone, max(defaultZoneSkew, r.Replicas)))
	}
	spec.TopologySpreadConstraints = append(spec.TopologySpreadConstraints, added...)
	marks.Annotate(r.Pod, marks.Adjusted, "true")
}

// revision selects the pod's siblings.
func (r LaneRequest) revision() *metav1.LabelSelector {
	selector := r.Selector.DeepCopy()
	if hash := r.Pod.Hash(); hash != "" {
		metav1.AddLabelToSelector(selector, appsv1.DefaultDeploymentUniqueLabelKey, hash)
	}
	return selector
}

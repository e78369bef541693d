package steer

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/rules"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// axis is the lanes of one key of an annotation, and how the siblings stand in them.
type axis struct {
	key topology.Key
	// unit is what is dealt out: for instance types, whole families where there are enough of them.
	unit topology.Key
	// places are those that have a domain under the key, and open is set where there may be units that are not known.
	places []*place
	open   bool

	wanted, most, cap int
	// left counts the replicas that are yet to come, after this one.
	left   int
	tracks []*track
}

// track is one lane and the siblings in it.
type track struct {
	lane  Lane
	count int
}

func newAxis(spread policy.Spread, replicas int, places []*place, siblings []Sibling) *axis {
	a := &axis{key: spread.Key, unit: spread.Key, most: spread.Most, left: max(0, replicas-len(siblings)-1)}
	a.places = lists.Filter(places, func(p *place) bool {
		// On demand would do for a spot pool, but nobody asked to pay for it.
		domain, ok := a.key.Value(p.labels)
		return ok && a.key.IsDomain(domain) && (a.key != topology.SpotPool || domain != topology.OnDemand)
	})
	a.wanted = min(replicas, spread.Domains(len(a.units(a.key))))
	if a.key == topology.SpotPool {
		// Each on-demand replica is a pool of its own.
		spot := lists.Filter(siblings, func(s Sibling) bool { return s.Node == nil || topology.IsSpot(s.Node) })
		a.wanted, siblings = max(1, a.wanted-len(siblings)+len(spot)), spot
	}
	a.chooseUnit()
	if !a.open {
		a.wanted = min(a.wanted, len(a.units(a.unit)))
	}
	a.cap = rules.Cap(replicas, a.wanted)
	a.count(siblings)
	return a
}

// chooseUnit takes the coarsest that there are enough of.
func (a *axis) chooseUnit() {
	unknown := func(key topology.Key) bool {
		return slices.ContainsFunc(a.places, func(p *place) bool { value, _ := key.Value(p.labels); return snapshot.IsUnknown(value) })
	}
	if a.key == topology.InstanceType || a.key == topology.SpotPool {
		labelled := slices.ContainsFunc(a.places, func(p *place) bool { return p.familyLabel != "" })
		switch {
		case labelled && len(a.units(topology.InstanceFamily)) >= a.wanted:
			a.unit = topology.InstanceFamily
		case len(a.units(topology.InstanceType)) >= a.wanted || unknown(topology.InstanceType):
			a.unit = topology.InstanceType
		}
	}
	a.open = a.dealt() && unknown(a.unit)
}

// dealt is false where a unit takes several labels to name, so that a lane can have only one.
func (a *axis) dealt() bool { return a.unit != topology.SpotPool && a.unit != topology.CapacityType }

// units lists the known values of a key among the places, in their order.
func (a *axis) units(key topology.Key) (units []string) {
	for _, p := range a.places {
		if value, _ := key.Value(p.labels); !snapshot.IsUnknown(value) && !slices.Contains(units, value) {
			units = append(units, value)
		}
	}
	return units
}

func (a *axis) unitOf(p *place) string {
	value, _ := a.unit.Value(p.labels)
	return value
}

// count puts each sibling into the lane where it stands, or is to. One that stands in none has its unit as a lane.
func (a *axis) count(siblings []Sibling) {
	add := func(lane Lane) *track {
		t := lists.Find(a.tracks, func(t *track) bool { return t.lane.String() == lane.String() })
		if t == nil {
			t = &track{lane: lane}
			a.tracks = append(a.tracks, t)
		}
		return t
	}
	var astray []map[string]string
	for _, sibling := range siblings {
		switch lane := sibling.Lane.Under(a.unit); {
		case len(lane) > 0 && (sibling.Node == nil || lane.Admits(sibling.Node)):
			add(lane).count++
		case sibling.Node != nil:
			astray = append(astray, sibling.Node)
		}
	}
	for _, labels := range astray {
		p := &place{labels: labels}
		if i := slices.IndexFunc(a.places, func(other *place) bool { return other.familyLabel != "" }); i >= 0 {
			p.familyLabel = a.places[i].familyLabel
		}
		if t := a.trackOf(p); t != nil {
			t.count++
		} else if domain, ok := a.key.Value(labels); ok && a.key.IsDomain(domain) {
			add(a.laneFor(p, []string{a.unitOf(p)})).count++
		}
	}
}

func (a *axis) trackOf(p *place) *track {
	return lists.Find(a.tracks, func(t *track) bool { return t.lane.Admits(p.labels) })
}

// cost says whether a pod in a place would leave the key unmet, and how many siblings it would join.
func (a *axis) cost(p *place) (breaks bool, crowd int) {
	if !slices.Contains(a.places, p) {
		return true, 2 * a.cap
	}
	switch t := a.trackOf(p); {
	case t != nil:
		return t.count >= a.cap || a.left < a.wanted-len(a.tracks), t.count
	case len(a.tracks) < a.wanted:
		return false, 0
	default:
		return len(a.tracks) >= a.most, a.cap
	}
}

// laneAt gives the lane of a pod that is to go to a place: its siblings' there, or a new one.
func (a *axis) laneAt(p *place) Lane {
	if !slices.Contains(a.places, p) {
		return nil
	}
	if t := a.trackOf(p); t != nil {
		return t.lane
	}
	lanesLeft := max(1, a.wanted-len(a.tracks))
	if unknown := snapshot.IsUnknown(a.unitOf(p)); unknown || a.open && lanesLeft == 1 {
		if rest := a.rest(); unknown || len(rest) > 0 {
			return rest
		}
	}
	return a.laneFor(p, a.deal(a.unitOf(p), lanesLeft))
}

// deal gives a new lane its share of the units that no lane has, beside its first. Of those with room it takes no more
// than its pods could use, since a pod lands where there is room, and the next lane's would then stand outside their own.
func (a *axis) deal(first string, lanesLeft int) []string {
	if !a.dealt() {
		return []string{first}
	}
	taken, room := map[string]bool{first: true}, map[string]int{}
	for _, p := range a.places {
		taken[a.unitOf(p)] = taken[a.unitOf(p)] || a.trackOf(p) != nil
		room[a.unitOf(p)] += p.room
	}
	free := lists.Without(a.units(a.unit), func(unit string) bool { return taken[unit] })
	units, held, roomy, bare := []string{first}, room[first], 0, 0
	for _, unit := range free {
		if room[unit] > 0 {
			if roomy++; lanesLeft == 1 || roomy%lanesLeft == 0 && held < a.cap {
				units, held = append(units, unit), held+room[unit]
			}
		} else if bare++; bare%lanesLeft == 0 {
			units = append(units, unit)
		}
	}
	return units
}

// laneFor names some units by the labels that the first one's place has.
func (a *axis) laneFor(p *place, units []string) (lane Lane) {
	switch {
	case !a.dealt():
		return exactLane(a.unit, p, a.places)
	case a.unit != topology.InstanceFamily:
		return Lane{in(string(a.unit), slices.Sorted(slices.Values(units))...)}
	case p.familyLabel != "":
		return Lane{in(p.familyLabel, slices.Sorted(slices.Values(units))...)}
	}
	types := map[string]bool{p.labels[corev1.LabelInstanceTypeStable]: true}
	for _, other := range a.places {
		if slices.Contains(units, a.unitOf(other)) {
			types[other.labels[corev1.LabelInstanceTypeStable]] = true
		}
	}
	return Lane{in(corev1.LabelInstanceTypeStable, slices.Sorted(maps.Keys(types))...)}
}

// exactLane is the one domain of a place. Some clouds label only spot nodes, so an on-demand one may be known only by what it is not.
func exactLane(key topology.Key, p *place, all []*place) (lane Lane) {
	for _, label := range key.Labels() {
		if value, ok := p.labels[label]; ok && !snapshot.IsUnknown(value) {
			lane = append(lane, in(label, value))
		}
	}
	if spot := lists.Find(all, func(other *place) bool { return topology.IsSpot(other.labels) }); len(lane) == 0 && spot != nil && spot != p {
		lane = exactLane(topology.CapacityType, spot, nil)
		for i := range lane {
			lane[i].Operator = corev1.NodeSelectorOpNotIn
		}
	}
	return lane
}

// rest is the lane of all that no other has, known or not.
func (a *axis) rest() (lane Lane) {
	taken := map[string][]string{}
	for _, t := range a.tracks {
		for _, r := range t.lane {
			if r.Operator == corev1.NodeSelectorOpIn {
				taken[r.Key] = append(taken[r.Key], r.Values...)
			}
		}
	}
	if zone := string(topology.Zone); taken[zone] != nil {
		taken[zone] = append(taken[zone], topology.NoZone)
	}
	for _, label := range slices.Sorted(maps.Keys(taken)) {
		lane = append(lane, corev1.NodeSelectorRequirement{Key: label, Operator: corev1.NodeSelectorOpNotIn, Values: slices.Compact(slices.Sorted(slices.Values(taken[label])))})
	}
	return lane
}

// topologyKey gives the label by which an anti-affinity can keep a lane's pods from the others', or is empty.
func (a *axis) topologyKey(p *place, lane Lane) string {
	switch {
	case a.key == topology.InstanceFamily:
		return cmp.Or(p.familyLabel, corev1.LabelInstanceTypeStable)
	case a.unit == topology.InstanceFamily:
		return corev1.LabelInstanceTypeStable
	case a.dealt() || len(lane) == 1:
		return lane[0].Key
	default:
		return ""
	}
}

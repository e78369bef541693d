package steer

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/scheduling"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// place is the nodes that agree in every label which a workload's annotations read.
type place struct {
	labels map[string]string
	// familyLabel is set where its nodes have one.
	familyLabel string
	// room is how many more of the pods its running nodes take.
	room int
	// launchable is set where an autoscaler would bring such a node, used where a replica runs, and preferred where the owner's own preference holds.
	launchable, used, preferred bool
	// allowed is false outside the placement of an open step, and planned is set on the node that such a step is for.
	allowed, planned bool
	offer            *snapshot.Offer
}

// Places are where a pod could go, the likeliest first: room where its workload runs, other room, and the cheapest that can be launched.
type Places struct {
	all []*place
	// roomyNodes counts the nodes that take one more, and zoned is set where all that the pod could use have a zone.
	roomyNodes int
	zoned      bool
	// lacking has the labels that a node which Karpenter could launch for the pod would not have.
	lacking sets.Set[string]
}

// Survey finds the places for a pod. It only reads the state.
func (r LaneRequest) Survey(state *fit.State) Places {
	const reach = fit.Cordon | fit.Taint | fit.NodeAffinity | fit.Volume
	s := &surveyor{LaneRequest: r, byID: map[string]*place{}, owners: r.ownersPreference()}
	labels := slices.Concat(lists.Map(r.keys(), topology.Key.Labels)...)
	s.columns = lists.Map(labels, func(label string) *fit.Column { return state.Column(topology.Key(label)) })
	places, check, zones := Places{zoned: true, lacking: sets.New[string]()}, state.Check(r.Pod), state.Column(topology.Zone)
	for _, node := range check.Passing(state.Snapshot.Nodes, reach) {
		if !fit.Usable(node) {
			continue
		}
		_, zoned := zones.Value(node)
		p := s.placeOf(node)
		if places.zoned = places.zoned && zoned; (p.room < r.Replicas || places.roomyNodes < r.Replicas) && check.Passes(node, fit.Every&^fit.Spread&^reach) {
			p.room, places.roomyNodes = p.room+r.Pod.Requests.TimesIn(state.Free(node), r.Replicas), places.roomyNodes+1
		}
	}
	if w := state.Snapshot.Workload(r.Pod.Workload.Reference); w != nil {
		s.note(lists.Map(w.Replicas(), func(pod *snapshot.Pod) *snapshot.Node { return pod.Node }), func(p *place) { p.used = true })
	}
	s.note(r.planned(state.Snapshot), func(p *place) { p.planned = true })
	offers := check.Offers(r.keys()...)
	if preference := snapshot.HeaviestPreference(&r.Pod.Spec).Preference; len(preference.MatchExpressions) > 0 {
		// Offers differ only in what a pod requires.
		offers = append(offers, state.Check(r.Pod.Variant(func(pod *corev1.Pod) { Narrow(&pod.Spec, preference) })).Offers(r.keys()...)...)
	}
	for _, node := range check.Passing(offers, reach|fit.Room) {
		for _, label := range labels {
			if _, has := node.Labels[label]; !has && node.Pool.Autoscaler == snapshot.Karpenter {
				places.lacking.Insert(label)
			}
		}
		if state.MayLaunch(node) && node.Pool.Failing == "" {
			p := s.placeOf(node)
			if p.launchable = true; p.offer == nil || scheduling.Cheaper(node.Offer, p.offer) < 0 {
				p.offer = node.Offer
			}
		}
	}
	places.all = slices.SortedStableFunc(slices.Values(s.all), likelier)
	return places
}

func likelier(a, b *place) int {
	if order := cmp.Or(trueFirst(a.room > 0, b.room > 0), trueFirst(a.preferred, b.preferred)); order != 0 || a.room > 0 {
		return cmp.Or(order, trueFirst(a.used, b.used), b.room-a.room)
	}
	if !a.launchable || !b.launchable {
		return cmp.Or(trueFirst(a.launchable, b.launchable), trueFirst(a.used, b.used))
	}
	return cmp.Or(trueFirst(a.offer.Certainty != snapshot.Assumed, b.offer.Certainty != snapshot.Assumed), scheduling.Cheaper(a.offer, b.offer))
}

func trueFirst(a, b bool) int { return lists.FalseFirst(b, a) }

type surveyor struct {
	LaneRequest
	columns []*fit.Column
	owners  func(*corev1.Node) bool
	all     []*place
	byID    map[string]*place
	id      []byte
}

func (s *surveyor) identify(node *snapshot.Node) {
	s.id = s.id[:0]
	for _, column := range s.columns {
		value, _ := column.Value(node)
		s.id = append(append(s.id, value...), ',')
	}
}

func (s *surveyor) placeOf(node *snapshot.Node) *place {
	s.identify(node)
	p := s.byID[string(s.id)]
	if p == nil {
		p = &place{labels: node.Labels}
		if node.Pool != nil && node.Labels[node.Pool.FamilyLabel] != "" {
			p.familyLabel = node.Pool.FamilyLabel
		}
		s.byID[string(s.id)], s.all = p, append(s.all, p)
	}
	p.preferred = p.preferred || s.owners(node.Node)
	p.allowed = p.allowed || s.Placement == nil || Allows(s.Placement, node.Node)
	return p
}

// note marks the places of those of the nodes that the pod could use.
func (s *surveyor) note(nodes []*snapshot.Node, mark func(*place)) {
	for _, node := range nodes {
		if node == nil {
			continue
		}
		if s.identify(node); s.byID[string(s.id)] != nil {
			mark(s.byID[string(s.id)])
		}
	}
}

// planned lists the nodes within the placement that the simulation chose, or on which a placeholder keeps a place.
func (r LaneRequest) planned(s *snapshot.Snapshot) []*snapshot.Node {
	if r.Placement == nil {
		return nil
	}
	nodes := []*snapshot.Node{s.Node(r.Placement.ExpectedNode), s.Node(r.ReservedNode)}
	for _, pod := range s.Pods {
		if pod.Labels[marks.PlaceholderFor] != "" {
			nodes = append(nodes, pod.Node)
		}
	}
	return lists.Filter(nodes, func(node *snapshot.Node) bool {
		return node != nil && fit.Usable(node) && Allows(r.Placement, node.Node)
	})
}

func (r LaneRequest) ownersPreference() func(*corev1.Node) bool {
	return matcher(corev1.NodeSelectorTerm{MatchExpressions: snapshot.HeaviestPreference(&r.Pod.Spec).Preference.MatchExpressions})
}

// takeRoom gives the places without the room that some siblings are about to take, or have taken since the survey's snapshot.
func (p Places) takeRoom(siblings []Sibling) []*place {
	all := lists.Map(p.all, func(one *place) *place { return new(*one) })
	for _, sibling := range siblings {
		if sibling.Surveyed {
			continue
		}
		roomy := lists.Filter(all, func(one *place) bool { return one.room > 0 })
		inLane := lists.Find(roomy, func(one *place) bool { return sibling.Lane.Admits(one.labels) })
		if taken := cmp.Or(inLane, lists.Find(roomy, func(*place) bool { return true })); taken != nil {
			taken.room--
		}
	}
	return all
}

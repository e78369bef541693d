package karpenter

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/providers/instancetype"
)

// catalogue is what one NodePool may launch, as far as that can be told.
type catalogue struct {
	*class
	nodePool     *karpv1.NodePool
	requirements scheduling.Requirements
	// allowed gives its types, and whether it may launch others that are not known.
	allowed func() (shapes []*shape, open bool)
}

func newCatalogue(pool *karpv1.NodePool, class *class) *catalogue {
	own := map[string]string{karpv1.NodePoolLabelKey: pool.Name, karpv1.NodeRegisteredLabelKey: "true", karpv1.NodeInitializedLabelKey: "true"}
	if class.ref.Group != "" {
		own[class.ref.Group+"/"+strings.ToLower(class.ref.Kind)] = class.ref.Name
	}
	requirements := scheduling.NewNodeSelectorRequirementsWithMinValues(pool.Spec.Template.Spec.Requirements...)
	requirements.Add(scheduling.NewLabelRequirements(pool.Spec.Template.Labels).Values()...)
	requirements.Add(scheduling.NewLabelRequirements(own).Values()...)
	c := &catalogue{class: class, nodePool: pool, requirements: requirements}
	c.allowed = sync.OnceValues(c.types)
	return c
}

// Offers implements snapshot.Catalogue.
func (c *catalogue) Offers(request snapshot.NodeRequest) []snapshot.Offer {
	keys := c.requirements.Keys().Insert(slices.Collect(maps.Keys(request.Labels))...).Insert(request.DaemonLabels...).
		Insert(corev1.LabelInstanceTypeStable, corev1.LabelArchStable, corev1.LabelOSStable, corev1.LabelTopologyZone, karpv1.CapacityTypeLabelKey)
	if c.familyLabel != "" {
		keys.Insert(c.familyLabel)
	}
	for _, key := range keys.UnsortedList() {
		keys.Insert(canonical(key))
	}
	request.Labels = c.normalized(request.Labels)
	v := &variation{catalogue: c, request: request, keys: sets.List(keys)}
	var offers []snapshot.Offer
	withheld := v.belowMinValues()
	for _, s := range v.shapes() {
		for _, labels := range v.variants(s) {
			offer := c.offer(s, labels, request)
			offer.Withheld = withheld
			offers = append(offers, offer)
		}
	}
	return offers
}

func (c *catalogue) offer(s *shape, labels map[string]string, request snapshot.NodeRequest) snapshot.Offer {
	offer := snapshot.Offer{Labels: labels, Capacity: s.capacity, Allocatable: c.room(s, request.Requests), Certainty: s.certainty, Basis: c.basis(s), ListPrice: s.Price}
	if s.certainty == snapshot.Assumed {
		assumed := c.assume(s, request.Requests)
		offer.Capacity, offer.Allocatable = assumed.Capacity(), instancetype.WithEnoughDisk(assumed.Roomiest(), request.Requests)
	}
	if !c.knowsZone(labels[corev1.LabelTopologyZone]) {
		offer.Certainty = snapshot.Assumed
	}
	return offer
}

// room gives a type's allocatable, with as much disk as is asked for where the class does not tell.
func (c *class) room(s *shape, requests snapshot.Resources) snapshot.Resources {
	if c.read && s.labels == nil || s.certainty == snapshot.Seen {
		return s.allocatable
	}
	return instancetype.WithEnoughDisk(s.allocatable, requests)
}

// Domains implements snapshot.Catalogue.
func (c *catalogue) Domains(key string) (values []string, more bool) {
	key = canonical(key)
	values, closed := c.listed(key)
	switch {
	case closed:
		// Karpenter counts what a pool lists, whether it can be had or not.
	case key == corev1.LabelTopologyZone:
		values, more = c.zones()
	case key == corev1.LabelInstanceTypeStable:
		// A pool that is limited by family or size still counts every type that the cloud has.
		values, more = slices.Sorted(maps.Keys(c.known.shapes)), true
	case key == karpv1.CapacityTypeLabelKey:
		values = []string{karpv1.CapacityTypeOnDemand, karpv1.CapacityTypeSpot}
	}
	return lists.Filter(values, c.requirements.Get(key).Has), more
}

// listed gives a requirement's values, if it names all of them.
func (c *catalogue) listed(key string) (values []string, closed bool) {
	requirement, required := c.requirements[key]
	if !required || requirement.Operator() != corev1.NodeSelectorOpIn {
		return nil, false
	}
	return slices.Sorted(slices.Values(requirement.Values())), true
}

// keyOf gives the pool's key for a trait such as instance-family, under whichever provider's prefix.
func (c *catalogue) keyOf(trait string) string {
	key := lists.Find(sets.List(c.requirements.Keys()), func(key string) bool { return traitOf(key) == trait })
	return cmp.Or(key, "none/"+trait)
}

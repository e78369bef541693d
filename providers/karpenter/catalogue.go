package karpenter

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// usualZones is how many zones a region is taken to have when fewer have been seen.
const usualZones = 3

// catalogue is what one NodePool may launch, as far as that can be told.
type catalogue struct {
	nodePool     *karpv1.NodePool
	requirements scheduling.Requirements
	known        *knowledge
}

func newCatalogue(pool *karpv1.NodePool, known *knowledge) *catalogue {
	requirements := scheduling.NewNodeSelectorRequirementsWithMinValues(pool.Spec.Template.Spec.Requirements...)
	requirements.Add(scheduling.NewLabelRequirements(pool.Spec.Template.Labels).Values()...)
	requirements.Add(scheduling.NewLabelRequirements(map[string]string{
		karpv1.NodePoolLabelKey: pool.Name, karpv1.NodeRegisteredLabelKey: "true", karpv1.NodeInitializedLabelKey: "true",
	}).Values()...)
	return &catalogue{nodePool: pool, requirements: requirements, known: known}
}

// Offers implements snapshot.Catalogue.
func (c *catalogue) Offers(request snapshot.NodeRequest) []snapshot.Offer {
	keys := c.requirements.Keys().Insert(slices.Collect(maps.Keys(request.Labels))...).
		Insert(corev1.LabelArchStable, corev1.LabelOSStable, corev1.LabelTopologyZone, karpv1.CapacityTypeLabelKey)
	request.Labels = normalized(request.Labels)
	names, open := c.types(request.Labels[corev1.LabelInstanceTypeStable])
	if open {
		names = append(names, snapshot.Unknown+"type-"+strconv.Itoa(request.Serial))
	}
	var offers []snapshot.Offer
	for _, name := range names {
		s := c.known.shapeOf(name)
		if snapshot.IsUnknown(name) {
			s.labels[corev1.LabelInstanceTypeStable] = c.unknownName(request.Serial)
		}
		if len(c.refusing(s)) > 0 {
			continue
		}
		for _, labels := range c.variants(s, sets.List(keys), request) {
			offers = append(offers, c.offer(s, labels, request))
		}
	}
	return offers
}

func (c *catalogue) offer(s shape, labels map[string]string, request snapshot.NodeRequest) snapshot.Offer {
	offer := snapshot.Offer{Labels: labels, Capacity: s.capacity, Allocatable: s.allocatable, Certainty: s.certainty}
	switch s.certainty {
	case snapshot.Estimated:
		offer.Capacity, offer.Allocatable = s.estimate.Capacity(), s.estimate.Allocatable(request.Requests)
	case snapshot.Assumed:
		offer.Capacity, offer.Allocatable = c.assume(labels[corev1.LabelInstanceTypeStable], request.Requests)
	case snapshot.Seen:
	}
	if snapshot.IsUnknown(labels[corev1.LabelTopologyZone]) && c.known.zones.Len() > 0 {
		offer.Certainty = snapshot.Assumed
	}
	return offer
}

// Domains implements snapshot.Catalogue.
func (c *catalogue) Domains(key string) (values []string, more bool) {
	if listed, closed := c.listed(canonical(key)); closed {
		return listed, false
	}
	switch canonical(key) {
	case corev1.LabelTopologyZone:
		values, more = sets.List(c.known.zones), c.known.zones.Len() < usualZones
	case corev1.LabelInstanceTypeStable:
		// A pool that is limited by family or size still counts every type that the cloud has.
		values, more = slices.Sorted(maps.Keys(c.known.shapes)), true
	case karpv1.CapacityTypeLabelKey:
		values = []string{karpv1.CapacityTypeOnDemand, karpv1.CapacityTypeSpot}
	}
	return lists.Filter(values, func(value string) bool { return c.requirements.Get(canonical(key)).Has(value) }), more
}

// listed gives a requirement's values, if it names all of them.
func (c *catalogue) listed(key string) (values []string, closed bool) {
	requirement := c.requirements.Get(key)
	if requirement.Operator() != corev1.NodeSelectorOpIn {
		return nil, false
	}
	return slices.Sorted(slices.Values(requirement.Values())), true
}

// keyOf gives the pool's key for a trait such as instance-family, under whichever provider's prefix.
func (c *catalogue) keyOf(trait string) string {
	key := lists.Find(sets.List(c.requirements.Keys()), func(key string) bool { return strings.HasSuffix(key, "/"+trait) })
	return cmp.Or(key, "none/"+trait)
}

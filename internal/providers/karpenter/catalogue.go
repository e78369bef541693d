package karpenter

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/elbowroom/elbowroom/internal/providers/instancetype"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

const (
	// usualZones is how many zones a region is taken to have when fewer have been seen.
	usualZones = 3
	// mostVariants bounds the offers of one type for a pod that names very many label values.
	mostVariants = 256
)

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
func (c *catalogue) Offers(wish snapshot.Wish) []snapshot.Offer {
	keys := c.requirements.Keys().Insert(slices.Collect(maps.Keys(wish.Labels))...).
		Insert(corev1.LabelArchStable, corev1.LabelOSStable, corev1.LabelTopologyZone, karpv1.CapacityTypeLabelKey)
	wish.Labels = normalized(wish.Labels)
	names, open := c.types(wish.Labels[corev1.LabelInstanceTypeStable])
	if open {
		names = append(names, snapshot.Unknown+"type-"+strconv.Itoa(wish.Serial))
	}
	var offers []snapshot.Offer
	for _, name := range names {
		s := c.known.shapeOf(name)
		if snapshot.IsUnknown(name) {
			s.labels[corev1.LabelInstanceTypeStable] = c.unknownName(wish.Serial)
		}
		if !c.allows(s) {
			continue
		}
		for _, labels := range c.variants(s, sets.List(keys), wish) {
			offers = append(offers, c.offer(s, labels, wish))
		}
	}
	return offers
}

// unknownName keeps an unknown type in the pool's family, where the pool has only one.
func (c *catalogue) unknownName(serial int) string {
	if families, closed := c.listed(c.keyOf("instance-family")); closed && len(families) == 1 {
		return families[0] + "." + snapshot.Unknown + strconv.Itoa(serial)
	}
	return snapshot.Unknown + strconv.Itoa(serial) + ".type"
}

// types lists the types worth trying, and says whether the pool may launch others.
func (c *catalogue) types(named []string) (names []string, open bool) {
	for _, key := range []string{corev1.LabelInstanceTypeStable, c.keyOf("sku-name")} {
		if listed, closed := c.listed(key); closed {
			return listed, false
		}
	}
	all := sets.New(named...).Insert(slices.Collect(maps.Keys(c.known.shapes))...)
	families, fewFamilies := c.listed(c.keyOf("instance-family"))
	sizes, fewSizes := c.listed(c.keyOf("instance-size"))
	if cpus, fewCPUs := c.listed(c.keyOf("instance-cpu")); fewCPUs && !fewSizes {
		sizes, fewSizes = sizesWith(cpus), true
	}
	open = !fewFamilies || !fewSizes
	if !fewSizes {
		sizes = []string{"large", "xlarge", "2xlarge", "4xlarge"}
	}
	for _, family := range families {
		for _, size := range sizes {
			if _, real := instancetype.Parse(family + "." + size); real {
				all.Insert(family + "." + size)
			} else {
				open = true
			}
		}
	}
	return sets.List(all), open
}

func sizesWith(cpus []string) []string {
	var sizes []string
	for _, text := range cpus {
		if n, _ := strconv.Atoi(text); n > 4 {
			sizes = append(sizes, strconv.Itoa(n/4)+"xlarge")
		} else if size, ok := map[int]string{1: "medium", 2: "large", 4: "xlarge"}[n]; ok {
			sizes = append(sizes, size)
		}
	}
	return sizes
}

// allows reports whether a type meets the pool's requirements, as far as it is known.
func (c *catalogue) allows(s shape) bool {
	return len(c.refusing(s)) == 0
}

// refusing lists the keys of the requirements that keep a type out of the pool.
func (c *catalogue) refusing(s shape) []string {
	var keys []string
	for key, requirement := range c.requirements {
		if !followsType(key) {
			continue
		}
		value, known := s.label(key)
		lacks := !known && s.certainty == snapshot.Seen && c.known.keys[key] != nil || !known && s.certainty != snapshot.Assumed && namesDevice(key)
		if known && !requirement.Has(value) || lacks && needsValue(requirement) {
			keys = append(keys, key)
		}
	}
	return keys
}

func namesDevice(key string) bool {
	return strings.Contains(key, "-gpu-") || strings.Contains(key, "-accelerator-")
}

func needsValue(r *scheduling.Requirement) bool {
	return r.Operator() == corev1.NodeSelectorOpIn || r.Operator() == corev1.NodeSelectorOpExists
}

// variants gives a node's labels for each combination of the values that matter.
func (c *catalogue) variants(s shape, keys []string, wish snapshot.Wish) []map[string]string {
	variants := []map[string]string{maps.Clone(s.labels)}
	for _, key := range keys {
		if _, fixed := s.labels[key]; fixed || isZoneAlias(key) || karpv1.NormalizedLabels[key] != "" {
			continue
		}
		named, matters := wish.Labels[key]
		values := c.values(s, key, named)
		if len(values) > 1 && (!matters || len(variants)*len(values) > mostVariants) {
			values = values[:1]
		}
		var next []map[string]string
		for _, labels := range variants {
			for _, value := range values {
				variant := maps.Clone(labels)
				variant[key] = value
				next = append(next, variant)
			}
		}
		if next != nil {
			variants = next
		}
	}
	for _, labels := range variants {
		for _, key := range keys {
			if value, ok := labels[canonical(key)]; ok {
				labels[key] = value
			}
		}
	}
	return variants
}

// values lists what a node of the type could have for a label, the likeliest first.
func (c *catalogue) values(s shape, key string, named []string) []string {
	if value, ok := s.label(key); ok {
		return []string{value}
	}
	if followsType(key) && s.certainty != snapshot.Assumed && (s.certainty == snapshot.Seen || namesDevice(key)) {
		return nil
	}
	if !cloudSets(key) && !c.requirements.Has(key) {
		return nil
	}
	requirement := c.requirements.Get(key)
	values, closed := c.listed(key)
	switch {
	case key == karpv1.CapacityTypeLabelKey:
		// Karpenter takes spot where it may.
		values = []string{karpv1.CapacityTypeSpot, karpv1.CapacityTypeOnDemand}
		if closed && requirement.Has(karpv1.CapacityTypeReserved) {
			values = append(values, karpv1.CapacityTypeReserved)
		}
	case closed:
	case key == corev1.LabelTopologyZone:
		values = sets.List(c.known.zones)
		if len(values) < usualZones {
			values = append(values, snapshot.Unknown+"zone")
			values = append(values, sets.List(sets.New(named...).Difference(c.known.zones))...)
		}
	case key == corev1.LabelOSStable:
		values = append([]string{"linux"}, named...)
	case key == corev1.LabelArchStable:
		values = []string{"amd64", "arm64"}
	default:
		values = sets.List(sets.New(named...).Union(c.known.keys[key]).Insert(snapshot.Unknown + "value"))
	}
	return slices.DeleteFunc(slices.Compact(values), func(value string) bool { return !requirement.Has(value) })
}

func (c *catalogue) offer(s shape, labels map[string]string, wish snapshot.Wish) snapshot.Offer {
	offer := snapshot.Offer{Labels: labels, Capacity: s.capacity, Allocatable: s.allocatable, Certainty: s.certainty}
	switch s.certainty {
	case snapshot.Estimated:
		offer.Capacity, offer.Allocatable = s.estimate.Capacity(), s.estimate.Allocatable(wish.Requests)
	case snapshot.Assumed:
		offer.Capacity, offer.Allocatable = instancetype.Assume(wish.Requests, c.mostCPUs(), instancetype.MostMemory)
	case snapshot.Seen:
	}
	if snapshot.IsUnknown(labels[corev1.LabelTopologyZone]) && c.known.zones.Len() > 0 {
		offer.Certainty = snapshot.Assumed
	}
	return offer
}

// mostCPUs gives the largest machine that the pool's requirements on size allow.
func (c *catalogue) mostCPUs() int64 {
	most := instancetype.MostCPUs
	if sizes, closed := c.listed(c.keyOf("instance-size")); closed {
		cpus := make([]int64, len(sizes))
		for i, size := range sizes {
			cpus[i] = instancetype.AWSCPUs(size)
		}
		if slices.Min(cpus) > 0 {
			most = slices.Max(cpus)
		}
	}
	for _, trait := range []string{"instance-cpu", "sku-cpu"} {
		requirement := c.requirements.Get(c.keyOf(trait))
		for most > 1 && !requirement.Has(strconv.FormatInt(most, 10)) {
			most--
		}
	}
	return most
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
	return slices.DeleteFunc(values, func(value string) bool { return !c.requirements.Get(canonical(key)).Has(value) }), more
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
	for _, key := range sets.List(c.requirements.Keys()) {
		if strings.HasSuffix(key, "/"+trait) {
			return key
		}
	}
	return "none/" + trait
}

func canonical(key string) string {
	if isZoneAlias(key) {
		return corev1.LabelTopologyZone
	}
	if normal := karpv1.NormalizedLabels[key]; normal != "" {
		return normal
	}
	return key
}

func normalized(labels map[string][]string) map[string][]string {
	normal := make(map[string][]string, len(labels))
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		normal[canonical(key)] = append(normal[canonical(key)], labels[key]...)
	}
	return normal
}

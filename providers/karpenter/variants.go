package karpenter

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// mostVariants bounds the offers of one type for a pod that names very many label values.
const mostVariants = 256

// variants gives a node's labels for each combination of the values that matter.
func (c *catalogue) variants(s shape, keys []string, request snapshot.NodeRequest) []map[string]string {
	variants := []map[string]string{maps.Clone(s.labels)}
	for _, key := range keys {
		if _, fixed := s.labels[key]; fixed || topology.IsZoneAlias(key) || karpv1.NormalizedLabels[key] != "" {
			continue
		}
		named, matters := request.Labels[key]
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
	return lists.Filter(slices.Compact(values), requirement.Has)
}

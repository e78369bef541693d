package karpenter

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

const (
	// mostVariants bounds the offers of one type for a pod that names very many label values.
	mostVariants = 256
	// absent stands for a label that a node does not have. No label has this value.
	absent = " "
)

// variation works out the offers for one request.
type variation struct {
	*catalogue
	request snapshot.NodeRequest
	// keys are all the labels that an offer is to have, if a node would.
	keys []string
}

// variants gives a node's labels for each combination of the values that matter.
func (v *variation) variants(s *shape) []map[string]string {
	first := make(map[string]string, len(v.keys)+len(s.labels)+1)
	maps.Copy(first, s.labels)
	variants := []map[string]string{first}
	for _, key := range v.keys {
		if _, derived := v.derived(key); derived {
			continue
		}
		named, matters := v.request.Labels[key]
		values := v.values(s, key, named)
		if len(values) > 1 && (!matters || len(variants)*len(values) > mostVariants) {
			values = values[:1]
		}
		variants = multiply(variants, key, values)
	}
	return slices.DeleteFunc(variants, func(labels map[string]string) bool { return !v.derive(labels) })
}

// multiply gives each of the variants with each of the values. The first of them is the variant itself.
func multiply(variants []map[string]string, key string, values []string) []map[string]string {
	var next []map[string]string
	for _, labels := range variants {
		for i, value := range values {
			if i > 0 {
				labels = maps.Clone(labels)
			}
			if labels[key] = value; value == absent {
				delete(labels, key)
			}
			next = append(next, labels)
		}
	}
	return next
}

// derive adds the labels that follow from others, and reports whether the pool allows them.
func (v *variation) derive(labels map[string]string) bool {
	for _, key := range v.keys {
		d, derived := v.derived(key)
		value, ok := labels[d.from]
		if !derived || !ok {
			continue
		}
		if d.value != nil {
			value = d.value(value)
		}
		if labels[key] = value; v.requirements.Has(key) && !v.requirements.Get(key).Has(value) {
			return false
		}
	}
	return true
}

// values lists what a node of the type could have for a label, the likeliest first. With none, the pool has no such node.
func (c *catalogue) values(s *shape, key string, named []string) []string {
	requirement, required := c.requirements[key]
	if c.followsType(key) {
		if value, ok := s.label(key); ok {
			return []string{value}
		} else if c.lacks(s, key) {
			return []string{absent}
		}
	} else if !required && !c.sets(key) {
		return []string{absent}
	}
	values, closed := c.listed(key)
	always := true
	switch {
	case key == karpv1.CapacityTypeLabelKey:
		// Karpenter takes spot where it may.
		values = []string{karpv1.CapacityTypeSpot, karpv1.CapacityTypeOnDemand}
		if closed {
			values = append(values, karpv1.CapacityTypeReserved)
		}
	case key == corev1.LabelTopologyZone:
		values = c.zonesFor(s, named)
	case key == corev1.LabelOSStable && (c.read || c.cloud == azure):
		values = []string{c.os}
	case closed:
	case key == corev1.LabelOSStable:
		values = append([]string{c.os}, named...)
	case key == corev1.LabelArchStable:
		values = []string{"amd64", "arm64"}
	case key == corev1.LabelTopologyRegion && c.known.region != "":
		values = []string{c.known.region}
	default:
		values, always = append(sets.List(sets.New(named...).Union(c.known.keys[key])), snapshot.Unknown+"value"), false
	}
	if values = slices.Compact(values); required {
		values = lists.Filter(values, requirement.Has)
	}
	if !always && (len(values) == 0 || !required || !needsValue(requirement)) {
		// A label that has never been seen is more likely missing than unknown.
		values = slices.Insert(values, max(0, len(values)-1), absent)
	}
	return values
}

package karpenter

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/elbowroom/elbowroom/internal/words"
)

// belowMinValues says how the types that are left for a pod fall short of the pool's minValues, or is empty.
// Only labels that follow from a type can: of the others, Karpenter counts all values that a type is sold with.
func (v *variation) belowMinValues() string {
	if v.request.Admits == nil || v.known.relaxes || !v.requirements.HasMinValues() {
		return ""
	}
	shapes, open := v.allowed()
	if open && v.serves(v.standIn()) {
		return ""
	}
	if open {
		shapes = slices.Concat(shapes, v.shapes())
	}
	for _, key := range slices.Sorted(slices.Values(v.typeKeys())) {
		least, values := ptr.Deref(v.requirements[key].MinValues, 0), sets.New[string]()
		for _, s := range shapes {
			if value, _ := s.label(key); values.Len() < least && !values.Has(value) && v.serves(s) {
				values.Insert(value)
			}
		}
		if values.Len() < least {
			return fmt.Sprintf("it leaves the pool %s of %s, and minValues demands %d", words.Count(values.Len(), "value"), key, least)
		}
	}
	return ""
}

// serves reports whether the pod selects a node of a type, and has room on it beside the DaemonSets.
func (v *variation) serves(s *shape) bool {
	return slices.ContainsFunc(v.variants(s), func(labels map[string]string) bool {
		return v.request.Admits(labels) && v.request.Requests.Plus(v.request.Daemons(labels)).FitsIn(v.offer(s, labels, v.request).Allocatable)
	})
}

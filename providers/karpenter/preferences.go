package karpenter

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// ignoresPreferences reports whether Karpenter's own Deployment tells it to. One that a cloud runs cannot be told so.
func ignoresPreferences(objects *snapshot.Objects) bool {
	for _, deployment := range objects.Deployments {
		if deployment.Annotations[snapshot.AnnotationIgnoresPreferences] != "" {
			return true
		}
	}
	return false
}

// heeds reports whether a preference leaves the pool as many values as its minValues demand. Karpenter drops one that does not.
func (c *catalogue) heeds(preference []corev1.NodeSelectorRequirement) bool {
	if !c.requirements.HasMinValues() {
		return true
	}
	preferred := scheduling.NewNodeSelectorRequirements(preference...)
	shapes, open := c.allowed()
	shapes = slices.DeleteFunc(slices.Clone(shapes), func(s *shape) bool {
		return slices.ContainsFunc(preferred.Keys().UnsortedList(), func(key string) bool {
			value, known := s.label(key)
			return c.followsType(key) && known && !preferred[key].Has(value)
		})
	})
	// A preference that only rules values out leaves an open pool all those that are not known.
	if open && !slices.ContainsFunc(preferred.Values(), needsValue) {
		return true
	}
	for key, requirement := range c.requirements {
		if requirement.MinValues == nil {
			continue
		}
		values := sets.New[string]()
		for _, s := range shapes {
			values.Insert(slices.DeleteFunc(c.values(s, key, nil), func(value string) bool { return value == absent || !preferred.Get(key).Has(value) })...)
		}
		if values.Len() < *requirement.MinValues {
			return false
		}
	}
	return true
}

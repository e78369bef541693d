package karpenter

import (
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/providers/instancetype"
)

// types lists those that the pool allows, and says whether it may launch others.
func (c *catalogue) types() (shapes []*shape, open bool) {
	keys := c.typeKeys()
	refused := func(s *shape) bool { return s == nil || len(c.refusing(s, keys)) > 0 }
	for _, key := range []string{corev1.LabelInstanceTypeStable, c.keyOf("sku-name")} {
		if listed, closed := c.listed(key); closed {
			return slices.DeleteFunc(lists.Map(listed, c.shapeOf), refused), false
		}
	}
	families, fewFamilies := c.listed(c.keyOf("instance-family"))
	newer := slices.ContainsFunc(families, func(family string) bool { return !instancetype.EC2().HasFamily(family) })
	names := slices.Sorted(maps.Keys(c.known.shapes))
	if c.isListed() {
		shapes = slices.Clone(c.onSale())
		names = slices.DeleteFunc(names, func(name string) bool {
			return slices.ContainsFunc(shapes, func(s *shape) bool { return s.Name == name })
		})
		shapes = slices.DeleteFunc(append(shapes, lists.Map(names, c.shapeOf)...), refused)
		// A pool that allows none of the catalogue's may be for a later generation.
		_, asked := c.sold("")
		return shapes, !asked && (newer || len(shapes) == 0)
	}
	if fewFamilies {
		// Karpenter's KWOK provider uses EC2's names.
		for _, t := range instancetype.EC2().Types {
			if c.known.shapes[t.Name] == nil && slices.Contains(families, t.Traits["instance-family"]) {
				names = append(names, t.Name)
			}
		}
	}
	return slices.DeleteFunc(lists.Map(names, c.shapeOf), refused), !fewFamilies || newer
}

// shapes gives the types to offer: those of the pool that are worth trying, those that the pod names, and a stand-in for the rest.
func (v *variation) shapes() []*shape {
	all, open := v.allowed()
	shapes, keys := v.shortlist(all), v.typeKeys()
	for _, name := range v.request.Labels[corev1.LabelInstanceTypeStable] {
		if s := v.shapeOf(name); s != nil && len(v.refusing(s, keys)) == 0 && !slices.ContainsFunc(shapes, func(s *shape) bool { return s.Name == name }) {
			shapes = append(shapes, s)
		}
	}
	if open {
		shapes = append(shapes, v.standIn())
	}
	return shapes
}

func (v *variation) standIn() *shape {
	return &shape{Type: &instancetype.Type{Name: v.unknownName(v.request.Serial)}, certainty: snapshot.Assumed}
}

// unknownName keeps an unknown type in the pool's family, where the pool has only one.
func (c *catalogue) unknownName(serial int) string {
	if families, closed := c.listed(c.keyOf("instance-family")); closed && len(families) == 1 {
		return families[0] + "." + snapshot.Unknown + strconv.Itoa(serial)
	}
	return snapshot.Unknown + strconv.Itoa(serial) + ".type"
}

// typeKeys lists the pool's requirements that pick its types.
func (c *catalogue) typeKeys() []string {
	return lists.Filter(c.requirements.Keys().UnsortedList(), c.followsType)
}

// refusing lists those of the keys whose requirements keep a type out of the pool, as far as it is known.
func (c *catalogue) refusing(s *shape, keys []string) (refusing []string) {
	for _, key := range keys {
		requirement := c.requirements[key]
		if value, known := s.label(key); known && !requirement.Has(value) || !known && needsValue(requirement) && c.lacks(s, key) {
			refusing = append(refusing, key)
		}
	}
	return refusing
}

func needsValue(r *scheduling.Requirement) bool {
	return r.Operator() == corev1.NodeSelectorOpIn || r.Operator() == corev1.NodeSelectorOpExists
}

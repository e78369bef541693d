package karpenter

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/providers/instancetype"
)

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
			if _, known := instancetype.Parse(family + "." + size); known {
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

// refusing lists the keys of the requirements that keep a type out of the pool, as far as it is known.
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

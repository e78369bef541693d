package karpenter

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// manyTypes is how many are offered to a pod whose rules tell types apart. A pool with no more than that offers all.
const manyTypes = 32

// shortlist cuts the hundreds of types of an open pool down to those that can change an answer. It sorts them into
// kinds, which agree in every label that the pod or a DaemonSet reads, and keeps a few of each, and all that were seen.
func (v *variation) shortlist(all []*shape) []*shape {
	if len(all) <= manyTypes {
		return slices.Clone(all)
	}
	keys := lists.Filter(v.keys, func(key string) bool {
		_, read := v.request.Labels[key]
		return key != corev1.LabelInstanceTypeStable && v.followsType(key) && (read || key == corev1.LabelArchStable || slices.Contains(v.request.DaemonLabels, key))
	})
	kinds, kept := map[string][]*shape{}, map[*shape]bool{}
	var id []byte
	for _, s := range all {
		id = id[:0]
		for _, key := range keys {
			value, _ := s.label(key)
			id = append(append(id, value...), ',')
		}
		if _, zonal := v.request.Labels[corev1.LabelTopologyZone]; zonal {
			id = append(id, strings.Join(v.soldIn(s.Name), ",")...)
		}
		if kept[s] = s.certainty == snapshot.Seen || s.certainty == snapshot.Assumed; !slices.Contains(v.request.AvoidedTypes, s.Name) {
			kinds[string(id)] = append(kinds[string(id)], s)
		}
	}
	for _, kind := range kinds {
		slices.SortStableFunc(kind, cheaper)
		for _, s := range v.pick(kind) {
			kept[s] = true
		}
	}
	return lists.Filter(all, func(s *shape) bool { return kept[s] })
}

// pick gives the cheapest type that fits in each class of size, and more where the pod's rules want different ones.
// If none fits, it gives those that come nearest.
func (v *variation) pick(kind []*shape) (picked []*shape) {
	needs := v.request.Requests
	if variants := v.variants(kind[0]); v.request.Daemons != nil && len(variants) > 0 {
		needs = needs.Plus(v.request.Daemons(variants[0]))
	}
	if !v.read {
		needs = needs.With(corev1.ResourceEphemeralStorage, 0)
	}
	fitting := lists.Filter(kind, func(s *shape) bool { return needs.FitsIn(s.allocatable) })
	if len(fitting) == 0 {
		return nearest(kind, needs)
	}
	sizes := map[int]bool{}
	for _, s := range fitting {
		if size := bits.Len64(uint64(s.CPUs)); !sizes[size] { //nolint:gosec // a count of vCPUs
			sizes[size], picked = true, append(picked, s)
		}
	}
	// A pool's limit may leave room for nothing larger.
	picked = append(picked, slices.MinFunc(fitting, func(a, b *shape) int { return cmp.Compare(a.CPUs, b.CPUs) }),
		slices.MinFunc(fitting, func(a, b *shape) int { return cmp.Compare(a.Memory, b.Memory) }))
	if _, matters := v.request.Labels[corev1.LabelInstanceTypeStable]; matters {
		picked = append(picked, varied(fitting, manyTypes+v.request.Serial)...)
	}
	return picked
}

// varied gives so many types: the cheapest of each family, and then the next cheapest.
func varied(cheapestFirst []*shape, count int) []*shape {
	var firsts, others []*shape
	families := map[string]bool{}
	for _, s := range cheapestFirst {
		if family := topology.Family(s.Name); families[family] {
			others = append(others, s)
		} else if families[family], firsts = true, append(firsts, s); len(firsts) == count {
			break
		}
	}
	return append(firsts, others[:min(len(others), count-len(firsts))]...)
}

// nearest gives the type that lacks the least, and the one with the most of each resource.
func nearest(kind []*shape, needs snapshot.Resources) (picked []*shape) {
	best, least := kind[0], math.Inf(1)
	for _, s := range kind {
		if lack := needs.Shortfall(s.allocatable); lack < least {
			best, least = s, lack
		}
	}
	for name := range needs.All() {
		picked = append(picked, slices.MaxFunc(kind, func(a, b *shape) int { return cmp.Compare(a.allocatable.Get(name), b.allocatable.Get(name)) }))
	}
	return append(picked, best)
}

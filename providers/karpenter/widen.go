package karpenter

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/providers/instancetype"
)

// Widen implements snapshot.Widener. It only ever loosens a requirement that
// the pool has: that drifts no node, whereas one on a new key can drift them all.
func (c *catalogue) Widen(key, value string) (snapshot.Widener, bool) {
	wanted := map[string]string{key: value}
	if key == corev1.LabelInstanceTypeStable {
		s := c.shapeOf(value)
		if s == nil || s.certainty == snapshot.Assumed {
			return nil, false
		}
		wanted = map[string]string{}
		for _, refusing := range c.refusing(s, c.typeKeys()) {
			has, known := s.label(refusing)
			if !known || refusing == corev1.LabelArchStable {
				return nil, false
			}
			wanted[refusing] = has
		}
	}
	pool, changed := c.nodePool.DeepCopy(), false
	for _, r := range lists.Pointers(pool.Spec.Template.Spec.Requirements) {
		value, ok := wanted[canonical(r.Key)]
		switch {
		case !ok:
		case r.Operator == corev1.NodeSelectorOpIn && !slices.Contains(r.Values, value):
			r.Values, changed = append(r.Values, value), true
		case r.Operator == corev1.NodeSelectorOpNotIn && slices.Contains(r.Values, value):
			// The owner ruled this one out by name.
			return nil, false
		}
	}
	wider := newCatalogue(pool, c.class)
	for key, value := range wanted {
		changed = changed && wider.requirements.Get(key).Has(value)
	}
	return wider, changed
}

// Requirements implements snapshot.Widener.
func (c *catalogue) Requirements() []snapshot.Requirement {
	return lists.Map(c.nodePool.Spec.Template.Spec.Requirements, func(r karpv1.NodeSelectorRequirementWithMinValues) snapshot.Requirement {
		return snapshot.Requirement(r)
	})
}

// Known implements snapshot.Widener.
func (c *catalogue) Known(key string) []string {
	values, _ := newCatalogue(&karpv1.NodePool{}, c.class).Domains(key)
	if key != corev1.LabelInstanceTypeStable {
		return lists.Filter(values, topology.Key(key).IsDomain)
	}
	if c.isListed() {
		return append(values, lists.Map(c.onSale(), func(s *shape) string { return s.Name })...)
	}
	// Karpenter's KWOK provider uses EC2's names.
	own, _ := c.allowed()
	inUse := slices.AppendSeq(lists.Map(own, func(s *shape) string { return s.Name }), maps.Keys(c.seen))
	if slices.ContainsFunc(inUse, func(name string) bool { return instancetype.EC2().Get(name) != nil }) {
		return append(values, lists.Map(instancetype.EC2().Types, func(t *instancetype.Type) string { return t.Name })...)
	}
	return values
}

// OnDemandPrice implements snapshot.Widener.
func (c *catalogue) OnDemandPrice(name string) float64 {
	if c.cloud != amazon || c.known.region != instancetype.EC2().PriceRegion || instancetype.EC2().Get(name) == nil {
		return 0
	}
	return instancetype.EC2().Get(name).Price
}

// Companion implements snapshot.Widener.
func (c *catalogue) Companion(types ...string) (snapshot.Widener, bool) {
	// An empty list would mean a node without the label, so the list starts with a type that nobody sells.
	return newCatalogue(NewCompanion(c.nodePool, append([]string{"none"}, types...), nil), c.class), SourceOf(c.nodePool) == ""
}

// OwnersLimits implements snapshot.Widener.
func (c *catalogue) OwnersLimits() (corev1.ResourceList, bool) {
	pool := c.nodePool.DeepCopy()
	RestoreLimits(pool)
	return corev1.ResourceList(pool.Spec.Limits), SourceOf(pool) == ""
}

package karpenter

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// Widen implements snapshot.Widener. It only ever loosens a requirement that
// the pool has: that drifts no node, whereas one on a new key can drift them all.
func (c *catalogue) Widen(key, value string) (snapshot.Widener, bool) {
	wanted := map[string]string{key: value}
	if key == corev1.LabelInstanceTypeStable {
		s := c.known.shapeOf(value)
		if s.certainty == snapshot.Assumed {
			return nil, false
		}
		wanted = map[string]string{}
		for _, refusing := range c.refusing(s) {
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
	wider := newCatalogue(pool, c.known)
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
	open := newCatalogue(&karpv1.NodePool{}, c.known)
	values, _ := open.Domains(key)
	return values
}

// Companion implements snapshot.Widener.
func (c *catalogue) Companion() (snapshot.Widener, bool) {
	// An empty list would mean a node without the label, so the list starts with a type that nobody sells.
	return newCatalogue(NewCompanion(c.nodePool, []string{"none"}, nil), c.known), SourceOf(c.nodePool) == ""
}

// OwnersLimits implements snapshot.Widener.
func (c *catalogue) OwnersLimits() (corev1.ResourceList, bool) {
	pool := c.nodePool.DeepCopy()
	RestoreLimits(pool)
	return corev1.ResourceList(pool.Spec.Limits), SourceOf(pool) == ""
}

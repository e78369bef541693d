package fit

import (
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// labelsThatMatter gives the node labels that the pod's rules or the keys read, with the values asked for by name.
func (c *Check) labelsThatMatter(keys []topology.Key) map[string][]string {
	spec := &c.Pod.Spec
	labels := map[string][]string{}
	note := func(key string, values ...string) { labels[key] = append(labels[key], values...) }
	for key, value := range spec.NodeSelector {
		note(key, value)
	}
	terms := slices.Clone(snapshot.RequiredNodeTerms(spec))
	for _, pin := range c.volumes.pins {
		terms = append(terms, pin.Terms...)
	}
	for _, term := range terms {
		for _, r := range term.MatchExpressions {
			note(r.Key, valuesThatSatisfy(r)...)
		}
	}
	for _, constraint := range spec.TopologySpreadConstraints {
		note(constraint.TopologyKey)
	}
	for _, term := range snapshot.RequiredPodTerms(spec) {
		note(term.TopologyKey)
	}
	for _, key := range keys {
		for _, name := range key.Labels() {
			note(name)
		}
	}
	return labels
}

func valuesThatSatisfy(r corev1.NodeSelectorRequirement) []string {
	step := map[corev1.NodeSelectorOperator]int{corev1.NodeSelectorOpGt: 1, corev1.NodeSelectorOpLt: -1}[r.Operator]
	if step != 0 && len(r.Values) == 1 {
		if bound, err := strconv.Atoi(r.Values[0]); err == nil {
			return []string{strconv.Itoa(bound + step)}
		}
	}
	if r.Operator == corev1.NodeSelectorOpIn {
		return r.Values
	}
	return nil
}

// NamedLabel is a node label that a pod asks for by value.
type NamedLabel struct{ Key, Value string }

// NamedLabels lists, in order, the first value that the pod asks for under each key.
func (c *Check) NamedLabels() []NamedLabel {
	var named []NamedLabel
	labels := c.labelsThatMatter(nil)
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if len(labels[key]) > 0 {
			named = append(named, NamedLabel{key, labels[key][0]})
		}
	}
	return named
}

// avoidedTypes lists the instance types that one of the pod's terms rules out by name.
func (c *Check) avoidedTypes() (names []string) {
	for _, term := range snapshot.RequiredNodeTerms(&c.Pod.Spec) {
		for _, r := range term.MatchExpressions {
			if r.Operator == corev1.NodeSelectorOpNotIn && (r.Key == corev1.LabelInstanceTypeStable || r.Key == corev1.LabelInstanceType) {
				names = append(names, r.Values...)
			}
		}
	}
	return names
}

// selectedLabels lists the node labels that some pods select by.
func selectedLabels(checks []*Check) (keys []string) {
	for _, c := range checks {
		keys = slices.AppendSeq(keys, maps.Keys(c.Pod.Spec.NodeSelector))
		for _, term := range snapshot.RequiredNodeTerms(&c.Pod.Spec) {
			for _, r := range term.MatchExpressions {
				keys = append(keys, r.Key)
			}
		}
	}
	return keys
}

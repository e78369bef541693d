package fit

import (
	"slices"

	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// mostKinds bounds the combinations of label values that a selection remembers.
const mostKinds = 1024

// selection is a pod's nodeSelector and required node affinity. It is matched once for all nodes that agree in the labels which it reads.
type selection struct {
	// all is set where there is neither.
	all      bool
	affinity nodeaffinity.RequiredNodeAffinity
	columns  []*Column
	// verdicts has a place for each combination of their values, or is nil where nodes are matched one by one.
	verdicts []struct{ known, matches bool }
}

func (s *State) selectionOf(pod *snapshot.Pod) selection {
	a := pod.Spec.Affinity
	if len(pod.Spec.NodeSelector) == 0 && (a == nil || a.NodeAffinity == nil) {
		return selection{all: true}
	}
	result, kinds := selection{affinity: nodeaffinity.GetRequiredNodeAffinity(pod.Pod)}, 1
	reads := func(key string) {
		if column := s.Column(topology.Key(key)); kinds <= mostKinds && !slices.Contains(result.columns, column) {
			result.columns, kinds = append(result.columns, column), kinds*(len(column.domains)+1)
		}
	}
	for _, term := range snapshot.RequiredNodeTerms(&pod.Spec) {
		if len(term.MatchFields) > 0 {
			return result
		}
		for _, r := range term.MatchExpressions {
			reads(r.Key)
		}
	}
	for key := range pod.Spec.NodeSelector {
		reads(key)
	}
	if kinds <= mostKinds {
		result.verdicts = make([]struct{ known, matches bool }, kinds)
	}
	return result
}

func (s *selection) matches(node *snapshot.Node) bool {
	if s.all {
		return true
	}
	if s.verdicts == nil || node.Offer != nil {
		return s.match(node)
	}
	kind := 0
	for _, column := range s.columns {
		kind = kind*(len(column.domains)+1) + column.places[node.Index] + 1
	}
	verdict := &s.verdicts[kind]
	if !verdict.known {
		verdict.known, verdict.matches = true, s.match(node)
	}
	return verdict.matches
}

func (s *selection) match(node *snapshot.Node) bool {
	// Like the scheduler, take a term that does not parse as not matching.
	matches, _ := s.affinity.Match(node.Node)
	return matches
}

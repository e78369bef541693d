// Package rules measures how far a workload's running replicas are from where
// its own rules and annotations want them, as the fewest pods that must move.
package rules

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// Source is where a rule is written.
type Source int

// The sources of rules.
const (
	SpreadConstraint Source = iota
	AntiAffinity
	SpreadAnnotation
	MinOnDemand
)

// Rule is one demand on how replicas stand over one key.
type Rule struct {
	Source Source
	Key    topology.Key
	// Soft rules are the scheduler's preferences. Annotations are not soft.
	Soft bool
	// Constraint is set for SpreadConstraint.
	Constraint *corev1.TopologySpreadConstraint

	term   *corev1.PodAffinityTerm
	spread policy.Spread
	share  policy.Share
}

// Of lists the rules about its own replicas that a pod and its workload's annotations carry.
func Of(state *fit.State, pod *snapshot.Pod, asked policy.WorkloadPolicy) []Rule {
	var all []Rule
	for i := range pod.Spec.TopologySpreadConstraints {
		if c := &pod.Spec.TopologySpreadConstraints[i]; fit.Selects(c.LabelSelector, pod.Labels) {
			all = append(all, Rule{Source: SpreadConstraint, Key: topology.Key(c.TopologyKey), Soft: !fit.IsHard(c), Constraint: c})
		}
	}
	addTerm := func(term *corev1.PodAffinityTerm, soft bool) {
		if state.TermMatches(term, pod, pod) {
			all = append(all, Rule{Source: AntiAffinity, Key: topology.Key(term.TopologyKey), Soft: soft, term: term})
		}
	}
	if a := pod.Spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		for i := range a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			addTerm(&a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[i], false)
		}
		for i := range a.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
			addTerm(&a.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution[i].PodAffinityTerm, true)
		}
	}
	for _, spread := range asked.Spread {
		all = append(all, Rule{Source: SpreadAnnotation, Key: spread.Key, spread: spread})
	}
	if asked.MinOnDemand.Amount > 0 {
		all = append(all, Rule{Source: MinOnDemand, Key: topology.CapacityType, share: asked.MinOnDemand})
	}
	return all
}

// Annotated reports whether the rule is Elbowroom's own, which no scheduler or autoscaler knows.
func (r Rule) Annotated() bool { return r.Source == SpreadAnnotation || r.Source == MinOnDemand }

// Reason is the finding that breaking the rule gives.
func (r Rule) Reason() v1alpha1.Reason {
	if r.Source == MinOnDemand {
		return v1alpha1.ReasonSpotConcentration
	}
	return v1alpha1.ReasonReplicasClumped
}

// String names the rule in a sentence.
func (r Rule) String() string {
	switch {
	case r.Source == SpreadConstraint && r.Soft:
		return fmt.Sprintf("its soft spread by %s (maxSkew %d)", r.Key.Name(), r.Constraint.MaxSkew)
	case r.Source == SpreadConstraint:
		return fmt.Sprintf("its hard spread by %s (maxSkew %d)", r.Key.Name(), r.Constraint.MaxSkew)
	case r.Source == AntiAffinity && r.Soft:
		return "its preferred anti-affinity by " + r.Key.Name()
	case r.Source == AntiAffinity:
		return "its required anti-affinity by " + r.Key.Name()
	case r.Source == SpreadAnnotation:
		return fmt.Sprintf("%s by %s", v1alpha1.AnnotationSpread, r.Key.Name())
	default:
		return v1alpha1.AnnotationMinOnDemand
	}
}

// NeedsDistinct reports whether the rule asks for different domains, as all do but min-on-demand.
func (r Rule) NeedsDistinct() bool { return r.Source != MinOnDemand }

// Package steer adds scheduling terms to pods. The planner and the admission
// webhook both go through it, so that what is simulated is what is admitted.
package steer

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
)

// fullWeight is the most that a preference can weigh.
const fullWeight = 100

// Require confines a pod that nobody needs, such as a placeholder, to a placement.
//
// Nodes are ruled out by name where the pod is to use room that exists. Karpenter
// launches nothing for a pod that names nodes, which is then just as well. Where
// it is to launch one, the pod is repelled by a temporary label on other pods.
func Require(pod *corev1.Pod, placement *v1alpha1.Placement, id marks.ID) {
	term := nodeTerm(placement)
	if placement.MayLaunch {
		term.MatchFields = nil
	}
	if len(placement.AvoidPods) > 0 {
		anti := antiAffinity(&pod.Spec)
		anti.RequiredDuringSchedulingIgnoredDuringExecution = append(anti.RequiredDuringSchedulingIgnoredDuringExecution, avoidTerm(pod, placement, id))
	}
	Narrow(&pod.Spec, term)
	marks.Annotate(pod, marks.Adjusted, "true")
}

// Replace confines the replacement of a detached pod to a placement, for as long as that pod lives.
//
// The last alternative names the old pod's node, from which only that pod repels it. So the replacement has a place
// if the old pod dies, controller or no. Karpenter falls back on the last alternative, and reads no node names, so it
// is also free to put the pod anywhere when it later drifts or consolidates its node.
func Replace(pod *corev1.Pod, placement *v1alpha1.Placement, old types.UID) {
	term, fallback := nodeTerm(placement), placement.Fallback
	if fallback == nil {
		// An earlier release planned this move, and it is about to be called off.
		return
	}
	anti := antiAffinity(&pod.Spec)
	for _, key := range append(slices.Sorted(maps.Keys(fallback.Domains)), corev1.LabelHostname) {
		term.MatchExpressions = allow(term.MatchExpressions, key, fallback.Domains[key])
		anti.RequiredDuringSchedulingIgnoredDuringExecution = append(anti.RequiredDuringSchedulingIgnoredDuringExecution, corev1.PodAffinityTerm{
			TopologyKey: key, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{marks.Detached: string(old)}},
		})
	}
	if !isEmpty(term) {
		Narrow(&pod.Spec, term, corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{NodeName(corev1.NodeSelectorOpIn, fallback.Node)}})
	}
	marks.Annotate(pod, marks.Adjusted, "true")
}

// allow takes one value out of those that requirements rule out.
func allow(requirements []corev1.NodeSelectorRequirement, key, value string) (rest []corev1.NodeSelectorRequirement) {
	for _, r := range requirements {
		if r.Key == key {
			r.Values = lists.Without(r.Values, func(v string) bool { return v == value })
		}
		if len(r.Values) > 0 {
			rest = append(rest, r)
		}
	}
	return rest
}

// Tolerate lets a pod into the room that a repair keeps for it.
func Tolerate(spec *corev1.PodSpec, id marks.ID) {
	if !slices.Contains(spec.Tolerations, id.Toleration()) {
		spec.Tolerations = append(slices.Clip(spec.Tolerations), id.Toleration())
	}
}

// Successor gives a pod the terms of the step whose target it follows.
func Successor(pod *corev1.Pod, step *v1alpha1.StepStatus, id marks.ID) {
	// Only a surplus pod may be held to a placement: a move's replacement, or an old revision's pod in a rollout that has surged.
	switch {
	case step.Reason == v1alpha1.ReasonRolloutDeadlock:
		Require(pod, step.Placement, id)
		return
	case step.Action == v1alpha1.ActionMovePod:
		Replace(pod, step.Placement, step.Target.UID)
	default:
		Prefer(pod, step.Placement)
	}
	if step.ReservedNode != "" {
		Tolerate(&pod.Spec, id)
	}
}

// Prefer leans a pod that is needed towards a placement, and leaves it free to run anywhere it could before.
func Prefer(pod *corev1.Pod, placement *v1alpha1.Placement) {
	term := nodeTerm(placement)
	if isEmpty(term) {
		return
	}
	nodes := nodeAffinity(&pod.Spec)
	nodes.PreferredDuringSchedulingIgnoredDuringExecution = append(nodes.PreferredDuringSchedulingIgnoredDuringExecution,
		corev1.PreferredSchedulingTerm{Weight: fullWeight, Preference: term})
	marks.Annotate(pod, marks.Adjusted, "true")
}

// Allows reports whether a node is within a placement.
func Allows(placement *v1alpha1.Placement, node *corev1.Node) bool {
	return matcher(nodeTerm(placement))(node)
}

// matcher takes an empty term to match every node.
func matcher(term corev1.NodeSelectorTerm) func(*corev1.Node) bool {
	if isEmpty(term) {
		return func(*corev1.Node) bool { return true }
	}
	selector := nodeaffinity.NewLazyErrorNodeSelector(&corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}})
	return func(node *corev1.Node) bool {
		matches, _ := selector.Match(node)
		return matches
	}
}

func nodeTerm(placement *v1alpha1.Placement) corev1.NodeSelectorTerm {
	term := corev1.NodeSelectorTerm{MatchExpressions: placement.Requirements}
	for _, name := range placement.AvoidNodes {
		term.MatchFields = append(term.MatchFields, NodeName(corev1.NodeSelectorOpNotIn, name))
	}
	return term
}

// Narrow makes the pod's node affinity also require one of the given terms.
func Narrow(spec *corev1.PodSpec, alternatives ...corev1.NodeSelectorTerm) {
	if len(alternatives) == 0 || len(alternatives) == 1 && isEmpty(alternatives[0]) {
		return
	}
	nodes := nodeAffinity(spec)
	before := []corev1.NodeSelectorTerm{{}}
	if required := nodes.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		// An empty term matches no node, and adding to it would make it match some.
		before = lists.Without(required.NodeSelectorTerms, isEmpty)
		if len(before) == 0 {
			return
		}
	}
	var terms []corev1.NodeSelectorTerm
	for _, old := range before {
		for _, added := range alternatives {
			terms = append(terms, corev1.NodeSelectorTerm{
				MatchExpressions: slices.Concat(old.MatchExpressions, added.MatchExpressions),
				MatchFields:      slices.Concat(old.MatchFields, added.MatchFields),
			})
		}
	}
	nodes.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{NodeSelectorTerms: terms}
}

// NodeName is a requirement on a node's name, which takes exactly one value.
func NodeName(operator corev1.NodeSelectorOperator, name string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: operator, Values: []string{name}}
}

func isEmpty(term corev1.NodeSelectorTerm) bool {
	return len(term.MatchExpressions)+len(term.MatchFields) == 0
}

func avoidTerm(pod *corev1.Pod, placement *v1alpha1.Placement, id marks.ID) corev1.PodAffinityTerm {
	term := corev1.PodAffinityTerm{
		TopologyKey:   corev1.LabelHostname,
		LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{id.AvoidLabel(): "true"}},
	}
	// A quota can forbid terms that name namespaces, so name none unless it is needed.
	if slices.ContainsFunc(placement.AvoidPods, func(ref v1alpha1.Reference) bool { return ref.Namespace != pod.Namespace }) {
		for _, ref := range placement.AvoidPods {
			term.Namespaces = append(term.Namespaces, ref.Namespace)
		}
		slices.Sort(term.Namespaces)
		term.Namespaces = slices.Compact(term.Namespaces)
	}
	return term
}

func affinity(spec *corev1.PodSpec) *corev1.Affinity {
	if spec.Affinity == nil {
		spec.Affinity = &corev1.Affinity{}
	}
	return spec.Affinity
}

func nodeAffinity(spec *corev1.PodSpec) *corev1.NodeAffinity {
	a := affinity(spec)
	if a.NodeAffinity == nil {
		a.NodeAffinity = &corev1.NodeAffinity{}
	}
	return a.NodeAffinity
}

func antiAffinity(spec *corev1.PodSpec) *corev1.PodAntiAffinity {
	a := affinity(spec)
	if a.PodAntiAffinity == nil {
		a.PodAntiAffinity = &corev1.PodAntiAffinity{}
	}
	return a.PodAntiAffinity
}

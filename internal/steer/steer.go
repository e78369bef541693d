// Package steer adds scheduling terms to pods. The planner and the admission
// webhook both go through it, so that what is simulated is what is admitted.
package steer

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/marks"
)

// fullWeight is the most that a preference can weigh.
const fullWeight = 100

// Require confines a surplus pod to a placement.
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
	term := nodeTerm(placement)
	matches, _ := nodeaffinity.NewLazyErrorNodeSelector(&corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}}).Match(node)
	return matches || isEmpty(term)
}

// PreferFirst adds a preference ahead of those that the pod has. Karpenter heeds only the first of the heaviest.
func PreferFirst(pod *corev1.Pod, requirements []corev1.NodeSelectorRequirement) {
	nodes := nodeAffinity(&pod.Spec)
	nodes.PreferredDuringSchedulingIgnoredDuringExecution = slices.Insert(nodes.PreferredDuringSchedulingIgnoredDuringExecution, 0,
		corev1.PreferredSchedulingTerm{Weight: fullWeight, Preference: corev1.NodeSelectorTerm{MatchExpressions: requirements}})
	marks.Annotate(pod, marks.Adjusted, "true")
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
		before = slices.DeleteFunc(slices.Clone(required.NodeSelectorTerms), isEmpty)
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

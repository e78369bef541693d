package steer

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/marks"
)

// Adjust makes an adjustment to a pod, and marks it if that changed anything.
func Adjust(pod *corev1.Pod, adjustment *v1alpha1.Adjustment) {
	if AdjustSpec(&pod.Spec, adjustment) {
		marks.Annotate(pod, marks.Adjusted, "true")
	}
}

// AdjustSpec makes an adjustment to a pod's or a template's spec, and reports whether that changed it.
// A field that the owner has set is left as it is.
func AdjustSpec(spec *corev1.PodSpec, adjustment *v1alpha1.Adjustment) (changed bool) {
	for i := range spec.TopologySpreadConstraints {
		c := &spec.TopologySpreadConstraints[i]
		if slices.Contains(adjustment.SpreadPerRevision, c.TopologyKey) && c.LabelSelector != nil && !PerRevision(c) {
			c.MatchLabelKeys = append(c.MatchLabelKeys, appsv1.DefaultDeploymentUniqueLabelKey)
			changed = true
		}
		if slices.Contains(adjustment.HonorTaints, c.TopologyKey) && c.NodeTaintsPolicy == nil {
			c.NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor)
			changed = true
		}
	}
	for _, requirement := range adjustment.Requirements {
		if !requires(spec, requirement) {
			Narrow(spec, corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{requirement}})
			changed = true
		}
	}
	return changed
}

// PerRevision reports whether a constraint tells a Deployment's revisions apart.
func PerRevision(c *corev1.TopologySpreadConstraint) bool {
	return slices.Contains(c.MatchLabelKeys, appsv1.DefaultDeploymentUniqueLabelKey) ||
		Mentions(c.LabelSelector, appsv1.DefaultDeploymentUniqueLabelKey)
}

// Mentions reports whether a selector looks at a label.
func Mentions(selector *metav1.LabelSelector, key string) bool {
	if selector == nil {
		return false
	}
	_, named := selector.MatchLabels[key]
	return named || slices.ContainsFunc(selector.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool { return r.Key == key })
}

func requires(spec *corev1.PodSpec, requirement corev1.NodeSelectorRequirement) bool {
	a := spec.Affinity
	if a == nil || a.NodeAffinity == nil || a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return false
	}
	return !slices.ContainsFunc(a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		return !slices.ContainsFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool {
			return equality.Semantic.DeepEqual(r, requirement)
		})
	})
}

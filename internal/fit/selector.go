package fit

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// Selects reports whether a selector matches labels; a nil one matches nothing.
// It reads the selector as it stands: labels.Selector would validate each
// key again, which costs more than all the matching on a large cluster.
func Selects(selector *metav1.LabelSelector, labels map[string]string) bool {
	if selector == nil {
		return false
	}
	for key, want := range selector.MatchLabels {
		if value, ok := labels[key]; !ok || value != want {
			return false
		}
	}
	for _, r := range selector.MatchExpressions {
		value, has := labels[r.Key]
		if r.Operator == metav1.LabelSelectorOpIn || r.Operator == metav1.LabelSelectorOpNotIn {
			has = has && slices.Contains(r.Values, value)
		}
		if has != (r.Operator == metav1.LabelSelectorOpIn || r.Operator == metav1.LabelSelectorOpExists) {
			return false
		}
	}
	return true
}

// IsBlank reports whether a selector is missing or empty.
func IsBlank(selector *metav1.LabelSelector) bool {
	return selector == nil || len(selector.MatchLabels)+len(selector.MatchExpressions) == 0
}

// SpreadSelector gives the pods that a constraint of this pod counts, with matchLabelKeys resolved.
func SpreadSelector(constraint *corev1.TopologySpreadConstraint, pod *snapshot.Pod) *metav1.LabelSelector {
	return withKeys(constraint.LabelSelector, constraint.MatchLabelKeys, metav1.LabelSelectorOpIn, pod.Labels)
}

// TermSelector gives the labels that an affinity term of this pod selects. The API server
// resolves the keys once, when it creates a pod, and a running pod's labels may have changed since.
func TermSelector(term *corev1.PodAffinityTerm, pod *snapshot.Pod) *metav1.LabelSelector {
	if pod.UID != "" && pod.Spec.NodeName != "" {
		return term.LabelSelector
	}
	selector := withKeys(term.LabelSelector, term.MatchLabelKeys, metav1.LabelSelectorOpIn, pod.Labels)
	return withKeys(selector, term.MismatchLabelKeys, metav1.LabelSelectorOpNotIn, pod.Labels)
}

func withKeys(selector *metav1.LabelSelector, keys []string, op metav1.LabelSelectorOperator, labels map[string]string) *metav1.LabelSelector {
	if selector == nil || len(keys) == 0 {
		return selector
	}
	merged := &metav1.LabelSelector{MatchLabels: selector.MatchLabels, MatchExpressions: slices.Clone(selector.MatchExpressions)}
	for _, key := range keys {
		if value, ok := labels[key]; ok {
			merged.MatchExpressions = append(merged.MatchExpressions, metav1.LabelSelectorRequirement{Key: key, Operator: op, Values: []string{value}})
		}
	}
	return merged
}

// TermMatches reports whether an affinity term of owner is about the other pod.
func (s *State) TermMatches(term *corev1.PodAffinityTerm, owner, other *snapshot.Pod) bool {
	return s.termCovers(term, owner, other.Namespace) && Selects(TermSelector(term, owner), other.Labels)
}

func (s *State) termCovers(term *corev1.PodAffinityTerm, owner *snapshot.Pod, namespace string) bool {
	if len(term.Namespaces) == 0 && term.NamespaceSelector == nil {
		return namespace == owner.Namespace
	}
	return slices.Contains(term.Namespaces, namespace) ||
		term.NamespaceSelector != nil && Selects(term.NamespaceSelector, s.Snapshot.Namespace(namespace).Labels)
}

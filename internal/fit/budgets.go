package fit

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// budgetKey files a budget under one label that its pods have, or under none.
type budgetKey struct {
	namespace string
	label
}

func indexBudgets(all []*policyv1.PodDisruptionBudget) map[budgetKey][]*policyv1.PodDisruptionBudget {
	budgets := map[budgetKey][]*policyv1.PodDisruptionBudget{}
	for _, budget := range all {
		key := budgetKey{namespace: budget.Namespace}
		if selector := budget.Spec.Selector; selector != nil {
			for name, value := range selector.MatchLabels {
				key.label = label{name, value}
			}
		}
		budgets[key] = append(budgets[key], budget)
	}
	return budgets
}

// Budgets lists the disruption budgets that cover a pod, by name.
func (s *State) Budgets(pod *snapshot.Pod) []*policyv1.PodDisruptionBudget {
	index := s.index.budgets()
	if len(index) == 0 {
		return nil
	}
	budgets := slices.Clone(index[budgetKey{namespace: pod.Namespace}])
	for key, value := range pod.Labels {
		budgets = append(budgets, index[budgetKey{pod.Namespace, label{key, value}}]...)
	}
	return snapshot.Sorted(lists.Filter(budgets, func(b *policyv1.PodDisruptionBudget) bool { return Selects(b.Spec.Selector, pod.Labels) }))
}

// BudgetRefusal says why the Eviction API would refuse the pod, with or without a surplus replica running.
func (s *State) BudgetRefusal(pod *snapshot.Pod, surplus bool) string {
	budgets := s.Budgets(pod)
	if pod.Status.Phase == corev1.PodPending {
		return ""
	}
	if len(budgets) > 1 {
		return fmt.Sprintf("PodDisruptionBudgets %s and %s both cover it, and the Eviction API refuses such a pod", budgets[0].Name, budgets[1].Name)
	}
	for _, b := range budgets {
		met, hint := b.Status.CurrentHealthy >= b.Status.DesiredHealthy, ""
		allowed := b.Status.DisruptionsAllowed > 0 || surplus && met
		if !snapshot.IsReady(pod.Pod) {
			allowed = allowed || met && b.Status.DesiredHealthy > 0 || ptr.Deref(b.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow
			hint = "; unhealthyPodEvictionPolicy: AlwaysAllow would let a pod go that is not Ready"
		}
		if !allowed {
			return fmt.Sprintf("PodDisruptionBudget %s allows no eviction (%d healthy, %d required)%s", b.Name, b.Status.CurrentHealthy, b.Status.DesiredHealthy, hint)
		}
	}
	return ""
}

// Required gives how many healthy pods a budget asks for once the workloads that it covers have all their replicas, and how many those are.
func (s *State) Required(budget *policyv1.PodDisruptionBudget) (required, expected int) {
	counted := map[*snapshot.Workload]bool{}
	for pod := range s.Selected(budget.Spec.Selector) {
		if w := pod.Workload; pod.Namespace == budget.Namespace && !counted[w] {
			counted[w], expected = true, expected+w.Desired()
		}
	}
	// The disruption controller rounds both up. An amount that it could not read counts as none.
	if budget.Spec.MaxUnavailable != nil {
		spared, _ := intstr.GetScaledValueFromIntOrPercent(budget.Spec.MaxUnavailable, expected, true)
		return max(expected-spared, 0), expected
	}
	required, _ = intstr.GetScaledValueFromIntOrPercent(budget.Spec.MinAvailable, expected, true)
	return required, expected
}

// NeverAllows reports whether a budget refuses every eviction, however healthy its pods are.
func (s *State) NeverAllows(budget *policyv1.PodDisruptionBudget) bool {
	required, expected := s.Required(budget)
	return required >= max(expected, 1)
}

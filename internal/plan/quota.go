package plan

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// quotaObjects says which ResourceQuota has no room for these surplus pods together, or is empty.
func (p *planner) quotaObjects(surplus []*snapshot.Pod) string {
	for _, quota := range p.Snapshot.Quotas {
		for _, name := range slices.Sorted(maps.Keys(quota.Spec.Hard)) {
			var added resource.Quantity
			for _, pod := range surplus {
				if pod.Namespace == quota.Namespace && inScope(quota, pod) {
					added.Add(quotaUsage(pod)[name])
				}
			}
			hard, used := quota.Spec.Hard[name], quota.Status.Used[name]
			total := used.DeepCopy()
			total.Add(added)
			if !added.IsZero() && total.Cmp(hard) > 0 {
				return fmt.Sprintf("ResourceQuota %s has no room for a surplus pod: %s of %s %s used, and it needs %s",
					quota.Name, used.String(), hard.String(), name, added.String())
			}
		}
	}
	return ""
}

func quotaUsage(pod *snapshot.Pod) corev1.ResourceList {
	usage := pod.Requests.List()
	for name, amount := range pod.Requests.List() {
		usage[corev1.DefaultResourceRequestsPrefix+name] = amount
	}
	for name, amount := range resourcehelper.PodLimits(pod.Pod, resourcehelper.PodResourcesOptions{}) {
		usage["limits."+name] = amount
	}
	usage["count/pods"] = usage[corev1.ResourcePods]
	return usage
}

func inScope(quota *corev1.ResourceQuota, pod *snapshot.Pod) bool {
	var scopes []corev1.ScopedResourceSelectorRequirement
	for _, scope := range quota.Spec.Scopes {
		scopes = append(scopes, corev1.ScopedResourceSelectorRequirement{ScopeName: scope, Operator: corev1.ScopeSelectorOpExists})
	}
	if quota.Spec.ScopeSelector != nil {
		scopes = append(scopes, quota.Spec.ScopeSelector.MatchExpressions...)
	}
	return !slices.ContainsFunc(scopes, func(scope corev1.ScopedResourceSelectorRequirement) bool { return !matchesScope(scope, pod) })
}

// matchesScope takes a scope that it does not know as matching, which errs towards not moving.
func matchesScope(scope corev1.ScopedResourceSelectorRequirement, pod *snapshot.Pod) bool {
	bestEffort := pod.Requests.CPU == 0 && pod.Requests.Memory == 0
	switch scope.ScopeName {
	case corev1.ResourceQuotaScopeTerminating:
		// The pods of Deployments and StatefulSets cannot have a deadline.
		return false
	case corev1.ResourceQuotaScopeBestEffort:
		return bestEffort
	case corev1.ResourceQuotaScopeNotBestEffort:
		return !bestEffort
	case corev1.ResourceQuotaScopeCrossNamespacePodAffinity:
		return slices.ContainsFunc(slices.Concat(snapshot.RequiredAffinity(&pod.Spec), snapshot.RequiredAntiAffinity(&pod.Spec)),
			func(term corev1.PodAffinityTerm) bool {
				return len(term.Namespaces) > 0 || term.NamespaceSelector != nil
			})
	case corev1.ResourceQuotaScopePriorityClass:
		has := pod.Spec.PriorityClassName != "" && (len(scope.Values) == 0 || slices.Contains(scope.Values, pod.Spec.PriorityClassName))
		return has == (scope.Operator == corev1.ScopeSelectorOpIn || scope.Operator == corev1.ScopeSelectorOpExists)
	default:
		return true
	}
}

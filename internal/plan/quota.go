package plan

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

const limitsPrefix = "limits."

// blockedByQuota says which ResourceQuota has no room for these pods together, once the others have gone, or is empty.
func blockedByQuota(s *snapshot.Snapshot, coming []*snapshot.Pod, going ...*snapshot.Pod) string {
	for _, quota := range s.Quotas {
		for _, name := range slices.Sorted(maps.Keys(quota.Spec.Hard)) {
			added, hard, used := share(quota, name, coming...), quota.Spec.Hard[name], quota.Status.Used[name].DeepCopy()
			used.Sub(share(quota, name, going...))
			if !added.IsZero() && !within(used, added, hard) {
				return fmt.Sprintf("ResourceQuota %s has no room for another pod: %s of %s %s used, and it needs %s", quota.Name, &used, &hard, name, &added)
			}
		}
	}
	return ""
}

// computeQuotas each make a ResourceQuota refuse a container that does not set what they count.
var computeQuotas = []corev1.ResourceName{
	corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceRequestsCPU, corev1.ResourceRequestsMemory, corev1.ResourceLimitsCPU, corev1.ResourceLimitsMemory,
}

// QuotaRefusal says which ResourceQuota would refuse some like pods even once others have gone, or is empty.
func QuotaRefusal(s *snapshot.Snapshot, coming []*snapshot.Pod, going ...*snapshot.Pod) string {
	next := coming[0]
	for _, quota := range s.Quotas {
		for _, name := range computeQuotas {
			if _, counted := quota.Spec.Hard[name]; !counted || next.Spec.Resources != nil || !inScope(quota, next) {
				continue
			}
			for _, container := range slices.Concat(next.Spec.InitContainers, next.Spec.Containers) {
				set, resource := container.Resources.Requests, strings.TrimPrefix(string(name), corev1.DefaultResourceRequestsPrefix)
				if limited, ok := strings.CutPrefix(resource, limitsPrefix); ok {
					set, resource = container.Resources.Limits, limited
				}
				if _, ok := set[corev1.ResourceName(resource)]; !ok {
					return fmt.Sprintf("ResourceQuota %s counts %s, which container %s does not set", quota.Name, name, container.Name)
				}
			}
		}
	}
	return blockedByQuota(s, coming, going...)
}

// exceeded is how the API server words a quota's refusal. The amounts are lists such as "pods=1,requests.cpu=100m".
var exceeded = regexp.MustCompile(`exceeded quota: (\S+), requested: (\S+), used: (\S+), limited: (\S+)$`)

// OwnShareCovers reports whether a refusal is a quota's that would not be made once the pod has gone. It goes by the API server's own figures.
func OwnShareCovers(s *snapshot.Snapshot, pod *snapshot.Pod, refusal string) bool {
	match := exceeded.FindStringSubmatch(refusal)
	i := slices.IndexFunc(s.Quotas, func(quota *corev1.ResourceQuota) bool {
		return match != nil && quota.Namespace == pod.Namespace && quota.Name == match[1]
	})
	if i < 0 {
		return false
	}
	requested, used, limited := amounts(match[2]), amounts(match[3]), amounts(match[4])
	for name, added := range requested {
		rest := used[name]
		if rest.Sub(share(s.Quotas[i], name, pod)); !within(rest, added, limited[name]) {
			return false
		}
	}
	return len(requested) > 0
}

// amounts gives nil for a list that it cannot read.
func amounts(text string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for pair := range strings.SplitSeq(text, ",") {
		name, written, _ := strings.Cut(pair, "=")
		amount, err := resource.ParseQuantity(written)
		if err != nil {
			return nil
		}
		list[corev1.ResourceName(name)] = amount
	}
	return list
}

func within(used, added, hard resource.Quantity) bool {
	total := used.DeepCopy()
	total.Add(added)
	return total.Cmp(hard) <= 0
}

// share is what pods take of one of a quota's resources.
func share(quota *corev1.ResourceQuota, name corev1.ResourceName, pods ...*snapshot.Pod) (sum resource.Quantity) {
	for _, pod := range pods {
		if inScope(quota, pod) {
			sum.Add(quotaUsage(pod)[name])
		}
	}
	return sum
}

func quotaUsage(pod *snapshot.Pod) corev1.ResourceList {
	usage := pod.Requests.List()
	for name, amount := range pod.Requests.List() {
		usage[corev1.DefaultResourceRequestsPrefix+name] = amount
	}
	for name, amount := range resourcehelper.PodLimits(pod.Pod, resourcehelper.PodResourcesOptions{}) {
		usage[limitsPrefix+name] = amount
	}
	usage["count/pods"] = usage[corev1.ResourcePods]
	return usage
}

func inScope(quota *corev1.ResourceQuota, pod *snapshot.Pod) bool {
	scopes := lists.Map(quota.Spec.Scopes, func(scope corev1.ResourceQuotaScope) corev1.ScopedResourceSelectorRequirement {
		return corev1.ScopedResourceSelectorRequirement{ScopeName: scope, Operator: corev1.ScopeSelectorOpExists}
	})
	if quota.Spec.ScopeSelector != nil {
		scopes = append(scopes, quota.Spec.ScopeSelector.MatchExpressions...)
	}
	return pod.Namespace == quota.Namespace &&
		!slices.ContainsFunc(scopes, func(scope corev1.ScopedResourceSelectorRequirement) bool { return !matchesScope(scope, pod) })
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
		return slices.ContainsFunc(snapshot.RequiredPodTerms(&pod.Spec), func(term corev1.PodAffinityTerm) bool {
			return len(term.Namespaces) > 0 || term.NamespaceSelector != nil
		})
	case corev1.ResourceQuotaScopePriorityClass:
		has := pod.Spec.PriorityClassName != "" && (len(scope.Values) == 0 || slices.Contains(scope.Values, pod.Spec.PriorityClassName))
		return has == (scope.Operator == corev1.ScopeSelectorOpIn || scope.Operator == corev1.ScopeSelectorOpExists)
	default:
		return true
	}
}

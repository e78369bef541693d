package policy

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/utils/ptr"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// Grant says whether a DaemonSet's pod gets Elbowroom's class.
type Grant struct {
	// Due is set where the class raises the pod's priority and costs it nothing.
	Due bool
	// Obstacle says why a class that would raise it is not due.
	Obstacle string

	// class is nil where the controller is not installed.
	class *schedulingv1.PriorityClass
}

// GrantFor judges a pod whose own priority is resolved. Of the cluster it reads the PriorityClasses and the quotas.
// Whether its DaemonSet may get a grant at all is for DeniedBy to say.
func (p Policy) GrantFor(pod *corev1.Pod, cluster *snapshot.Objects) Grant {
	name, value := p.PriorityClass(), DaemonSetPriority
	preempts := p.DaemonSets.Preempt
	class := lists.Find(cluster.PriorityClasses, func(c *schedulingv1.PriorityClass) bool { return c.Name == name && c.DeletionTimestamp == nil })
	if class != nil {
		value, preempts = class.Value, mayPreempt(class.PreemptionPolicy)
	}
	own := ptr.Deref(pod.Spec.Priority, 0)
	switch {
	case own >= value:
		return Grant{}
	case preempts && !p.DaemonSets.Preempt:
		return Grant{Obstacle: fmt.Sprintf("the PriorityClass %s preempts, and daemonSets.preempt is not set", name)}
	case !preempts && mayPreempt(pod.Spec.PreemptionPolicy) && own > LowestPriority(cluster.PriorityClasses):
		// Whether such a pod is on its node now says nothing: one can take the room before this pod is bound.
		return Grant{Obstacle: fmt.Sprintf("its pods may preempt those below priority %d, and could not with the PriorityClass %s; "+
			"with daemonSets.preempt they get one that can", own, name)}
	}
	for _, quota := range cluster.Quotas {
		if quota.Namespace == pod.Namespace && covers(quota, name) && !covers(quota, pod.Spec.PriorityClassName) && mayRefuse(quota) {
			return Grant{Obstacle: fmt.Sprintf("ResourceQuota %s could refuse its pods if they had the PriorityClass %s", quota.Name, name)}
		}
	}
	return Grant{Due: true, class: class}
}

// Possible reports whether a grant is due and its class exists. The API server refuses a pod whose class does not.
func (g Grant) Possible() bool { return g.Due && g.class != nil }

// Apply gives a pod the class, if that is possible.
func (g Grant) Apply(spec *corev1.PodSpec) {
	if g.Possible() {
		// The API server has filled in the other two from the old class, and refuses the pod unless they match the new one.
		spec.PriorityClassName, spec.Priority = g.class.Name, new(g.class.Value)
		spec.PreemptionPolicy = new(ptr.Deref(g.class.PreemptionPolicy, corev1.PreemptLowerPriority))
	}
}

// LowestPriority is the least that a pod can have, but for Elbowroom's short-lived placeholders. A pod at it has nobody to preempt.
func LowestPriority(classes []*schedulingv1.PriorityClass) (lowest int32) {
	for _, class := range classes {
		if !strings.HasPrefix(class.Name, "elbowroom-") {
			lowest = min(lowest, class.Value)
		}
	}
	return lowest
}

func mayPreempt(policy *corev1.PreemptionPolicy) bool {
	return policy == nil || *policy != corev1.PreemptNever
}

// covers reports whether a quota's scopes let it count pods of a class. It takes those of other kinds as met.
func covers(quota *corev1.ResourceQuota, class string) bool {
	if class == "" && slices.Contains(quota.Spec.Scopes, corev1.ResourceQuotaScopePriorityClass) {
		return false
	}
	return quota.Spec.ScopeSelector == nil || !slices.ContainsFunc(quota.Spec.ScopeSelector.MatchExpressions, func(scope corev1.ScopedResourceSelectorRequirement) bool {
		has := class != "" && (len(scope.Values) == 0 || slices.Contains(scope.Values, class))
		return scope.ScopeName == corev1.ResourceQuotaScopePriorityClass &&
			has != (scope.Operator == corev1.ScopeSelectorOpIn || scope.Operator == corev1.ScopeSelectorOpExists)
	})
}

// mayRefuse is false only for a quota that counts nothing but pods, and has room for one. Others also refuse a container that states no amount.
func mayRefuse(quota *corev1.ResourceQuota) bool {
	for name, hard := range quota.Spec.Hard {
		if used, counted := quota.Status.Used[name]; name != corev1.ResourcePods && name != "count/pods" || !counted || used.Cmp(hard) >= 0 {
			return true
		}
	}
	return false
}

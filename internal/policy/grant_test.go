package policy_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

func TestAGrantNeverLeavesAPodWorseOff(t *testing.T) {
	const never, preempts = corev1.PreemptNever, corev1.PreemptLowerPriority
	class := func(name string, value int32, preemption corev1.PreemptionPolicy) *schedulingv1.PriorityClass {
		return &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Value: value, PreemptionPolicy: &preemption}
	}
	quota := func(namespace string, limited corev1.ResourceName, hard string, operator corev1.ScopeSelectorOperator, classes ...string) *corev1.ResourceQuota {
		return &corev1.ResourceQuota{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "classes"},
			Spec: corev1.ResourceQuotaSpec{
				Hard: corev1.ResourceList{limited: resource.MustParse(hard)},
				ScopeSelector: &corev1.ScopeSelector{MatchExpressions: []corev1.ScopedResourceSelectorRequirement{
					{ScopeName: corev1.ResourceQuotaScopePriorityClass, Operator: operator, Values: classes},
				}},
			},
			Status: corev1.ResourceQuotaStatus{Used: corev1.ResourceList{limited: resource.MustParse("0")}},
		}
	}
	agents, polite, padding := class("agents", 1_000_000, preempts), class("polite", 1_000_000, never), class("padding", -1, preempts)
	const plain, preempting = policy.DaemonSetClass, policy.PreemptingDaemonSetClass
	for name, test := range map[string]struct {
		own, other     *schedulingv1.PriorityClass
		quota          *corev1.ResourceQuota
		preempt        bool
		want, obstacle string
	}{
		"no class, and nobody below":               {want: plain},
		"no class, beside padding":                 {other: padding, obstacle: "below priority 0"},
		"the lowest class":                         {own: padding, want: plain},
		"a class that preempts":                    {own: agents, want: "agents", obstacle: "daemonSets.preempt"},
		"the same, where grants preempt":           {own: agents, preempt: true, want: preempting},
		"a class that does not":                    {own: polite, other: padding, want: plain},
		"a higher class":                           {own: class("critical", 2_000_000_000, preempts), preempt: true, want: "critical"},
		"a granted class that was made to preempt": {other: class(plain, policy.DaemonSetPriority, preempts), obstacle: "is not set"},
		"a quota that bans other classes":          {own: polite, quota: quota("logs", "pods", "0", "NotIn", "polite"), want: "polite", obstacle: "ResourceQuota classes"},
		"a quota that bans any class":              {quota: quota("logs", "count/pods", "0", "Exists"), obstacle: "ResourceQuota classes"},
		"a quota that demands a limit":             {quota: quota("logs", "limits.cpu", "100", "In", plain), obstacle: "ResourceQuota classes"},
		"a quota that makes room for it":           {quota: quota("logs", "pods", "100", "In", plain), want: plain},
		"a quota that counts it either way":        {own: polite, quota: quota("logs", "limits.cpu", "100", "Exists"), want: plain},
		"a quota elsewhere":                        {quota: quota("other", "pods", "0", "Exists"), want: plain},
	} {
		configuration := config.Default()
		configuration.DaemonSets.Preempt = test.preempt
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "logs"}}
		var cluster snapshot.Objects
		if own := test.own; own != nil {
			pod.Spec = corev1.PodSpec{PriorityClassName: own.Name, Priority: &own.Value, PreemptionPolicy: own.PreemptionPolicy}
			cluster.PriorityClasses = append(cluster.PriorityClasses, own)
		}
		if test.other != nil {
			cluster.PriorityClasses = append(cluster.PriorityClasses, test.other)
		}
		if test.quota != nil {
			cluster.Quotas = append(cluster.Quotas, test.quota)
		}
		cluster.PriorityClasses = append(cluster.PriorityClasses,
			class(plain, policy.DaemonSetPriority, never), class(preempting, policy.DaemonSetPriority, preempts), class("elbowroom-placeholder", -10, never))
		grant := policy.New(configuration).GrantFor(pod, &cluster)
		grant.Apply(&pod.Spec)
		if pod.Spec.PriorityClassName != test.want || !strings.Contains(grant.Obstacle, test.obstacle) || test.obstacle == "" && grant.Obstacle != "" {
			t.Errorf("%s: got the class %q and the obstacle %q", name, pod.Spec.PriorityClassName, grant.Obstacle)
		}
	}
}

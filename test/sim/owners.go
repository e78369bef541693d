package sim

import (
	"fmt"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/internal/lists"
)

func newPod(template *corev1.PodTemplateSpec, kind string, owner client.Object) *corev1.Pod {
	template = template.DeepCopy()
	template.Namespace, template.GenerateName, template.OwnerReferences = owner.GetNamespace(), owner.GetName()+"-", ownerReference(kind, owner)
	return &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
}

// syncStatefulSets manages pods in parallel, and knows no rollout.
func (w *World) syncStatefulSets() {
	for _, set := range all[*appsv1.StatefulSet](w.store) {
		members := map[string]bool{}
		for ordinal := range *set.Spec.Replicas {
			name := fmt.Sprint(set.Name, "-", ordinal)
			if members[name] = true; get[*corev1.Pod](w.store, name) == nil {
				pod := newPod(&set.Spec.Template, "StatefulSet", set)
				pod.Name, pod.Labels[appsv1.StatefulSetPodNameLabel] = name, name
				_, _ = w.create(pod, false)
			}
		}
		for _, pod := range controlledBy[*corev1.Pod](w, set) {
			if !members[pod.Name] {
				w.Delete(pod)
			}
		}
		if set.Status.ObservedGeneration != set.Generation {
			Update(w, set.Name, func(s *appsv1.StatefulSet) { s.Status.ObservedGeneration = s.Generation })
		}
	}
}

func (w *World) syncDaemonSets() {
	for _, set := range all[*appsv1.DaemonSet](w.store) {
		pods := controlledBy[*corev1.Pod](w, set)
		for _, node := range all[*corev1.Node](w.store) {
			name := set.Name + "-" + node.Name + "-"
			if len(node.Spec.Taints) > 0 || slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.GenerateName == name }) {
				continue
			}
			pod := newPod(&set.Spec.Template, "DaemonSet", set)
			pod.GenerateName, pod.Spec.Tolerations = name, []corev1.Toleration{{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists}}
			pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{
					{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node.Name}},
				}}},
			}}}
			_, _ = w.create(pod, false)
		}
	}
}

// syncBudgets knows budgets that are named after their app, and have a whole minAvailable.
func (w *World) syncBudgets() {
	for _, budget := range all[*policyv1.PodDisruptionBudget](w.store) {
		healthy, desired := int32(lists.Count(w.podsOf(budget.Name), isReady)), budget.Spec.MinAvailable.IntVal
		status := policyv1.PodDisruptionBudgetStatus{ObservedGeneration: 1, CurrentHealthy: healthy, DesiredHealthy: desired, DisruptionsAllowed: max(healthy-desired, 0)}
		if !reflect.DeepEqual(status, budget.Status) {
			Update(w, budget.Name, func(b *policyv1.PodDisruptionBudget) { b.Status = status })
		}
	}
}

// collectGarbage deletes what has lost all its owners or its node, and drops the references to those that have gone.
func (w *World) collectGarbage() {
	exists := map[types.UID]bool{}
	for _, objects := range w.store {
		for _, object := range objects {
			exists[object.GetUID()] = true
		}
	}
	remains := func(owner metav1.OwnerReference) bool { return exists[owner.UID] }
	for _, set := range all[*appsv1.ReplicaSet](w.store) {
		if !slices.ContainsFunc(set.OwnerReferences, remains) {
			w.Delete(set)
		}
	}
	for _, pod := range all[*corev1.Pod](w.store) {
		switch owners := lists.Count(pod.OwnerReferences, remains); {
		case pod.Spec.NodeName != "" && get[*corev1.Node](w.store, pod.Spec.NodeName) == nil:
			w.write(pod, nil)
		case owners == len(pod.OwnerReferences):
		case owners == 0:
			w.Delete(pod)
		default:
			Update(w, pod.Name, func(p *corev1.Pod) { p.OwnerReferences = lists.Filter(p.OwnerReferences, remains) })
		}
	}
}

package admission

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// grantPriority gives a DaemonSet's pod Elbowroom's class, if that raises its priority.
func (h *Handler) grantPriority(ctx context.Context, pod *corev1.Pod, owner *metav1.OwnerReference) error {
	// A DaemonSet's first pods can come before the cache has it. Their own annotations are then all there is to go by.
	set := appsv1.DaemonSet{Spec: appsv1.DaemonSetSpec{Template: corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta}}}
	if err := h.Cached.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: owner.Name}, &set); client.IgnoreNotFound(err) != nil {
		return err
	}
	var namespace corev1.Namespace
	if err := h.Cached.Get(ctx, client.ObjectKey{Name: pod.Namespace}, &namespace); client.IgnoreNotFound(err) != nil {
		return err
	}
	w := &snapshot.Workload{Meta: &set.ObjectMeta, Template: &set.Spec.Template}
	w.Kind, w.Namespace, w.Name = snapshot.KindDaemonSet, pod.Namespace, owner.Name
	if h.Policy.Withheld(w, h.Policy.WishesOf(w, &namespace), false) != "" {
		return nil
	}
	// The API server refuses a pod whose class does not exist, and no failure policy helps against that.
	var class schedulingv1.PriorityClass
	if err := h.Cached.Get(ctx, client.ObjectKey{Name: h.Policy.PriorityClass()}, &class); err != nil {
		return client.IgnoreNotFound(err)
	}
	preemption := ptr.Deref(class.PreemptionPolicy, corev1.PreemptLowerPriority)
	if class.DeletionTimestamp != nil || class.Value <= ptr.Deref(pod.Spec.Priority, 0) || preemption != corev1.PreemptNever && !h.Policy.DaemonSets.Preempt {
		return nil
	}
	// It has filled in the other two from the old class already, and refuses the pod unless they match the new one.
	pod.Spec.PriorityClassName, pod.Spec.Priority, pod.Spec.PreemptionPolicy = class.Name, &class.Value, &preemption
	return nil
}

package admission

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// grantPriority gives a DaemonSet's pod Elbowroom's class, if that leaves it better off.
func (h *Handler) grantPriority(ctx context.Context, pod *corev1.Pod, owner *metav1.OwnerReference) error {
	// A DaemonSet's first pods can come before the cache has it. Their own annotations are then all there is to go by.
	set := appsv1.DaemonSet{Spec: appsv1.DaemonSetSpec{Template: corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta}}}
	if err := h.View.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: owner.Name}, &set); client.IgnoreNotFound(err) != nil {
		return err
	}
	var namespace corev1.Namespace
	if err := h.View.Get(ctx, client.ObjectKey{Name: pod.Namespace}, &namespace); client.IgnoreNotFound(err) != nil {
		return err
	}
	w := &snapshot.Workload{Meta: &set.ObjectMeta, Template: &set.Spec.Template}
	w.Kind, w.Namespace, w.Name = snapshot.KindDaemonSet, pod.Namespace, owner.Name
	if h.Policy.DeniedBy(w, h.Policy.ForWorkload(w, &namespace), false) != "" {
		return nil
	}
	var classes schedulingv1.PriorityClassList
	var quotas corev1.ResourceQuotaList
	if err := errors.Join(h.View.List(ctx, &classes, client.UnsafeDisableDeepCopy),
		h.View.List(ctx, &quotas, client.InNamespace(pod.Namespace), client.UnsafeDisableDeepCopy)); err != nil {
		return err
	}
	h.Policy.GrantFor(pod, &snapshot.Objects{PriorityClasses: lists.Pointers(classes.Items), Quotas: lists.Pointers(quotas.Items)}).Apply(&pod.Spec)
	return nil
}

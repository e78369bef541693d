package sim

import (
	"reflect"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/internal/lists"
)

const (
	hashLabel          = appsv1.DefaultDeploymentUniqueLabelKey
	revisionAnnotation = "deployment.kubernetes.io/revision"
)

// hashOf stands for a whole template, of which only the image ever changes here.
func hashOf(template *corev1.PodTemplateSpec) string {
	return strings.NewReplacer(":", "", "-", "").Replace(template.Spec.Containers[0].Image)
}

func controlledBy[T client.Object](w *World, owner client.Object) []T {
	return lists.Filter(all[T](w.store), func(o T) bool { return metav1.IsControlledBy(o, owner) })
}

func ownerReference(kind string, owner client.Object) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind(kind))}
}

// syncDeployments rolls out by the default strategy of at most three replicas: one pod more, and none fewer.
func (w *World) syncDeployments() {
	for _, d := range all[*appsv1.Deployment](w.store) {
		sets, name := controlledBy[*appsv1.ReplicaSet](w, d), d.Name+"-"+hashOf(&d.Spec.Template)
		newest := lists.Find(sets, func(set *appsv1.ReplicaSet) bool { return set.Name == name })
		if newest == nil {
			w.addReplicaSet(d, name)
			continue
		}
		w.roll(d, newest, lists.Without(sets, func(set *appsv1.ReplicaSet) bool { return set == newest }))
		status := appsv1.DeploymentStatus{ObservedGeneration: d.Generation}
		for _, set := range sets {
			status.AvailableReplicas += set.Status.AvailableReplicas
		}
		if !reflect.DeepEqual(status, d.Status) {
			Update(w, d.Name, func(d *appsv1.Deployment) { d.Status = status })
		}
	}
}

func (w *World) addReplicaSet(d *appsv1.Deployment, name string) {
	if get[*appsv1.ReplicaSet](w.store, name) != nil {
		// It is of an earlier Deployment, and is about to be collected.
		return
	}
	revision, _ := strconv.Atoi(d.Annotations[revisionAnnotation])
	set := &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: d.Namespace, Name: name, OwnerReferences: ownerReference("Deployment", d)},
		Spec:       appsv1.ReplicaSetSpec{Replicas: new(int32(0)), Template: *d.Spec.Template.DeepCopy(), MinReadySeconds: d.Spec.MinReadySeconds},
	}
	set.Spec.Template.Labels[hashLabel] = hashOf(&d.Spec.Template)
	set.Labels, set.Annotations = set.Spec.Template.Labels, map[string]string{revisionAnnotation: strconv.Itoa(revision + 1)}
	w.Create(set)
	Update(w, d.Name, func(d *appsv1.Deployment) {
		metav1.SetMetaDataAnnotation(&d.ObjectMeta, revisionAnnotation, strconv.Itoa(revision+1))
	})
}

func (w *World) roll(d *appsv1.Deployment, newest *appsv1.ReplicaSet, old []*appsv1.ReplicaSet) {
	scale := func(set *appsv1.ReplicaSet, replicas int32) {
		if replicas != *set.Spec.Replicas {
			Update(w, set.Name, func(s *appsv1.ReplicaSet) { s.Spec.Replicas = &replicas })
		}
	}
	desired, outdated, lingering := *d.Spec.Replicas, int32(0), int32(0)
	for _, set := range old {
		outdated, lingering = outdated+*set.Spec.Replicas, lingering+set.Status.Replicas
	}
	spare := outdated + min(newest.Status.AvailableReplicas, *newest.Spec.Replicas) - desired
	if d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		if spare = outdated; outdated+lingering == 0 {
			scale(newest, desired)
		}
	} else {
		scale(newest, min(desired, max(*newest.Spec.Replicas, desired+1-outdated)))
	}
	for _, set := range old {
		if fewer := min(max(spare, 0), *set.Spec.Replicas); fewer > 0 {
			scale(set, *set.Spec.Replicas-fewer)
			spare -= fewer
		} else if outdated+lingering == 0 && ptr.Deref(d.Spec.RevisionHistoryLimit, 1) == 0 {
			w.Delete(set)
		}
	}
}

func (w *World) syncReplicaSets() {
	for _, set := range all[*appsv1.ReplicaSet](w.store) {
		pods := lists.Filter(controlledBy[*corev1.Pod](w, set), isActive)
		status := appsv1.ReplicaSetStatus{Replicas: int32(len(pods)), AvailableReplicas: int32(lists.Count(pods, w.isAvailable))}
		for range int(*set.Spec.Replicas) - len(pods) {
			if _, err := w.create(newPod(&set.Spec.Template, "ReplicaSet", set), false); err != nil {
				status.Conditions = []appsv1.ReplicaSetCondition{{Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue, Message: err.Error()}}
			}
		}
		if surplus := len(pods) - int(*set.Spec.Replicas); surplus > 0 {
			for _, pod := range w.firstToGo(pods)[:surplus] {
				w.Delete(pod)
			}
		}
		if !reflect.DeepEqual(status, set.Status) {
			Update(w, set.Name, func(s *appsv1.ReplicaSet) { s.Status = status })
		}
	}
}

// firstToGo ranks as a ReplicaSet does: by health, then by deletion cost, then from the most crowded node, then the newest.
func (w *World) firstToGo(pods []*corev1.Pod) []*corev1.Pod {
	rank := func(pod *corev1.Pod) []int {
		cost, _ := strconv.Atoi(pod.Annotations[corev1.PodDeletionCost])
		health := lists.Count([]bool{pod.Spec.NodeName != "", pod.Status.Phase == corev1.PodRunning, isReady(pod)}, func(is bool) bool { return is })
		crowd := lists.Count(w.podsOf(appOf(pod)), func(other *corev1.Pod) bool { return other.Spec.NodeName == pod.Spec.NodeName })
		return []int{health, cost, -crowd, -int(pod.CreationTimestamp.Unix())}
	}
	return slices.SortedStableFunc(slices.Values(pods), func(a, b *corev1.Pod) int { return slices.Compare(rank(a), rank(b)) })
}

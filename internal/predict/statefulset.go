package predict

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// statefulSetController gives one turn of the StatefulSet controller, or nil if it could create no pod.
func (s *simulation) statefulSetController(w *snapshot.Workload) func() {
	set := w.StatefulSet
	owners := controlledBy("apps/v1", snapshot.KindStatefulSet, set)
	updated := s.admit(w, w.Template, owners)
	if updated == nil {
		return nil
	}
	// Members below the partition are still made from the old template.
	partition := partitionOf(set)
	held, heldRevision := updated, set.Status.UpdateRevision
	if before := s.live.Workload(w.Reference); partition > 0 && before != nil && before.Template != nil {
		if model := s.admit(w, before.Template, owners); model != nil {
			held, heldRevision = model, set.Status.CurrentRevision
		}
	}
	names, ordered := memberNames(set), set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
	return func() {
		members := map[string]*snapshot.Pod{}
		for _, pod := range s.replicasOf(w) {
			members[pod.Name] = pod
		}
		pods := make([]*snapshot.Pod, len(names))
		for i, name := range names {
			switch pods[i] = members[name]; {
			case pods[i] != nil:
			case i < partition:
				pods[i] = s.create(w, s.member(set, held, name, heldRevision))
			default:
				pods[i] = s.create(w, s.member(set, updated, name, set.Status.UpdateRevision))
			}
			if ordered && !s.ready(pods[i]) {
				return
			}
			delete(members, name)
		}
		for _, surplus := range lists.Filter(s.replicasOf(w), func(pod *snapshot.Pod) bool { return members[pod.Name] != nil }) {
			s.remove(surplus)
		}
		if set.Spec.UpdateStrategy.Type != appsv1.OnDeleteStatefulSetStrategyType && set.Status.UpdateRevision != "" {
			s.updateMember(pods[min(partition, len(pods)):], set.Status.UpdateRevision)
		}
	}
}

// updateMember deletes the highest member that is out of date, once those above it run.
func (s *simulation) updateMember(pods []*snapshot.Pod, revision string) {
	for _, pod := range slices.Backward(pods) {
		if pod.Labels[appsv1.StatefulSetRevisionLabel] != revision {
			s.remove(pod)
			return
		}
		if !s.placed(pod) {
			return
		}
	}
}

func partitionOf(set *appsv1.StatefulSet) int {
	return max(0, int(ptr.Deref(ptr.Deref(set.Spec.UpdateStrategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{}).Partition, 0)))
}

// holdsUpUpdate gives the member for which a StatefulSet's update waits for ever, or nil.
func (s *simulation) holdsUpUpdate(w *snapshot.Workload) *snapshot.Pod {
	set := w.StatefulSet
	if set == nil || !s.revised[keyOf(w.Reference)] || set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		return nil
	}
	names := memberNames(set)
	due := sets.New(names[min(partitionOf(set), len(names)):]...)
	if !slices.ContainsFunc(s.replicasOf(w), func(pod *snapshot.Pod) bool { return due.Has(pod.Name) && revisionOf(pod) != set.Status.UpdateRevision }) {
		return nil
	}
	return lists.Find(s.replicasOf(w), func(pod *snapshot.Pod) bool { return !s.ready(pod) })
}

func memberNames(set *appsv1.StatefulSet) []string {
	start := int(ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start)
	names := make([]string, max(ptr.Deref(set.Spec.Replicas, 1), 0))
	for i := range names {
		names[i] = fmt.Sprintf("%s-%d", set.Name, start+i)
	}
	return names
}

// member gives a model its name, and those of its own claims that exist.
func (s *simulation) member(set *appsv1.StatefulSet, model *corev1.Pod, name, revision string) *corev1.Pod {
	pod := *model
	pod.Name = name
	pod.Labels = labels.Merge(model.Labels, map[string]string{appsv1.StatefulSetRevisionLabel: revision, appsv1.StatefulSetPodNameLabel: name})
	for _, claim := range set.Spec.VolumeClaimTemplates {
		if s.applied.Claim(set.Namespace, claim.Name+"-"+name) == nil {
			continue
		}
		others := lists.Without(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == claim.Name })
		pod.Spec.Volumes = slices.Concat(others, []corev1.Volume{{Name: claim.Name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name + "-" + name},
		}}})
	}
	return &pod
}

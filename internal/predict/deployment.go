package predict

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// deploymentController gives one turn of the Deployment controller and its ReplicaSets, or nil if they would do nothing.
func (s *simulation) deploymentController(w *snapshot.Workload) func() {
	newest := w.Newest()
	if newest == nil {
		return nil
	}
	model := s.admit(w, &newest.Spec.Template, controlledBy("apps/v1", snapshot.KindReplicaSet, newest))
	if model == nil {
		return nil
	}
	s.scaleOldRevision(w)
	hash := newest.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	return func() {
		current := lists.Filter(s.replicasOf(w), func(pod *snapshot.Pod) bool { return pod.Hash() == hash })
		old := lists.Filter(s.replicasOf(w), func(pod *snapshot.Pod) bool { return pod.Hash() != hash })
		switch {
		case len(old) == 0 || len(current) > w.Desired():
			s.scale(w, current, w.Desired(), model)
		case w.Deployment.Spec.Paused:
		case w.Deployment.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType:
			s.scaleDown(w, old, len(old))
		default:
			s.roll(w, current, old, model)
		}
	}
}

// scaleOldRevision is what comes first when count and template change together: the controller scales what runs, and only then rolls it.
func (s *simulation) scaleOldRevision(w *snapshot.Workload) {
	before, pods := s.live.Workload(w.Reference), s.replicasOf(w)
	if before == nil || before.Desired() == w.Desired() || len(pods) == 0 || !w.Outdated(pods[0]) ||
		slices.ContainsFunc(pods, func(pod *snapshot.Pod) bool { return pod.Hash() != pods[0].Hash() }) {
		return
	}
	model := pods[0].Successor().Pod
	model.Name = ""
	s.scale(w, pods, w.Desired(), model)
}

// scale is a ReplicaSet's turn.
func (s *simulation) scale(w *snapshot.Workload, pods []*snapshot.Pod, count int, model *corev1.Pod) {
	for range count - len(pods) {
		s.create(w, model)
	}
	s.scaleDown(w, pods, len(pods)-count)
}

// roll adds new pods as far as maxSurge allows, or else removes old ones as far as maxUnavailable does.
func (s *simulation) roll(w *snapshot.Workload, current, old []*snapshot.Pod, model *corev1.Pod) {
	surge, unavailable := w.Surge()
	if more := min(w.Desired()+surge-len(old), w.Desired()) - len(current); more > 0 {
		s.scale(w, current, len(current)+more, model)
		return
	}
	// A pod of the new revision that can start is taken to become available. Old pods
	// that are not go first, so what stays of the old revision is enough for the floor.
	floor := max(w.Desired()-unavailable, 0)
	s.scaleDown(w, old, len(old)+lists.Count(current, s.starts)-floor)
}

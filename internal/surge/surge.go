// Package surge holds the rules by which an eviction that someone else asks for waits for a replacement: for which pods, and how long.
package surge

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// Applies reports whether a new request for a pod to leave has to wait for a replacement.
func Applies(state *fit.State, p policy.Policy, pod *snapshot.Pod) bool {
	scope := Scope(state.Snapshot, p, pod.Workload)
	return scope != "" && Obstacle(state, pod) == "" && (scope == v1alpha1.SurgeAll || len(Staying(pod)) == 0 || slices.ContainsFunc(state.Budgets(pod), state.NeverAllows))
}

// Scope is policy.Policy.Surges for a workload of a snapshot.
func Scope(s *snapshot.Snapshot, p policy.Policy, w *snapshot.Workload) v1alpha1.SurgeWorkloads {
	if w.Deployment == nil {
		return ""
	}
	return p.Surges(w.Namespace, p.ForWorkload(w, s.Namespace(w.Namespace)))
}

// Staying lists the replicas that go on serving when a pod's node is emptied.
func Staying(pod *snapshot.Pod) []*snapshot.Pod {
	return lists.Filter(pod.Workload.Replicas(), func(other *snapshot.Pod) bool {
		return other.Node != nil && other.Node != pod.Node && fit.Usable(other.Node) && snapshot.IsReady(other.Pod) && other.Annotations[marks.Wanted] == ""
	})
}

// Obstacle says why waiting would be of no use to a pod whatever it has consented to, or is empty.
func Obstacle(state *fit.State, pod *snapshot.Pod) string {
	s, w := state.Snapshot, pod.Workload
	if why := CannotRunTwice(s, pod); why != "" {
		return "it cannot run twice: " + why
	}
	if mark := policy.Protection(pod.Pod, s.Now); mark != "" {
		return "it is marked " + mark
	}
	switch {
	case !snapshot.IsReady(pod.Pod) || pod.Node == nil || !pod.Node.Ready():
		return "it is not Ready"
	case len(w.ReplicaSets) == 0 || w.Meta.DeletionTimestamp != nil || w.Desired() == 0:
		return "no pod would be created in its place"
	case len(state.Budgets(pod)) > 1:
		return "two disruption budgets cover it"
	default:
		return state.Check(pod).Unmodelled()
	}
}

// CannotRunTwice says why a pod's successor cannot start beside it, or is empty.
func CannotRunTwice(s *snapshot.Snapshot, pod *snapshot.Pod) string {
	w := pod.Workload
	if w.Deployment == nil {
		return "it is a " + w.Kind
	}
	if w.Deployment.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return "its strategy is Recreate"
	}
	if surge, _ := w.Surge(); surge == 0 {
		return "its maxSurge is 0"
	}
	for _, name := range fit.ClaimNames(&pod.Spec) {
		claim := s.Claim(pod.Namespace, name)
		if claim == nil || !slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany) && !slices.Contains(claim.Spec.AccessModes, corev1.ReadOnlyMany) {
			return "its claim " + name + " is ReadWriteOnce"
		}
	}
	for _, v := range pod.Spec.Volumes {
		if v.AWSElasticBlockStore != nil || v.GCEPersistentDisk != nil || v.AzureDisk != nil || v.ISCSI != nil || v.RBD != nil ||
			v.Cinder != nil || v.FC != nil || v.PortworxVolume != nil || v.VsphereVolume != nil {
			return "its volume " + v.Name + " is a disk"
		}
	}
	return ""
}

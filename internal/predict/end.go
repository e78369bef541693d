package predict

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// end gives the cluster as it would be read once everything rests.
func (s *simulation) end() *snapshot.Snapshot {
	o := s.applied.Objects
	o.Nodes, o.Pods = slices.Clip(o.Nodes), make([]*corev1.Pod, 0, len(s.applied.Pods)+len(s.made))
	for _, pod := range slices.Concat(s.applied.Pods, s.made) {
		switch node := s.state.NodeOf(pod); {
		case s.gone[pod] || pod.Leaving(o.Now):
		case !s.madeUp[pod] && node == pod.Node:
			o.Pods = append(o.Pods, pod.Pod)
		default:
			o.Pods = append(o.Pods, s.atRest(pod))
		}
	}
	for _, node := range s.state.Added() {
		o.Nodes = append(o.Nodes, s.launched(node))
		for _, daemon := range node.Pods {
			if model := s.daemonModel(daemon.Workload); model != nil {
				model.Name = daemon.Workload.Name + "-" + nameOf(node)
				o.Pods = append(o.Pods, s.running(pinned(model, nameOf(node)), daemon.Workload, node))
			}
		}
	}
	o.ReplicaSets = snapshot.LayOver(o.ReplicaSets, s.scaledSets(), replace)
	return snapshot.New(o, snapshot.Capacity{Pools: lists.Map(s.applied.Pools, s.grown), Static: lists.Map(s.applied.Static, s.grown), Signals: s.applied.Signals})
}

// atRest gives a pod that was created or scheduled on the way.
func (s *simulation) atRest(pod *snapshot.Pod) *corev1.Pod {
	node := s.state.NodeOf(pod)
	if node == nil {
		return refused(pod.Pod)
	}
	object := s.running(pod.Pod, pod.Workload, node)
	if !s.starts(pod) {
		object.Status = corev1.PodStatus{Phase: corev1.PodPending}
	}
	return object
}

// nameOf gives a launched node a name of its own.
func nameOf(node *snapshot.Node) string {
	if node.Offer != nil {
		return node.Labels[corev1.LabelHostname]
	}
	return node.Name
}

func (s *simulation) running(model *corev1.Pod, w *snapshot.Workload, node *snapshot.Node) *corev1.Pod {
	pod, since := *model, metav1.NewTime(s.applied.Now.Add(-w.MinReady()-time.Second))
	pod.Spec.NodeName = nameOf(node)
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: since},
		{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: since},
	}}
	return &pod
}

func refused(model *corev1.Pod) *corev1.Pod {
	pod := *model
	pod.Status = corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, LastTransitionTime: pod.CreationTimestamp},
	}}
	return &pod
}

func (s *simulation) launched(node *snapshot.Node) *corev1.Node {
	object := *node.Node
	object.Name, object.CreationTimestamp = nameOf(node), metav1.NewTime(s.applied.Now)
	object.Status = corev1.NodeStatus{Capacity: node.Offer.Capacity.List(), Allocatable: node.Allocatable.List()}
	return &object
}

// scaledSets gives the played Deployments' ReplicaSets with the counts that they ended at.
func (s *simulation) scaledSets() []*appsv1.ReplicaSet {
	var sets []*appsv1.ReplicaSet
	for w := range s.controllers {
		counts := map[string]int32{}
		for _, pod := range s.replicasOf(w) {
			counts[pod.Hash()]++
		}
		for _, set := range w.ReplicaSets {
			scaled := *set
			scaled.Spec.Replicas = new(counts[set.Labels[appsv1.DefaultDeploymentUniqueLabelKey]])
			sets = append(sets, &scaled)
		}
	}
	return snapshot.Sorted(sets)
}

// grown gives a pool with the nodes that it has launched.
func (s *simulation) grown(pool *snapshot.Pool) *snapshot.Pool {
	grown := *pool
	grown.Nodes, grown.Coming, grown.Usage = slices.Clip(pool.Nodes), nil, s.state.Usage(pool)
	for i := range pool.Coming {
		if !s.joined(&pool.Coming[i]) {
			grown.Coming = append(grown.Coming, pool.Coming[i])
		}
	}
	for _, node := range s.state.Added() {
		if node.Pool == pool {
			grown.Nodes = append(grown.Nodes, nameOf(node))
		}
	}
	return &grown
}

// restsOnNewNodes reports whether a finding is about a placement that follows from the guess at what an autoscaler launches.
func (s *simulation) restsOnNewNodes(f finding.Finding) bool {
	if f.Reason != v1alpha1.ReasonReplicasClumped && f.Reason != v1alpha1.ReasonSpotConcentration {
		return false
	}
	subject := keyOf(f.Subject)
	// A new node is an empty domain for everyone else's spread.
	return len(s.onNewNodes[subject]) > 0 || !s.touched[subject] && len(s.state.Added()) > len(s.start.Added())
}

package differential

import (
	"context"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/test/lab"
)

// The scheduler learns of each kind in order, but of one kind at another pace
// than of the next. So pods need no care: it knows all earlier ones when it
// takes up a probe. For each other kind a sentinel object is written last, and
// a pod that cannot be scheduled without it shows that the scheduler has caught up.
const sentinel = "sentinel"

// awaitBackdrop returns once the scheduler knows every namespace, claim and volume.
func (s *stage) awaitBackdrop() {
	node := s.addSentinelNode(2)
	anchor := sentinelPod(node)
	anchor.Name, anchor.Spec.NodeName = "anchor", node.Name
	s.must(s.Client.Create(s.Context(), anchor))

	pod := sentinelPod(node)
	// Without the anchor's label it cannot pass as the first of its group.
	pod.Labels = nil
	mount(pod, sentinel)
	pod.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
			TopologyKey:       sentinel,
			LabelSelector:     &metav1.LabelSelector{MatchLabels: anchor.Labels},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{teamLabel: sentinel}},
		}},
	}}
	s.awaitScheduled(pod)
	s.must(s.Client.Delete(s.Context(), anchor, client.GracePeriodSeconds(0)))
}

// awaitNodes returns once the scheduler knows every change to nodes. The
// sentinel node stays, as the scheduler would learn late of its going too.
// A last resident fills it, and fit is shown both.
func (s *stage) awaitNodes() {
	node := s.addSentinelNode(1)
	s.awaitScheduled(sentinelPod(node))
	filler := sentinelPod(node)
	filler.Namespace, filler.Spec.NodeName = home, node.Name
	s.must(s.Client.Create(s.Context(), filler))
}

// addSentinelNode adds a node with a label value that no earlier one had.
func (s *stage) addSentinelNode(slots int64) *corev1.Node {
	s.sentinels++
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: sentinel, Labels: map[string]string{sentinel: strconv.Itoa(s.sentinels)}},
		Status:     corev1.NodeStatus{Allocatable: corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(slots, resource.DecimalSI)}},
	}
	s.must(s.Client.Create(s.Context(), node))
	return node
}

func sentinelPod(node *corev1.Node) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: sentinel, Name: sentinel, Labels: map[string]string{sentinel: ""}},
		Spec:       corev1.PodSpec{NodeSelector: node.Labels, Containers: []corev1.Container{{Name: "main", Image: "pause"}}},
	}
}

// awaitScheduled is the only place that asks the scheduler twice, and it is never about a pod under test.
func (s *stage) awaitScheduled(pod *corev1.Pod) {
	s.must(lab.Wait(s.Context(), time.Minute, "the scheduler to catch up", func(context.Context) (bool, error) {
		return s.probe(pod).node != "", nil
	}))
}

package e2e_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/test/lab"
)

// nodeGroup is a group as an autoscaler sees it.
type nodeGroup struct {
	name   string
	labels map[string]string
	taints []corev1.Taint
}

// groupAPI is what an autoscaler needs of a cloud.
type groupAPI interface {
	groups() []nodeGroup
	resize(name string, size int) error
}

// scaler stands in for cluster-autoscaler, for pods so small that any node has room for all. It writes the status,
// grows a group for a Pending pod, backs off from one that fails, and removes every node whose pods may go elsewhere.
type scaler struct {
	*world
	cloud    groupAPI
	failures map[string]error
	// groupOf has every node that was ever launched.
	groupOf map[string]string
}

// unneededTime is how long a new node is left alone.
const unneededTime = 10 * time.Second

func (w *world) startScaler(cloud groupAPI) {
	s, stopped := &scaler{world: w, cloud: cloud, failures: map[string]error{}, groupOf: map[string]string{}}, make(chan struct{})
	go func() {
		defer close(stopped)
		wait.Until(func() {
			if err := s.scan(); err != nil && w.ctx.Err() == nil {
				w.Log("the stand-in autoscaler:", err)
			}
		}, time.Second, w.ctx.Done())
	}()
	w.Cleanup(func() { <-stopped })
}

func (s *scaler) scan() error {
	var nodes corev1.NodeList
	var pods corev1.PodList
	if err := errors.Join(s.Client.List(s.ctx, &nodes), s.Client.List(s.ctx, &pods)); err != nil {
		return err
	}
	sizes := map[string]int{}
	for _, node := range nodes.Items {
		sizes[s.groupOf[node.Name]]++
	}
	if err := s.writeStatus(sizes); err != nil {
		return err
	}
	for _, pod := range pods.Items {
		if pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil {
			if slices.ContainsFunc(nodes.Items, func(node corev1.Node) bool { return takes(&node, &pod) }) {
				return nil
			}
			return s.grow(&pod, sizes)
		}
	}
	return s.shrink(nodes.Items, pods.Items, sizes)
}

func takes(node *corev1.Node, pod *corev1.Pod) bool {
	selected, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node)
	_, repelled := schedulinghelpers.FindMatchingUntoleratedTaint(klog.Background(), snapshot.LastingTaints(node), pod.Spec.Tolerations, nil, false)
	return selected && !repelled
}

func (s *scaler) grow(pod *corev1.Pod, sizes map[string]int) error {
	for _, group := range s.cloud.groups() {
		template := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: group.labels}, Spec: corev1.NodeSpec{Taints: group.taints}}
		if s.failures[group.name] != nil || !takes(template, pod) {
			continue
		}
		if s.failures[group.name] = s.cloud.resize(group.name, sizes[group.name]+1); s.failures[group.name] != nil {
			continue
		}
		name := fmt.Sprint("node-", len(s.groupOf)+1)
		s.groupOf[name] = group.name
		// The lab's own label would contradict the cloud's.
		metav1.SetMetaDataLabel(&template.ObjectMeta, capacityType, "")
		return s.AddNode(s.ctx, lab.Node{Name: name, CPU: "2", Labels: template.Labels, Taints: group.taints})
	}
	return client.IgnoreAlreadyExists(s.Client.Create(s.ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name + ".declined"}, Source: corev1.EventSource{Component: "cluster-autoscaler"}, LastTimestamp: metav1.Now(),
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Reason:         "NotTriggerScaleUp", Message: "pod didn't trigger scale-up: 1 in backoff after failed scale-up",
	}))
}

func (s *scaler) shrink(nodes []corev1.Node, pods []corev1.Pod, sizes map[string]int) error {
	for _, node := range nodes {
		own := slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return pod.Spec.NodeName != node.Name })
		stays := func(pod corev1.Pod) bool {
			return pod.Annotations[marks.SafeToEvict] == "false" ||
				!slices.ContainsFunc(nodes, func(other corev1.Node) bool { return other.Name != node.Name && takes(&other, &pod) })
		}
		if time.Since(node.CreationTimestamp.Time) < unneededTime || node.Annotations[marks.ScaleDownDisabled] == "true" || slices.ContainsFunc(own, stays) {
			continue
		}
		var err error
		for _, pod := range own {
			err = errors.Join(err, s.Client.SubResource("eviction").Create(s.ctx, &pod, &policyv1.Eviction{}))
		}
		group := s.groupOf[node.Name]
		return errors.Join(err, s.RemoveNode(s.ctx, node.Name), s.cloud.resize(group, sizes[group]-1))
	}
	return nil
}

func (s *scaler) writeStatus(sizes map[string]int) error {
	var text strings.Builder
	text.WriteString("autoscalerStatus: Running\nnodeGroups:\n")
	for _, group := range s.cloud.groups() {
		scaleUp := "{status: NoActivity}"
		if failure := s.failures[group.name]; failure != nil {
			scaleUp = fmt.Sprintf("{status: Backoff, backoffInfo: {errorMessage: %q}}", failure)
		}
		fmt.Fprintf(&text, "- name: %s\n  health: {status: Healthy, nodeCounts: {registered: {total: %d}}, cloudProviderTarget: %[2]d, maxSize: 10}\n  scaleUp: %s\n",
			group.name, sizes[group.name], scaleUp)
	}
	status := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "cluster-autoscaler-status"}}
	_, err := controllerutil.CreateOrUpdate(s.ctx, s.Client, status, func() error {
		status.Data = map[string]string{"status": text.String()}
		return nil
	})
	return err
}

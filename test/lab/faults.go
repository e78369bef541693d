package lab

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var errNoKWOK = errors.New("a SchedulerOnly cluster runs no pods, and its nodes cannot fail")

// SetNeverReady decides whether pods that start on a node from now on run
// without becoming Ready. Pods that are Ready stay so. Turning it off waits
// until the pods that it held back are released.
//
// To have the same on every node, put "never-ready" in a container's image.
func (c *Cluster) SetNeverReady(ctx context.Context, nodeName string, on bool) error {
	if c.opts.SchedulerOnly {
		return errNoKWOK
	}
	addresses := []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: loopback}}
	if on {
		addresses = append(addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: neverReadyAddress})
	}
	err := c.updateNodeStatus(ctx, nodeName, func(node *corev1.Node) { node.Status.Addresses = addresses })
	if err != nil || on {
		return err
	}
	return c.await(ctx, "the pods on "+nodeName+" to be released", func(ctx context.Context) error {
		return c.probeAgain(ctx, nodeName)
	})
}

// probeAgain asks KWOK for a new verdict on each pod that its node holds back.
// It returns nil once there is no such pod and no verdict is due: KWOK may give
// one before it has seen the node change.
func (c *Cluster) probeAgain(ctx context.Context, nodeName string) error {
	pods, err := c.podsOn(ctx, nodeName)
	if err != nil {
		return err
	}
	var waiting []error
	for i := range pods {
		pod := &pods[i]
		condition := podCondition(pod, corev1.ContainersReady)
		if condition == nil || pod.DeletionTimestamp != nil {
			continue
		}
		if condition.Reason == neverReadyNode {
			condition.Reason = probeDue
			waiting = append(waiting, c.Client.Status().Update(ctx, pod))
		}
		if condition.Reason == probeDue {
			waiting = append(waiting, fmt.Errorf("%s awaits its probe", pod.Name))
		}
	}
	return errors.Join(waiting...)
}

// CrashPod makes a Running pod not Ready for good, as a kubelet reports containers in CrashLoopBackOff.
func (c *Cluster) CrashPod(ctx context.Context, namespace, name string) error {
	if c.opts.SchedulerOnly {
		return errNoKWOK
	}
	return Wait(ctx, patience, "pod "+name+" to crash", func(ctx context.Context) (bool, error) {
		var pod corev1.Pod
		if err := c.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &pod); err != nil {
			return false, err
		}
		if pod.Status.Phase != corev1.PodRunning {
			return false, fmt.Errorf("it is %s, not Running", pod.Status.Phase)
		}
		// A verdict that KWOK has yet to give would overwrite the crash.
		if verdict := podCondition(&pod, corev1.ContainersReady); verdict != nil && verdict.Reason == probeDue && pod.DeletionTimestamp == nil {
			return false, nil
		}
		crash(&pod.Status)
		err := c.Client.Status().Update(ctx, &pod)
		if apierrors.IsConflict(err) {
			return false, nil
		}
		return true, err
	})
}

func crash(status *corev1.PodStatus) {
	now := metav1.Now()
	for i := range status.ContainerStatuses {
		container := &status.ContainerStatuses[i]
		container.Ready, container.Started = false, new(false)
		container.RestartCount++
		container.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
		container.LastTerminationState = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, Reason: "Error", FinishedAt: now}}
	}
	for i := range status.Conditions {
		if condition := &status.Conditions[i]; condition.Type == corev1.ContainersReady || condition.Type == corev1.PodReady {
			if condition.Status != corev1.ConditionFalse {
				condition.LastTransitionTime = now
			}
			condition.Status, condition.Reason = corev1.ConditionFalse, "ContainersNotReady"
		}
	}
}

// FailNode makes a node unreachable for good, as if its kubelet had died a
// minute ago. Its pods are no longer Ready, and once deleted they stay
// Terminating until RemoveNode.
func (c *Cluster) FailNode(ctx context.Context, name string) error {
	if c.opts.SchedulerOnly {
		return errNoKWOK
	}
	// A node's status endpoint takes labels too, so KWOK lets go in the same write.
	err := c.updateNodeStatus(ctx, name, func(node *corev1.Node) {
		metav1.SetMetaDataLabel(&node.ObjectMeta, failedLabel, "true")
		node.Status.Conditions = []corev1.NodeCondition{{
			Type:               corev1.NodeReady,
			Status:             corev1.ConditionUnknown,
			Reason:             "NodeStatusUnknown",
			LastTransitionTime: metav1.Now(),
		}}
	})
	if err != nil {
		return err
	}
	return c.await(ctx, "node "+name+" to be unreachable", func(ctx context.Context) error {
		node, err := c.Clientset.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if !hasTaint(node, corev1.TaintNodeUnreachable) {
			return errors.New("it is not tainted yet")
		}
		return c.markPodsNotReady(ctx, name)
	})
}

// markPodsNotReady stands in for the node lifecycle controller, which does this
// only for a failure that it has found itself.
func (c *Cluster) markPodsNotReady(ctx context.Context, nodeName string) error {
	pods, err := c.podsOn(ctx, nodeName)
	if err != nil {
		return err
	}
	for i := range pods {
		ready := podCondition(&pods[i], corev1.PodReady)
		if ready == nil || ready.Status != corev1.ConditionTrue {
			continue
		}
		ready.Status, ready.LastTransitionTime = corev1.ConditionFalse, metav1.Now()
		if err := c.Client.Status().Update(ctx, &pods[i]); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) updateNodeStatus(ctx context.Context, name string, change func(*corev1.Node)) error {
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		var node corev1.Node
		if err := c.Client.Get(ctx, client.ObjectKey{Name: name}, &node); err != nil {
			return err
		}
		change(&node)
		return c.Client.Status().Update(ctx, &node)
	})
	if err != nil {
		return fmt.Errorf("updating node %s: %w", name, err)
	}
	return nil
}

func podCondition(pod *corev1.Pod, kind corev1.PodConditionType) *corev1.PodCondition {
	for i := range pod.Status.Conditions {
		if pod.Status.Conditions[i].Type == kind {
			return &pod.Status.Conditions[i]
		}
	}
	return nil
}

package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	karpenterv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// Node describes a node that no autoscaler owns, with 16Gi and 110 pod slots. Only Name is required.
type Node struct {
	Name         string
	Zone         string // Default: zone-a.
	InstanceType string // Default: m5.xlarge. Only a label: it sets no size.
	CPU          string // Default: 4. All of it is allocatable.
	// Spot sets karpenter.sh/capacity-type to spot, not on-demand.
	Spot bool
	// Labels are added to the well-known ones, and override them.
	Labels map[string]string
	Taints []corev1.Taint
}

// AddNode creates a node, and waits until it is Ready to take pods.
func (c *Cluster) AddNode(ctx context.Context, spec Node) error {
	node, err := spec.object()
	if err != nil {
		return fmt.Errorf("adding node %s: %w", spec.Name, err)
	}
	if c.opts.SchedulerOnly {
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	}
	if err := c.Client.Create(ctx, node); err != nil {
		return fmt.Errorf("adding node %s: %w", spec.Name, err)
	}
	if c.opts.SchedulerOnly {
		return nil
	}
	return c.await(ctx, "node "+spec.Name+" to be Ready", func(ctx context.Context) error {
		node, err := c.Clientset.CoreV1().Nodes().Get(ctx, spec.Name, metav1.GetOptions{})
		switch {
		case err != nil:
			return err
		case !nodeReady(node):
			return errors.New("it is not Ready")
		case hasTaint(node, corev1.TaintNodeNotReady):
			return errors.New("it is still tainted as not ready")
		}
		return nil
	})
}

func (n Node) object() (*corev1.Node, error) {
	cpu, err := resource.ParseQuantity(cmp.Or(n.CPU, "4"))
	if err != nil {
		return nil, fmt.Errorf("CPU %q: %w", n.CPU, err)
	}
	resources := corev1.ResourceList{corev1.ResourceCPU: cpu, corev1.ResourceMemory: resource.MustParse("16Gi"), corev1.ResourcePods: resource.MustParse("110")}

	labels := map[string]string{
		corev1.LabelHostname:             n.Name,
		corev1.LabelTopologyZone:         cmp.Or(n.Zone, "zone-a"),
		corev1.LabelInstanceTypeStable:   cmp.Or(n.InstanceType, "m5.xlarge"),
		corev1.LabelOSStable:             "linux",
		corev1.LabelArchStable:           "amd64",
		karpenterv1.CapacityTypeLabelKey: karpenterv1.CapacityTypeOnDemand,
	}
	if n.Spot {
		labels[karpenterv1.CapacityTypeLabelKey] = karpenterv1.CapacityTypeSpot
	}
	maps.Copy(labels, n.Labels)

	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: labels},
		Spec:       corev1.NodeSpec{Taints: slices.Clone(n.Taints)},
		Status:     corev1.NodeStatus{Capacity: resources, Allocatable: resources.DeepCopy()},
	}, nil
}

// RemoveNode deletes a node, waits until it is gone, and deletes the pods that
// were on it, which Kubernetes would do only after a minute. Karpenter drains
// its own nodes first.
func (c *Cluster) RemoveNode(ctx context.Context, name string) error {
	nodes := c.Clientset.CoreV1().Nodes()
	if err := nodes.Delete(ctx, name, metav1.DeleteOptions{}); err != nil {
		return fmt.Errorf("removing node %s: %w", name, err)
	}
	err := c.await(ctx, "node "+name+" to go", func(ctx context.Context) error {
		_, err := nodes.Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		}
		return cmp.Or(err, errors.New("it still exists"))
	})
	if err != nil {
		return err
	}
	pods, err := c.podsOn(ctx, name)
	if err != nil {
		return err
	}
	for i := range pods {
		pod := &pods[i]
		err := c.Clientset.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(0)),
			Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
		})
		if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			return fmt.Errorf("removing node %s: %w", name, err)
		}
	}
	return nil
}

func (c *Cluster) podsOn(ctx context.Context, node string) ([]corev1.Pod, error) {
	list, err := c.Clientset.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node).String(),
	})
	if err != nil {
		return nil, fmt.Errorf("listing the pods on %s: %w", node, err)
	}
	return list.Items, nil
}

func nodeReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

func hasTaint(node *corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
}

package apply

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/marks"
)

// HoldNode keeps autoscalers from removing a node, and with reserve also keeps its room for the pods that tolerate the repair's taint.
// A cordon would do that too, but one that someone else sets meanwhile could not be told from it.
func (w *Writer) HoldNode(ctx context.Context, name string, id marks.ID, reserve bool) error {
	return Edit(ctx, w.client, v1alpha1.Reference{Kind: "Node", Name: name}, func(node *corev1.Node) error {
		switch node.Labels[marks.HeldBy] {
		case "":
			marks.Hold(node, id, marks.NodeHolds())
		case string(id):
		default:
			return ErrChanged
		}
		if marks.Unreserve(node); reserve {
			node.Spec.Taints = append(node.Spec.Taints, id.Taint())
		}
		return nil
	})
}

// ReleaseNode takes back HoldNode.
func (w *Writer) ReleaseNode(ctx context.Context, name string, id marks.ID) error {
	return Edit(ctx, w.client, v1alpha1.Reference{Kind: "Node", Name: name}, func(node *corev1.Node) error {
		if node.Labels[marks.HeldBy] == string(id) {
			node.Spec.Unschedulable = node.Spec.Unschedulable && node.Annotations[marks.Cordoned] == ""
			delete(node.Annotations, marks.Cordoned)
			marks.Unreserve(node)
			marks.Release(node)
		}
		return nil
	})
}

package apply

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/marks"
)

// Cordon keeps room that is about to be freed for a DaemonSet's pod, which tolerates a cordon.
// A node that is cordoned already is someone else's to uncordon, and is not marked.
func (w *Writer) Cordon(ctx context.Context, name string, id marks.ID) error {
	return edit(ctx, w.client, v1alpha1.Reference{Kind: "Node", Name: name}, func(node *corev1.Node) error {
		if !node.Spec.Unschedulable {
			node.Spec.Unschedulable = true
			marks.Hold(node, id, marks.NodeHolds())
			marks.Annotate(node, marks.Cordoned, "true")
		}
		return nil
	})
}

// HoldNode keeps autoscalers from removing a node for the length of a step.
func (w *Writer) HoldNode(ctx context.Context, name string, id marks.ID) error {
	return edit(ctx, w.client, v1alpha1.Reference{Kind: "Node", Name: name}, func(node *corev1.Node) error {
		if node.Labels[marks.HeldBy] == "" {
			marks.Hold(node, id, marks.NodeHolds())
		}
		return nil
	})
}

func (w *Writer) releaseNode(ctx context.Context, name string, id marks.ID) error {
	return edit(ctx, w.client, v1alpha1.Reference{Kind: "Node", Name: name}, func(node *corev1.Node) error {
		if node.Labels[marks.HeldBy] == string(id) {
			node.Spec.Unschedulable = node.Spec.Unschedulable && node.Annotations[marks.Cordoned] == ""
			delete(node.Annotations, marks.Cordoned)
			marks.Release(node)
		}
		return nil
	})
}

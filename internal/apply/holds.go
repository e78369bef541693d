package apply

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/marks"
)

// Hold keeps autoscalers off a pod for the length of a repair.
func (w *Writer) Hold(ctx context.Context, pod v1alpha1.Reference, id marks.ID, lease marks.Lease) error {
	return w.editPod(ctx, pod, func(p *corev1.Pod) { marks.HoldPod(p, id, lease) })
}

// Claim marks a pod as the successor of another, where admission has not.
func (w *Writer) Claim(ctx context.Context, pod v1alpha1.Reference, replaces types.UID, id marks.ID, lease marks.Lease) error {
	return w.editPod(ctx, pod, func(p *corev1.Pod) { marks.Succeed(p, replaces, id, lease) })
}

// RenewHold gives a pod a new lease, unless its repair has released it.
func (w *Writer) RenewHold(ctx context.Context, pod v1alpha1.Reference, id marks.ID, lease marks.Lease) error {
	return w.editPod(ctx, pod, func(p *corev1.Pod) {
		if p.Labels[marks.HeldBy] == string(id) {
			marks.HoldPod(p, id, lease)
		}
	})
}

// Pin makes the change of marks.Lease.Pin, unless a repair holds the pod.
func (w *Writer) Pin(ctx context.Context, pod v1alpha1.Reference, key string, lease marks.Lease) error {
	return w.editPod(ctx, pod, func(p *corev1.Pod) {
		if p.Labels[marks.HeldBy] == "" {
			lease.Pin(p, key)
		}
	})
}

// RenewPin gives a pod a new lease, unless its pin has been lifted or a repair holds it.
func (w *Writer) RenewPin(ctx context.Context, pod v1alpha1.Reference, lease marks.Lease) error {
	return w.editPod(ctx, pod, func(p *corev1.Pod) {
		if p.Labels[marks.HeldBy] == "" && p.Annotations[marks.Pinned] == marks.DoNotDisrupt {
			lease.Pin(p, marks.DoNotDisrupt)
		}
	})
}

// HoldToPin turns a repair's hold into a pin in one write, so that no autoscaler finds the pod free in between.
func (w *Writer) HoldToPin(ctx context.Context, pod v1alpha1.Reference, id marks.ID, key string) error {
	return w.editPod(ctx, pod, func(p *corev1.Pod) {
		if p.Labels[marks.HeldBy] == string(id) && !marks.IsDetached(p) {
			// The hold's lease serves until the pin is next renewed.
			lease := marks.LeaseOf(p)
			marks.Release(p)
			lease.Pin(p, key)
		}
	})
}

// LiftGuard lets a rollout's pod, and the siblings that it repels, go to any domain.
func (w *Writer) LiftGuard(ctx context.Context, pod v1alpha1.Reference) error {
	return w.editPod(ctx, pod, marks.Unguard)
}

// LetGo lifts from a held pod what keeps Karpenter from evicting it. The rest of the hold stays for its repair to restore.
func (w *Writer) LetGo(ctx context.Context, pod v1alpha1.Reference) error {
	return w.editPod(ctx, pod, marks.LetGo)
}

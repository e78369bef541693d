package apply

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// Want stamps a pod, unless it has a stamp that still counts. It gives the one that the pod then has, and false if it has gone.
func (w *Writer) Want(ctx context.Context, pod v1alpha1.Reference, want marks.Want, secret string, counts func(marks.Want) bool) (marks.Want, bool, error) {
	stamp, exists := want, false
	err := w.editPod(ctx, pod, func(p *corev1.Pod) {
		if earlier, signed := marks.SignedWantOf(p, secret); signed && counts(earlier) {
			stamp, exists = earlier, true
		} else if stamp, exists = want, p.DeletionTimestamp == nil; exists {
			want.Stamp(p, secret)
		}
	})
	return stamp, exists, err
}

// EndWait lets a pod's evictions through, and Karpenter ask for them. It reports whether that wait had not been ended yet.
func (w *Writer) EndWait(ctx context.Context, pod v1alpha1.Reference, secret string) (ended bool, err error) {
	err = w.editPod(ctx, pod, func(p *corev1.Pod) {
		want, signed := marks.SignedWantOf(p, secret)
		if ended = signed && !want.Over; ended {
			want.Over = true
			if want.Stamp(p, secret); p.Labels[marks.HeldBy] != "" {
				marks.LetGo(p)
			}
		}
	})
	return ended && err == nil, err
}

// Unwant takes a stamp off, unless the pod has got another since.
func (w *Writer) Unwant(ctx context.Context, pod *corev1.Pod) error {
	return w.editPod(ctx, snapshot.PodRef(pod), func(p *corev1.Pod) {
		if p.Annotations[marks.Wanted] == pod.Annotations[marks.Wanted] {
			delete(p.Annotations, marks.Wanted)
		}
	})
}

// SetRetiring puts the label marks.Retiring on a node, or takes it off.
func (w *Writer) SetRetiring(ctx context.Context, name string, on bool) error {
	return Edit(ctx, w.client, v1alpha1.Reference{Kind: "Node", Name: name}, func(node *corev1.Node) error {
		if delete(node.Labels, marks.Retiring); on {
			marks.Label(node, marks.Retiring, "true")
		}
		return nil
	})
}

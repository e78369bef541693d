package apply

import (
	"context"
	"fmt"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

const hashLabel = appsv1.DefaultDeploymentUniqueLabelKey

// Repel makes a pod one that the repair's replacement keeps away from.
func (w *Writer) Repel(ctx context.Context, pod v1alpha1.Reference, id marks.ID) error {
	return w.editPod(ctx, pod, func(p *corev1.Pod) { marks.Label(p, id.AvoidLabel(), "true") })
}

// Detach takes a pod out of its ReplicaSet's count, which makes that create another. The pod keeps its
// other labels, and so its Services and its budget. Its reference to the ReplicaSet stays but stops
// being a controlling one: it is still collected with the ReplicaSet, and no budget fails to compute.
func (w *Writer) Detach(ctx context.Context, pod v1alpha1.Reference, id marks.ID) error {
	return edit(ctx, w.client, pod, func(p *corev1.Pod) error {
		if p.Annotations[marks.DetachedHash] != "" {
			return nil
		}
		owner := snapshot.ReplicaSetReference(p)
		if owner == nil || p.Labels[hashLabel] == "" || p.DeletionTimestamp != nil {
			return ErrChanged
		}
		marks.Hold(p, id, marks.PodHolds())
		marks.Annotate(p, marks.DetachedHash, p.Labels[hashLabel])
		delete(p.Labels, hashLabel)
		owner.Controller = new(false)
		return nil
	})
}

func (w *Writer) reattach(ctx context.Context, pod v1alpha1.Reference) error {
	return w.editPod(ctx, pod, func(p *corev1.Pod) {
		hash := p.Annotations[marks.DetachedHash]
		delete(p.Annotations, marks.DetachedHash)
		// Anyone who may edit the pod can write that annotation, and a patch that is always refused would never end the undo.
		if hash == "" || !isLabelValue(hash) {
			return
		}
		marks.Label(p, hashLabel, hash)
		if owner := snapshot.ReplicaSetReference(p); owner != nil && metav1.GetControllerOfNoCopy(p) == nil {
			owner.Controller = new(true)
		}
	})
}

func isLabelValue(text string) bool { return len(validation.IsValidLabelValue(text)) == 0 }

// RefusedError is the Eviction API's answer that a budget allows no eviction now.
type RefusedError struct{ Cause string }

func (e *RefusedError) Error() string { return "the eviction was refused: " + e.Cause }

// Evict asks the Eviction API to remove exactly this pod. One that is gone already is no error.
func (w *Writer) Evict(ctx context.Context, pod v1alpha1.Reference) error {
	return w.evict(ctx, pod, nil)
}

// MayEvict is Evict as a dry run.
func (w *Writer) MayEvict(ctx context.Context, pod v1alpha1.Reference) error {
	return w.evict(ctx, pod, []string{metav1.DryRunAll})
}

func (w *Writer) evict(ctx context.Context, pod v1alpha1.Reference, dryRun []string) error {
	meta := metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}
	eviction := &policyv1.Eviction{ObjectMeta: meta, DeleteOptions: &metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &pod.UID}, DryRun: dryRun,
	}}
	err := w.client.SubResource("eviction").Create(ctx, &corev1.Pod{ObjectMeta: meta}, eviction)
	if cause, refused := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); refused {
		return &RefusedError{Cause: cause.Message}
	}
	switch {
	case err == nil || apierrors.IsNotFound(err):
		return nil
	case apierrors.IsTooManyRequests(err) || apierrors.IsConflict(err):
		return &RefusedError{Cause: err.Error()}
	default:
		return fmt.Errorf("evicting %s: %w", pod, err)
	}
}

// DeleteUnscheduled deletes a pod only if it still has no node at that very moment, so that no running pod leaves this way.
func (w *Writer) DeleteUnscheduled(ctx context.Context, ref v1alpha1.Reference) error {
	var pod corev1.Pod
	if err := w.client.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, &pod); err != nil {
		return client.IgnoreNotFound(err)
	}
	if pod.UID != ref.UID || pod.Spec.NodeName != "" {
		return nil
	}
	if err := w.client.Delete(ctx, &pod, client.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion}); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting %s: %w", ref, err)
	}
	return nil
}

// CreatePlaceholder creates one, unless it exists.
func (w *Writer) CreatePlaceholder(ctx context.Context, placeholder *corev1.Pod) error {
	if err := w.client.Create(ctx, placeholder); client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("creating a placeholder: %w", err)
	}
	return nil
}

// DeletePlaceholder gives up a reserved place.
func (w *Writer) DeletePlaceholder(ctx context.Context, ref v1alpha1.Reference) error {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name}}
	if err := w.client.Delete(ctx, pod, client.Preconditions{UID: &ref.UID}); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting %s: %w", ref, err)
	}
	return nil
}

// SetCost sets a pod's deletion cost, unless someone else has.
func (w *Writer) SetCost(ctx context.Context, pod v1alpha1.Reference, cost int64) error {
	return w.editPod(ctx, pod, func(p *corev1.Pod) {
		if p.Annotations[corev1.PodDeletionCost] == p.Annotations[marks.CostSet] && p.Labels[marks.HeldBy] == "" {
			marks.Annotate(p, corev1.PodDeletionCost, strconv.FormatInt(cost, 10))
			marks.Annotate(p, marks.CostSet, strconv.FormatInt(cost, 10))
		}
	})
}

// ClearCost takes back SetCost.
func (w *Writer) ClearCost(ctx context.Context, pod v1alpha1.Reference) error {
	return w.editPod(ctx, pod, func(p *corev1.Pod) {
		if p.Labels[marks.HeldBy] != "" {
			return
		}
		if p.Annotations[corev1.PodDeletionCost] == p.Annotations[marks.CostSet] {
			delete(p.Annotations, corev1.PodDeletionCost)
		}
		delete(p.Annotations, marks.CostSet)
	})
}

package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/steer"
)

const hashLabel = appsv1.DefaultDeploymentUniqueLabelKey

// Repel makes a pod one that the repair's replacement keeps away from.
func (w *Writer) Repel(ctx context.Context, pod v1alpha1.Reference, id marks.ID) error {
	return w.editPod(ctx, pod, func(p *corev1.Pod) { marks.Label(p, id.AvoidLabel(), "true") })
}

// Detach takes a held pod out of its ReplicaSet's count, which makes that create another. The pod keeps every label, and
// so its Services and its budget. The Deployment becomes its controller: a budget counts it as before, and a drain accepts it.
func (w *Writer) Detach(ctx context.Context, pod, deployment v1alpha1.Reference, id marks.ID) error {
	return Edit(ctx, w.client, pod, func(p *corev1.Pod) error {
		if marks.IsDetached(p) {
			return nil
		}
		set := snapshot.ReplicaSetReference(p)
		if set == nil || !ptr.Deref(set.Controller, false) || p.Labels[marks.HeldBy] != string(id) || p.DeletionTimestamp != nil {
			return ErrChanged
		}
		marks.Label(p, marks.Detached, string(p.UID))
		set.Controller = new(false)
		// With blockOwnerDeletion, some clusters would demand the right to update the Deployment.
		p.OwnerReferences = append(p.OwnerReferences, metav1.OwnerReference{
			APIVersion: set.APIVersion, Kind: deployment.Kind, Name: deployment.Name, UID: deployment.UID, Controller: new(true),
		})
		return nil
	})
}

// reattach swaps both references back in one patch.
func (w *Writer) reattach(ctx context.Context, pod v1alpha1.Reference) error {
	return w.editPod(ctx, pod, func(p *corev1.Pod) {
		set := snapshot.ReplicaSetReference(p)
		if set == nil && deploymentReference(p) != nil {
			// The ReplicaSet has just been collected.
			return
		}
		if hash := hashOf(p); hash != "" {
			marks.Label(p, hashLabel, hash)
		}
		delete(p.Annotations, marks.DetachedHash)
		delete(p.Labels, marks.Detached)
		p.OwnerReferences = slices.DeleteFunc(p.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == snapshot.KindDeployment })
		if set = snapshot.ReplicaSetReference(p); set != nil && metav1.GetControllerOfNoCopy(p) == nil {
			set.Controller = new(true)
		}
	})
}

func deploymentReference(pod *corev1.Pod) *metav1.OwnerReference {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == snapshot.KindDeployment {
		return owner
	}
	return nil
}

// hashOf is empty for what is no label value. Anyone who may edit a pod can write that annotation, and a patch that is always refused would never end the undo.
func hashOf(pod *corev1.Pod) string {
	if hash := cmp.Or(pod.Labels[hashLabel], pod.Annotations[marks.DetachedHash]); len(validation.IsValidLabelValue(hash)) == 0 {
		return hash
	}
	return ""
}

// Tolerate lets a pod that has no node yet into the room that a repair keeps.
func (w *Writer) Tolerate(ctx context.Context, pod v1alpha1.Reference, id marks.ID) error {
	return w.editPod(ctx, pod, func(p *corev1.Pod) {
		if p.Spec.NodeName == "" {
			steer.Tolerate(&p.Spec, id)
		}
	})
}

// RefusedError is the API server's answer that it will not evict a pod now, or not create one.
type RefusedError struct{ Cause string }

func (e *RefusedError) Error() string { return "refused: " + e.Cause }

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
	marks.Annotate(eviction, marks.OwnEviction, "true")
	err := w.client.SubResource("eviction").Create(ctx, &corev1.Pod{ObjectMeta: meta}, eviction)
	if cause, refused := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); refused {
		return &RefusedError{Cause: cause.Message}
	}
	switch {
	case err == nil || apierrors.IsNotFound(err):
		return nil
	// A pod under two budgets gets a plain server error.
	case apierrors.IsTooManyRequests(err) || apierrors.IsConflict(err) || strings.Contains(err.Error(), "more than one PodDisruptionBudget"):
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

// DeletePlaceholder gives up a reserved place. Another pod of its name means that it has gone.
func (w *Writer) DeletePlaceholder(ctx context.Context, ref v1alpha1.Reference) error {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name}}
	if err := w.client.Delete(ctx, pod, client.Preconditions{UID: &ref.UID}); client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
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

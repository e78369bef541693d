package apply

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// Release takes back all that a repair has left in the cluster, going only by the marks on
// the objects. It has to be called until it reports done, because an undone move waits for its ReplicaSet.
func (w *Writer) Release(ctx context.Context, id marks.ID) (done bool, err error) {
	if done, err = w.CloseRound(ctx, id); !done {
		return false, err
	}
	held, err := w.pods(ctx, client.MatchingLabels{marks.HeldBy: string(id)})
	if err != nil {
		return false, err
	}
	for _, pod := range held {
		err = errors.Join(err, w.editPod(ctx, snapshot.PodRef(pod), func(p *corev1.Pod) {
			// A pod that is detached needs its marks to be found again.
			if p.Labels[marks.HeldBy] == string(id) && (p.Annotations[marks.DetachedHash] == "" || p.DeletionTimestamp != nil) {
				marks.Release(p)
			}
		}))
	}
	return err == nil, err
}

// CloseRound is Release but for the holds on pods, which the repair's next round would only set again.
func (w *Writer) CloseRound(ctx context.Context, id marks.ID) (done bool, err error) {
	// Each part is tried whatever becomes of the others: a pod that cannot be patched must not keep a node cordoned.
	err = errors.Join(w.ReleaseNodes(ctx, id), w.dropPlaceholders(ctx, id))
	done, undoErr := w.undoMoves(ctx, id)
	if err = errors.Join(err, undoErr); !done || err != nil {
		return false, err
	}
	err = w.dropAvoidLabels(ctx, id)
	return err == nil, err
}

// ReleaseNodes lifts a repair's cordons and its holds on nodes.
func (w *Writer) ReleaseNodes(ctx context.Context, id marks.ID) error {
	var nodes corev1.NodeList
	err := w.client.List(ctx, &nodes, client.MatchingLabels{marks.HeldBy: string(id)})
	for i := range nodes.Items {
		err = errors.Join(err, w.releaseNode(ctx, nodes.Items[i].Name, id))
	}
	return err
}

func (w *Writer) dropPlaceholders(ctx context.Context, id marks.ID) error {
	pods, err := w.pods(ctx, client.MatchingLabels{marks.PlaceholderFor: string(id)})
	for _, pod := range pods {
		// Anyone can copy a label. Only a pod that is a placeholder in every way is deleted as one.
		if pod.Spec.PriorityClassName == plan.PlaceholderClass && len(pod.OwnerReferences) == 0 {
			err = errors.Join(err, w.DeletePlaceholder(ctx, snapshot.PodRef(pod)))
		}
	}
	return err
}

func (w *Writer) dropAvoidLabels(ctx context.Context, id marks.ID) error {
	pods, err := w.pods(ctx, client.HasLabels{id.AvoidLabel()})
	for _, pod := range pods {
		err = errors.Join(err, w.editPod(ctx, snapshot.PodRef(pod), func(p *corev1.Pod) { delete(p.Labels, id.AvoidLabel()) }))
	}
	return err
}

// undoMoves gives each detached pod back to its ReplicaSet, which then deletes the replacement.
func (w *Writer) undoMoves(ctx context.Context, id marks.ID) (done bool, err error) {
	held, err := w.pods(ctx, client.MatchingLabels{marks.HeldBy: string(id)})
	if err != nil {
		return false, err
	}
	held = slices.DeleteFunc(held, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	detached := slices.DeleteFunc(slices.Clone(held), func(pod *corev1.Pod) bool { return pod.Annotations[marks.DetachedHash] == "" })
	// All costs go first: the ReplicaSet picks its victim as soon as one pod is back.
	for _, old := range detached {
		if err := w.cheapenReplacement(ctx, id, old, held); err != nil {
			return false, err
		}
	}
	for _, old := range detached {
		err = errors.Join(err, w.reattach(ctx, snapshot.PodRef(old)))
	}
	if len(detached) > 0 {
		return false, err
	}
	done = true
	for _, pod := range held {
		switch {
		case marks.Holds(pod, corev1.PodDeletionCost):
			// The cost has to stay until the ReplicaSet has chosen.
			surplus, surplusErr := w.hasSurplus(ctx, pod)
			if err = errors.Join(err, surplusErr); surplus {
				done = false
				continue
			}
			fallthrough
		case pod.Annotations[marks.Replaces] != "":
			// A steered pod that is needed after all must be free to run anywhere.
			err = errors.Join(err, w.DeleteUnscheduled(ctx, snapshot.PodRef(pod)))
		}
	}
	return done && err == nil, err
}

// cheapenReplacement makes the replacement the pod that its ReplicaSet deletes. Left to itself, a
// ReplicaSet deletes from the most crowded node, which is where the old pod is.
func (w *Writer) cheapenReplacement(ctx context.Context, id marks.ID, old *corev1.Pod, held []*corev1.Pod) error {
	lowest := int64(0)
	for _, pod := range held {
		if !marks.Holds(pod, corev1.PodDeletionCost) {
			lowest = min(lowest, plan.DeletionCost(pod))
		}
	}
	cost := map[string]string{corev1.PodDeletionCost: strconv.FormatInt(max(lowest-1, math.MinInt32), 10)}
	replacements := slices.DeleteFunc(slices.Clone(held), func(pod *corev1.Pod) bool { return pod.Annotations[marks.Replaces] != string(old.UID) })
	var err error
	if len(replacements) == 0 {
		// Admission was skipped. The pods that were there before the move are held.
		replacements, err = w.siblings(ctx, old, old.Annotations[marks.DetachedHash])
		replacements = slices.DeleteFunc(replacements, func(pod *corev1.Pod) bool {
			return pod.Labels[marks.HeldBy] != "" && !marks.Holds(pod, corev1.PodDeletionCost)
		})
	}
	for _, pod := range replacements {
		err = errors.Join(err, w.editPod(ctx, snapshot.PodRef(pod), func(p *corev1.Pod) { marks.Hold(p, id, cost) }))
	}
	return err
}

// siblings lists the live pods that a pod's ReplicaSet controls.
func (w *Writer) siblings(ctx context.Context, pod *corev1.Pod, hash string) ([]*corev1.Pod, error) {
	set := snapshot.ReplicaSetReference(pod)
	if set == nil || !isLabelValue(hash) {
		return nil, nil
	}
	pods, err := w.pods(ctx, client.InNamespace(pod.Namespace), client.MatchingLabels{hashLabel: hash})
	return slices.DeleteFunc(pods, func(p *corev1.Pod) bool {
		owner := metav1.GetControllerOfNoCopy(p)
		return owner == nil || owner.UID != set.UID || p.DeletionTimestamp != nil || snapshot.IsFinished(p)
	}), err
}

func (w *Writer) hasSurplus(ctx context.Context, pod *corev1.Pod) (bool, error) {
	owner := snapshot.ReplicaSetReference(pod)
	if owner == nil {
		return false, nil
	}
	var set appsv1.ReplicaSet
	if err := w.client.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: owner.Name}, &set); err != nil || set.DeletionTimestamp != nil {
		return false, client.IgnoreNotFound(err)
	}
	siblings, err := w.siblings(ctx, pod, pod.Labels[hashLabel])
	return len(siblings) > int(ptr.Deref(set.Spec.Replicas, 1)), err
}

func (w *Writer) pods(ctx context.Context, options ...client.ListOption) ([]*corev1.Pod, error) {
	var list corev1.PodList
	if err := w.client.List(ctx, &list, options...); err != nil {
		return nil, fmt.Errorf("listing pods: %w", err)
	}
	pods := make([]*corev1.Pod, len(list.Items))
	for i := range list.Items {
		pods[i] = &list.Items[i]
	}
	return pods, nil
}

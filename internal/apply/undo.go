package apply

import (
	"context"
	"errors"
	"math"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// undoMoves gives each detached pod back to its ReplicaSet, which then deletes the replacement.
func (w *Writer) undoMoves(ctx context.Context, id marks.ID) (done bool, err error) {
	held, err := w.pods(ctx, client.MatchingLabels{marks.HeldBy: string(id)})
	if err != nil {
		return false, err
	}
	held = lists.Filter(held, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil })
	detached := lists.Filter(held, func(pod *corev1.Pod) bool { return marks.IsDetached(pod) })
	// All costs go first: the ReplicaSet picks its victim as soon as one pod is back.
	for _, old := range detached {
		if err := w.pickVictim(ctx, id, old, held); err != nil {
			return false, err
		}
	}
	for _, old := range detached {
		err = errors.Join(err, w.giveBack(ctx, old))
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

// pickVictim makes the replacement the pod that the ReplicaSet deletes, or the old pod if its node is going.
// Left to itself, a ReplicaSet deletes from the most crowded node. Whatever the costs, it first deletes a pod that is not Ready.
func (w *Writer) pickVictim(ctx context.Context, id marks.ID, old *corev1.Pod, held []*corev1.Pod) error {
	lowest := int64(0)
	for _, pod := range held {
		if !marks.Holds(pod, corev1.PodDeletionCost) {
			lowest = min(lowest, snapshot.DeletionCost(pod))
		}
	}
	cost := map[string]string{corev1.PodDeletionCost: strconv.FormatInt(max(lowest-1, math.MinInt32), 10)}
	var node corev1.Node
	err := w.client.Get(ctx, client.ObjectKey{Name: old.Spec.NodeName}, &node)
	victims := lists.Filter(held, func(pod *corev1.Pod) bool { return pod.Annotations[marks.Replaces] == string(old.UID) })
	switch {
	case apierrors.IsNotFound(err) || err == nil && snapshot.BeingRemoved(&node):
		victims, err = []*corev1.Pod{old}, nil
	case err != nil:
		return err
	case len(victims) == 0:
		// Admission was skipped. The pods that were there before the move are held.
		victims, err = w.siblings(ctx, old)
		victims = slices.DeleteFunc(victims, func(pod *corev1.Pod) bool {
			return pod.Labels[marks.HeldBy] != "" && !marks.Holds(pod, corev1.PodDeletionCost)
		})
	}
	for _, pod := range victims {
		err = errors.Join(err, w.editPod(ctx, snapshot.PodRef(pod), func(p *corev1.Pod) { marks.Hold(p, id, cost) }))
	}
	return err
}

// giveBack returns a pod to its ReplicaSet. Where a rollout has deleted that, it evicts the pod once the Deployment does without it.
func (w *Writer) giveBack(ctx context.Context, old *corev1.Pod) error {
	set, err := w.replicaSet(ctx, old)
	owner := deploymentReference(old)
	if err != nil {
		return err
	}
	if set != nil || owner == nil {
		return w.reattach(ctx, snapshot.PodRef(old))
	}
	var deployment appsv1.Deployment
	if err := w.client.Get(ctx, client.ObjectKey{Namespace: old.Namespace, Name: owner.Name}, &deployment); err != nil {
		// The garbage collector takes a pod whose owners have all gone.
		return client.IgnoreNotFound(err)
	}
	if deployment.Status.ObservedGeneration < deployment.Generation || deployment.Status.AvailableReplicas < ptr.Deref(deployment.Spec.Replicas, 1) {
		return nil
	}
	return w.Evict(ctx, snapshot.PodRef(old))
}

// replicaSet gives nil if the pod's is gone or going.
func (w *Writer) replicaSet(ctx context.Context, pod *corev1.Pod) (*appsv1.ReplicaSet, error) {
	owner := snapshot.ReplicaSetReference(pod)
	if owner == nil {
		return nil, nil
	}
	var set appsv1.ReplicaSet
	if err := w.client.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: owner.Name}, &set); err != nil || set.UID != owner.UID || set.DeletionTimestamp != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return &set, nil
}

// siblings lists the live pods that a pod's ReplicaSet controls.
func (w *Writer) siblings(ctx context.Context, pod *corev1.Pod) ([]*corev1.Pod, error) {
	set, hash := snapshot.ReplicaSetReference(pod), hashOf(pod)
	if set == nil || hash == "" {
		return nil, nil
	}
	pods, err := w.pods(ctx, client.InNamespace(pod.Namespace), client.MatchingLabels{hashLabel: hash})
	return slices.DeleteFunc(pods, func(p *corev1.Pod) bool {
		owner := metav1.GetControllerOfNoCopy(p)
		return owner == nil || owner.UID != set.UID || p.DeletionTimestamp != nil || snapshot.IsFinished(p)
	}), err
}

func (w *Writer) hasSurplus(ctx context.Context, pod *corev1.Pod) (bool, error) {
	set, err := w.replicaSet(ctx, pod)
	if set == nil {
		return false, err
	}
	siblings, err := w.siblings(ctx, pod)
	return len(siblings) > int(ptr.Deref(set.Spec.Replicas, 1)), err
}

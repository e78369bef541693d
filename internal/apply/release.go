package apply

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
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
			if p.Labels[marks.HeldBy] == string(id) && (!marks.IsDetached(p) || p.DeletionTimestamp != nil) {
				marks.Release(p)
			}
		}))
	}
	return err == nil, err
}

// CloseRound is Release but for the holds on pods, which the repair's next round would only set again.
func (w *Writer) CloseRound(ctx context.Context, id marks.ID) (done bool, err error) {
	// Each part is tried whatever becomes of the others: a pod that cannot be patched must not keep a node tainted.
	err = errors.Join(w.releaseNodes(ctx, id), w.dropPlaceholders(ctx, id))
	done, undoErr := w.undoMoves(ctx, id)
	if err = errors.Join(err, undoErr); !done || err != nil {
		return false, err
	}
	err = w.dropAvoidLabels(ctx, id)
	return err == nil, err
}

func (w *Writer) releaseNodes(ctx context.Context, id marks.ID) error {
	var nodes corev1.NodeList
	err := w.client.List(ctx, &nodes, client.MatchingLabels{marks.HeldBy: string(id)})
	for i := range nodes.Items {
		err = errors.Join(err, w.ReleaseNode(ctx, nodes.Items[i].Name, id))
	}
	return err
}

func (w *Writer) dropPlaceholders(ctx context.Context, id marks.ID) error {
	pods, err := w.pods(ctx, client.MatchingLabels{marks.PlaceholderFor: string(id)})
	for _, pod := range pods {
		// Anyone can copy a label. Only a pod that is a placeholder in every way is deleted as one.
		if pod.Spec.PriorityClassName == marks.PlaceholderClass && len(pod.OwnerReferences) == 0 {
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

func (w *Writer) pods(ctx context.Context, options ...client.ListOption) ([]*corev1.Pod, error) {
	var list corev1.PodList
	if err := w.client.List(ctx, &list, options...); err != nil {
		return nil, fmt.Errorf("listing pods: %w", err)
	}
	return lists.Pointers(list.Items), nil
}

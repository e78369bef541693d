package apply

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/providers/karpenter"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/words"
)

const (
	cleanupPoll     = 250 * time.Millisecond
	cleanupPatience = 2 * time.Minute
	cleanupPage     = 500
)

// Cleanup takes back everything that a controller which is gone has left open, and reports each thing.
func Cleanup(ctx context.Context, c client.Client, report func(line string)) error {
	w := New(c)
	// A controller that comes back must not take up a repair that is half undone.
	if err := w.cancelRemediations(ctx, report); err != nil {
		return err
	}
	found, err := w.survey(ctx)
	if err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(found.repairs)) {
		release := func(ctx context.Context) (bool, error) { return w.Release(ctx, id) }
		if releaseErr := wait.PollUntilContextTimeout(ctx, cleanupPoll, cleanupPatience, true, release); releaseErr != nil {
			err = errors.Join(err, fmt.Errorf("undoing repair %s: %w", id, releaseErr))
			continue
		}
		for _, line := range found.repairs[id] {
			report(line)
		}
	}
	for _, pod := range found.costed {
		err = errors.Join(err, w.ClearCost(ctx, pod), w.Pin(ctx, pod, ""))
	}
	if len(found.costed) > 0 && err == nil {
		report(fmt.Sprintf("removed the deletion costs and pins of %s", words.Count(len(found.costed), "pod")))
	}
	return errors.Join(err, w.settleCapacity(ctx, report))
}

// settleCapacity takes back what was added to NodePools and is unused, and lists the rest.
func (w *Writer) settleCapacity(ctx context.Context, report func(string)) error {
	var pools karpv1.NodePoolList
	if err := w.client.List(ctx, &pools); err != nil && !meta.IsNoMatchError(err) {
		return fmt.Errorf("listing NodePools: %w", err)
	}
	for i := range pools.Items {
		pool := &pools.Items[i]
		claims, err := w.claimsOf(ctx, pool.Name)
		for _, name := range karpenter.AddedTypes(pool) {
			if karpenter.Uses(pool, name, claims) {
				report(fmt.Sprintf("still in use: %s, which Elbowroom added to NodePool %s", name, pool.Name))
			} else if err = errors.Join(err, w.RemoveType(ctx, pool.Name, name)); err == nil {
				report(fmt.Sprintf("took the unused %s out of NodePool %s", name, pool.Name))
			}
		}
		if karpenter.HasRaisedLimits(pool) && !karpenter.WithinOwnersLimits(pool) {
			report("still in use: the raised limits of NodePool " + pool.Name)
		} else if karpenter.HasRaisedLimits(pool) {
			if err = errors.Join(err, w.RestoreLimits(ctx, pool.Name)); err == nil {
				report("restored the limits of NodePool " + pool.Name)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) cancelRemediations(ctx context.Context, report func(string)) error {
	var list v1alpha1.RemediationList
	if err := w.client.List(ctx, &list); meta.IsNoMatchError(err) || client.IgnoreNotFound(err) == nil && len(list.Items) == 0 {
		return nil
	} else if err != nil {
		return fmt.Errorf("listing Remediations: %w", err)
	}
	for i := range list.Items {
		remediation := &list.Items[i]
		// Only the cloud knows which groups are left, and this program does not speak to it.
		for _, step := range remediation.Status.Steps {
			if step.Action == v1alpha1.ActionAddNodeGroup && step.Replacement != nil {
				report(fmt.Sprintf("may still exist: node group %s, which Elbowroom created; its owner tag finds all such groups", step.Replacement.Name))
			}
		}
		if remediation.Status.Phase.Finished() {
			continue
		}
		Finish(remediation, v1alpha1.PhaseCancelled, "undone by elbowroom cleanup", time.Now())
		if err := w.client.Status().Update(ctx, remediation); err != nil {
			return fmt.Errorf("closing Remediation %s/%s: %w", remediation.Namespace, remediation.Name, err)
		}
		report(fmt.Sprintf("closed Remediation %s/%s", remediation.Namespace, remediation.Name))
	}
	return nil
}

// leftovers is what a survey of the cluster found.
type leftovers struct {
	// repairs holds, for each repair with marks, what to say once they are gone.
	repairs map[marks.ID][]string
	costed  []v1alpha1.Reference
}

func (w *Writer) survey(ctx context.Context) (*leftovers, error) {
	found := &leftovers{repairs: map[marks.ID][]string{}}
	var nodes corev1.NodeList
	if err := w.client.List(ctx, &nodes, client.HasLabels{marks.HeldBy}); err != nil {
		return nil, fmt.Errorf("listing nodes: %w", err)
	}
	for i := range nodes.Items {
		id := marks.ID(nodes.Items[i].Labels[marks.HeldBy])
		what := "lifted the hold on node "
		if nodes.Items[i].Annotations[marks.Cordoned] != "" {
			what = "uncordoned node "
		}
		found.repairs[id] = append(found.repairs[id], what+nodes.Items[i].Name)
	}
	for next := ""; ; {
		var pods corev1.PodList
		if err := w.client.List(ctx, &pods, client.Limit(cleanupPage), client.Continue(next)); err != nil {
			return nil, fmt.Errorf("listing pods: %w", err)
		}
		for i := range pods.Items {
			found.notePod(&pods.Items[i])
		}
		if next = pods.Continue; next == "" {
			return found, nil
		}
	}
}

func (l *leftovers) notePod(pod *corev1.Pod) {
	if pod.DeletionTimestamp != nil {
		return
	}
	what := "lifted the hold on pod %s/%s"
	switch {
	case pod.Annotations[marks.DetachedHash] != "":
		what = "gave pod %s/%s back to its ReplicaSet"
	case pod.Labels[marks.PlaceholderFor] != "":
		what = "deleted the placeholder %s/%s"
	}
	for _, id := range slices.Compact(marks.On(pod)) {
		l.repairs[id] = append(l.repairs[id], fmt.Sprintf(what, pod.Namespace, pod.Name))
	}
	if pod.Annotations[marks.CostSet] != "" || pod.Annotations[marks.Pinned] != "" {
		l.costed = append(l.costed, snapshot.PodRef(pod))
	}
}

package remediation

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/state"
)

// sweptPerPass keeps the sweep from holding up a pass.
const sweptPerPass = 5

// Sweep undoes what belongs to no open Remediation: one that was deleted, or one that ended while the webhook was still marking a pod for it.
func (c *Controller) Sweep(ctx context.Context, pass *state.Pass) error {
	if !pass.Whole {
		return nil
	}
	stray := sets.New[marks.ID]()
	for _, pod := range pass.Inventory.Pods {
		if pod.DeletionTimestamp == nil {
			stray.Insert(marks.On(pod)...)
		}
	}
	for _, node := range pass.Inventory.Nodes {
		stray.Insert(marks.On(node)...)
	}
	spare := func(past state.History) {
		for _, remediation := range past.Open() {
			stray.Delete(marks.IDOf(remediation.UID))
		}
	}
	if spare(pass.History); len(stray) == 0 {
		return nil
	}
	pass.Busy = true
	// Marks are written after their Remediation is, so the API server knows of it even if the cache does not.
	past, err := state.ReadHistory(ctx, c.Live)
	if err != nil {
		return err
	}
	spare(past)
	for _, id := range state.Rotated(pass, sets.List(stray))[:min(len(stray), sweptPerPass)] {
		_, releaseErr := c.Pods().Release(ctx, id)
		err = errors.Join(err, releaseErr)
	}
	return err
}

// Prune deletes the Remediations that finished long ago.
func (c *Controller) Prune(ctx context.Context, pass *state.Pass) (err error) {
	old := pass.History.Where(func(r *v1alpha1.Remediation) bool {
		return r.Status.FinishedAt != nil && r.DeletionTimestamp == nil && pass.Snapshot.Now.Sub(r.Status.FinishedAt.Time) > state.Retention
	})
	for _, remediation := range old[:min(len(old), state.WritesPerPass)] {
		err = errors.Join(err, client.IgnoreNotFound(c.Live.Delete(ctx, remediation.DeepCopy())))
	}
	return err
}

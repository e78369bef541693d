package podmarks

import (
	"context"
	"errors"

	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
)

// KeepCosts keeps deletion costs on the Deployments that consent, and takes them off those that no longer do.
func (m *Controller) KeepCosts(ctx context.Context, pass *state.Pass) error {
	writes := 0
	return state.GuardEach(pass.Changed, func(w *snapshot.Workload) (err error) {
		if m.Policy.Paused || w.Deployment == nil {
			return nil
		}
		if writes >= state.WritesPerPass {
			pass.Again = append(pass.Again, w)
			return nil
		}
		var costs map[*snapshot.Pod]int64
		denied := m.Policy.DeniedBy(w, pass.PolicyOf(w), false) != ""
		if !denied {
			costs = plan.DeletionCosts(pass.Cluster, w)
		}
		for _, pod := range w.Replicas() {
			if cost, wanted := costs[pod]; wanted && cost != snapshot.DeletionCost(pod.Pod) {
				writes, err = writes+1, errors.Join(err, m.Pods().SetCost(ctx, pod.Ref(), cost))
			} else if denied && pod.Annotations[marks.CostSet] != "" && pod.Labels[marks.HeldBy] == "" {
				writes, err = writes+1, errors.Join(err, m.Pods().ClearCost(ctx, pod.Ref()))
			}
		}
		return err
	})
}

package podmarks

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
)

const (
	// guardTime is how long a rollout's pod may wait for a node in its lane.
	guardTime = 3 * time.Minute
	// stallTime is how long a rollout may go without a new pod before it counts as stopped. It is a Deployment's default progress deadline.
	stallTime = 10 * time.Minute
)

// LiftGuards frees a rollout's pods to go anywhere: once all have a node, and as soon as the wait could cost more than a little time.
func (m *Controller) LiftGuards(ctx context.Context, pass *state.Pass) error {
	return state.GuardEach(pass.Changed, func(w *snapshot.Workload) (err error) {
		// The scheduler counts a terminating pod too.
		guarded := lists.Filter(w.Pods, func(pod *snapshot.Pod) bool { return marks.IsGuarded(pod) })
		if len(guarded) == 0 {
			return nil
		}
		waiting := lists.Filter(w.Pods, (*snapshot.Pod).Unscheduled)
		inVain := slices.ContainsFunc(waiting, func(pod *snapshot.Pod) bool {
			return !pass.GetsANode(pod) || w.ReadyCount() < w.Desired() || pass.Snapshot.Now.Sub(pod.CreationTimestamp.Time) > guardTime
		})
		moving := slices.ContainsFunc(w.Pods, func(pod *snapshot.Pod) bool { return pass.Snapshot.Now.Sub(pod.CreationTimestamp.Time) < stallTime })
		asked := pass.PolicyOf(w)
		if !inVain && moving && (w.RollingOut() || len(waiting) > 0) && asked.Diverse() && m.Policy.DeniedBy(w, asked, false) == "" {
			return nil
		}
		for _, pod := range guarded {
			err = errors.Join(err, m.Pods().LiftGuard(ctx, pod.Ref()))
		}
		return err
	})
}

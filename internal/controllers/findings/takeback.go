package findings

import (
	"context"
	"errors"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/apply"
	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/internal/collect"
	"github.com/elbowroom/elbowroom/internal/controllers/history"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/providers/karpenter"
)

// idleness remembers since when each piece of added capacity has been unused. A restart begins the wait again.
type idleness map[string]time.Time

// takeBack gives up added capacity that has stayed unused, and keeps companion pools in step with their sources.
// It reports whether anything is waiting to be given up.
func (l *Loop) takeBack(ctx context.Context, inventory *collect.Inventory, past history.History) (waiting bool, err error) {
	if l.Policy.Paused {
		return false, nil
	}
	// What a repair has added is about to be used.
	adding := len(past.Open().Where(func(r *v1alpha1.Remediation) bool {
		return slices.ContainsFunc(r.Status.Steps, func(step v1alpha1.StepStatus) bool { return plan.AddsCapacity(step.Step) && step.StartedAt != nil })
	})) > 0
	before, idle := l.idle, idleness{}
	l.idle = idle
	expired := func(what string, unused bool) bool {
		if !unused {
			return false
		}
		if idle[what] = before[what]; idle[what].IsZero() {
			idle[what] = inventory.Now
		}
		return !adding && inventory.Now.Sub(idle[what]) >= l.Policy.Capacity.UnusedTime.Duration
	}
	writer := apply.New(l.Live)
	for _, pool := range inventory.NodePools {
		for _, name := range karpenter.AddedTypes(pool) {
			// A launch puts the removal off. It does not start the wait again, which on a busy pool would never end.
			if expired(pool.Name+"/"+name, !karpenter.Runs(pool, name, inventory.NodeClaims)) && !karpenter.Uses(pool, name, inventory.NodeClaims) {
				log.FromContext(ctx).Info("taking back an unused instance type", "NodePool", pool.Name, "type", name)
				err = errors.Join(err, writer.RemoveType(ctx, pool.Name, name))
			}
		}
		if karpenter.HasRaisedLimits(pool) && expired(pool.Name, karpenter.WithinOwnersLimits(pool)) {
			err = errors.Join(err, writer.RestoreLimits(ctx, pool.Name))
		}
		if karpenter.Lags(pool, inventory.NodePools) {
			err = errors.Join(err, writer.FollowSource(ctx, pool.Name))
		}
	}
	if inventory.Cloud != nil {
		for _, group := range inventory.Cloud.Groups {
			if expired("group "+group.Name, group.Size == 0 && group.State != cloud.Deleting) {
				l.Cloud.Retire(group.Name)
			}
		}
	}
	return len(idle) > 0, err
}

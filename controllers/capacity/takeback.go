// Package capacity looks after what repairs have added to NodePools and to the cloud, and takes it back once it is unused.
package capacity

import (
	"context"
	"errors"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/internal/events"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/state"
	"github.com/elbowroom/elbowroom/providers/karpenter"
)

// restTime is how long both pools must have been at rest before a companion gets a turn. It lets Karpenter
// mark the source's nodes after a change, and the pods of the last drained node start.
const restTime = 15 * time.Second

// idleness remembers since when each piece of added capacity has been unused, or a companion's turn due. A restart begins the wait again.
type idleness map[string]time.Time

// Controller looks after the capacity that repairs have added.
type Controller struct {
	*state.Cluster
	Events *events.Recorder
	// Groups is nil where no cloud is configured.
	Groups *Keeper

	idle idleness
}

// TakeBack gives up added capacity that has stayed unused, whatever may be added now, and keeps companion pools in step with their sources.
func (c *Controller) TakeBack(ctx context.Context, pass *state.Pass) (err error) {
	inventory, now := pass.Inventory, pass.Snapshot.Now
	// What a repair has added is about to be used.
	adding := len(pass.History.Open().Where(func(r *v1alpha1.Remediation) bool {
		return slices.ContainsFunc(r.Status.Steps, func(step v1alpha1.StepStatus) bool { return plan.AddsCapacity(step.Step) && step.StartedAt != nil })
	})) > 0
	before, idle := c.idle, idleness{}
	c.idle = idle
	lasted := func(what string, holds bool, span time.Duration) bool {
		if !holds {
			return false
		}
		if idle[what] = before[what]; idle[what].IsZero() {
			idle[what] = now
		}
		return now.Sub(idle[what]) >= span
	}
	expired := func(what string, unused bool) bool {
		return lasted(what, unused && !c.Policy.Paused, c.Policy.Capacity.UnusedTime.Duration) && !adding
	}
	writer := c.Pools()
	for _, pool := range inventory.NodePools {
		// A pause does not stop this: the pair's limits and its upgrades depend on it.
		if source := karpenter.SourceOf(pool); source != "" {
			pair := karpenter.Pair{Companion: pool, Claims: inventory.NodeClaims, Nodes: inventory.Nodes}
			pair.Source = lists.Find(inventory.NodePools, func(other *karpv1.NodePool) bool { return other.Name == source })
			turn := pair.Turn(now)
			if !lasted(pool.Name+" "+string(turn), turn != "", restTime) {
				turn = ""
			}
			if pair.Lags(turn, now) {
				err = errors.Join(err, writer.FollowSource(ctx, pool.Name, turn))
			}
		}
		if karpenter.Reverted(pool) && !c.Policy.Paused {
			if noteErr := writer.NoteRevert(ctx, pool.Name); noteErr != nil {
				err = errors.Join(err, noteErr)
			} else {
				c.Events.EditReverted(pool)
			}
			continue
		}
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
	}
	if inventory.Cloud != nil {
		for _, group := range inventory.Cloud.Groups {
			if expired("group "+group.Name, group.Size == 0 && group.State != cloud.Deleting) {
				c.Groups.Retire(group.Name)
			}
		}
	}
	pass.Busy = pass.Busy || len(idle) > 0
	return err
}

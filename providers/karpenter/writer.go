package karpenter

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/apply"
	"github.com/elbowroom/elbowroom/internal/lists"
)

// ErrUnsafe means that a change to a NodePool was not made, and that trying again will not help.
var ErrUnsafe = errors.New("left as it is")

// PoolWriter makes every change that Elbowroom makes to NodePools. Each can be repeated without harm.
type PoolWriter struct {
	// Client reads from the API server, not from a cache.
	Client client.Client
	Clock  clock.PassiveClock
}

// editPool changes a NodePool, unless that would drift a node.
func (w PoolWriter) editPool(ctx context.Context, name string, change func(*karpv1.NodePool, []*karpv1.NodeClaim) error) error {
	return apply.Edit(ctx, w.Client, v1alpha1.Reference{Kind: Kind, Name: name}, func(pool *karpv1.NodePool) error {
		claims, err := w.Claims(ctx, name)
		if err != nil {
			return err
		}
		before := pool.DeepCopy()
		if err := errors.Join(change(pool, claims), PredictDrift(before, pool, claims)); err != nil {
			return fmt.Errorf("%w: %w", ErrUnsafe, err)
		}
		return nil
	})
}

// Claims lists the NodeClaims of a pool.
func (w PoolWriter) Claims(ctx context.Context, pool string) ([]*karpv1.NodeClaim, error) {
	var list karpv1.NodeClaimList
	err := w.Client.List(ctx, &list, client.MatchingLabels{karpv1.NodePoolLabelKey: pool})
	return lists.Pointers(list.Items), err
}

func editable(pool *karpv1.NodePool) error {
	if why := NotEdited(pool); why != "" {
		return fmt.Errorf("it is a pool %s", why)
	}
	return nil
}

// AddTypes lets a NodePool launch more types.
func (w PoolWriter) AddTypes(ctx context.Context, pool string, types []string) error {
	return w.editPool(ctx, pool, func(p *karpv1.NodePool, _ []*karpv1.NodeClaim) error {
		return errors.Join(editable(p), AddTypes(p, types))
	})
}

// RemoveType takes an added type back if no node uses it. A companion goes with its last type.
func (w PoolWriter) RemoveType(ctx context.Context, pool, name string) error {
	var current karpv1.NodePool
	if err := w.Client.Get(ctx, client.ObjectKey{Name: pool}, &current); err != nil {
		return client.IgnoreNotFound(err)
	}
	if SourceOf(&current) != "" && slices.Equal(AddedTypes(&current), []string{name}) {
		// Deleting a pool deletes its nodes.
		if claims, err := w.Claims(ctx, pool); err != nil || len(claims) > 0 {
			return err
		}
		return w.Delete(ctx, &current)
	}
	return w.editPool(ctx, pool, func(p *karpv1.NodePool, claims []*karpv1.NodeClaim) error {
		if !Uses(p, name, claims) {
			RemoveType(p, name)
		}
		return nil
	})
}

// RaiseLimits raises a NodePool's limits, to at most a percentage above its owner's.
func (w PoolWriter) RaiseLimits(ctx context.Context, pool string, limits corev1.ResourceList, percent int32) error {
	return w.editPool(ctx, pool, func(p *karpv1.NodePool, _ []*karpv1.NodeClaim) error {
		return errors.Join(editable(p), RaiseLimits(p, limits, percent))
	})
}

// RestoreLimits takes back RaiseLimits.
func (w PoolWriter) RestoreLimits(ctx context.Context, pool string) error {
	return w.editPool(ctx, pool, func(p *karpv1.NodePool, _ []*karpv1.NodeClaim) error {
		RestoreLimits(p)
		return nil
	})
}

// AddCompanion creates a NodePool's companion, or adds the types to the one that it has.
func (w PoolWriter) AddCompanion(ctx context.Context, source string, types []string, limits corev1.ResourceList) error {
	var original karpv1.NodePool
	if err := w.Client.Get(ctx, client.ObjectKey{Name: source}, &original); err != nil {
		return err
	}
	companion := NewCompanion(&original, types, limits)
	if err := w.Client.Create(ctx, companion); client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("creating NodePool %s: %w", companion.Name, err)
	}
	return w.editPool(ctx, companion.Name, func(p *karpv1.NodePool, _ []*karpv1.NodeClaim) error {
		if SourceOf(p) != source {
			return errors.New("a pool of that name is someone else's")
		}
		GrowCompanion(p, limits)
		return AddTypes(p, types)
	})
}

// NoteRevert marks a pool whose edit was undone, so that nothing is added to it again.
func (w PoolWriter) NoteRevert(ctx context.Context, pool string) error {
	return w.editPool(ctx, pool, func(p *karpv1.NodePool, _ []*karpv1.NodeClaim) error {
		NoteRevert(p, w.Clock.Now())
		return nil
	})
}

// editCompanion changes a companion, knowing its source as it is now. Any other pool is left alone.
func (w PoolWriter) editCompanion(ctx context.Context, name string, change func(Pair) error) error {
	return apply.Edit(ctx, w.Client, v1alpha1.Reference{Kind: Kind, Name: name}, func(pool *karpv1.NodePool) error {
		source := SourceOf(pool)
		if source == "" {
			return nil
		}
		pair := Pair{Companion: pool, Source: &karpv1.NodePool{}}
		if err := w.Client.Get(ctx, client.ObjectKey{Name: source}, pair.Source); apierrors.IsNotFound(err) {
			pair.Source = nil
		} else if err != nil {
			return err
		}
		return change(pair)
	})
}

// readNodes adds the NodeClaims and nodes of both pools.
func (w PoolWriter) readNodes(ctx context.Context, pair *Pair) error {
	for _, pool := range []string{pair.Companion.Name, SourceOf(pair.Companion)} {
		var nodes corev1.NodeList
		claims, err := w.Claims(ctx, pool)
		if err = errors.Join(err, w.Client.List(ctx, &nodes, client.MatchingLabels{karpv1.NodePoolLabelKey: pool})); err != nil {
			return err
		}
		pair.Claims, pair.Nodes = append(pair.Claims, claims...), append(pair.Nodes, lists.Pointers(nodes.Items)...)
	}
	return nil
}

// FollowSource brings a companion in step with its source, and opens its budget for a turn, if that is given and still due.
// The drift that this may cause is the one that the source's owner asked for.
func (w PoolWriter) FollowSource(ctx context.Context, companion string, turn karpv1.DisruptionReason) error {
	return w.editCompanion(ctx, companion, func(pair Pair) error {
		due := false
		if turn != "" {
			if err := w.readNodes(ctx, &pair); err != nil {
				return err
			}
			due = pair.Turn(w.Clock.Now()) == turn
		}
		if Follow(pair.Companion, pair.Source); due {
			OpenBudget(pair.Companion, turn, w.Clock.Now())
		}
		return nil
	})
}

// RetireCompanion stops a companion from launching nodes, and loses no pod. A controller that runs again revives it.
func (w PoolWriter) RetireCompanion(ctx context.Context, name string) error {
	return w.editCompanion(ctx, name, func(pair Pair) error {
		Retire(pair.Companion)
		return nil
	})
}

// Delete removes a pool, and so its nodes, unless it has changed since it was read.
func (w PoolWriter) Delete(ctx context.Context, pool *karpv1.NodePool) error {
	return client.IgnoreNotFound(w.Client.Delete(ctx, pool, client.Preconditions{UID: &pool.UID, ResourceVersion: &pool.ResourceVersion}))
}

// PoolIsCurrent reports whether a list of pools has this one as the API server has it, and Ready.
func (w PoolWriter) PoolIsCurrent(ctx context.Context, name string, cached []*karpv1.NodePool) (bool, error) {
	var live karpv1.NodePool
	if err := w.Client.Get(ctx, client.ObjectKey{Name: name}, &live); err != nil {
		return false, err
	}
	return live.StatusConditions().Root().IsTrue() &&
		slices.ContainsFunc(cached, func(pool *karpv1.NodePool) bool { return pool.UID == live.UID && pool.Generation == live.Generation }), nil
}

package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/providers/karpenter"
)

// ErrUnsafe means that a change to a NodePool was not made, and that trying again will not help.
var ErrUnsafe = errors.New("left as it is")

// editPool changes a NodePool, unless that would drift a node.
func (w *Writer) editPool(ctx context.Context, name string, change func(*karpv1.NodePool, []*karpv1.NodeClaim) error) error {
	return edit(ctx, w.client, v1alpha1.Reference{Kind: karpenter.Kind, Name: name}, func(pool *karpv1.NodePool) error {
		claims, err := w.claimsOf(ctx, name)
		if err != nil {
			return err
		}
		before := pool.DeepCopy()
		if err := errors.Join(change(pool, claims), karpenter.PredictDrift(before, pool, claims)); err != nil {
			return fmt.Errorf("%w: %w", ErrUnsafe, err)
		}
		return nil
	})
}

func (w *Writer) claimsOf(ctx context.Context, pool string) ([]*karpv1.NodeClaim, error) {
	var list karpv1.NodeClaimList
	err := w.client.List(ctx, &list, client.MatchingLabels{karpv1.NodePoolLabelKey: pool})
	claims := make([]*karpv1.NodeClaim, len(list.Items))
	for i := range list.Items {
		claims[i] = &list.Items[i]
	}
	return claims, err
}

func editable(pool *karpv1.NodePool) error {
	if why := karpenter.NotEdited(pool); why != "" {
		return fmt.Errorf("it is a pool %s", why)
	}
	return nil
}

// AddTypes lets a NodePool launch more types.
func (w *Writer) AddTypes(ctx context.Context, pool string, types []string) error {
	return w.editPool(ctx, pool, func(p *karpv1.NodePool, _ []*karpv1.NodeClaim) error {
		return errors.Join(editable(p), karpenter.AddTypes(p, types))
	})
}

// RemoveType takes an added type back if no node uses it. A companion goes with its last type.
func (w *Writer) RemoveType(ctx context.Context, pool, name string) error {
	var current karpv1.NodePool
	if err := w.client.Get(ctx, client.ObjectKey{Name: pool}, &current); err != nil {
		return client.IgnoreNotFound(err)
	}
	if karpenter.SourceOf(&current) != "" && slices.Equal(karpenter.AddedTypes(&current), []string{name}) {
		// Deleting a pool deletes its nodes.
		if claims, err := w.claimsOf(ctx, pool); err != nil || len(claims) > 0 {
			return err
		}
		return w.deletePool(ctx, &current)
	}
	return w.editPool(ctx, pool, func(p *karpv1.NodePool, claims []*karpv1.NodeClaim) error {
		if !karpenter.Uses(p, name, claims) {
			karpenter.RemoveType(p, name)
		}
		return nil
	})
}

// RaiseLimits raises a NodePool's limits, to at most a percentage above its owner's.
func (w *Writer) RaiseLimits(ctx context.Context, pool string, limits corev1.ResourceList, percent int32) error {
	return w.editPool(ctx, pool, func(p *karpv1.NodePool, _ []*karpv1.NodeClaim) error {
		return errors.Join(editable(p), karpenter.RaiseLimits(p, limits, percent))
	})
}

// RestoreLimits takes back RaiseLimits.
func (w *Writer) RestoreLimits(ctx context.Context, pool string) error {
	return w.editPool(ctx, pool, func(p *karpv1.NodePool, _ []*karpv1.NodeClaim) error {
		karpenter.RestoreLimits(p)
		return nil
	})
}

// AddCompanion creates a NodePool's companion, or adds the types to the one that it has.
func (w *Writer) AddCompanion(ctx context.Context, source string, types []string, limits corev1.ResourceList) error {
	var original karpv1.NodePool
	if err := w.client.Get(ctx, client.ObjectKey{Name: source}, &original); err != nil {
		return err
	}
	companion := karpenter.NewCompanion(&original, types, limits)
	if err := w.client.Create(ctx, companion); client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("creating NodePool %s: %w", companion.Name, err)
	}
	return w.editPool(ctx, companion.Name, func(p *karpv1.NodePool, _ []*karpv1.NodeClaim) error {
		if karpenter.SourceOf(p) != source {
			return errors.New("a pool of that name is someone else's")
		}
		karpenter.GrowCompanion(p, limits)
		return karpenter.AddTypes(p, types)
	})
}

// NoteRevert marks a pool whose edit was undone, so that nothing is added to it again.
func (w *Writer) NoteRevert(ctx context.Context, pool string) error {
	return w.editPool(ctx, pool, func(p *karpv1.NodePool, _ []*karpv1.NodeClaim) error {
		karpenter.NoteRevert(p, time.Now())
		return nil
	})
}

// editCompanion changes a companion, knowing its source as it is now. Any other pool is left alone.
func (w *Writer) editCompanion(ctx context.Context, name string, change func(karpenter.Pair) error) error {
	return edit(ctx, w.client, v1alpha1.Reference{Kind: karpenter.Kind, Name: name}, func(pool *karpv1.NodePool) error {
		source := karpenter.SourceOf(pool)
		if source == "" {
			return nil
		}
		pair := karpenter.Pair{Companion: pool, Source: &karpv1.NodePool{}}
		if err := w.client.Get(ctx, client.ObjectKey{Name: source}, pair.Source); apierrors.IsNotFound(err) {
			pair.Source = nil
		} else if err != nil {
			return err
		}
		return change(pair)
	})
}

// readNodes adds the NodeClaims and nodes of both pools.
func (w *Writer) readNodes(ctx context.Context, pair *karpenter.Pair) error {
	for _, pool := range []string{pair.Companion.Name, karpenter.SourceOf(pair.Companion)} {
		var nodes corev1.NodeList
		claims, err := w.claimsOf(ctx, pool)
		if err = errors.Join(err, w.client.List(ctx, &nodes, client.MatchingLabels{karpv1.NodePoolLabelKey: pool})); err != nil {
			return err
		}
		pair.Claims = append(pair.Claims, claims...)
		for i := range nodes.Items {
			pair.Nodes = append(pair.Nodes, &nodes.Items[i])
		}
	}
	return nil
}

// FollowSource brings a companion in step with its source, and opens its budget for a turn, if that is given and still due.
// The drift that this may cause is the one that the source's owner asked for.
func (w *Writer) FollowSource(ctx context.Context, companion string, turn karpv1.DisruptionReason) error {
	return w.editCompanion(ctx, companion, func(pair karpenter.Pair) error {
		due := false
		if turn != "" {
			if err := w.readNodes(ctx, &pair); err != nil {
				return err
			}
			due = pair.Turn(time.Now()) == turn
		}
		if karpenter.Follow(pair.Companion, pair.Source); due {
			karpenter.OpenBudget(pair.Companion, turn, time.Now())
		}
		return nil
	})
}

// RetireCompanion stops a companion from launching nodes, and loses no pod. A controller that runs again revives it.
func (w *Writer) RetireCompanion(ctx context.Context, name string) error {
	return w.editCompanion(ctx, name, func(pair karpenter.Pair) error {
		karpenter.Retire(pair.Companion)
		return nil
	})
}

// HandBack takes one step towards a companion's pods running in other pools, and deletes the companion once it has no NodeClaim.
// It does not wait: call it every few seconds until the pool is gone. When the calls stop, so does Karpenter, within four minutes.
//
// The companion's nodes drift, so Karpenter replaces them one at a time, the new node first, while the source is at rest
// and its budgets allow it. A pod that fits no other pool, or that its disruption budget protects, keeps its node.
func (w *Writer) HandBack(ctx context.Context, companion string) error {
	var emptied *karpv1.NodePool
	err := w.editCompanion(ctx, companion, func(pair karpenter.Pair) error {
		if err := w.readNodes(ctx, &pair); err != nil {
			return err
		}
		pool := pair.Companion
		// Deleting a pool deletes its nodes, so it goes only once it was unable to launch before they were counted.
		if limit, limited := pool.Spec.Limits[corev1.ResourceCPU]; limited && limit.IsZero() && len(karpenter.ClaimsOf(pool, pair.Claims)) == 0 {
			emptied = pool
			return nil
		}
		if pair.Source != nil {
			karpenter.FollowBudgets(pool, pair.Source)
		}
		karpenter.Retire(pool)
		karpenter.DriftAll(pool)
		if !pair.AtRest() || !pair.Allows(karpv1.DisruptionReasonDrifted, time.Now()) {
			return nil
		}
		free, err := w.freePods(ctx, pair)
		if free {
			karpenter.OpenBudget(pool, karpv1.DisruptionReasonDrifted, time.Now())
		}
		return err
	})
	if err != nil || emptied == nil {
		return err
	}
	// Karpenter writes the pool's status as its last node goes. The next call tries again.
	if err := w.deletePool(ctx, emptied); !apierrors.IsConflict(err) {
		return err
	}
	return nil
}

func (w *Writer) deletePool(ctx context.Context, pool *karpv1.NodePool) error {
	return client.IgnoreNotFound(w.client.Delete(ctx, pool, client.Preconditions{UID: &pool.UID, ResourceVersion: &pool.ResourceVersion}))
}

// PoolIsCurrent reports whether a list of pools has this one as the API server has it, and Ready.
func (w *Writer) PoolIsCurrent(ctx context.Context, name string, cached []*karpv1.NodePool) (bool, error) {
	var live karpv1.NodePool
	if err := w.client.Get(ctx, client.ObjectKey{Name: name}, &live); err != nil {
		return false, err
	}
	return live.StatusConditions().Root().IsTrue() &&
		slices.ContainsFunc(cached, func(pool *karpv1.NodePool) bool { return pool.UID == live.UID && pool.Generation == live.Generation }), nil
}

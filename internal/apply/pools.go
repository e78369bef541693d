package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/providers/karpenter"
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

func unmanaged(pool *karpv1.NodePool) error {
	if manager := karpenter.ManagedBy(pool); manager != "" {
		return fmt.Errorf("%s owns it", manager)
	}
	return nil
}

// AddTypes lets a NodePool launch more types.
func (w *Writer) AddTypes(ctx context.Context, pool string, types []string) error {
	return w.editPool(ctx, pool, func(p *karpv1.NodePool, _ []*karpv1.NodeClaim) error {
		return errors.Join(unmanaged(p), karpenter.AddTypes(p, types))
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
		return client.IgnoreNotFound(w.client.Delete(ctx, &current, client.Preconditions{UID: &current.UID, ResourceVersion: &current.ResourceVersion}))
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
		return errors.Join(unmanaged(p), karpenter.RaiseLimits(p, limits, percent))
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
		karpenter.Grow(p, limits)
		return karpenter.AddTypes(p, types)
	})
}

// FollowSource copies a source's template to its companion again, or freezes one that has no source. The drift that this may cause is the one that the source's owner asked for.
func (w *Writer) FollowSource(ctx context.Context, companion string) error {
	return edit(ctx, w.client, v1alpha1.Reference{Kind: karpenter.Kind, Name: companion}, func(pool *karpv1.NodePool) error {
		name := karpenter.SourceOf(pool)
		if name == "" {
			return nil
		}
		var source karpv1.NodePool
		err := w.client.Get(ctx, client.ObjectKey{Name: name}, &source)
		if err == nil {
			karpenter.Follow(pool, &source)
		} else if apierrors.IsNotFound(err) {
			karpenter.Freeze(pool)
		}
		return client.IgnoreNotFound(err)
	})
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

package cleanup

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/apply"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/providers/karpenter"
)

// LeftBehind is a note for people, on a NodePool of which a cleanup could not take everything back.
const LeftBehind = "elbowroom.dev/left-behind"

// settlePools takes back what was added to NodePools and is unused, closes the companions that are in use, and notes what stays.
func (c *job) settlePools(ctx context.Context) error {
	var pools karpv1.NodePoolList
	if err := c.client.List(ctx, &pools); err != nil && !meta.IsNoMatchError(err) {
		return fmt.Errorf("listing NodePools: %w", err)
	}
	var err error
	for i := range pools.Items {
		err = errors.Join(err, c.settlePool(ctx, &pools.Items[i]))
	}
	return err
}

func (c *job) settlePool(ctx context.Context, pool *karpv1.NodePool) error {
	settle := c.settleEdits
	if karpenter.SourceOf(pool) != "" {
		settle = c.settleCompanion
	}
	left, err := settle(ctx, pool)
	c.left[pool.Name] = left
	if c.DryRun || len(left) == 0 && pool.Annotations[LeftBehind] == "" {
		return err
	}
	return errors.Join(err, apply.Edit(ctx, c.client, v1alpha1.Reference{Kind: karpenter.Kind, Name: pool.Name}, func(p *karpv1.NodePool) error {
		if delete(p.Annotations, LeftBehind); len(left) > 0 {
			marks.Annotate(p, LeftBehind, "In use when Elbowroom stopped acting: "+strings.Join(left, "; ")+". `kubectl elbowroom cleanup` takes back what is unused.")
		}
		return nil
	}))
}

// settleEdits is for a pool of someone else's.
func (c *job) settleEdits(ctx context.Context, pool *karpv1.NodePool) (left []string, err error) {
	if len(karpenter.AddedTypes(pool)) == 0 && !karpenter.HasRaisedLimits(pool) {
		return nil, nil
	}
	claims, err := c.pools.Claims(ctx, pool.Name)
	if err != nil {
		return nil, fmt.Errorf("listing the nodes of NodePool %s: %w", pool.Name, err)
	}
	for _, name := range karpenter.AddedTypes(pool) {
		if karpenter.Uses(pool, name, claims) {
			left = append(left, fmt.Sprintf("%s, which Elbowroom added to NodePool %s", name, pool.Name))
			continue
		}
		removal := deed{"take", "took", fmt.Sprintf("the unused %s out of NodePool %s", name, pool.Name)}
		err = errors.Join(err, c.do(removal, func() error { return c.pools.RemoveType(ctx, pool.Name, name) }))
	}
	switch {
	case !karpenter.HasRaisedLimits(pool):
	case karpenter.WithinOwnersLimits(pool):
		err = errors.Join(err, c.do(deed{"restore", "restored", "the limits of NodePool " + pool.Name}, func() error { return c.pools.RestoreLimits(ctx, pool.Name) }))
	default:
		left = append(left, "the raised limits of NodePool "+pool.Name)
	}
	return left, err
}

package cleanup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/words"
	"github.com/elbowroom/elbowroom/providers/karpenter"
)

const handBackPoll = 2 * time.Second

// settleCompanion closes a companion, and deletes it if it has no node.
func (c *job) settleCompanion(ctx context.Context, pool *karpv1.NodePool) (left []string, err error) {
	if err := c.do(deed{"close", "closed", "NodePool " + pool.Name + " to new nodes"}, func() error { return c.pools.RetireCompanion(ctx, pool.Name) }); err != nil {
		return nil, err
	}
	// Deleting a pool deletes its nodes, so they are counted only once it can launch no more.
	claims, err := c.pools.Claims(ctx, pool.Name)
	if err != nil {
		return nil, fmt.Errorf("listing the nodes of NodePool %s: %w", pool.Name, err)
	}
	if len(claims) > 0 {
		c.companions = append(c.companions, pool.Name)
		return []string{fmt.Sprintf("NodePool %s with %s, which no upgrade of %s will reach; `kubectl elbowroom cleanup --hand-back` moves its pods there",
			pool.Name, words.Count(len(claims), "node"), karpenter.SourceOf(pool))}, nil
	}
	return nil, c.do(deed{"delete", "deleted", "the unused NodePool " + pool.Name}, func() error {
		return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			if err := c.client.Get(ctx, client.ObjectKeyFromObject(pool), pool); err != nil {
				return client.IgnoreNotFound(err)
			}
			return c.pools.Delete(ctx, pool)
		})
	})
}

// handBackAll waits while Karpenter empties the companions that have nodes.
func (c *job) handBackAll(ctx context.Context) error {
	for _, name := range c.companions {
		c.tell(deed{"have", "having", "Karpenter move the pods of NodePool " + name + " to other pools, a node at a time"})
	}
	if c.DryRun {
		return nil
	}
	err := wait.PollUntilContextTimeout(ctx, handBackPoll, c.HandBackTime, true, func(ctx context.Context) (done bool, err error) {
		c.companions = slices.DeleteFunc(c.companions, func(name string) bool {
			err = errors.Join(err, c.pools.HandBack(ctx, name))
			gone := apierrors.IsNotFound(c.client.Get(ctx, client.ObjectKey{Name: name}, &karpv1.NodePool{}))
			if gone {
				c.report("deleted the emptied NodePool " + name)
				delete(c.left, name)
			}
			return gone
		})
		return len(c.companions) == 0, err
	})
	if wait.Interrupted(err) {
		return fmt.Errorf("%s still had nodes when the wait ended; a pod that fits no other pool, or may not be evicted, keeps its node", words.List(c.companions))
	}
	return err
}

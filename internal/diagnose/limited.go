package diagnose

import (
	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// HeldByLimitOf gives every workload's problem whose pods wait for a pool's limit, and would compete for a higher one.
func (c *Cluster) HeldByLimitOf(pool *snapshot.Pool) []*Problem { return c.limited()[pool.Ref] }

func (c *Cluster) findLimited() map[v1alpha1.Reference][]*Problem {
	byPool, seen := map[v1alpha1.Reference][]*Problem{}, map[*snapshot.Workload]bool{}
	for _, pod := range c.Stuck {
		if seen[pod.Workload] {
			continue
		}
		seen[pod.Workload] = true
		for _, p := range c.pending(pod.Workload) {
			if p.Subject = pod.Workload.Reference; p.Offer != nil {
				byPool[p.Offer.Pool.Ref] = append(byPool[p.Offer.Pool.Ref], p)
			}
		}
	}
	return byPool
}

package fit

import (
	"sync"

	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// A cache holds some tens of megabytes, or with very many pools a dozen answers of each.
const (
	mostCachedOffers = 40_000
	cachedPerPool    = 600
)

type offersKey struct {
	pool     *snapshot.Pool
	question string
}

// offerCache keeps the latest offers. A workload's diagnosis, plan and patches ask each pool the same things, and so do many workloads.
type offerCache struct {
	pools int

	mu     sync.Mutex
	offers map[offersKey]func() []*snapshot.Node
	size   int
}

func (c *offerCache) get(key offersKey, compute func() []*snapshot.Node) []*snapshot.Node {
	c.mu.Lock()
	offers := c.offers[key]
	if offers == nil {
		if c.offers == nil || c.size > max(mostCachedOffers, c.pools*cachedPerPool) {
			c.offers, c.size = map[offersKey]func() []*snapshot.Node{}, 0
		}
		offers = sync.OnceValue(func() []*snapshot.Node {
			nodes := compute()
			c.mu.Lock()
			defer c.mu.Unlock()
			c.size += len(nodes) + 1
			return nodes
		})
		c.offers[key] = offers
	}
	c.mu.Unlock()
	return offers()
}

package fit

import (
	"sync"

	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// mostCachedOffers bounds a cache to some tens of megabytes.
const mostCachedOffers = 40_000

type offersKey struct {
	pool     *snapshot.Pool
	question string
}

// offerCache keeps the latest offers. A workload's diagnosis, plan and patches ask each pool the same things, and so do many workloads.
type offerCache struct {
	mu     sync.Mutex
	offers map[offersKey][]*snapshot.Node
	size   int
}

func (c *offerCache) get(key offersKey, compute func() []*snapshot.Node) []*snapshot.Node {
	c.mu.Lock()
	nodes, known := c.offers[key]
	c.mu.Unlock()
	if known {
		return nodes
	}
	nodes = compute()

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.offers == nil || c.size > mostCachedOffers {
		c.offers, c.size = map[offersKey][]*snapshot.Node{}, 0
	}
	c.offers[key], c.size = nodes, c.size+len(nodes)+1
	return nodes
}

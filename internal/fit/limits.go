package fit

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// MayLaunch reports whether an offer's pool is working and has room for it under its limits.
func (s *State) MayLaunch(node *snapshot.Node) bool {
	return node.Pool.Unavailable == "" && node.Offer.Withheld == "" && s.OverLimit(node) == nil
}

// Overrun is a pool's limit that one more node would pass.
type Overrun struct {
	Resource          corev1.ResourceName
	Limit, Used, Need int64
}

// OverLimit gives the limit that forbids an offer, counting the nodes that the simulation has launched; or nil.
func (s *State) OverLimit(node *snapshot.Node) *Overrun {
	pool := node.Pool
	if len(pool.Limits) == 0 {
		return nil
	}
	used := s.Usage(pool)
	limits, need := snapshot.ResourcesOf(pool.Limits), Charge(node)
	for _, name := range slices.Sorted(maps.Keys(pool.Limits)) {
		if used.Get(name)+need.Get(name) > limits.Get(name) {
			return &Overrun{Resource: name, Limit: limits.Get(name), Used: used.Get(name), Need: need.Get(name)}
		}
	}
	return nil
}

// Usage gives what counts against a pool's limits, with the nodes that the simulation has launched.
func (s *State) Usage(pool *snapshot.Pool) snapshot.Resources {
	used := pool.Usage
	for _, added := range s.Added() {
		if added.Pool.Ref == pool.Ref && !IsComing(added) {
			used = used.Plus(Charge(added))
		}
	}
	return used
}

// Charge gives what an offer counts for against its pool's limits.
func Charge(node *snapshot.Node) snapshot.Resources {
	return node.Offer.Capacity.With(snapshot.ResourceNodes, 1)
}

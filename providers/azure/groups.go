package azure

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/internal/lists"
)

// One list serves all that the caller asks in a turn: AKS refills a subscription's reads at one a second.
// No write relies on it, as each has a precondition.
var poolsFreshness = freshness{life: 2 * time.Second}

func (p *provider) read(ctx context.Context) (*catalogue, []agentPool, error) {
	c, err := p.readCatalogue(ctx)
	if err != nil {
		return nil, nil, err
	}
	pools, err := p.pools.get(p.now, poolsFreshness, func() ([]agentPool, error) { return p.api.listPools(ctx) })
	return c, pools, err
}

// Groups implements cloud.Provider.
func (p *provider) Groups(ctx context.Context) ([]cloud.Group, error) {
	c, pools, err := p.read(ctx)
	if err != nil {
		return nil, err
	}
	groups := lists.Map(lists.Filter(pools, p.owns), func(pool agentPool) cloud.Group { return pool.group(c) })
	slices.SortFunc(groups, func(a, b cloud.Group) int { return strings.Compare(a.Name, b.Name) })
	return groups, nil
}

// Ensure implements cloud.Provider.
func (p *provider) Ensure(ctx context.Context, wanted cloud.Pool) (cloud.Group, error) {
	c, pools, err := p.read(ctx)
	if err != nil {
		return cloud.Group{}, err
	}
	name := cloneName(wanted.Source, wanted.InstanceType, c.zoneOf(wanted.Zone))
	if i := slices.IndexFunc(pools, func(pool agentPool) bool { return pool.name == name }); i >= 0 {
		return p.adopt(c, pools[i])
	}
	clone, err := p.prepare(ctx, c, pools, wanted)
	if err != nil {
		return cloud.Group{}, err
	}
	// Even a call that fails may have been carried out.
	defer p.pools.forget()
	taken, err := p.api.startCreate(ctx, clone)
	if taken {
		if pool, found, err := p.api.getPool(ctx, name); err != nil {
			return cloud.Group{}, err
		} else if found {
			return p.adopt(c, pool)
		}
	}
	if err != nil {
		return cloud.Group{}, err
	}
	return clone.group(c), nil
}

// adopt takes up a pool that already has the wanted name, as after a retry or a restart.
func (p *provider) adopt(c *catalogue, pool agentPool) (cloud.Group, error) {
	if !p.owns(pool) {
		return cloud.Group{}, failure(cloud.Unsupported, "an agent pool named %s exists and is not Elbowroom's", pool.name)
	}
	return pool.group(c), nil
}

// prepare gives the pool to create, if there is no known reason for it to fail.
func (p *provider) prepare(ctx context.Context, c *catalogue, pools []agentPool, wanted cloud.Pool) (agentPool, error) {
	s, err := p.findSource(c, pools, wanted.Source)
	if err != nil {
		return agentPool{}, err
	}
	zone := c.zoneOf(wanted.Zone)
	if !slices.Contains(s.zones(), zone) || c.zoneLabel(zone) != wanted.Zone {
		return agentPool{}, failure(cloud.Unsupported, "%s is not a zone of agent pool %s", wanted.Zone, s.name)
	}
	size, _ := c.size(wanted.InstanceType)
	if !slices.Contains(size.spotZones(), zone) {
		return agentPool{}, failure(cloud.NoCapacity, "%s is not sold as spot in zone %s to this subscription", wanted.InstanceType, wanted.Zone)
	}
	if lack := s.lack(size); lack != "" {
		return agentPool{}, failure(cloud.Unsupported, "a clone of agent pool %s cannot be a %s: it needs %s", s.name, size.name, lack)
	}
	// AKS accepts operations on two pools at once, but they can fail each other on a shared network.
	for _, pool := range pools {
		if state := pool.state(); p.owns(pool) && (state == cloud.Creating || state == cloud.Deleting) {
			return agentPool{}, failure(cloud.Transient, "agent pool %s is still %s", pool.name, strings.ToLower(string(state)))
		}
	}
	if err := p.checkQuota(ctx, c.region, size); err != nil {
		return agentPool{}, err
	}
	return p.clone(s, size.name, zone), nil
}

// Delete implements cloud.Provider.
func (p *provider) Delete(ctx context.Context, name string) error {
	defer p.pools.forget()
	pool, found, err := p.api.getPool(ctx, name)
	switch {
	case err != nil || !found:
		return err
	case !p.owns(pool):
		return failure(cloud.Unsupported, "agent pool %s is not Elbowroom's to delete", name)
	case pool.state() == cloud.Deleting:
		return nil
	case value(pool.Count) > 0:
		return failure(cloud.Transient, "agent pool %s is not empty", name)
	case value(pool.MinCount) > 0:
		return failure(cloud.Unsupported, "agent pool %s has been given a minimum size", name)
	case value(pool.ETag) == "":
		return failure(cloud.Unsupported, "agent pool %s has no ETag, so it cannot be deleted safely", name)
	}
	// cluster-autoscaler grows the scale set itself, so the count and the ETag may not show that yet.
	if occupied, err := p.api.hasMachines(ctx, name); err != nil {
		return err
	} else if occupied {
		return failure(cloud.Transient, "agent pool %s is not empty", name)
	}
	return p.api.startDelete(ctx, pool)
}

package aws

import (
	"context"
	"slices"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/elbowroom/elbowroom/internal/cloud"
)

// Ensure implements cloud.Provider. It keeps nothing between calls, so any process can take up what another began.
func (p *provider) Ensure(ctx context.Context, pool cloud.Pool) (_ cloud.Group, err error) {
	defer func() { err = classify(err) }()
	name := p.name(pool)
	c, err := p.findClone(ctx, name)
	if err != nil {
		return cloud.Group{}, err
	}
	if c == nil {
		// The name is taken where the answer to an earlier request was lost.
		if err := p.create(ctx, pool); err != nil && !hasCode(err, "ResourceInUseException") && !hasCode(err, "AlreadyExists") {
			return cloud.Group{}, err
		}
		if c, err = p.findClone(ctx, name); err != nil {
			return cloud.Group{}, err
		} else if c == nil {
			return cloud.Group{}, transient("AWS does not show the group %s yet", name)
		}
	}
	group, err := p.report(ctx, c)
	if err != nil || group.State != cloud.Creating || c.scaling == nil || c.nodegroup.Status == ekstypes.NodegroupStatusCreating {
		return group, err
	}
	if err := p.tagScalingGroup(ctx, c); err != nil {
		return group, err
	}
	group.State = cloud.Ready
	return group, nil
}

func (p *provider) create(ctx context.Context, pool cloud.Pool) error {
	s, err := p.readSource(ctx, pool.Source)
	switch {
	case err != nil:
		return err
	case p.maxNodes < 1:
		return unsupported("capacity.maxNodesPerPool must be at least 1")
	case len(s.subnets[pool.Zone]) == 0:
		return unsupported("%s has no subnet in %s", pool.Source, pool.Zone)
	case !s.catalogue.sellsAsSpot(pool.InstanceType, pool.Zone):
		return &cloud.Error{Cause: cloud.NoCapacity, Message: pool.InstanceType + " is not sold as spot in " + pool.Zone}
	case !slices.Contains(s.instanceTypes, pool.InstanceType):
		return unsupported("the image and settings of %s cannot run on %s", pool.Source, pool.InstanceType)
	case s.nodegroup != nil:
		return p.createNodegroup(ctx, s, pool)
	default:
		return p.createScalingGroup(ctx, s, pool)
	}
}

package aws

import (
	"context"
	"slices"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/internal/lists"
)

// finishTime is how long a node group may wait for its tags. After that it
// is Failed, as one that stayed Creating would hold up all other changes.
const finishTime = 30 * time.Minute

// clone is an owned group as AWS describes it.
type clone struct {
	name string
	pool cloud.Pool
	// nodegroup is nil for a self-managed clone, and scaling for a managed one whose Auto Scaling group does not exist.
	nodegroup *ekstypes.Nodegroup
	scaling   *asgtypes.AutoScalingGroup
}

// Groups implements cloud.Provider.
func (p *provider) Groups(ctx context.Context) ([]cloud.Group, error) {
	clones, err := p.clones(ctx)
	if err != nil {
		return nil, classify(err)
	}
	groups := make([]cloud.Group, len(clones))
	for i, c := range clones {
		if groups[i], err = p.report(ctx, c); err != nil {
			return nil, classify(err)
		}
	}
	slices.SortFunc(groups, func(a, b cloud.Group) int { return strings.Compare(a.Name, b.Name) })
	return groups, nil
}

func (p *provider) clones(ctx context.Context) ([]*clone, error) {
	names, err := p.nodegroupNames(ctx)
	if err != nil {
		return nil, err
	}
	owned := asgtypes.Filter{Name: new("tag:" + ownerTag), Values: []string{p.cluster}}
	tagged, err := p.scalingGroups(ctx, &autoscaling.DescribeAutoScalingGroupsInput{Filters: []asgtypes.Filter{owned}})
	if err != nil {
		return nil, err
	}
	var clones []*clone
	for _, name := range names {
		if !strings.HasPrefix(name, namePrefix) {
			continue
		}
		nodegroup, err := p.describeNodegroup(ctx, name)
		if err != nil {
			return nil, err
		}
		c, err := p.managedClone(ctx, nodegroup, tagged)
		if err != nil {
			return nil, err
		}
		clones = append(clones, c)
	}
	// Even with selfManagedGroups off, so that those made earlier are still taken back.
	for i := range tagged {
		clones = append(clones, p.selfManagedClone(&tagged[i]))
	}
	return lists.Filter(clones, func(c *clone) bool { return c != nil }), nil
}

// findClone gives nil where no group has the name, and an error where one that is not owned has it.
func (p *provider) findClone(ctx context.Context, name string) (*clone, error) {
	nodegroup, err := p.findNodegroup(ctx, name)
	if err != nil {
		return nil, err
	}
	var c *clone
	if nodegroup != nil {
		if c, err = p.managedClone(ctx, nodegroup, nil); err != nil {
			return nil, err
		}
	} else {
		scaling, err := p.findScalingGroup(ctx, name)
		if scaling == nil {
			return nil, err
		}
		c = p.selfManagedClone(scaling)
	}
	if c == nil {
		return nil, unsupported("the group %s exists, but Elbowroom does not own it for cluster %s", name, p.cluster)
	}
	return c, nil
}

// managedClone gives nil for a node group that is gone or not owned. Those at hand spare it a call.
func (p *provider) managedClone(ctx context.Context, nodegroup *ekstypes.Nodegroup, atHand []asgtypes.AutoScalingGroup) (c *clone, err error) {
	if nodegroup == nil {
		return nil, nil
	}
	name, scalingName := sdk.ToString(nodegroup.NodegroupName), scalingGroupName(nodegroup)
	pool, owned := p.owns(name, nodegroup.Tags)
	if !owned {
		return nil, nil
	}
	c = &clone{name: name, pool: pool, nodegroup: nodegroup}
	if i := slices.IndexFunc(atHand, func(g asgtypes.AutoScalingGroup) bool { return sdk.ToString(g.AutoScalingGroupName) == scalingName }); i >= 0 {
		c.scaling = &atHand[i]
	} else {
		c.scaling, err = p.findScalingGroup(ctx, scalingName)
	}
	return c, err
}

// selfManagedClone gives nil for a group that is not owned, and for one that belongs to a node group, whose name EKS chose.
func (p *provider) selfManagedClone(scaling *asgtypes.AutoScalingGroup) *clone {
	name := sdk.ToString(scaling.AutoScalingGroupName)
	if pool, owned := p.owns(name, tagsOf(scaling)); owned {
		return &clone{name: name, pool: pool, scaling: scaling}
	}
	return nil
}

// size prefers the Auto Scaling group, which cluster-autoscaler writes to and EKS only follows.
func (c *clone) size() int {
	switch {
	case c.scaling != nil:
		return sizeOf(c.scaling)
	case c.nodegroup.ScalingConfig != nil:
		return int(sdk.ToInt32(c.nodegroup.ScalingConfig.DesiredSize))
	default:
		return 0
	}
}

func (c *clone) isDeleting() bool {
	if c.nodegroup != nil {
		return c.nodegroup.Status == ekstypes.NodegroupStatusDeleting
	}
	// An Auto Scaling group has a status only while it is being deleted.
	return sdk.ToString(c.scaling.Status) != ""
}

// isTagged reports whether the last step of creation has been taken.
func (c *clone) isTagged() bool { return tagsOf(c.scaling)[ownerTag] != "" }

func (p *provider) report(ctx context.Context, c *clone) (group cloud.Group, err error) {
	group = cloud.Group{Pool: c.pool, Name: c.name, Size: c.size()}
	var status ekstypes.NodegroupStatus
	if c.nodegroup != nil {
		status, group.AutoscalerName, group.Created = c.nodegroup.Status, scalingGroupName(c.nodegroup), sdk.ToTime(c.nodegroup.CreatedAt)
	} else {
		group.AutoscalerName, group.Created = c.name, sdk.ToTime(c.scaling.CreatedTime)
	}
	switch {
	case c.isDeleting():
		group.State = cloud.Deleting
	case status == ekstypes.NodegroupStatusCreateFailed, status == ekstypes.NodegroupStatusDeleteFailed:
		group.State, group.Failure = cloud.Failed, healthFailure(c.nodegroup)
	case status == ekstypes.NodegroupStatusCreating, !c.isTagged() && p.now().Sub(group.Created) < finishTime:
		group.State = cloud.Creating
	case !c.isTagged():
		group.State, group.Failure = cloud.Failed, &cloud.Error{Cause: cloud.Transient, Message: "the Auto Scaling group of " + c.name + " is missing or was never tagged"}
	default:
		group.State = cloud.Ready
		group.Failure, err = p.launchFailure(ctx, group.AutoscalerName)
	}
	return group, err
}

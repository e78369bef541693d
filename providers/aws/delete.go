package aws

import (
	"context"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
)

// Delete implements cloud.Provider. A group that is gone, or going, is no failure.
func (p *provider) Delete(ctx context.Context, name string) (err error) {
	defer func() { err = classify(err) }()
	c, err := p.findClone(ctx, name)
	if c == nil || c.isDeleting() {
		return err
	}
	if c.nodegroup != nil {
		if err := p.checkRoleSurvives(ctx, c); err != nil {
			return err
		}
		// EKS would delete the nodes too, so the size is the last thing to be read.
		if c.scaling, err = p.findScalingGroup(ctx, scalingGroupName(c.nodegroup)); err != nil {
			return err
		}
	}
	if size := c.size(); size > 0 {
		return transient("the group %s is not deleted, as its size is %d", name, size)
	}
	if c.nodegroup == nil {
		// Without ForceDelete, Auto Scaling itself refuses if an instance has come meanwhile.
		_, err = p.autoscaling.DeleteAutoScalingGroup(ctx, &autoscaling.DeleteAutoScalingGroupInput{AutoScalingGroupName: &name})
		return err
	}
	_, err = p.eks.DeleteNodegroup(ctx, &eks.DeleteNodegroupInput{ClusterName: &p.cluster, NodegroupName: &name})
	if hasCode(err, "ResourceNotFoundException") {
		return nil
	}
	return err
}

// checkRoleSurvives guards self-managed nodes and Karpenter's. With the last node group that has a role, EKS
// takes the role out of aws-auth, and any other nodes that have it are cut off from the cluster.
func (p *provider) checkRoleSurvives(ctx context.Context, c *clone) error {
	names, err := p.nodegroupNames(ctx)
	if err != nil {
		return err
	}
	role := sdk.ToString(c.nodegroup.NodeRole)
	for _, name := range names {
		if name == c.name {
			continue
		}
		other, err := p.describeNodegroup(ctx, name)
		if err != nil {
			return err
		}
		if other != nil && other.Status != ekstypes.NodegroupStatusDeleting && sdk.ToString(other.NodeRole) == role {
			return nil
		}
	}
	return unsupported("%s is the last node group with the role %s, and deleting it would cut off any other nodes that have the role; check, and delete it by hand", c.name, role)
}

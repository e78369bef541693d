package aws

import (
	"context"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
)

// managedTag is on the Auto Scaling groups that EKS manages.
const managedTag = "eks:nodegroup-name"

func (p *provider) nodegroupNames(ctx context.Context) ([]string, error) {
	var names []string
	for pages := eks.NewListNodegroupsPaginator(p.eks, &eks.ListNodegroupsInput{ClusterName: &p.cluster}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		names = append(names, page.Nodegroups...)
	}
	return names, nil
}

// findNodegroup gives nil where there is none. It lists first, so that a wrong
// cluster does not pass for a missing group, nor a missing group for a failed call.
func (p *provider) findNodegroup(ctx context.Context, name string) (*ekstypes.Nodegroup, error) {
	names, err := p.nodegroupNames(ctx)
	if err != nil || !slices.Contains(names, name) {
		return nil, err
	}
	return p.describeNodegroup(ctx, name)
}

// describeNodegroup gives nil for one that has gone since it was listed.
func (p *provider) describeNodegroup(ctx context.Context, name string) (*ekstypes.Nodegroup, error) {
	out, err := p.eks.DescribeNodegroup(ctx, &eks.DescribeNodegroupInput{ClusterName: &p.cluster, NodegroupName: &name})
	if hasCode(err, "ResourceNotFoundException") {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return out.Nodegroup, nil
}

func (p *provider) scalingGroups(ctx context.Context, input *autoscaling.DescribeAutoScalingGroupsInput) ([]asgtypes.AutoScalingGroup, error) {
	var groups []asgtypes.AutoScalingGroup
	for pages := autoscaling.NewDescribeAutoScalingGroupsPaginator(p.autoscaling, input); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		groups = append(groups, page.AutoScalingGroups...)
	}
	return groups, nil
}

// findScalingGroup gives nil where there is none.
func (p *provider) findScalingGroup(ctx context.Context, name string) (*asgtypes.AutoScalingGroup, error) {
	if name == "" {
		return nil, nil
	}
	groups, err := p.scalingGroups(ctx, &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{name}})
	if len(groups) == 0 {
		return nil, err
	}
	return &groups[0], nil
}

// scalingGroupName is empty until EKS has made the group.
func scalingGroupName(nodegroup *ekstypes.Nodegroup) string {
	if nodegroup.Resources == nil || len(nodegroup.Resources.AutoScalingGroups) == 0 {
		return ""
	}
	return sdk.ToString(nodegroup.Resources.AutoScalingGroups[0].Name)
}

func tagsOf(group *asgtypes.AutoScalingGroup) map[string]string {
	tags := map[string]string{}
	if group != nil {
		for _, tag := range group.Tags {
			tags[sdk.ToString(tag.Key)] = sdk.ToString(tag.Value)
		}
	}
	return tags
}

func sizeOf(group *asgtypes.AutoScalingGroup) int {
	return max(int(sdk.ToInt32(group.DesiredCapacity)), len(group.Instances))
}

package aws

import (
	"context"
	"maps"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/elbowroom/elbowroom/internal/cloud"
)

func (p *provider) readManaged(ctx context.Context, s *source) (err error) {
	nodegroup := s.nodegroup
	switch {
	case nodegroup.Tags[ownerTag] != "":
		return s.refuse("it is itself a clone")
	case strings.HasPrefix(string(nodegroup.AmiType), "WINDOWS"):
		return s.refuse("it runs Windows")
	case nodegroup.Status != ekstypes.NodegroupStatusActive && nodegroup.Status != ekstypes.NodegroupStatusUpdating && nodegroup.Status != ekstypes.NodegroupStatusDegraded:
		return s.refuse("it is " + string(nodegroup.Status))
	}
	s.ownTypes, s.subnetIDs = nodegroup.InstanceTypes, nodegroup.Subnets
	if t := nodegroup.LaunchTemplate; t != nil {
		if s.launch, err = p.readLaunchTemplate(ctx, t.Id, t.Name, t.Version); err != nil {
			return err
		}
		if s.launch.data.InstanceType != "" {
			return s.refuse("its launch template sets the instance type, so EKS allows no other; name a group that lists its instance types itself")
		}
	}
	s.scaling, err = p.findScalingGroup(ctx, scalingGroupName(nodegroup))
	return err
}

func (p *provider) createNodegroup(ctx context.Context, s *source, pool cloud.Pool) error {
	from := s.nodegroup
	input := &eks.CreateNodegroupInput{
		ClusterName:      &p.cluster,
		NodegroupName:    sdk.String(p.name(pool)),
		CapacityType:     ekstypes.CapacityTypesSpot,
		InstanceTypes:    []string{pool.InstanceType},
		Subnets:          s.subnets[pool.Zone],
		ScalingConfig:    &ekstypes.NodegroupScalingConfig{MinSize: sdk.Int32(0), DesiredSize: sdk.Int32(0), MaxSize: &p.maxNodes},
		NodeRole:         from.NodeRole,
		Labels:           cloneLabels(from.Labels),
		Taints:           from.Taints,
		Tags:             p.inherit(from.Tags, pool),
		UpdateConfig:     from.UpdateConfig,
		NodeRepairConfig: from.NodeRepairConfig,
		// ClientRequestToken is left to the SDK. A fixed one could replay the answer for a group that has since been deleted.
	}
	maps.DeleteFunc(input.Labels, func(key, _ string) bool { return strings.HasPrefix(key, eksLabelPrefix) })
	if s.launch.id != "" {
		input.LaunchTemplate = &ekstypes.LaunchTemplateSpecification{Id: &s.launch.id, Version: &s.launch.version}
	} else {
		input.DiskSize, input.RemoteAccess = from.DiskSize, from.RemoteAccess
	}
	if s.launch.data.ImageId == nil {
		out, err := p.eks.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &p.cluster})
		if err != nil {
			return err
		}
		input.AmiType = from.AmiType
		// A new group gets the control plane's version, and a release is built for one version only.
		if out.Cluster != nil && sdk.ToString(out.Cluster.Version) == sdk.ToString(from.Version) {
			input.ReleaseVersion = from.ReleaseVersion
		}
	}
	_, err := p.eks.CreateNodegroup(ctx, input)
	return err
}

// tagScalingGroup finishes a managed clone, as EKS passes none of a node group's tags on.
// The one call also sets the owner tag, which thus marks the work as done.
func (p *provider) tagScalingGroup(ctx context.Context, c *clone) error {
	s, err := p.readSource(ctx, c.pool.Source)
	if err != nil {
		return err
	}
	tags := p.scalingTags(s, c.pool)
	for key := range tagsOf(c.scaling) {
		if key != ownerTag {
			delete(tags, key)
		}
	}
	_, err = p.autoscaling.CreateOrUpdateTags(ctx, &autoscaling.CreateOrUpdateTagsInput{Tags: s.tagList(scalingGroupName(c.nodegroup), tags)})
	return err
}

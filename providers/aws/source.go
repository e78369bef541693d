package aws

import (
	"context"
	"maps"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/cloud"
)

// source is one of the user's groups, read and found fit to clone.
type source struct {
	name string
	// nodegroup is nil for a self-managed source.
	nodegroup *ekstypes.Nodegroup
	scaling   *asgtypes.AutoScalingGroup
	// launch is the zero value for a node group without a launch template.
	launch    launchTemplate
	ownTypes  []string
	subnetIDs []string

	catalogue *catalogue
	// The rest is about its clones. The subnets are by zone.
	subnets       map[string][]string
	instanceTypes []string
	labels        map[string]string
	taints        []corev1.Taint
}

// Template implements cloud.Provider.
func (p *provider) Template(ctx context.Context, name string) (cloud.Template, error) {
	s, err := p.readSource(ctx, name)
	if err != nil {
		return cloud.Template{}, classify(err)
	}
	labels := map[string]string{corev1.LabelOSStable: "linux", corev1.LabelTopologyRegion: p.region}
	maps.Copy(labels, s.labels)
	return cloud.Template{
		Labels: labels, Taints: s.taints, Zones: slices.Sorted(maps.Keys(s.subnets)), InstanceTypes: s.instanceTypes, Pods: s.launch.userData.maxPods(),
	}, nil
}

func (p *provider) readSource(ctx context.Context, name string) (*source, error) {
	if !slices.Contains(p.sources, name) {
		return nil, unsupported("%s is not in capacity.sourceGroups", name)
	}
	s := &source{name: name}
	var err error
	if s.nodegroup, err = p.findNodegroup(ctx, name); err != nil {
		return nil, err
	}
	switch {
	case s.nodegroup != nil:
		err = p.readManaged(ctx, s)
	case p.selfManaged:
		err = p.readSelfManaged(ctx, s)
	default:
		err = unsupported("cluster %s has no managed node group %s; an Auto Scaling group needs capacity.aws.selfManagedGroups", p.cluster, name)
	}
	if err != nil {
		return nil, err
	}
	if obstacle := s.launch.obstacle(); obstacle != "" {
		return nil, s.refuse("its launch template " + obstacle)
	}
	if err := s.describeNodes(); err != nil {
		return nil, err
	}
	if s.subnets, err = p.readSubnets(ctx, s); err != nil {
		return nil, err
	}
	if s.catalogue, err = p.catalogue(ctx); err != nil {
		return nil, err
	}
	if s.instanceTypes, err = p.runnableTypes(ctx, s); err != nil {
		return nil, err
	}
	return s, p.checkTags(s)
}

func (s *source) refuse(reason string) error {
	return unsupported("%s cannot be cloned: %s", s.name, reason)
}

func (p *provider) readSubnets(ctx context.Context, s *source) (map[string][]string, error) {
	// Asking for no subnet would give all of the account's.
	if len(s.subnetIDs) == 0 {
		return nil, s.refuse("it names no subnets")
	}
	out, err := p.ec2.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{SubnetIds: s.subnetIDs})
	if err != nil {
		return nil, err
	}
	subnets := map[string][]string{}
	for _, subnet := range out.Subnets {
		// An Outpost reports the zone that it is anchored to, and sells no spot.
		if zone := sdk.ToString(subnet.AvailabilityZone); sdk.ToString(subnet.OutpostArn) == "" {
			subnets[zone] = append(subnets[zone], sdk.ToString(subnet.SubnetId))
		}
	}
	return subnets, nil
}

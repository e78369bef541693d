package aws

import (
	"context"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/elbowroom/elbowroom/internal/cloud"
)

func (p *provider) readSelfManaged(ctx context.Context, s *source) (err error) {
	if s.scaling, err = p.findScalingGroup(ctx, s.name); err != nil {
		return err
	} else if s.scaling == nil {
		return unsupported("cluster %s has no managed node group %s, and no Auto Scaling group has that name", p.cluster, s.name)
	}
	if obstacle := p.scalingObstacle(s.scaling); obstacle != "" {
		return s.refuse(obstacle)
	}
	spec := s.scaling.LaunchTemplate
	if policy := s.scaling.MixedInstancesPolicy; policy != nil && policy.LaunchTemplate != nil {
		spec = policy.LaunchTemplate.LaunchTemplateSpecification
		for _, override := range policy.LaunchTemplate.Overrides {
			switch {
			case override.WeightedCapacity != nil:
				return s.refuse("it weights its instance types")
			case override.LaunchTemplateSpecification != nil, override.ImageId != nil:
				return s.refuse("it has a launch template or an image for each instance type")
			case override.InstanceType != nil:
				s.ownTypes = append(s.ownTypes, *override.InstanceType)
			}
		}
	}
	if spec == nil {
		return s.refuse("it has a launch configuration, not a launch template")
	}
	if s.launch, err = p.readLaunchTemplate(ctx, spec.LaunchTemplateId, spec.LaunchTemplateName, spec.Version); err != nil {
		return err
	}
	if len(s.ownTypes) == 0 && s.launch.data.InstanceType != "" {
		s.ownTypes = []string{string(s.launch.data.InstanceType)}
	}
	s.subnetIDs = strings.Fields(strings.ReplaceAll(sdk.ToString(s.scaling.VPCZoneIdentifier), ",", " "))
	return nil
}

func (p *provider) scalingObstacle(group *asgtypes.AutoScalingGroup) string {
	tags := tagsOf(group)
	_, member := tags[clusterTagPrefix+p.cluster]
	foreignTraffic := func(t asgtypes.TrafficSourceIdentifier) bool { return !strings.HasPrefix(sdk.ToString(t.Type), "elb") }
	switch {
	case tags[managedTag] != "":
		return "it belongs to the managed node group " + tags[managedTag] + "; name that instead"
	case tags[ownerTag] != "":
		return "it is itself a clone"
	case !member:
		return "it lacks the tag " + clusterTagPrefix + p.cluster + ", so its nodes may join another cluster"
	case group.Status != nil:
		return "it is being deleted"
	case group.Operator != nil:
		return "another AWS service operates it"
	case sdk.ToString(group.PlacementGroup) != "":
		return "it is in a placement group"
	case group.DesiredCapacityType != nil && *group.DesiredCapacityType != "units":
		return "its size is counted in " + *group.DesiredCapacityType
	case slices.ContainsFunc(group.TrafficSources, foreignTraffic):
		return "it takes traffic from something other than a load balancer"
	default:
		return ""
	}
}

// createScalingGroup makes the whole clone in one call, so that no crash can leave one without its tags or hooks.
func (p *provider) createScalingGroup(ctx context.Context, s *source, pool cloud.Pool) error {
	hooks, err := p.readHooks(ctx, s.name)
	if err != nil {
		return err
	}
	from, name := s.scaling, p.name(pool)
	_, err = p.autoscaling.CreateAutoScalingGroup(ctx, &autoscaling.CreateAutoScalingGroupInput{
		AutoScalingGroupName: &name,
		MinSize:              sdk.Int32(0),
		DesiredCapacity:      sdk.Int32(0),
		MaxSize:              &p.maxNodes,
		VPCZoneIdentifier:    sdk.String(strings.Join(s.subnets[pool.Zone], ",")),
		MixedInstancesPolicy: &asgtypes.MixedInstancesPolicy{
			LaunchTemplate: &asgtypes.LaunchTemplate{
				LaunchTemplateSpecification: &asgtypes.LaunchTemplateSpecification{LaunchTemplateId: &s.launch.id, Version: &s.launch.version},
				Overrides:                   []asgtypes.LaunchTemplateOverrides{{InstanceType: &pool.InstanceType}},
			},
			// The default is all on demand.
			InstancesDistribution: &asgtypes.InstancesDistribution{
				OnDemandBaseCapacity: sdk.Int32(0), OnDemandPercentageAboveBaseCapacity: sdk.Int32(0), SpotAllocationStrategy: sdk.String("price-capacity-optimized"),
			},
		},
		Tags:                             s.tagList(name, p.scalingTags(s, pool)),
		LifecycleHookSpecificationList:   hooks,
		CapacityRebalance:                from.CapacityRebalance,
		DefaultCooldown:                  from.DefaultCooldown,
		DefaultInstanceWarmup:            from.DefaultInstanceWarmup,
		HealthCheckGracePeriod:           from.HealthCheckGracePeriod,
		HealthCheckType:                  from.HealthCheckType,
		InstanceMaintenancePolicy:        from.InstanceMaintenancePolicy,
		MaxInstanceLifetime:              from.MaxInstanceLifetime,
		NewInstancesProtectedFromScaleIn: from.NewInstancesProtectedFromScaleIn,
		ServiceLinkedRoleARN:             from.ServiceLinkedRoleARN,
		TerminationPolicies:              omitEmpty(from.TerminationPolicies),
		// Without these, a pod that moved to the clone could lose its traffic.
		LoadBalancerNames: omitEmpty(from.LoadBalancerNames),
		TargetGroupARNs:   omitEmpty(from.TargetGroupARNs),
	})
	return err
}

// omitEmpty keeps an empty list off the wire, where it would be a parameter with an empty value.
func omitEmpty(list []string) []string {
	if len(list) == 0 {
		return nil
	}
	return list
}

// readHooks gives the source's lifecycle hooks, by which a termination handler drains its nodes.
func (p *provider) readHooks(ctx context.Context, name string) ([]asgtypes.LifecycleHookSpecification, error) {
	out, err := p.autoscaling.DescribeLifecycleHooks(ctx, &autoscaling.DescribeLifecycleHooksInput{AutoScalingGroupName: &name})
	if err != nil {
		return nil, err
	}
	var hooks []asgtypes.LifecycleHookSpecification
	for _, hook := range out.LifecycleHooks {
		hooks = append(hooks, asgtypes.LifecycleHookSpecification{
			LifecycleHookName: hook.LifecycleHookName, LifecycleTransition: hook.LifecycleTransition,
			DefaultResult: hook.DefaultResult, HeartbeatTimeout: hook.HeartbeatTimeout,
			NotificationMetadata: hook.NotificationMetadata, NotificationTargetARN: hook.NotificationTargetARN, RoleARN: hook.RoleARN,
		})
	}
	return hooks, nil
}

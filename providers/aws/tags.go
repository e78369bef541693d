package aws

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/internal/lists"
)

const (
	clusterTagPrefix    = "kubernetes.io/cluster/"
	autoscalerTagPrefix = "k8s.io/cluster-autoscaler/"
	labelTagPrefix      = autoscalerTagPrefix + "node-template/label/"
	taintTagPrefix      = autoscalerTagPrefix + "node-template/taint/"
	resourceTagPrefix   = autoscalerTagPrefix + "node-template/resources/"

	mostTags = 50
	// eksTags is how many tags of its own EKS puts on an Auto Scaling group.
	eksTags = 2
)

// uninherited are the beginnings of tags that are reserved, name the source's
// owner, describe its instance type, or are written anew for a clone.
var uninherited = []string{
	"aws:", "eks:", "alpha.eksctl.io/", "eksctl.", ownTagPrefix, labelTagPrefix, taintTagPrefix,
	resourceTagPrefix + "cpu", resourceTagPrefix + "memory", resourceTagPrefix + "pods", resourceTagPrefix + "vpc.amazonaws.com/",
	resourceTagPrefix + "nvidia.com/gpu", resourceTagPrefix + "amd.com/gpu", resourceTagPrefix + "aws.amazon.com/neuron",
}

// inherit keeps the user's tags, on which billing and cluster-autoscaler's discovery may rest.
func (p *provider) inherit(from map[string]string, pool cloud.Pool) map[string]string {
	tags := p.ownerTags(pool)
	for key, value := range from {
		if !slices.ContainsFunc(uninherited, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
			tags[key] = value
		}
	}
	if tags["Name"] != "" {
		tags["Name"] = p.name(pool)
	}
	return tags
}

// scalingTags let cluster-autoscaler find a clone, and know its nodes while it has none.
// It works out the type, zone, architecture, CPUs and memory by itself.
func (p *provider) scalingTags(s *source, pool cloud.Pool) map[string]string {
	defaults := map[string]string{autoscalerTagPrefix + "enabled": "true", autoscalerTagPrefix + p.cluster: "owned", clusterTagPrefix + p.cluster: "owned"}
	if size := s.diskSize(); size > 0 {
		defaults[resourceTagPrefix+string(corev1.ResourceEphemeralStorage)] = fmt.Sprintf("%dG", size)
	}
	tags := labels.Merge(defaults, p.inherit(tagsOf(s.scaling), pool))
	for key, value := range s.labels {
		tags[labelTagPrefix+key] = value
	}
	for _, taint := range s.taints {
		// A key has room for one taint, and a mere preference matters least.
		if key := taintTagPrefix + taint.Key; tags[key] == "" || taint.Effect != corev1.TaintEffectPreferNoSchedule {
			tags[key] = taint.Value + ":" + string(taint.Effect)
		}
	}
	for name, count := range s.catalogue.shapes[pool.InstanceType].capacity {
		if name != corev1.ResourceCPU && name != corev1.ResourceMemory {
			tags[resourceTagPrefix+string(name)] = count.String()
		}
	}
	return tags
}

// diskSize is that of the largest volume, in GiB, or zero. Written as G, it leaves some for the system.
func (s *source) diskSize() (size int32) {
	if s.launch.id == "" {
		return sdk.ToInt32(s.nodegroup.DiskSize)
	}
	for _, device := range s.launch.data.BlockDeviceMappings {
		if device.Ebs != nil {
			size = max(size, sdk.ToInt32(device.Ebs.VolumeSize))
		}
	}
	return size
}

// checkTags refuses early what would otherwise fail halfway through creation.
func (p *provider) checkTags(s *source) error {
	// The type with the most resources takes the most tags.
	richest := slices.MaxFunc(s.instanceTypes, func(a, b string) int {
		return len(s.catalogue.shapes[a].capacity) - len(s.catalogue.shapes[b].capacity)
	})
	pool := cloud.Pool{Source: s.name, InstanceType: richest}
	count := len(p.scalingTags(s, pool))
	if s.nodegroup != nil {
		count = max(count+eksTags, len(p.inherit(s.nodegroup.Tags, pool)))
	}
	if count > mostTags {
		return s.refuse(fmt.Sprintf("its tags, labels and taints would take %d tags, and AWS allows %d", count, mostTags))
	}
	return nil
}

// tagList passes on to instances the tags that the source passes on.
func (s *source) tagList(group string, tags map[string]string) []asgtypes.Tag {
	propagated := map[string]bool{}
	if s.scaling != nil {
		for _, tag := range s.scaling.Tags {
			propagated[sdk.ToString(tag.Key)] = sdk.ToBool(tag.PropagateAtLaunch)
		}
	}
	return lists.Map(slices.Sorted(maps.Keys(tags)), func(key string) asgtypes.Tag {
		return asgtypes.Tag{
			ResourceType: sdk.String("auto-scaling-group"), ResourceId: &group,
			Key: &key, Value: sdk.String(tags[key]), PropagateAtLaunch: sdk.Bool(propagated[key]),
		}
	})
}

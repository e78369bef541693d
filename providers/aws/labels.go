package aws

import (
	"maps"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/topology"
)

const (
	eksLabelPrefix    = "eks.amazonaws.com/"
	capacityTypeLabel = eksLabelPrefix + "capacityType"
	nodegroupLabel    = eksLabelPrefix + "nodegroup"
)

var effects = map[ekstypes.TaintEffect]corev1.TaintEffect{
	ekstypes.TaintEffectNoSchedule:       corev1.TaintEffectNoSchedule,
	ekstypes.TaintEffectNoExecute:        corev1.TaintEffectNoExecute,
	ekstypes.TaintEffectPreferNoSchedule: corev1.TaintEffectPreferNoSchedule,
}

// namesPool reports whether a label tells the type, the zone or the zone's ID.
func namesPool(key string) bool {
	return key == corev1.LabelInstanceTypeStable || key == corev1.LabelInstanceType || key == corev1.LabelTopologyZone ||
		topology.IsZoneAlias(strings.TrimSuffix(key, "-id"))
}

func namesCapacityType(key string) bool {
	return topology.IsSpot(map[string]string{key: topology.Spot})
}

// cloneLabels leaves out or corrects what would be untrue of a clone's nodes.
func cloneLabels(labels map[string]string) map[string]string {
	cloned := map[string]string{}
	for key, value := range labels {
		switch {
		case namesPool(key), key == corev1.LabelArchStable, key == nodegroupLabel, key == "alpha.eksctl.io/nodegroup-name":
		case key == capacityTypeLabel:
			cloned[key] = string(ekstypes.CapacityTypesSpot)
		case namesCapacityType(key) && !strings.EqualFold(value, topology.Spot):
			cloned[key] = topology.Spot
		default:
			cloned[key] = value
		}
	}
	return cloned
}

// describeNodes works out the labels and taints of a clone's nodes. Those that user data sets are
// known only from the tags that tell cluster-autoscaler of them.
func (s *source) describeNodes() error {
	labels, tags := map[string]string{}, tagsOf(s.scaling)
	if s.nodegroup != nil {
		for _, taint := range s.nodegroup.Taints {
			s.taints = append(s.taints, corev1.Taint{Key: sdk.ToString(taint.Key), Value: sdk.ToString(taint.Value), Effect: effects[taint.Effect]})
		}
	}
	for _, tag := range slices.Sorted(maps.Keys(tags)) {
		if key, ok := strings.CutPrefix(tag, labelTagPrefix); ok {
			labels[key] = tags[tag]
		} else if key, ok := strings.CutPrefix(tag, taintTagPrefix); ok {
			s.addTaint(key, tags[tag])
		}
	}
	// A self-managed clone boots as its source does, so a tag that says "on-demand" cannot just be rewritten.
	saysSpot := s.nodegroup != nil || topology.IsSpot(labels)
	for _, set := range s.launch.userData.settings() {
		fixed := set.value != ""
		switch {
		case fixed && (namesPool(set.key) || set.key == nodegroupLabel), fixed && namesCapacityType(set.key) && !strings.EqualFold(set.value, topology.Spot):
			return s.refuse("its user data sets the label " + set.key + "=" + set.value + ", which would be untrue of a clone")
		case namesCapacityType(set.key):
			labels[set.key], saysSpot = set.value, true
		}
	}
	if !saysSpot {
		return s.refuse("nothing would label a clone's nodes as spot, so they would count as on-demand; have the user data set node.kubernetes.io/lifecycle from the instance's life cycle")
	}
	if s.nodegroup != nil {
		maps.Copy(labels, s.nodegroup.Labels)
		labels[capacityTypeLabel] = string(ekstypes.CapacityTypesSpot)
	}
	s.labels = cloneLabels(labels)
	return nil
}

// addTaint reads a tag's "value:Effect", and like cluster-autoscaler ignores anything else.
func (s *source) addTaint(key, tag string) {
	value, effect, _ := strings.Cut(tag, ":")
	taint := corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)}
	known := slices.ContainsFunc(s.taints, func(other corev1.Taint) bool { return taint.MatchTaint(&other) })
	if !known && slices.Contains(slices.Collect(maps.Values(effects)), taint.Effect) {
		s.taints = append(s.taints, taint)
	}
}

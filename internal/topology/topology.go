// Package topology reads a node's failure domains from its labels, whichever
// cloud or autoscaler wrote them.
package topology

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/lists"
)

// Key divides nodes into domains. It is a node label, or one of the derived keys below.
type Key string

// The built-in keys. The last three have no one label that every cluster sets,
// and are spelled so that they cannot be mistaken for one.
const (
	Node           Key = corev1.LabelHostname
	Zone           Key = corev1.LabelTopologyZone
	InstanceType   Key = corev1.LabelInstanceTypeStable
	InstanceFamily Key = "(instance-family)"
	CapacityType   Key = "(capacity-type)"
	SpotPool       Key = "(spot-pool)"
)

// The values of CapacityType. OnDemand is also the SpotPool of every node that is not spot.
const (
	Spot     = "spot"
	OnDemand = "on-demand"
)

// NoZone is the zone label of a node on Azure that was placed in no zone, and so may be in any.
const NoZone = "0"

// wording is how a key is written, and how one of its domains is called.
type wording struct {
	key        Key
	name, noun string
}

var builtIn = []wording{
	{Node, "node", "node"},
	{Zone, "zone", "zone"},
	{InstanceType, "instance-type", "instance type"},
	{InstanceFamily, "instance-family", "instance family"},
	{CapacityType, "capacity-type", "capacity type"},
	{SpotPool, "spot-pool", "spot pool"},
}

// capacityLabels say "spot", in some letter case, on spot nodes.
var capacityLabels = []string{
	"karpenter.sh/capacity-type",
	"eks.amazonaws.com/capacityType",
	"kubernetes.azure.com/priority",
	"kubernetes.azure.com/scalesetpriority",
	"cloud.google.com/gke-provisioning",
	"node.kubernetes.io/lifecycle",
	"node-lifecycle",
}

// azureSize splits Standard_D4ads_v5 into D and ads_v5.
var azureSize = regexp.MustCompile(`(?i)^standard_([a-z]+)\d+(?:-\d+)?(.*)$`)

// Named gives the built-in key with this name, in any letter case.
func Named(name string) (Key, bool) {
	key := lists.Find(builtIn, func(known wording) bool { return strings.EqualFold(known.name, name) }).key
	return key, key != ""
}

// Names lists the built-in keys as users write them.
func Names() []string {
	return lists.Map(builtIn, func(known wording) string { return known.name })
}

// Name is the key as users write it.
func (k Key) Name() string { return cmp.Or(k.wording().name, string(k)) }

// Noun names one of the key's domains in a sentence.
func (k Key) Noun() string { return cmp.Or(k.wording().noun, string(k)+" value") }

// wording is empty for a key that is not built in.
func (k Key) wording() wording {
	return lists.Find(builtIn, func(known wording) bool { return known.key == k })
}

// Value gives the domain of a node with these labels.
func (k Key) Value(labels map[string]string) (string, bool) {
	switch k {
	case InstanceFamily:
		name, ok := InstanceType.Value(labels)
		return Family(name), ok
	case CapacityType:
		if IsSpot(labels) {
			return Spot, true
		}
		return OnDemand, true
	case SpotPool:
		if !IsSpot(labels) {
			return OnDemand, true
		}
		name, ok := InstanceType.Value(labels)
		return name + " in " + labels[corev1.LabelTopologyZone], ok
	default:
		value, ok := labels[string(k)]
		return value, ok
	}
}

// IsDomain reports whether a value stands for nodes that fail apart from those with another. The scheduler's spreads count every value.
func (k Key) IsDomain(value string) bool { return k != Zone || value != NoZone }

// Labels lists the node labels that the key's value may be read from.
func (k Key) Labels() []string {
	switch k {
	case InstanceFamily:
		return []string{string(InstanceType)}
	case CapacityType:
		return capacityLabels
	case SpotPool:
		return slices.Concat([]string{string(InstanceType), string(Zone)}, capacityLabels)
	default:
		return []string{string(k)}
	}
}

// IsZoneAlias reports whether a label is a copy of the zone: the old one, or a CSI driver's.
func IsZoneAlias(label string) bool {
	return label == corev1.LabelFailureDomainBetaZone ||
		label != corev1.LabelTopologyZone && strings.HasPrefix(label, "topology.") && strings.HasSuffix(label, "/zone")
}

// IsSpot reports whether a node with these labels can be reclaimed by its cloud.
func IsSpot(labels map[string]string) bool {
	return slices.ContainsFunc(capacityLabels, func(key string) bool { return strings.EqualFold(labels[key], Spot) })
}

// Family gives m5 for m5.large, Dads_v5 for Standard_D4ads_v5 and n2 for n2-standard-4.
// It goes by the name because node groups carry no family label.
func Family(instanceType string) string {
	if family, _, ok := strings.Cut(instanceType, "."); ok {
		return family
	}
	if parts := azureSize.FindStringSubmatch(instanceType); parts != nil {
		return parts[1] + parts[2]
	}
	family, _, _ := strings.Cut(instanceType, "-")
	return family
}

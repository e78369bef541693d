package karpenter

import (
	"cmp"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/providers/instancetype"
	"github.com/elbowroom/elbowroom/providers/karpenter/nodeclass"
)

// knowledge is what the cluster and the cloud give away about the nodes that can be had.
type knowledge struct {
	nodeClasses nodeclass.All
	classes     map[karpv1.NodeClassReference]*class
	// sold is the cloud's answer, where it was asked.
	sold map[string]*cloud.InstanceType

	region string
	zones  sets.Set[string]
	// shapes has one node of each type, of whichever class.
	shapes map[string]*shape
	// keys are the labels that the cloud provider has set on nodes, with the values seen.
	keys map[string]sets.Set[string]
	// shortages holds, by claimPrefix, the latest launch of each pool for which the cloud had no capacity.
	shortages map[string]shortage
	// barren holds, by pool, when Karpenter last found no instance type for it.
	barren map[string]shortage
	// relaxes is set where Karpenter has been seen to launch a node against a pool's minValues.
	relaxes bool
}

type shortage struct {
	at      time.Time
	message string
}

func survey(objects *snapshot.Objects, in Input) *knowledge {
	k := &knowledge{
		nodeClasses: in.Classes, classes: map[karpv1.NodeClassReference]*class{}, sold: map[string]*cloud.InstanceType{},
		zones: sets.New[string](), shapes: map[string]*shape{}, keys: map[string]sets.Set[string]{}, shortages: map[string]shortage{},
		barren: map[string]shortage{},
	}
	if in.Cloud != nil {
		for i := range in.Cloud.InstanceTypes {
			k.sold[in.Cloud.InstanceTypes[i].Name] = &in.Cloud.InstanceTypes[i]
		}
	}
	classes := map[string]*class{}
	for _, pool := range in.Pools {
		classes[pool.Name] = k.classOf(pool.Spec.Template.Spec.NodeClassRef)
		for _, r := range pool.Spec.Template.Spec.Requirements {
			if r.Key == corev1.LabelTopologyZone {
				k.zones.Insert(r.Values...)
			}
		}
	}
	k.seeNodes(snapshot.Sorted(objects.Nodes), in.Claims, classes)
	k.hear(snapshot.Sorted(objects.Events))
	k.zones.Delete("", topology.NoZone)
	return k
}

// seeNodes takes a size from a NodeClaim, which is what Karpenter plans with. Memory is its node's: there Karpenter has only guessed.
func (k *knowledge) seeNodes(nodes []*corev1.Node, claims []*karpv1.NodeClaim, classes map[string]*class) {
	claimed := make(map[string]*karpv1.NodeClaim, len(claims))
	for _, claim := range claims {
		claimed[claim.Status.NodeName] = claim
	}
	for _, node := range nodes {
		k.zones.Insert(node.Labels[corev1.LabelTopologyZone])
		k.region = cmp.Or(k.region, node.Labels[corev1.LabelTopologyRegion])
		c := classes[node.Labels[karpv1.NodePoolLabelKey]]
		if c == nil {
			continue
		}
		c.seeLabels(node.Labels)
		if claim := claimed[node.Name]; !c.isNews(node.Labels, claim) || len(node.Status.Allocatable) == 0 {
			continue
		} else if s := c.see(node.Labels, node.Status.Capacity, node.Status.Allocatable); claim != nil && len(claim.Status.Allocatable) > 0 {
			memory := s.allocatable.Memory
			s.allocatable = snapshot.ResourcesOf(claim.Status.Allocatable).With(corev1.ResourceMemory, memory)
		} else if c.cloud != "" {
			// A node shows no device whose plugin does not run.
			s.allocatable = s.allocatable.Plus(s.Devices.Beyond(s.allocatable))
		}
	}
	for _, claim := range claims {
		k.relaxes = k.relaxes || claim.Annotations[karpv1.NodeClaimMinValuesRelaxedAnnotationKey] == "true"
		k.zones.Insert(claim.Labels[corev1.LabelTopologyZone])
		if c := classes[claim.Labels[karpv1.NodePoolLabelKey]]; c != nil && len(claim.Status.Allocatable) > 0 && c.isNews(claim.Labels, claim) {
			c.seeLabels(claim.Labels)
			c.see(claim.Labels, claim.Status.Capacity, claim.Status.Allocatable)
		}
	}
}

// isNews reports whether a node is the first of its type that shows what the class launches today. One that has drifted may not.
func (c *class) isNews(labels map[string]string, claim *karpv1.NodeClaim) bool {
	name := labels[corev1.LabelInstanceTypeStable]
	if name == "" || c.seen[name] != nil {
		return false
	}
	if claim == nil || !c.read || holds(claim, karpv1.ConditionTypeDrifted) == nil {
		return true
	}
	_, certainty := c.machine(name)
	return certainty != snapshot.Listed
}

func (c *class) seeLabels(labels map[string]string) {
	for key, value := range labels {
		if !c.known.keys[key].Has(value) && c.sets(key) {
			if c.known.keys[key] == nil {
				c.known.keys[key] = sets.New[string]()
			}
			c.known.keys[key].Insert(value)
		}
	}
}

func (c *class) see(labels map[string]string, capacity, allocatable corev1.ResourceList) *shape {
	name := labels[corev1.LabelInstanceTypeStable]
	s := &shape{labels: maps.Clone(labels), capacity: snapshot.ResourcesOf(capacity), allocatable: snapshot.ResourcesOf(allocatable)}
	maps.DeleteFunc(s.labels, func(key, _ string) bool { return !c.followsType(key) })
	if s.Type, _ = c.machine(name); s.Type == nil || s.CPUs == 0 {
		s.Type = &instancetype.Type{Name: name, CPUs: s.capacity.CPU / 1000, Memory: s.capacity.Memory}
	}
	if s.capacity.CPU < s.allocatable.CPU {
		// Karpenter's KWOK provider reports a claim's requests as its node's capacity.
		s.capacity = s.allocatable.Plus(s.Capacity().Beyond(s.allocatable))
	}
	c.seen[name], c.known.shapes[name] = s, cmp.Or(c.known.shapes[name], s)
	return s
}

func (k *knowledge) hear(all []*corev1.Event) {
	for _, event := range all {
		if !fromKarpenter(event) {
			continue
		}
		k.zones.Insert(zonesNamed(event)...)
		name, heard := event.InvolvedObject.Name, shortage{snapshot.EventTime(event), event.Message}
		note := func(latest map[string]shortage, key string) {
			if !heard.at.Before(latest[key].at) {
				latest[key] = heard
			}
		}
		switch {
		case event.Reason == events.NoCompatibleInstanceTypes && event.InvolvedObject.Kind == Kind:
			note(k.barren, name)
		case event.Reason != events.InsufficientCapacityError || event.InvolvedObject.Kind != "NodeClaim":
		// The claim is deleted at once, so only its name leads to its pool.
		case len(name) >= longestPrefix+suffixLength:
			note(k.shortages, name[:longestPrefix])
		default:
			note(k.shortages, name[:strings.LastIndex(name, "-")+1])
		}
	}
}

// The API server makes a name of at most so much of generateName, and a random suffix.
const longestPrefix, suffixLength = 58, 5

// claimPrefix gives how the names of a pool's NodeClaims begin.
func claimPrefix(pool string) string { return (pool + "-")[:min(len(pool)+1, longestPrefix)] }

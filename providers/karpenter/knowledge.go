package karpenter

import (
	"maps"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/providers/instancetype"
)

// failureMemory is how long a failed launch counts against a pool. Karpenter on AWS avoids an offering for as long.
const failureMemory = 3 * time.Minute

// knowledge is what the cluster gives away about the cloud's catalogue, which no Kubernetes API lists.
type knowledge struct {
	zones  sets.Set[string]
	shapes map[string]shape
	// keys are the labels that the cloud provider has set on nodes, with the values seen.
	keys map[string]sets.Set[string]
	// failures holds each pool's latest failed launch.
	failures map[string]string
}

// shape is an instance type.
type shape struct {
	// labels are those that follow from the type.
	labels                map[string]string
	capacity, allocatable snapshot.Resources
	estimate              instancetype.Shape
	certainty             snapshot.Certainty
}

func survey(objects *snapshot.Objects, pools []*karpv1.NodePool, claims []*karpv1.NodeClaim, capacity *snapshot.Capacity) *knowledge {
	k := &knowledge{zones: sets.New[string](), shapes: map[string]shape{}, keys: map[string]sets.Set[string]{}, failures: map[string]string{}}
	for _, node := range snapshot.Sorted(objects.Nodes) {
		if node.Labels[karpv1.NodePoolLabelKey] != "" {
			k.see(node.Labels, node.Status.Capacity, node.Status.Allocatable)
		} else if zone := node.Labels[corev1.LabelTopologyZone]; zone != "" && zone != "0" {
			k.zones.Insert(zone)
		}
	}
	for _, claim := range claims {
		k.see(claim.Labels, claim.Status.Capacity, claim.Status.Allocatable)
	}
	for _, pool := range pools {
		for _, r := range pool.Spec.Template.Spec.Requirements {
			if r.Key == corev1.LabelTopologyZone {
				k.zones.Insert(r.Values...)
			}
		}
	}
	for _, event := range snapshot.Sorted(objects.Events) {
		if !fromKarpenter(event) {
			continue
		}
		k.zones.Insert(zonesNamed(event)...)
		if event.Reason == events.InsufficientCapacityError && event.InvolvedObject.Kind == "NodeClaim" &&
			objects.Now.Sub(snapshot.EventTime(event)) < failureMemory {
			// The claim is deleted at once. Its name is its pool's and a suffix.
			name := event.InvolvedObject.Name
			k.failures[name[:max(0, strings.LastIndex(name, "-"))]] = event.Message
			capacity.ExpireBy(snapshot.EventTime(event).Add(failureMemory))
		}
	}
	return k
}

func (k *knowledge) see(labels map[string]string, capacity, allocatable corev1.ResourceList) {
	for key, value := range labels {
		if cloudSets(key) {
			if k.keys[key] == nil {
				k.keys[key] = sets.New[string]()
			}
			k.keys[key].Insert(value)
		}
	}
	if zone := labels[corev1.LabelTopologyZone]; zone != "" {
		k.zones.Insert(zone)
	}
	name := labels[corev1.LabelInstanceTypeStable]
	if _, known := k.shapes[name]; known || name == "" || len(allocatable) == 0 {
		return
	}
	s := shape{labels: maps.Clone(labels), capacity: snapshot.ResourcesOf(capacity), allocatable: snapshot.ResourcesOf(allocatable)}
	maps.DeleteFunc(s.labels, func(key, _ string) bool { return !followsType(key) })
	if s.capacity.CPU < s.allocatable.CPU {
		// Karpenter's KWOK provider reports a claim's requests as its node's capacity.
		s.capacity = s.allocatable
		if estimate, ok := instancetype.Parse(name); ok {
			s.capacity = estimate.Capacity()
		}
	}
	k.shapes[name] = s
}

// shapeOf gives what is known of a type.
func (k *knowledge) shapeOf(name string) shape {
	if seen, ok := k.shapes[name]; ok {
		return seen
	}
	s := shape{labels: map[string]string{corev1.LabelInstanceTypeStable: name}, certainty: snapshot.Assumed}
	if estimate, ok := instancetype.Parse(name); ok {
		s.estimate, s.certainty, s.labels[corev1.LabelArchStable] = estimate, snapshot.Estimated, estimate.Architecture
	}
	return s
}

// label gives the value that a type has for a label, where that is known.
func (s shape) label(key string) (string, bool) {
	if value, ok := s.labels[key]; ok || s.certainty != snapshot.Estimated {
		return value, ok
	}
	_, trait, _ := strings.Cut(key, "/")
	value := map[string]string{
		"instance-category":   s.estimate.Category,
		"instance-generation": s.estimate.Generation,
		"instance-size":       s.estimate.Size,
		"instance-family":     topology.Family(s.labels[corev1.LabelInstanceTypeStable]),
		"instance-cpu":        strconv.FormatInt(s.estimate.CPUs, 10),
		"instance-memory":     strconv.FormatInt(s.estimate.Memory/mebibyte, 10),
		"sku-memory":          strconv.FormatInt(s.estimate.Memory/mebibyte, 10),
		"sku-cpu":             strconv.FormatInt(s.estimate.CPUs, 10),
		"sku-name":            s.labels[corev1.LabelInstanceTypeStable],
	}[trait]
	return value, value != ""
}

package differential

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/internal/fit"
)

// The vocabulary is small, so that rules drawn apart from each other often meet.
const (
	rackLabel = "rack"
	sizeLabel = "size"

	gpu       corev1.ResourceName = "example.com/gpu"
	hugePages corev1.ResourceName = corev1.ResourceHugePagesPrefix + "2Mi"
)

var (
	nodeNames    = []string{"node-0", "node-1", "node-2", "node-3", "node-4", "node-5"}
	zones        = []string{"zone-a", "zone-b", "zone-c"}
	racks        = []string{"r1", "r2", ""}
	taintKeys    = []string{"dedicated", "special"}
	taintValues  = []string{"", "x", "y"}
	taintEffects = []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute, corev1.TaintEffectPreferNoSchedule}
)

func (d dice) node(name string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: d.nodeLabels(name)}}
	for _, key := range taintKeys {
		if d.chance(d.odds(fit.Taint, 25)) {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Value: oneOf(d, taintValues...), Effect: oneOf(d, taintEffects...)})
		}
	}
	node.Spec.Unschedulable = d.chance(d.odds(fit.Cordon, 20))
	// The taint follows a cordon only once a controller has seen it.
	if node.Spec.Unschedulable && d.chance(40) {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
	}

	resources := corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse("16"),
		corev1.ResourceMemory:           resource.MustParse("16Gi"),
		corev1.ResourcePods:             resource.MustParse("110"),
		corev1.ResourceEphemeralStorage: resource.MustParse("16Gi"),
		ticket(name):                    resource.MustParse("1"),
	}
	if d.chance(d.odds(fit.Room, 90)) {
		resources[corev1.ResourceCPU], resources[corev1.ResourceMemory] = d.quantity("1", "2", "3", "4"), d.quantity("1Gi", "2Gi", "8Gi")
		resources[corev1.ResourcePods], resources[corev1.ResourceEphemeralStorage] = d.quantity("2", "4", "110"), d.quantity("1Gi", "8Gi")
	}
	if d.chance(65) {
		resources[gpu], resources[hugePages] = d.quantity("1", "2"), d.quantity("2Mi", "8Mi")
	}
	node.Status.Allocatable, node.Status.Capacity = resources, resources.DeepCopy()
	node.Status.Capacity[corev1.ResourceCPU] = resource.MustParse("32")
	return node
}

func (d dice) nodeLabels(name string) map[string]string {
	labels := map[string]string{}
	if d.chance(96) {
		labels[corev1.LabelHostname] = name
	}
	if d.chance(88) {
		labels[corev1.LabelTopologyZone] = oneOf(d, zones...)
	}
	if d.chance(15) {
		labels[corev1.LabelFailureDomainBetaZone] = oneOf(d, zones...)
	}
	if d.chance(40) {
		labels[corev1.LabelTopologyRegion] = oneOf(d, "north", "south")
	}
	if d.chance(75) {
		labels[rackLabel] = oneOf(d, racks...)
	}
	if d.chance(80) {
		labels[sizeLabel] = strconv.Itoa(d.between(1, 4))
	}
	return labels
}

func (d dice) quantity(amounts ...string) resource.Quantity {
	return resource.MustParse(oneOf(d, amounts...))
}

func (d dice) nodeSelector() *corev1.NodeSelector {
	selector := &corev1.NodeSelector{}
	for range d.between(1, 2) {
		var term corev1.NodeSelectorTerm
		for range d.times(85) {
			term.MatchExpressions = append(term.MatchExpressions, d.nodeRequirement())
		}
		if d.chance(20) {
			term.MatchFields = []corev1.NodeSelectorRequirement{{
				Key:      metav1.ObjectNameField,
				Operator: oneOf(d, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn),
				Values:   []string{oneOf(d, nodeNames...)},
			}}
		}
		selector.NodeSelectorTerms = append(selector.NodeSelectorTerms, term)
	}
	return selector
}

func (d dice) nodeRequirement() corev1.NodeSelectorRequirement {
	inOrNot := oneOf(d, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn)
	return oneOf(d,
		corev1.NodeSelectorRequirement{Key: corev1.LabelTopologyZone, Operator: inOrNot, Values: someOf(d, zones...)},
		corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: inOrNot, Values: someOf(d, nodeNames...)},
		corev1.NodeSelectorRequirement{Key: rackLabel, Operator: oneOf(d, corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist)},
		corev1.NodeSelectorRequirement{
			Key: sizeLabel, Operator: oneOf(d, corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt), Values: []string{oneOf(d, "2", "3")},
		},
	)
}

// Package marks names the labels and annotations that Elbowroom writes on
// pods and nodes. They hold all that is needed to undo a repair, so that it
// can be undone when its Remediation, or the controller, is gone.
package marks

import (
	"fmt"
	"hash/fnv"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/elbowroom/elbowroom/internal/lists"
)

// Labels.
const (
	// HeldBy is on each pod and node that a repair has changed and will restore.
	HeldBy = "elbowroom.dev/held-by"
	// PlaceholderFor is on a pod that only reserves a place.
	PlaceholderFor = "elbowroom.dev/placeholder-for"
	// Detached is on a pod that a move has taken out of its ReplicaSet, and holds that pod's own UID.
	Detached = "elbowroom.dev/detached"
	// avoidPrefix, followed by a repair ID, is on pods whose nodes a replacement must stay off.
	avoidPrefix = "elbowroom.dev/avoid-"
	// guardPrefix, followed by a number for each key, names the lane of a rollout's pod while it is kept from the other lanes' domains.
	guardPrefix = "elbowroom.dev/guard-"
)

// Annotations.
const (
	// Restore holds, as JSON, the values that annotations had before a repair; null for none.
	Restore = "elbowroom.dev/restore"
	// DetachedHash holds the pod-template-hash that an earlier release took off a moved pod. It is only read, to undo such a move.
	DetachedHash = "elbowroom.dev/detached-hash"
	// Cordoned marks a cordon of an earlier release. It is only read, to lift that cordon.
	Cordoned = "elbowroom.dev/cordoned"
	// Replaces holds the UID of the pod for whose step this one was steered. It stays for good.
	Replaces = "elbowroom.dev/replaces"
	// Rehearsed is on the pod of a dry run by the controller. It is empty until the webhook has answered.
	Rehearsed = "elbowroom.dev/rehearsed"
	// Adjusted is on pods whose scheduling rules differ from their template's by Elbowroom's doing.
	Adjusted = "elbowroom.dev/adjusted"
	// Pinned names the annotation that Elbowroom has set to keep an autoscaler from undoing a spread.
	Pinned = "elbowroom.dev/pinned"
	// Lane holds the ID of the admission request that gave a pod its preferred domains.
	Lane = "elbowroom.dev/lane"
	// CostSet repeats a deletion cost that Elbowroom set, which tells it from anyone else's.
	CostSet = "elbowroom.dev/deletion-cost"
)

// Reserved is the key of the taint that keeps a node's room for one pod, and its value is the repair's ID.
// The prefix keeps cluster-autoscaler from expecting the taint on the new nodes of that group.
const Reserved = "status-taint.cluster-autoscaler.kubernetes.io/elbowroom-reserved"

// PlaceholderClass is below every ordinary pod, so that the successor can preempt its placeholder. At -10 it
// is still one that cluster-autoscaler launches a node for, and far above what Karpenter takes for an empty node.
const (
	PlaceholderClass          = "elbowroom-placeholder"
	PlaceholderPriority int32 = -10
)

// Other projects' annotations that keep a pod or a node in place.
const (
	DoNotDisrupt      = "karpenter.sh/do-not-disrupt"
	SafeToEvict       = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	ScaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
)

// SafeLocalVolumes lists the volumes whose content a pod's owner lets cluster-autoscaler lose.
const SafeLocalVolumes = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"

// ID identifies a repair, short enough to be part of a label's key.
type ID string

// IDOf gives the ID of the Remediation with this UID.
func IDOf(uid types.UID) ID {
	sum := fnv.New64a()
	_, _ = sum.Write([]byte(uid))
	return ID(fmt.Sprintf("%016x", sum.Sum64()))
}

// AvoidLabel is the key of the label that this repair's replacement is repelled by.
func (id ID) AvoidLabel() string { return avoidPrefix + string(id) }

// Taint keeps a node's room for the pods that have this repair's Toleration.
func (id ID) Taint() corev1.Taint {
	return corev1.Taint{Key: Reserved, Value: string(id), Effect: corev1.TaintEffectNoSchedule}
}

// Toleration lets a pod into the room that this repair keeps.
func (id ID) Toleration() corev1.Toleration {
	return corev1.Toleration{Key: Reserved, Operator: corev1.TolerationOpEqual, Value: string(id), Effect: corev1.TaintEffectNoSchedule}
}

// ReservedBy gives the repair whose taint a node has, or is empty.
func ReservedBy(node *corev1.Node) ID {
	return ID(lists.Find(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == Reserved }).Value)
}

// Unreserve takes that taint off.
func Unreserve(node *corev1.Node) {
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == Reserved })
}

// On lists the repairs that have left a mark on the object.
func On(object metav1.Object) []ID {
	var ids []ID
	for key, value := range object.GetLabels() {
		if key == HeldBy || key == PlaceholderFor {
			ids = append(ids, ID(value))
		} else if id, ok := strings.CutPrefix(key, avoidPrefix); ok {
			ids = append(ids, ID(id))
		}
	}
	return lists.Filter(ids, func(id ID) bool { return wellFormed.MatchString(string(id)) })
}

var wellFormed = regexp.MustCompile(`^[0-9a-f]{16}$`)

// GuardLabel is the key of the label that guards a pod's lane under one key.
func GuardLabel(axis int) string { return guardPrefix + strconv.Itoa(axis) }

// IsGuarded reports whether a pod has such a label.
func IsGuarded(pod metav1.Object) bool {
	for key := range pod.GetLabels() {
		if strings.HasPrefix(key, guardPrefix) {
			return true
		}
	}
	return false
}

// Unguard takes those labels off.
func Unguard(pod *corev1.Pod) {
	maps.DeleteFunc(pod.Labels, func(key, _ string) bool { return strings.HasPrefix(key, guardPrefix) })
}

// Annotate sets one annotation.
func Annotate(object metav1.Object, key, value string) {
	if object.GetAnnotations() == nil {
		object.SetAnnotations(map[string]string{})
	}
	object.GetAnnotations()[key] = value
}

// Label sets one label.
func Label(object metav1.Object, key, value string) {
	if object.GetLabels() == nil {
		object.SetLabels(map[string]string{})
	}
	object.GetLabels()[key] = value
}

// IsDetached reports whether a move has taken a pod out of its ReplicaSet.
func IsDetached(pod metav1.Object) bool {
	uid, labelled := pod.GetLabels()[Detached]
	return labelled && uid == string(pod.GetUID()) || pod.GetAnnotations()[DetachedHash] != ""
}

// Package marks names the labels and annotations that Elbowroom writes on
// pods and nodes. They hold all that is needed to undo a repair, so that it
// can be undone when its Remediation, or the controller, is gone.
package marks

import (
	"encoding/json"
	"fmt"
	"hash/fnv"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Labels, whose values are repair IDs.
const (
	// HeldBy is on each pod and node that a repair has changed and will restore.
	HeldBy = "elbowroom.dev/held-by"
	// PlaceholderFor is on a pod that only reserves a place.
	PlaceholderFor = "elbowroom.dev/placeholder-for"
	// avoidPrefix, followed by a repair ID, is on pods whose nodes a replacement must stay off.
	avoidPrefix = "elbowroom.dev/avoid-"
)

// Annotations.
const (
	// Restore holds, as JSON, the values that annotations had before a repair; null for none.
	Restore = "elbowroom.dev/restore"
	// DetachedHash holds the pod-template-hash of a pod that was taken out of its ReplicaSet.
	DetachedHash = "elbowroom.dev/detached-hash"
	// Cordoned tells Elbowroom's cordon from anyone else's.
	Cordoned = "elbowroom.dev/cordoned"
	// Replaces holds the UID of the pod for whose step this one was steered. It stays for good.
	Replaces = "elbowroom.dev/replaces"
	// Adjusted is on pods whose scheduling rules differ from their template's by Elbowroom's doing.
	Adjusted = "elbowroom.dev/adjusted"
	// Pinned names the annotation that Elbowroom has set to keep an autoscaler from undoing a spread.
	Pinned = "elbowroom.dev/pinned"
	// Lane holds the ID of the admission request that gave a pod its preferred domains.
	Lane = "elbowroom.dev/lane"
	// CostSet repeats a deletion cost that Elbowroom set, which tells it from anyone else's.
	CostSet = "elbowroom.dev/deletion-cost"
)

// Other projects' annotations that keep a pod or a node in place.
const (
	DoNotDisrupt      = "karpenter.sh/do-not-disrupt"
	SafeToEvict       = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	ScaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
)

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
	return slices.DeleteFunc(ids, func(id ID) bool { return !wellFormed.MatchString(string(id)) })
}

var wellFormed = regexp.MustCompile(`^[0-9a-f]{16}$`)

// Hold sets annotations on the object for the length of a repair, and records what they were.
func Hold(object metav1.Object, id ID, annotations map[string]string) {
	before := saved(object)
	for key, value := range annotations {
		if _, done := before[key]; !done {
			before[key] = nil
			if old, ok := object.GetAnnotations()[key]; ok {
				before[key] = &old
			}
		}
		Annotate(object, key, value)
	}
	encoded, _ := json.Marshal(before) // a map of strings always encodes
	Annotate(object, Restore, string(encoded))
	Label(object, HeldBy, string(id))
}

// Succeed marks a pod as the successor of another, and holds it like its siblings.
func Succeed(pod metav1.Object, replaces types.UID, id ID) {
	Hold(pod, id, PodHolds())
	Annotate(pod, Replaces, string(replaces))
}

// Holds reports whether a repair has set this annotation, and will restore it.
func Holds(object metav1.Object, key string) bool {
	_, held := saved(object)[key]
	return held
}

// overwritten reports whether the owner has given a held annotation another value since. The same value cannot be told from the hold.
func overwritten(object metav1.Object, key string) bool {
	ours, known := PodHolds()[key]
	value, set := object.GetAnnotations()[key]
	return known && set && value != ours
}

// Release takes back what Hold did.
func Release(object metav1.Object) {
	annotations := object.GetAnnotations()
	for key, old := range saved(object) {
		switch {
		case overwritten(object, key):
		case old == nil:
			delete(annotations, key)
		default:
			annotations[key] = *old
		}
	}
	delete(annotations, Restore)
	delete(object.GetLabels(), HeldBy)
}

// OwnersAnnotation gives an annotation as the object's owner set it, seeing through a hold or a pin.
func OwnersAnnotation(object metav1.Object, key string) string {
	if object.GetAnnotations()[Pinned] == key && !overwritten(object, key) {
		return ""
	}
	if old, held := saved(object)[key]; held && !overwritten(object, key) {
		if old == nil {
			return ""
		}
		return *old
	}
	return object.GetAnnotations()[key]
}

// Pin sets the annotation that keeps an autoscaler off a pod, or with an empty key takes it back. One that the pod's owner has set is left alone.
func Pin(pod metav1.Object, key string) {
	annotations := pod.GetAnnotations()
	if pinned := annotations[Pinned]; (pinned == DoNotDisrupt || pinned == SafeToEvict) && !overwritten(pod, pinned) {
		delete(annotations, pinned)
	}
	delete(annotations, Pinned)
	if _, theirs := annotations[key]; key != "" && !theirs {
		Annotate(pod, key, PodHolds()[key])
		Annotate(pod, Pinned, key)
	}
}

// PodHolds keep autoscalers from evicting a pod, and GitOps tools from pruning one that has no controller.
func PodHolds() map[string]string {
	return map[string]string{
		DoNotDisrupt:                        "true",
		SafeToEvict:                         "false",
		"argocd.argoproj.io/sync-options":   "Prune=false",
		"kustomize.toolkit.fluxcd.io/prune": "disabled",
	}
}

// NodeHolds keep autoscalers from removing a node because it is cordoned.
func NodeHolds() map[string]string {
	return map[string]string{DoNotDisrupt: "true", ScaleDownDisabled: "true"}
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

func saved(object metav1.Object) map[string]*string {
	var before map[string]*string
	if text, ok := object.GetAnnotations()[Restore]; ok {
		// A record that someone has garbled restores nothing, which leaves the holds for them to see.
		_ = json.Unmarshal([]byte(text), &before)
	}
	if before == nil {
		before = map[string]*string{}
	}
	return before
}

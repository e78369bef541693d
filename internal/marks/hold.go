package marks

import (
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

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

// Lease says until when a hold is to keep Karpenter off a pod. The zero Lease never lapses.
type Lease struct{ Until time.Time }

// HoldPod keeps autoscalers and GitOps tools off a pod for the length of a repair.
func HoldPod(pod *corev1.Pod, id ID, lease Lease) { Hold(pod, id, lease.PodHolds(pod)) }

// PodHolds gives the annotations that hold a pod under the lease.
func (Lease) PodHolds(*corev1.Pod) map[string]string { return PodHolds() }

// Succeed marks a pod as the successor of another, and holds it like its siblings.
func Succeed(pod *corev1.Pod, replaces types.UID, id ID, lease Lease) {
	HoldPod(pod, id, lease)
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

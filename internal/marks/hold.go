package marks

import (
	"cmp"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Leased repeats the DoNotDisrupt that a hold or a pin wrote, which tells it from the owner's. Without it that value is "true".
const Leased = "elbowroom.dev/lease"

// Hold sets annotations on the object for the length of a repair, and records what they were.
func Hold(object metav1.Object, id ID, annotations map[string]string) {
	before := yield(object)
	set := func(key, value string) {
		if _, done := before[key]; !done {
			before[key] = nil
			if old, ok := object.GetAnnotations()[key]; ok {
				before[key] = &old
			}
		}
		Annotate(object, key, value)
	}
	for key, value := range annotations {
		if set(key, value); key == DoNotDisrupt && value != written(object, key) {
			set(Leased, value)
		}
	}
	encoded, _ := json.Marshal(before) // a map of strings always encodes
	Annotate(object, Restore, string(encoded))
	Label(object, HeldBy, string(id))
}

// HoldPod keeps autoscalers and GitOps tools off a pod for the length of a repair. Called again, it renews the lease.
func HoldPod(pod *corev1.Pod, id ID, lease Lease) { Hold(pod, id, lease.PodHolds(pod)) }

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

// Release takes back what Hold did.
func Release(object metav1.Object) {
	annotations := object.GetAnnotations()
	for key, old := range yield(object) {
		if old == nil {
			delete(annotations, key)
		} else {
			annotations[key] = *old
		}
	}
	delete(annotations, Restore)
	delete(object.GetLabels(), HeldBy)
}

// Blocks reports whether a hold or a pin keeps Karpenter from evicting a pod.
func Blocks(pod *corev1.Pod) bool {
	return pod.Annotations[DoNotDisrupt] != "" && pod.Annotations[DoNotDisrupt] != OwnersAnnotation(pod, DoNotDisrupt)
}

// LetGo ends that, and leaves what the owner wrote.
func LetGo(pod *corev1.Pod) {
	if owners := OwnersAnnotation(pod, DoNotDisrupt); owners != "" {
		pod.Annotations[DoNotDisrupt] = owners
	} else {
		delete(pod.Annotations, DoNotDisrupt)
	}
}

// OwnersAnnotation gives an annotation as the object's owner set it, seeing through a hold or a pin.
func OwnersAnnotation(object metav1.Object, key string) string {
	if !isOurs(object, key) {
		return object.GetAnnotations()[key]
	}
	if old := saved(object)[key]; old != nil && object.GetAnnotations()[Pinned] != key {
		return *old
	}
	return ""
}

// Pin sets the annotation that keeps an autoscaler off a pod, or with an empty key takes it back. One that the pod's owner has set is left alone.
func (l Lease) Pin(pod *corev1.Pod, key string) {
	yield(pod)
	if pinned := pod.Annotations[Pinned]; pinned == DoNotDisrupt || pinned == SafeToEvict {
		delete(pod.Annotations, pinned)
	}
	delete(pod.Annotations, Pinned)
	delete(pod.Annotations, Leased)
	if _, theirs := pod.Annotations[key]; key == "" || theirs {
		return
	}
	if key == DoNotDisrupt && !l.Until.IsZero() {
		Annotate(pod, Leased, l.value(pod))
	}
	Annotate(pod, key, written(pod, key))
	Annotate(pod, Pinned, key)
}

// PodHolds are those of a lease that never lapses.
func PodHolds() map[string]string {
	return map[string]string{
		DoNotDisrupt:                        forever,
		SafeToEvict:                         "false",
		"argocd.argoproj.io/sync-options":   "Prune=false",
		"kustomize.toolkit.fluxcd.io/prune": "disabled",
	}
}

// NodeHolds keep autoscalers from removing a node. Karpenter reads no duration on a node.
func NodeHolds() map[string]string {
	return map[string]string{DoNotDisrupt: forever, ScaleDownDisabled: "true"}
}

// written gives the value that a hold or a pin has given an annotation. It is empty for one that has no fixed value.
func written(object metav1.Object, key string) string {
	if key == DoNotDisrupt {
		return cmp.Or(object.GetAnnotations()[Leased], forever)
	}
	return cmp.Or(PodHolds()[key], NodeHolds()[key])
}

// overwritten reports whether an annotation has another value than Elbowroom gives it. The same value cannot be told from Elbowroom's.
func overwritten(object metav1.Object, key string) bool {
	value, set := object.GetAnnotations()[key]
	ours := written(object, key)
	return set && ours != "" && value != ours
}

// isOurs reports whether an annotation is a hold's or a pin's.
func isOurs(object metav1.Object, key string) bool {
	return (object.GetAnnotations()[Pinned] == key || Holds(object, key)) && !overwritten(object, key)
}

// yield gives up the claim to what the owner has overwritten since, and gives the rest of the hold's record.
func yield(object metav1.Object) map[string]*string {
	annotations, before := object.GetAnnotations(), saved(object)
	for key := range before {
		if overwritten(object, key) {
			delete(before, key)
		}
	}
	if overwritten(object, annotations[Pinned]) {
		delete(annotations, Pinned)
	}
	if overwritten(object, DoNotDisrupt) {
		delete(before, Leased)
		delete(annotations, Leased)
	}
	return before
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

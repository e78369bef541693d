package policy

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/marks"
)

// Protection says what its owner has put on a pod to keep it where it is, or is empty.
func Protection(pod *corev1.Pod, now time.Time) string {
	if OptsOut(pod) {
		return v1alpha1.AnnotationRepair + `: "false"`
	}
	if marks.OwnersAnnotation(pod, marks.SafeToEvict) == "false" {
		return marks.SafeToEvict + `: "false"`
	}
	if NotToBeDisrupted(pod, now) {
		return marks.DoNotDisrupt
	}
	return ""
}

// NotToBeDisrupted reports whether a pod's owner keeps Karpenter from evicting it.
func NotToBeDisrupted(pod *corev1.Pod, now time.Time) bool {
	value := marks.OwnersAnnotation(pod, marks.DoNotDisrupt)
	if value == "" || value == "false" {
		return false
	}
	// Karpenter also takes a duration, which runs from the pod's start.
	span, err := time.ParseDuration(value)
	return err != nil || pod.Status.StartTime == nil || now.Sub(pod.Status.StartTime.Time) <= span
}

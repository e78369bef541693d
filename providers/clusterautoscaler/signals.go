package clusterautoscaler

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// classify goes by wording that is not an API. A message counts groups by cause, so the cause nearest to success is looked for first.
func classify(event *corev1.Event) snapshot.SignalKind {
	has := func(text string) bool { return strings.Contains(event.Message, text) }
	switch {
	case event.Reason == "TriggeredScaleUp":
		return snapshot.Launching
	case event.Reason != "NotTriggerScaleUp":
		return 0
	case has("max total nodes") || has("max cluster"):
		return snapshot.DeclinedLimit
	case has("Insufficient"):
		return snapshot.DeclinedTooLarge
	case has("node affinity/selector"):
		return snapshot.DeclinedLabels
	default:
		return snapshot.Declined
	}
}

package trim

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// AutoscalerStatusName is the name of the only ConfigMap that diagnosis reads.
const AutoscalerStatusName = "cluster-autoscaler-status"

// Diagnosis reads the events that have one of these sources or reasons.
var (
	EventSources = []string{"karpenter", "cluster-autoscaler"}
	EventReasons = []string{"FailedScheduling", "Preempted", "FailedCreate"}
)

// Wanted reports false for the Events and ConfigMaps that diagnosis does not read.
func Wanted(obj runtime.Object) bool {
	switch o := obj.(type) {
	case *corev1.Event:
		return slices.Contains(EventReasons, o.Reason) ||
			slices.Contains(EventSources, o.Source.Component) || slices.Contains(EventSources, o.ReportingController)
	case *corev1.ConfigMap:
		return o.Name == AutoscalerStatusName
	}
	return true
}

func event(e *corev1.Event) {
	*e = corev1.Event{
		TypeMeta:            e.TypeMeta,
		ObjectMeta:          e.ObjectMeta,
		InvolvedObject:      e.InvolvedObject,
		Related:             e.Related,
		Type:                e.Type,
		Reason:              e.Reason,
		Message:             e.Message,
		Source:              corev1.EventSource{Component: e.Source.Component},
		ReportingController: e.ReportingController,
		Count:               e.Count,
		Series:              e.Series,
		FirstTimestamp:      e.FirstTimestamp,
		LastTimestamp:       e.LastTimestamp,
		EventTime:           e.EventTime,
	}
}

func configMap(c *corev1.ConfigMap) {
	status, found := c.Data["status"]
	c.Data, c.BinaryData = nil, nil
	if found && Wanted(c) {
		c.Data = map[string]string{"status": status}
	}
}

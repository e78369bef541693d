package trim

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/providers/karpenter"
)

// AutoscalerStatusName is the name of the only ConfigMap that diagnosis reads.
const AutoscalerStatusName = "cluster-autoscaler-status"

// EventSources are those whose events diagnosis reads. They are the only ones asked of a cluster.
var EventSources = append([]string{"cluster-autoscaler"}, karpenter.EventSources...)

// storedReasons are those of the other events that a saved snapshot may hold. They are kept so that it opens whole.
var storedReasons = []string{"FailedScheduling", "Preempted", "FailedCreate"}

// Wanted reports false for the Events and ConfigMaps that a snapshot does not hold.
func Wanted(obj runtime.Object) bool {
	switch o := obj.(type) {
	case *corev1.Event:
		return slices.Contains(storedReasons, o.Reason) ||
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

// notePreferencePolicy keeps the one setting of Karpenter's own Deployment that decides whether a lane holds.
func notePreferencePolicy(d *appsv1.Deployment) {
	for _, c := range d.Spec.Template.Spec.Containers {
		if slices.Contains(c.Env, corev1.EnvVar{Name: "PREFERENCE_POLICY", Value: "Ignore"}) ||
			slices.Contains(c.Args, "--preference-policy=Ignore") {
			metav1.SetMetaDataAnnotation(&d.ObjectMeta, snapshot.AnnotationIgnoresPreferences, "true")
		}
	}
}

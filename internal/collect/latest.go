package collect

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// latestTime is the last moment that an untrimmed object has witnessed.
// deletionTimestamp is left out: it is a deadline, and may lie in the future.
func latestTime(obj object) time.Time {
	latest := obj.GetCreationTimestamp().Time
	see := func(times ...time.Time) {
		for _, t := range times {
			latest = later(latest, t)
		}
	}
	switch o := obj.(type) {
	case *corev1.Pod:
		for _, c := range o.Status.Conditions {
			see(c.LastTransitionTime.Time)
		}
	case *corev1.Node:
		for _, c := range o.Status.Conditions {
			see(c.LastTransitionTime.Time, c.LastHeartbeatTime.Time)
		}
	case *appsv1.Deployment:
		for _, c := range o.Status.Conditions {
			see(c.LastTransitionTime.Time, c.LastUpdateTime.Time)
		}
	case *appsv1.ReplicaSet:
		for _, c := range o.Status.Conditions {
			see(c.LastTransitionTime.Time)
		}
	case *karpv1.NodePool:
		for _, c := range o.Status.Conditions {
			see(c.LastTransitionTime.Time)
		}
	case *karpv1.NodeClaim:
		for _, c := range o.Status.Conditions {
			see(c.LastTransitionTime.Time)
		}
	case *corev1.Event:
		see(o.FirstTimestamp.Time, o.LastTimestamp.Time, o.EventTime.Time)
		if o.Series != nil {
			see(o.Series.LastObservedTime.Time)
		}
	}
	return latest
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b.UTC()
	}
	return a
}

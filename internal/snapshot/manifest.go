package snapshot

import (
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
)

// Manifest is what is about to be applied to a cluster. Its Gaps are the objects that cannot be judged.
type Manifest struct {
	Objects
	Scalers []*autoscalingv2.HorizontalPodAutoscaler
	Holders []Holder

	// Refusals says, by workload and without its UID, why the API server would refuse it or its pods.
	Refusals map[v1alpha1.Reference]string
	// Capacity is what autoscalers could launch afterwards, or nil if that stays as it is.
	Capacity *Capacity
	// Drifting says, by node, why Karpenter would replace it.
	Drifting map[string]string
}

// Holder is a pod template of a CronJob, or of a custom resource.
type Holder struct {
	metav1.TypeMeta
	Meta     metav1.ObjectMeta
	Template corev1.PodTemplateSpec
	// Count is how many pods it asks for at once, or nil where it does not say.
	Count *int32
}

// LayOver gives the live objects with the manifest's among them. merge gets nil for one that is new.
func LayOver[T metav1.Object](live, manifest []T, merge func(old, object T) T) []T {
	if len(manifest) == 0 {
		return live
	}
	nameOf := func(object T) types.NamespacedName {
		return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
	}
	places := make(map[types.NamespacedName]int, len(live))
	for i, object := range live {
		places[nameOf(object)] = i
	}
	all := slices.Clone(live)
	for _, object := range Sorted(manifest) {
		var none T
		if i, exists := places[nameOf(object)]; exists {
			all[i] = merge(all[i], object)
		} else {
			all = append(all, merge(none, object))
		}
	}
	return all
}

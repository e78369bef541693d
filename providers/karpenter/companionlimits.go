package karpenter

import (
	"cmp"
	"encoding/json"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/providers/instancetype"
)

const (
	// annotationOwnLimits holds, as JSON, the limits that a companion has where its source's leave that much.
	annotationOwnLimits = "elbowroom.dev/own-limits"
	// annotationFrozen is where an earlier release kept the CPU limit of a companion whose source was gone.
	annotationFrozen = "elbowroom.dev/frozen-cpu-limit"
)

// ownLimits gives the limits that are a companion's own. One that has no record of them has them in its spec.
func ownLimits(companion *karpv1.NodePool) corev1.ResourceList {
	own := corev1.ResourceList{}
	if json.Unmarshal([]byte(companion.Annotations[annotationOwnLimits]), &own) == nil && len(own) > 0 {
		return own
	}
	own = corev1.ResourceList{}
	maps.Copy(own, companion.Spec.Limits)
	if limit, err := resource.ParseQuantity(companion.Annotations[annotationFrozen]); err == nil {
		own[corev1.ResourceCPU] = limit
	}
	return own
}

// GrowCompanion raises a companion's own limits to those given. They apply once it follows its source again.
func GrowCompanion(companion *karpv1.NodePool, limits corev1.ResourceList) {
	own := ownLimits(companion)
	for name, limit := range limits {
		if limit.Cmp(own[name]) > 0 {
			own[name] = limit
		}
	}
	// The limit on CPUs stands for the one on nodes, which older versions of Karpenter do not know.
	if nodes, limited := own[snapshot.ResourceNodes]; limited {
		for _, name := range AddedTypes(companion) {
			if t := cmp.Or(instancetype.EC2().Get(name), instancetype.Estimate(name)); t != nil && nodes.Value()*t.CPUs > own.Cpu().Value() {
				own[corev1.ResourceCPU] = *resource.NewQuantity(nodes.Value()*t.CPUs, resource.DecimalSI)
			}
		}
	}
	encoded, _ := json.Marshal(own) // quantities always encode
	marks.Annotate(companion, annotationOwnLimits, string(encoded))
	delete(companion.Annotations, annotationFrozen)
}

// shareLimits leaves a companion no more than its source may use and does not.
func shareLimits(companion, source *karpv1.NodePool) {
	GrowCompanion(companion, nil)
	limits := ownLimits(companion)
	for name, limit := range source.Spec.Limits {
		left := limit.DeepCopy()
		if left.Sub(source.Status.Resources[name]); left.Sign() < 0 {
			left.Set(0)
		}
		if own, limited := limits[name]; !limited || left.Cmp(own) < 0 {
			limits[name] = left
		}
	}
	companion.Spec.Limits = karpv1.Limits(limits)
}

// freeze stops a companion from launching nodes. Those that it has are left to run.
func freeze(companion *karpv1.NodePool) {
	GrowCompanion(companion, nil)
	companion.Spec.Limits = karpv1.Limits(ownLimits(companion))
	companion.Spec.Limits[corev1.ResourceCPU] = resource.Quantity{}
}

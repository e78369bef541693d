package karpenter

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/marks"
)

const (
	// labelCompanion is on a pool of Elbowroom's own, and annotationSource names the pool that it was made from.
	labelCompanion   = "elbowroom.dev/companion"
	annotationSource = "elbowroom.dev/companion-of"
	// annotationFrozen keeps a companion's CPU limit while its source is gone.
	annotationFrozen = "elbowroom.dev/frozen-cpu-limit"
)

// sizeTraits are the ends of the label keys by which a pool picks its types.
var sizeTraits = []string{
	"/instance-type", "/instance-category", "/instance-family", "/instance-generation", "/instance-size", "/instance-cpu", "/instance-memory",
	"/sku-name", "/sku-family", "/sku-series", "/sku-version", "/sku-cpu", "/sku-memory",
}

// CompanionName sorts before the names that people use. Of pools with one weight Karpenter
// tries the last by name first, so the companion gets only the pods that no other pool can take.
func CompanionName(source string) string {
	const prefix, longest, hash = "0-elbowroom-", 63, 8
	if len(prefix+source) <= longest {
		return prefix + source
	}
	return (prefix + source)[:longest-hash] + string(marks.IDOf(types.UID(source)))[:hash]
}

// SourceOf gives the name of the pool that a companion was made from, and is empty for any other pool. One that a tool has adopted is that tool's.
func SourceOf(pool *karpv1.NodePool) string {
	if source := pool.Annotations[annotationSource]; pool.Labels[labelCompanion] == "true" && pool.Name == CompanionName(source) && ManagedBy(pool) == "" {
		return source
	}
	return ""
}

// NewCompanion gives a pool like the source that launches the given types and no others.
func NewCompanion(source *karpv1.NodePool, names []string, limits corev1.ResourceList) *karpv1.NodePool {
	pool := &karpv1.NodePool{
		ObjectMeta: metav1.ObjectMeta{
			Name:        CompanionName(source.Name),
			Labels:      map[string]string{labelCompanion: "true"},
			Annotations: map[string]string{annotationSource: source.Name, annotationAdded: strings.Join(names, ",")},
		},
		Spec: karpv1.NodePoolSpec{Limits: karpv1.Limits(limits)},
	}
	Follow(pool, source)
	return pool
}

// Follow gives a companion its source's template and disruption settings, so that an upgrade of the one reaches the other.
func Follow(companion, source *karpv1.NodePool) {
	spec := source.Spec.DeepCopy()
	requirements := slices.DeleteFunc(spec.Template.Spec.Requirements, func(r karpv1.NodeSelectorRequirementWithMinValues) bool {
		// What the owner has ruled out by name stays ruled out.
		return r.Operator != corev1.NodeSelectorOpNotIn && slices.ContainsFunc(sizeTraits, func(trait string) bool { return strings.HasSuffix(r.Key, trait) })
	})
	for i := range requirements {
		requirements[i].MinValues = nil
	}
	requirements = append(requirements, karpv1.NodeSelectorRequirementWithMinValues{
		Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpIn, Values: AddedTypes(companion),
	})
	spec.Template.Spec.Requirements = requirements
	companion.Spec.Template, companion.Spec.Disruption = spec.Template, spec.Disruption
	thaw(companion)
}

// Freeze stops a companion whose source is gone from launching more nodes of a retired template. Those that it has are left to run.
func Freeze(companion *karpv1.NodePool) {
	if limit, ok := companion.Spec.Limits[corev1.ResourceCPU]; ok && !limit.IsZero() {
		marks.Annotate(companion, annotationFrozen, limit.String())
		companion.Spec.Limits[corev1.ResourceCPU] = resource.Quantity{}
	}
}

func thaw(companion *karpv1.NodePool) {
	if limit, err := resource.ParseQuantity(companion.Annotations[annotationFrozen]); err == nil {
		Grow(companion, corev1.ResourceList{corev1.ResourceCPU: limit})
	}
	delete(companion.Annotations, annotationFrozen)
}

// Lags reports whether a companion has yet to Follow its source, or to Freeze for the lack of one.
func Lags(companion *karpv1.NodePool, pools []*karpv1.NodePool) bool {
	if SourceOf(companion) == "" {
		return false
	}
	wanted := companion.DeepCopy()
	i := slices.IndexFunc(pools, func(pool *karpv1.NodePool) bool { return pool.Name == SourceOf(companion) })
	if i < 0 {
		Freeze(wanted)
		return !equality.Semantic.DeepEqual(wanted.Spec, companion.Spec)
	}
	Follow(wanted, pools[i])
	// The cache lacks the templates' foreign annotations, but Karpenter's hashes cover them.
	source, own := pools[i].Annotations[karpv1.NodePoolHashAnnotationKey], companion.Annotations[karpv1.NodePoolHashAnnotationKey]
	return !equality.Semantic.DeepEqual(wanted.Spec, companion.Spec) || source != "" && own != "" && source != own
}

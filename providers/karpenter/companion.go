package karpenter

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/marks"
)

const (
	// labelCompanion is on a pool of Elbowroom's own, and annotationSource names the pool that it was made from.
	labelCompanion   = "elbowroom.dev/companion"
	annotationSource = "elbowroom.dev/companion-of"
	// annotationHandedBack is on the template of a companion whose nodes are to drift.
	annotationHandedBack = "elbowroom.dev/handed-back"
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
	if source := pool.Annotations[annotationSource]; pool.Labels[labelCompanion] == "true" && pool.Name == CompanionName(source) && !handsOff(pool) {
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

// Follow gives a companion its source's template and disruption settings, so that an upgrade of the one reaches the other,
// with its budget closed and what the source's limits leave. Without a source it launches nothing, and shares no budget.
func Follow(companion, source *karpv1.NodePool) {
	if source == nil {
		freeze(companion)
		setGates(companion)
		return
	}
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
	companion.Spec.Template = spec.Template
	FollowBudgets(companion, source)
	shareLimits(companion, source)
}

// Retire leaves a companion as it can stay with no controller: it launches no node, and keeps those that have pods. Follow revives it.
func Retire(companion *karpv1.NodePool) {
	freeze(companion)
	closeBudget(companion)
}

// DriftAll changes a companion's template, so that Karpenter wants to replace all its nodes. Follow takes that back.
func DriftAll(companion *karpv1.NodePool) {
	companion.Spec.Template.Annotations = labels.Merge(companion.Spec.Template.Annotations, labels.Set{annotationHandedBack: "true"})
}

// Lags reports whether the companion is not yet as Follow and OpenBudget would leave it.
func (p Pair) Lags(turn karpv1.DisruptionReason, now time.Time) bool {
	wanted := p.Companion.DeepCopy()
	Follow(wanted, p.Source)
	OpenBudget(wanted, turn, now)
	return !equality.Semantic.DeepEqual(wanted, p.Companion) || p.Source != nil && !p.inStep()
}

// inStep reports whether the companion has its source's present template.
func (p Pair) inStep() bool {
	wanted := p.Companion.DeepCopy()
	Follow(wanted, p.Source)
	// The cache lacks the templates' foreign annotations, but Karpenter's hashes cover them.
	return equality.Semantic.DeepEqual(wanted.Spec.Template, p.Companion.Spec.Template) && !hashesDiffer(p.Source, p.Companion)
}

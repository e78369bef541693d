package karpenter

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/awslabs/operatorpkg/status"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// What Elbowroom has done to a NodePool stands in the pool's own metadata, which is outside the hash that drift goes by.
const (
	// labelCompanion is on a pool of Elbowroom's own, and annotationSource names the pool that it was made from.
	labelCompanion   = "elbowroom.dev/companion"
	annotationSource = "elbowroom.dev/companion-of"
	// annotationAdded lists the types that were added, separated by commas.
	annotationAdded = "elbowroom.dev/added-instance-types"
	// annotationRaised holds, as JSON, each raised limit before and after.
	annotationRaised = "elbowroom.dev/raised-limits"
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

// SourceOf gives the name of the pool that a companion was made from, and is empty for any other pool.
func SourceOf(pool *karpv1.NodePool) string {
	if source := pool.Annotations[annotationSource]; pool.Labels[labelCompanion] == "true" && pool.Name == CompanionName(source) {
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
	spec.Template.Spec.Requirements = append(requirements, karpv1.NodeSelectorRequirementWithMinValues{
		Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpIn, Values: AddedTypes(companion),
	})
	companion.Spec.Template, companion.Spec.Disruption = spec.Template, spec.Disruption
}

// AddedTypes lists the types that Elbowroom has let a pool launch.
func AddedTypes(pool *karpv1.NodePool) []string {
	return strings.FieldsFunc(pool.Annotations[annotationAdded], func(r rune) bool { return r == ',' })
}

func setAddedTypes(pool *karpv1.NodePool, names []string) {
	if marks.Annotate(pool, annotationAdded, strings.Join(names, ",")); len(names) == 0 {
		delete(pool.Annotations, annotationAdded)
	}
}

// typeList gives the requirement that lists a pool's types, or nil.
func typeList(pool *karpv1.NodePool) *karpv1.NodeSelectorRequirementWithMinValues {
	requirements := pool.Spec.Template.Spec.Requirements
	i := slices.IndexFunc(requirements, func(r karpv1.NodeSelectorRequirementWithMinValues) bool {
		return canonical(r.Key) == corev1.LabelInstanceTypeStable && r.Operator == corev1.NodeSelectorOpIn
	})
	if i < 0 {
		return nil
	}
	return &requirements[i]
}

// AddTypes adds to a pool's list of types, and notes those that were not on it.
func AddTypes(pool *karpv1.NodePool, names []string) error {
	list := typeList(pool)
	if list == nil {
		return errors.New("it has no list of instance types to add to")
	}
	for _, name := range names {
		if !slices.Contains(list.Values, name) {
			list.Values = append(list.Values, name)
			setAddedTypes(pool, append(slices.DeleteFunc(AddedTypes(pool), func(added string) bool { return added == name }), name))
		}
	}
	return nil
}

// RemoveType takes back one that AddTypes added. The last type stays on the list, which must not be empty.
func RemoveType(pool *karpv1.NodePool, name string) {
	is := func(other string) bool { return other == name }
	if !slices.Contains(AddedTypes(pool), name) {
		return
	}
	if list := typeList(pool); list != nil && len(list.Values) > 1 {
		list.Values = slices.DeleteFunc(list.Values, is)
	}
	setAddedTypes(pool, slices.DeleteFunc(AddedTypes(pool), is))
}

// raise is a limit before and after.
type raise struct {
	From corev1.ResourceList `json:"from"`
	To   corev1.ResourceList `json:"to"`
}

func raised(pool *karpv1.NodePool) (r raise) {
	// A record that has been garbled restores nothing, which leaves the limit for its owner to see.
	_ = json.Unmarshal([]byte(pool.Annotations[annotationRaised]), &r)
	return r
}

// HasRaisedLimits reports whether there is anything for RestoreLimits to do.
func HasRaisedLimits(pool *karpv1.NodePool) bool { return pool.Annotations[annotationRaised] != "" }

// RaiseLimits raises limits that the pool has, and notes what its owner had set.
func RaiseLimits(pool *karpv1.NodePool, limits corev1.ResourceList) {
	owners := pool.DeepCopy()
	RestoreLimits(owners)
	record := raise{From: corev1.ResourceList{}, To: corev1.ResourceList{}}
	for name, limit := range pool.Spec.Limits {
		if higher, ok := limits[name]; ok && higher.Cmp(limit) > 0 {
			pool.Spec.Limits[name] = higher
		}
		if !pool.Spec.Limits[name].Equal(owners.Spec.Limits[name]) {
			record.From[name], record.To[name] = owners.Spec.Limits[name], pool.Spec.Limits[name]
		}
	}
	if len(record.To) > 0 {
		encoded, _ := json.Marshal(record) // quantities always encode
		marks.Annotate(pool, annotationRaised, string(encoded))
	}
}

// RestoreLimits takes back RaiseLimits, but for a limit that its owner has set anew since.
func RestoreLimits(pool *karpv1.NodePool) {
	record := raised(pool)
	for name, to := range record.To {
		if from, ok := record.From[name]; ok && to.Equal(pool.Spec.Limits[name]) {
			pool.Spec.Limits[name] = from
		}
	}
	delete(pool.Annotations, annotationRaised)
}

// WithinOwnersLimits reports whether a pool uses no more than it could before its limits were raised.
func WithinOwnersLimits(pool *karpv1.NodePool) bool {
	return karpv1.Limits(raised(pool).From).ExceededBy(pool.Status.Resources) == nil
}

// PredictDrift gives an error if Karpenter would replace a node because a pool changed so. It makes Karpenter's own two checks.
func PredictDrift(before, after *karpv1.NodePool, claims []*karpv1.NodeClaim) error {
	matches := func(pool *karpv1.NodePool, claim *karpv1.NodeClaim) bool {
		return scheduling.NewLabelRequirements(claim.Labels).
			IsCompatible(scheduling.NewNodeSelectorRequirementsWithMinValues(pool.Spec.Template.Spec.Requirements...))
	}
	for _, claim := range ClaimsOf(before, claims) {
		if before.Hash() != after.Hash() || matches(before, claim) && !matches(after, claim) {
			return fmt.Errorf("the change would drift NodeClaim %s", claim.Name)
		}
	}
	return nil
}

// ClaimsOf lists a pool's NodeClaims.
func ClaimsOf(pool *karpv1.NodePool, claims []*karpv1.NodeClaim) []*karpv1.NodeClaim {
	return slices.DeleteFunc(slices.Clone(claims), func(claim *karpv1.NodeClaim) bool { return claim.Labels[karpv1.NodePoolLabelKey] != pool.Name })
}

// Uses reports whether one of a pool's nodes is of a type, or may yet turn out to be.
func Uses(pool *karpv1.NodePool, name string, claims []*karpv1.NodeClaim) bool {
	return slices.ContainsFunc(ClaimsOf(pool, claims), func(claim *karpv1.NodeClaim) bool {
		launched := claim.Labels[corev1.LabelInstanceTypeStable]
		return launched == name || launched == ""
	})
}

// ManagedBy names the tool that would revert an edit of the pool, or is empty.
func ManagedBy(pool *karpv1.NodePool) string { return manager(&pool.ObjectMeta) }

// Annotate adds what a repair needs to know beyond what can be launched.
func Annotate(capacity *snapshot.Capacity, pools []*karpv1.NodePool, claims []*karpv1.NodeClaim) {
	capacity.Retiring = map[string]bool{}
	for _, claim := range claims {
		drifted := slices.ContainsFunc(claim.Status.Conditions, func(c status.Condition) bool {
			return c.Type == karpv1.ConditionTypeDrifted && c.Status == metav1.ConditionTrue
		})
		if drifted || claim.DeletionTimestamp != nil {
			capacity.Retiring[claim.Status.NodeName] = true
		}
	}
	for _, pool := range pools {
		if SourceOf(pool) != "" {
			capacity.Added++
		}
	}
}

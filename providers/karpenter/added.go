package karpenter

import (
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
)

// annotationAdded lists the types that were added, separated by commas. Like every record
// of Elbowroom's it stands in the pool's own metadata, which is outside the hash that drift goes by.
const annotationAdded = "elbowroom.dev/added-instance-types"

// AddedTypes lists the types that Elbowroom has let a pool launch. Once a tool has adopted the pool, or its owner has forbidden edits, they are its owner's.
func AddedTypes(pool *karpv1.NodePool) []string {
	if handsOff(pool) {
		return nil
	}
	return strings.FieldsFunc(pool.Annotations[annotationAdded], func(r rune) bool { return r == ',' })
}

func setAddedTypes(pool *karpv1.NodePool, names []string) {
	if marks.Annotate(pool, annotationAdded, strings.Join(names, ",")); len(names) == 0 {
		delete(pool.Annotations, annotationAdded)
	}
}

// typeList gives the requirement that lists a pool's types, or nil.
func typeList(pool *karpv1.NodePool) *karpv1.NodeSelectorRequirementWithMinValues {
	return lists.Find(lists.Pointers(pool.Spec.Template.Spec.Requirements), func(r *karpv1.NodeSelectorRequirementWithMinValues) bool {
		return canonical(r.Key) == corev1.LabelInstanceTypeStable && r.Operator == corev1.NodeSelectorOpIn
	})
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

// Runs reports whether one of a pool's nodes is of a type.
func Runs(pool *karpv1.NodePool, name string, claims []*karpv1.NodeClaim) bool {
	return slices.ContainsFunc(ClaimsOf(pool, claims), func(claim *karpv1.NodeClaim) bool { return claim.Labels[corev1.LabelInstanceTypeStable] == name })
}

// Uses is Runs, and also true while a node has no type yet.
func Uses(pool *karpv1.NodePool, name string, claims []*karpv1.NodeClaim) bool {
	return Runs(pool, name, claims) || Runs(pool, "", claims)
}

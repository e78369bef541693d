package karpenter

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/ownership"
	"github.com/elbowroom/elbowroom/internal/policy"
)

// AnnotationReverted holds the time at which an edit of the pool was seen to have been undone.
// A tool that heals drift leaves it alone, since it compares only the keys that it has written.
const AnnotationReverted = "elbowroom.dev/edit-reverted"

// ManagedBy names the tool that would revert an edit of the pool, or is empty.
func ManagedBy(pool *karpv1.NodePool) string { return ownership.Tool(pool) }

// NotEdited says why nothing is added to a pool, in a clause that follows its name. It is empty for one that may be edited.
func NotEdited(pool *karpv1.NodePool) string {
	switch {
	case ManagedBy(pool) != "":
		return "which " + ManagedBy(pool) + " owns"
	case editMark(pool) != "":
		return "which is marked " + editMark(pool)
	case pool.Annotations[AnnotationReverted] != "" || Reverted(pool):
		return policy.EditReverted
	default:
		return ""
	}
}

// handsOff reports whether a pool is left as it is, with all that was added to it.
func handsOff(pool *karpv1.NodePool) bool { return ManagedBy(pool) != "" || editMark(pool) != "" }

// editMark gives the key by which its owner has forbidden edits of a pool. A near miss counts, since the intent is plain.
func editMark(pool *karpv1.NodePool) string {
	places := []map[string]string{pool.Annotations, pool.Labels}
	// A companion's template is its source's.
	if pool.Labels[labelCompanion] == "" {
		places = append(places, pool.Spec.Template.Annotations, pool.Spec.Template.Labels)
	}
	for _, entries := range places {
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			if strings.EqualFold(key, v1alpha1.AnnotationEdit) && !strings.EqualFold(strings.TrimSpace(entries[key]), "true") {
				return key
			}
		}
	}
	return ""
}

// Reverted reports whether a pool still has the record of an edit, and no longer the edit.
func Reverted(pool *karpv1.NodePool) bool {
	return SourceOf(pool) == "" && !handsOff(pool) && (!Has(pool, AddedTypes(pool), nil) || limitsAreBack(pool))
}

// Has reports whether a pool lists these types, and has no limit below these.
func Has(pool *karpv1.NodePool, names []string, limits corev1.ResourceList) bool {
	for name, wanted := range limits {
		if limit, limited := pool.Spec.Limits[name]; limited && limit.Cmp(wanted) < 0 {
			return false
		}
	}
	// A pool that has dropped its list has not refused what was on it.
	list := typeList(pool)
	return list == nil || !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(list.Values, name) })
}

// NoteRevert marks a pool so that nothing is added to it again, and drops the records of what is gone.
func NoteRevert(pool *karpv1.NodePool, now time.Time) {
	if handsOff(pool) {
		return
	}
	setAddedTypes(pool, lists.Filter(AddedTypes(pool), func(name string) bool { return Has(pool, []string{name}, nil) }))
	if limitsAreBack(pool) {
		RestoreLimits(pool)
	}
	if pool.Annotations[AnnotationReverted] == "" {
		marks.Annotate(pool, AnnotationReverted, now.UTC().Format(time.RFC3339))
	}
}

package karpenter

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// annotationRaised holds, as JSON, each raised limit before and after.
const annotationRaised = "elbowroom.dev/raised-limits"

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

// HasRaisedLimits reports whether there is anything for RestoreLimits to do. The limits of a pool that a tool has adopted are its owner's.
func HasRaisedLimits(pool *karpv1.NodePool) bool {
	return pool.Annotations[annotationRaised] != "" && !handsOff(pool)
}

// grow raises each limit that the pool has to the one given, if that is higher.
func grow(pool *karpv1.NodePool, limits corev1.ResourceList) {
	for name, limit := range pool.Spec.Limits {
		if higher, ok := limits[name]; ok && higher.Cmp(limit) > 0 {
			pool.Spec.Limits[name] = higher
		}
	}
}

// RaiseLimits is grow by at most a percentage of what the pool's owner has set, which it notes.
func RaiseLimits(pool *karpv1.NodePool, limits corev1.ResourceList, percent int32) error {
	owners := pool.DeepCopy()
	RestoreLimits(owners)
	for name, set := range owners.Spec.Limits {
		if !policy.WithinRaise(snapshot.ResourcesOf(corev1.ResourceList(owners.Spec.Limits)).Get(name), snapshot.ResourcesOf(limits).Get(name), percent) {
			return fmt.Errorf("its owner has lowered its limit of %s to %s", name, &set)
		}
	}
	grow(pool, limits)
	record := raise{From: corev1.ResourceList{}, To: corev1.ResourceList{}}
	for name, limit := range pool.Spec.Limits {
		if !limit.Equal(owners.Spec.Limits[name]) {
			record.From[name], record.To[name] = owners.Spec.Limits[name], limit
		}
	}
	if len(record.To) > 0 {
		encoded, _ := json.Marshal(record) // quantities always encode
		marks.Annotate(pool, annotationRaised, string(encoded))
	}
	return nil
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

// limitsAreBack reports whether someone else has put a raised limit back to what it was.
func limitsAreBack(pool *karpv1.NodePool) bool {
	for name, from := range raised(pool).From {
		if limit, limited := pool.Spec.Limits[name]; limited && limit.Equal(from) {
			return true
		}
	}
	return false
}

// WithinOwnersLimits reports whether a pool uses no more than it could before its limits were raised.
func WithinOwnersLimits(pool *karpv1.NodePool) bool {
	return karpv1.Limits(raised(pool).From).ExceededBy(pool.Status.Resources) == nil
}

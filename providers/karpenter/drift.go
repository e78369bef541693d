package karpenter

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/awslabs/operatorpkg/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/elbowroom/elbowroom/internal/lists"
)

// PredictDrift gives an error if Karpenter would replace a node because a pool changed so.
func PredictDrift(before, after *karpv1.NodePool, claims []*karpv1.NodeClaim) error {
	drifts := driftOf(before, after)
	for _, claim := range ClaimsOf(before, claims) {
		if drifts(claim.Labels) != "" {
			return fmt.Errorf("the change would drift NodeClaim %s", claim.Name)
		}
	}
	return nil
}

// driftOf makes Karpenter's own two checks of a node with some labels. The result says why it drifts, or is empty.
func driftOf(before, after *karpv1.NodePool) func(labels map[string]string) string {
	rehashed := hashOf(before) != hashOf(after)
	return func(labels map[string]string) string {
		switch {
		case rehashed:
			return "the pool's template changes"
		case matches(before, labels) && !matches(after, labels):
			return "the pool's requirements no longer allow them"
		default:
			return ""
		}
	}
}

// hashOf takes what is empty for unset, since a pool that has been saved or patched as JSON no longer shows the difference.
func hashOf(pool *karpv1.NodePool) string {
	var plain karpv1.NodePool
	encoded, _ := json.Marshal(pool.Spec.Template) // this type always encodes, and reads back
	_ = json.Unmarshal(encoded, &plain.Spec.Template)
	return plain.Hash()
}

func matches(pool *karpv1.NodePool, labels map[string]string) bool {
	return scheduling.NewLabelRequirements(labels).
		IsCompatible(scheduling.NewNodeSelectorRequirementsWithMinValues(pool.Spec.Template.Spec.Requirements...))
}

// aboutToDrift reports whether a pool has changed in a way for which Karpenter will mark a NodeClaim Drifted.
func aboutToDrift(pool *karpv1.NodePool, claim *karpv1.NodeClaim) bool {
	return holds(claim, karpv1.ConditionTypeLaunched) != nil && (hashesDiffer(pool, claim) || !matches(pool, claim.Labels))
}

// hashesDiffer compares the hashes of two templates, as the cluster's own Karpenter has worked them out.
func hashesDiffer(a, b metav1.Object) bool {
	first, second := a.GetAnnotations()[karpv1.NodePoolHashAnnotationKey], b.GetAnnotations()[karpv1.NodePoolHashAnnotationKey]
	return first != "" && second != "" && first != second
}

// holds gives a NodeClaim's condition if it is True. Karpenter's own accessor would write to the object.
func holds(claim *karpv1.NodeClaim, conditionType string) *status.Condition {
	i := slices.IndexFunc(claim.Status.Conditions, func(c status.Condition) bool { return c.Type == conditionType && c.Status == metav1.ConditionTrue })
	if i < 0 {
		return nil
	}
	return &claim.Status.Conditions[i]
}

// ClaimsOf lists a pool's NodeClaims.
func ClaimsOf(pool *karpv1.NodePool, claims []*karpv1.NodeClaim) []*karpv1.NodeClaim {
	return lists.Filter(claims, func(claim *karpv1.NodeClaim) bool { return claim.Labels[karpv1.NodePoolLabelKey] == pool.Name })
}

// retiring names the nodes that Karpenter wants to replace, and those of them whose NodeClaims are deleted.
func retiring(claims []*karpv1.NodeClaim) (names, deleted map[string]bool) {
	names, deleted = map[string]bool{}, map[string]bool{}
	for _, claim := range claims {
		if holds(claim, karpv1.ConditionTypeDrifted) != nil || claim.DeletionTimestamp != nil {
			names[claim.Status.NodeName], deleted[claim.Status.NodeName] = true, claim.DeletionTimestamp != nil
		}
	}
	return names, deleted
}

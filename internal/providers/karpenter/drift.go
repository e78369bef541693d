package karpenter

import (
	"fmt"
	"slices"

	"github.com/awslabs/operatorpkg/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"
)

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

// retiring names the nodes that Karpenter wants to replace.
func retiring(claims []*karpv1.NodeClaim) map[string]bool {
	names := map[string]bool{}
	for _, claim := range claims {
		drifted := slices.ContainsFunc(claim.Status.Conditions, func(c status.Condition) bool {
			return c.Type == karpv1.ConditionTypeDrifted && c.Status == metav1.ConditionTrue
		})
		if drifted || claim.DeletionTimestamp != nil {
			names[claim.Status.NodeName] = true
		}
	}
	return names
}

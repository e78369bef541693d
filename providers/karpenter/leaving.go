package karpenter

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// spotNotice is how long AWS leaves an interrupted instance.
const spotNotice = 2 * time.Minute

// deadlines gives, by node, when a terminationGracePeriod or a spot notice runs out.
func deadlines(claims []*karpv1.NodeClaim, all []*corev1.Event) map[string]time.Time {
	byNode := map[string]time.Time{}
	note := func(node string, at time.Time) {
		if earlier, set := byNode[node]; !set || at.Before(earlier) {
			byNode[node] = at
		}
	}
	for _, claim := range claims {
		// Karpenter writes an annotation with the same time a moment later, which someone may bring forward.
		if grace := claim.Spec.TerminationGracePeriod; grace != nil && claim.DeletionTimestamp != nil {
			note(claim.Status.NodeName, claim.DeletionTimestamp.Add(grace.Duration))
		}
		if at, err := time.Parse(time.RFC3339, claim.Annotations[karpv1.NodeClaimTerminationTimestampAnnotationKey]); err == nil {
			note(claim.Status.NodeName, at)
		}
	}
	for _, event := range all {
		if event.Reason == "SpotInterrupted" && event.InvolvedObject.Kind == "Node" && fromKarpenter(event) {
			note(event.InvolvedObject.Name, snapshot.EventTime(event).Add(spotNotice))
		}
	}
	return byNode
}

// DriftAllowance gives how many more of a pool's nodes its budgets let be disrupted for drift now, counted as Karpenter does.
func DriftAllowance(pool *karpv1.NodePool, claims []*karpv1.NodeClaim, s *snapshot.Snapshot) int {
	counted, disrupting := 0, 0
	for _, claim := range ClaimsOf(pool, claims) {
		node := s.Node(claim.Status.NodeName)
		if node == nil || node.Labels[karpv1.NodeInitializedLabelKey] != "true" || holds(claim, karpv1.ConditionTypeInstanceTerminating) != nil {
			continue
		}
		if counted++; !node.Ready() || snapshot.BeingRemoved(node.Node) || claim.DeletionTimestamp != nil {
			disrupting++
		}
	}
	return max(0, pool.MustGetAllowedDisruptions(stoppedClock{now: s.Now}, counted, karpv1.DisruptionReasonDrifted)-disrupting)
}

// HeedsBudgets lists a pool's drifted nodes that Karpenter leaves alone for as long as a pod's budget allows no eviction, the first drifted first.
func HeedsBudgets(pool *karpv1.NodePool, claims []*karpv1.NodeClaim, s *snapshot.Snapshot) []*snapshot.Node {
	drifted := lists.Filter(snapshot.Sorted(ClaimsOf(pool, claims)), func(claim *karpv1.NodeClaim) bool {
		node := s.Node(claim.Status.NodeName)
		return holds(claim, karpv1.ConditionTypeDrifted) != nil && claim.DeletionTimestamp == nil && claim.Spec.TerminationGracePeriod == nil &&
			node != nil && !snapshot.BeingRemoved(node.Node) && marks.OwnersAnnotation(node, marks.DoNotDisrupt) != "true"
	})
	since := func(claim *karpv1.NodeClaim) time.Time {
		return holds(claim, karpv1.ConditionTypeDrifted).LastTransitionTime.Time
	}
	slices.SortStableFunc(drifted, func(a, b *karpv1.NodeClaim) int { return since(a).Compare(since(b)) })
	return lists.Map(drifted, func(claim *karpv1.NodeClaim) *snapshot.Node { return s.Node(claim.Status.NodeName) })
}

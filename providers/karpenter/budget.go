package karpenter

import (
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// Karpenter cannot share a disruption budget between two pools. So a companion has its source's budgets, and after
// them some that allow nothing but the removal of empty nodes. Those are lifted for a turn, while the source is at rest.
const (
	// annotationGates counts the budgets at the end of a companion's list that are not its source's.
	annotationGates = "elbowroom.dev/added-budgets"
	// mostBudgets is what Karpenter's CRD takes, less the three of an open turn.
	mostBudgets = 50 - 3

	// turnTime is the least that a turn lasts if it is not renewed. The most is twice that.
	turnTime = 2 * time.Minute
	// lapsedTime is how long a turn stays ended. A schedule names no year, so with a whole year it would never begin.
	lapsedTime = 360 * 24 * time.Hour
	// recheckTime is how long Karpenter may take to find that every node of a node class has drifted: it looks every five minutes.
	recheckTime = 6 * time.Minute
)

// gated are the reasons for which Karpenter stops pods.
var gated = []karpv1.DisruptionReason{karpv1.DisruptionReasonDrifted, karpv1.DisruptionReasonUnderutilized}

// setGates replaces the budgets that were added to a companion's.
func setGates(companion *karpv1.NodePool, gates ...karpv1.Budget) {
	budgets := companion.Spec.Disruption.Budgets
	if count, err := strconv.Atoi(companion.Annotations[annotationGates]); err == nil && count > 0 && count <= len(budgets) {
		budgets = budgets[:len(budgets)-count]
	}
	if len(budgets) > mostBudgets {
		budgets = []karpv1.Budget{{Nodes: "0", Reasons: gated}}
	}
	companion.Spec.Disruption.Budgets = slices.Concat(budgets, gates)
	if marks.Annotate(companion, annotationGates, strconv.Itoa(len(gates))); len(gates) == 0 {
		delete(companion.Annotations, annotationGates)
	}
}

// FollowBudgets gives a companion its source's disruption settings, with its budget closed.
func FollowBudgets(companion, source *karpv1.NodePool) {
	companion.Spec.Disruption = *source.Spec.Disruption.DeepCopy()
	delete(companion.Annotations, annotationGates)
	closeBudget(companion)
}

func closeBudget(companion *karpv1.NodePool) {
	setGates(companion, karpv1.Budget{Nodes: "0", Reasons: slices.Clone(gated)})
}

// OpenBudget gives a companion a turn: Karpenter may disrupt one node at a time for a reason, if the source's budgets
// allow that too. A schedule ends the turn, so it needs no controller for that. No reason leaves the budget as it is.
func OpenBudget(companion *karpv1.NodePool, reason karpv1.DisruptionReason, now time.Time) {
	if reason == "" {
		return
	}
	lapse := now.UTC().Truncate(turnTime).Add(2 * turnTime).Format("4 15 2 1 *")
	setGates(companion,
		karpv1.Budget{Nodes: "1"},
		karpv1.Budget{Nodes: "0", Reasons: lists.Without(gated, func(other karpv1.DisruptionReason) bool { return other == reason })},
		karpv1.Budget{Nodes: "0", Reasons: []karpv1.DisruptionReason{reason}, Schedule: &lapse, Duration: &metav1.Duration{Duration: lapsedTime}})
}

// Pair is a companion and its source, with their NodeClaims and nodes. Other pools' may be among those.
type Pair struct {
	// Source is nil if it is gone.
	Companion, Source *karpv1.NodePool
	Claims            []*karpv1.NodeClaim
	Nodes             []*corev1.Node
}

// Turn gives the reason for which the companion's budget may be open now, or none.
func (p Pair) Turn(now time.Time) karpv1.DisruptionReason {
	if p.Source == nil || !p.inStep() || !p.AtRest() {
		return ""
	}
	own := ClaimsOf(p.Companion, p.Claims)
	consolidatable := func(claim *karpv1.NodeClaim) bool { return holds(claim, karpv1.ConditionTypeConsolidatable) != nil }
	switch {
	case p.Allows(karpv1.DisruptionReasonDrifted, now) && slices.ContainsFunc(own, func(claim *karpv1.NodeClaim) bool { return driftIsKnown(claim, now) }):
		return karpv1.DisruptionReasonDrifted
	case p.Source.Spec.Disruption.ConsolidationPolicy == karpv1.ConsolidationPolicyWhenEmpty || !p.Allows(karpv1.DisruptionReasonUnderutilized, now):
		return ""
	// One consolidation can take nodes of both pools, each within its own budget.
	case slices.ContainsFunc(own, consolidatable) && !slices.ContainsFunc(ClaimsOf(p.Source, p.Claims), consolidatable):
		return karpv1.DisruptionReasonUnderutilized
	default:
		return ""
	}
}

// Allows reports whether the source's budgets, or without a source those that it last had, allow a disruption now.
func (p Pair) Allows(reason karpv1.DisruptionReason, now time.Time) bool {
	pool := p.Source
	if pool == nil {
		pool = p.Companion.DeepCopy()
		setGates(pool)
	}
	// A percentage is rounded up, so any number of nodes gives the same answer.
	return pool.MustGetAllowedDisruptions(stoppedClock{now: now}, 1, reason) > 0
}

type stoppedClock struct {
	clock.RealClock
	now time.Time
}

func (c stoppedClock) Now() time.Time { return c.now }

// driftIsKnown reports whether a node has drifted, and it can be told by now whether the source's nodes have too.
// A change of the pool shows in their hashes at once. Of a change of the node class only Karpenter knows.
func driftIsKnown(claim *karpv1.NodeClaim, now time.Time) bool {
	drifted := holds(claim, karpv1.ConditionTypeDrifted)
	return drifted != nil &&
		(drifted.Reason == "NodePoolDrifted" || drifted.Reason == "RequirementsDrifted" || now.Sub(drifted.LastTransitionTime.Time) > recheckTime)
}

// AtRest reports whether no node of the two pools is down or being disrupted, and none of the source's is about to be.
func (p Pair) AtRest() bool {
	for _, pool := range []*karpv1.NodePool{p.Companion, p.Source} {
		if pool == nil {
			continue
		}
		for _, claim := range ClaimsOf(pool, p.Claims) {
			disrupted := claim.DeletionTimestamp != nil || holds(claim, karpv1.ConditionTypeDisruptionReason) != nil
			if disrupted || pool == p.Source && (holds(claim, karpv1.ConditionTypeDrifted) != nil || aboutToDrift(pool, claim)) {
				return false
			}
		}
		if slices.ContainsFunc(p.Nodes, func(node *corev1.Node) bool {
			// Karpenter counts a node that is not Ready against the budget, once it has been initialized.
			return node.Labels[karpv1.NodePoolLabelKey] == pool.Name && node.Labels[karpv1.NodeInitializedLabelKey] == "true" && !(&snapshot.Node{Node: node}).Ready()
		}) {
			return false
		}
	}
	return true
}

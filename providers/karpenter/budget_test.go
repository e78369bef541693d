package karpenter_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/awslabs/operatorpkg/status"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/providers/karpenter"
)

const (
	drifted       = karpv1.DisruptionReasonDrifted
	underutilized = karpv1.DisruptionReasonUnderutilized
)

var noon = time.Date(2026, time.March, 2, 12, 0, 0, 0, time.UTC)

// mark sets a condition that has held for a time.
func mark(claim *karpv1.NodeClaim, conditionType, reason string, age time.Duration) {
	claim.Status.Conditions = append(claim.Status.Conditions, status.Condition{
		Type: conditionType, Status: metav1.ConditionTrue, Reason: reason, LastTransitionTime: metav1.NewTime(noon.Add(-age)),
	})
}

// pairOf gives two pools with a NodeClaim each, the source's first.
func pairOf(budgets ...karpv1.Budget) karpenter.Pair {
	source := poolOf(in(corev1.LabelInstanceTypeStable, "m5.large"))
	source.Annotations, source.Spec.Disruption.Budgets = map[string]string{karpv1.NodePoolHashAnnotationKey: "1"}, budgets
	pair := karpenter.Pair{Source: source, Companion: karpenter.NewCompanion(source, []string{"c5.large"}, cpus("20"))}
	for _, pool := range []*karpv1.NodePool{source, pair.Companion} {
		claim := &karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{
			Labels:      map[string]string{karpv1.NodePoolLabelKey: pool.Name, corev1.LabelInstanceTypeStable: pool.Spec.Template.Spec.Requirements[0].Values[0]},
			Annotations: map[string]string{karpv1.NodePoolHashAnnotationKey: "1"},
		}}
		mark(claim, karpv1.ConditionTypeLaunched, "", time.Hour)
		pair.Claims = append(pair.Claims, claim)
	}
	return pair
}

func TestWhenACompanionWithADriftedNodeGetsItsTurn(t *testing.T) {
	type pair = karpenter.Pair
	budget := func(b karpv1.Budget) func(*pair) {
		return func(p *pair) { p.Source.Spec.Disruption.Budgets = []karpv1.Budget{b} }
	}
	hour := &metav1.Duration{Duration: time.Hour}
	for name, test := range map[string]struct {
		change func(*pair)
		want   karpv1.DisruptionReason
	}{
		"the source is at rest":        {func(*pair) {}, drifted},
		"its node has drifted":         {func(p *pair) { mark(p.Claims[0], karpv1.ConditionTypeDrifted, "AMIDrift", 0) }, ""},
		"is being consolidated":        {func(p *pair) { mark(p.Claims[0], karpv1.ConditionTypeDisruptionReason, "Underutilized", 0) }, ""},
		"is being deleted":             {func(p *pair) { p.Claims[0].DeletionTimestamp = &metav1.Time{Time: noon} }, ""},
		"is of an older template":      {func(p *pair) { p.Claims[0].Annotations[karpv1.NodePoolHashAnnotationKey] = "0" }, ""},
		"is no longer allowed":         {func(p *pair) { p.Source.Spec.Template.Spec.Requirements[0].Values = []string{"m6i.large"} }, ""},
		"Karpenter has yet to hash it": {func(p *pair) { p.Source.Spec.Template.Labels = map[string]string{"image": "2"} }, ""},
		"the companion is disrupting":  {func(p *pair) { mark(p.Claims[1], karpv1.ConditionTypeDisruptionReason, "Drifted", 0) }, ""},
		"a budget allows no drift":     {budget(karpv1.Budget{Nodes: "0", Reasons: []karpv1.DisruptionReason{drifted}}), ""},
		"or no consolidation":          {budget(karpv1.Budget{Nodes: "0", Reasons: []karpv1.DisruptionReason{underutilized}}), drifted},
		"nothing at this hour":         {budget(karpv1.Budget{Nodes: "0", Schedule: new("30 11 * * *"), Duration: hour}), ""},
		"nothing at another":           {budget(karpv1.Budget{Nodes: "0", Schedule: new("0 9 * * *"), Duration: hour}), drifted},
		"a node is not Ready": {func(p *pair) {
			p.Nodes = []*corev1.Node{{
				ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{karpv1.NodePoolLabelKey: "default", karpv1.NodeInitializedLabelKey: "true"}},
				Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}},
			}}
		}, ""},
	} {
		p := pairOf(karpv1.Budget{Nodes: "10%"})
		mark(p.Claims[1], karpv1.ConditionTypeDrifted, "NodePoolDrifted", 0)
		if test.change(&p); p.Turn(noon) != test.want {
			t.Errorf("%s: got %q, want %q", name, p.Turn(noon), test.want)
		}
	}
}

func TestANodeClassChangeWaitsUntilKarpenterHasLookedAtEveryNode(t *testing.T) {
	p := pairOf()
	mark(p.Claims[1], karpv1.ConditionTypeDrifted, "AMIDrift", 0)
	if early, late := p.Turn(noon.Add(5*time.Minute)), p.Turn(noon.Add(7*time.Minute)); early != "" || late != drifted {
		t.Errorf("got %q and then %q", early, late)
	}
}

func TestACompanionIsConsolidatedOnlyWhileItsSourceCannotBe(t *testing.T) {
	p := pairOf()
	for i, want := range []karpv1.DisruptionReason{"", underutilized, ""} {
		if i > 0 {
			mark(p.Claims[2-i], karpv1.ConditionTypeConsolidatable, "", 0)
		}
		if got := p.Turn(noon); got != want {
			t.Errorf("with %d consolidatable nodes: got %q, want %q", i, got, want)
		}
	}
}

func TestWhatKarpenterMakesOfACompanionsBudgets(t *testing.T) {
	for _, opened := range []time.Time{noon, time.Date(2026, time.December, 31, 23, 59, 0, 0, time.UTC), time.Date(2028, time.February, 29, 3, 1, 59, 0, time.UTC)} {
		p := pairOf(karpv1.Budget{Nodes: "3"})
		expect := func(when string, after time.Duration, want [3]int) {
			t.Helper()
			var got [3]int
			for i, reason := range []karpv1.DisruptionReason{drifted, underutilized, karpv1.DisruptionReasonEmpty} {
				got[i] = p.Companion.MustGetAllowedDisruptions(clocktesting.NewFakeClock(opened.Add(after)), 10, reason)
			}
			if got != want {
				t.Errorf("%s, from %s: it may disrupt %v drifted, underutilized and empty nodes, want %v", when, opened, got, want)
			}
		}
		expect("closed", 0, [3]int{0, 0, 3})
		karpenter.OpenBudget(p.Companion, drifted, opened)
		expect("open", 0, [3]int{1, 0, 1})
		expect("due for renewal", 2*time.Minute, [3]int{1, 0, 1})
		expect("with the controller dead", 4*time.Minute, [3]int{0, 0, 1})
		expect("for months", 300*24*time.Hour, [3]int{0, 0, 1})
		karpenter.Follow(p.Companion, nil)
		expect("with no source to share them", time.Hour, [3]int{3, 3, 3})
	}
}

func TestTheCompanionOfAPoolWithNoBudgetsCatchesUp(t *testing.T) {
	p := pairOf([]karpv1.Budget{}...)
	sent, err := json.Marshal(p.Companion)
	if p.Companion = (&karpv1.NodePool{}); err != nil || json.Unmarshal(sent, p.Companion) != nil {
		t.Fatalf("%v: %s", err, sent)
	}
	if p.Companion.Spec.Disruption.Budgets == nil {
		// The CRD's default.
		p.Companion.Spec.Disruption.Budgets = []karpv1.Budget{{Nodes: "10%"}}
	}
	if p.Lags("", noon) {
		t.Errorf("it would be patched in every pass: %s", sent)
	}
}

package state_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/state"
)

func TestRestraint(t *testing.T) {
	now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	ended := func(phase v1alpha1.Phase, ago time.Duration, revision, evictedBy string) v1alpha1.Remediation {
		at := metav1.NewTime(now.Add(-ago))
		return v1alpha1.Remediation{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", CreationTimestamp: at},
			Spec:       v1alpha1.RemediationSpec{Subject: v1alpha1.Subject{Kind: "Deployment", Name: "web"}},
			Status:     v1alpha1.RemediationStatus{Phase: phase, FinishedAt: &at, Revision: revision, EvictedBy: evictedBy},
		}
	}
	failed := func(ago time.Duration) v1alpha1.Remediation { return ended(v1alpha1.PhaseFailed, ago, "now", "") }
	undone := func(ago time.Duration, revision string) v1alpha1.Remediation {
		return ended(v1alpha1.PhaseSucceeded, ago, revision, "Karpenter")
	}
	inVain := func(ago time.Duration) v1alpha1.Remediation {
		r := failed(ago)
		r.Status.Steps = []v1alpha1.StepStatus{{Step: v1alpha1.Step{Action: v1alpha1.ActionEvictPod}, State: v1alpha1.StepDone}}
		return r
	}
	type past = []v1alpha1.Remediation
	for name, test := range map[string]struct {
		past past
		want string
	}{
		"no wait after a success":               {past{ended(v1alpha1.PhaseSucceeded, 0, "now", "")}, ""},
		"a moment after a cancellation":         {past{ended(v1alpha1.PhaseCancelled, time.Second, "now", "")}, "only just ended"},
		"a minute after a failure":              {past{failed(50 * time.Second)}, "after 1 failed repair"},
		"a refusal forgives nothing":            {past{failed(50 * time.Second), ended(v1alpha1.PhaseRefused, 40*time.Second, "now", "")}, "after 1 failed repair"},
		"and no longer":                         {past{failed(61 * time.Second)}, ""},
		"twice as long after two":               {past{failed(time.Hour), failed(90 * time.Second)}, "after 2 failed repairs"},
		"a rollout forgives a failure":          {past{ended(v1alpha1.PhaseFailed, 20*time.Second, "before", "")}, ""},
		"one eviction in vain":                  {past{inVain(5 * time.Hour)}, ""},
		"two are the end":                       {past{inVain(9 * time.Hour), inVain(5 * time.Hour)}, "two evictions did not"},
		"undone once":                           {past{undone(time.Hour, "now")}, ""},
		"undone twice":                          {past{undone(2*time.Hour, "now"), undone(time.Hour, "now")}, "last by Karpenter"},
		"a rollout or scaling is no undoing":    {past{undone(2*time.Hour, "before"), undone(time.Hour, "now")}, ""},
		"nor is a loss that nobody evicted for": {past{undone(2*time.Hour, "now"), ended(v1alpha1.PhaseSucceeded, time.Hour, "now", "")}, ""},
	} {
		h := state.History(lists.Pointers(test.past))
		slices.Reverse(h)
		got, _ := h.Backoff(v1alpha1.Reference{Kind: "Deployment", Namespace: "default", Name: "web"}, "now", now)
		if !strings.Contains(got, test.want) || test.want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

package state

import (
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
)

func TestAFifthOfALimitIsKeptForCriticalRepairs(t *testing.T) {
	for name, test := range map[string]struct {
		limit, ordinary, critical, count int
		forOrdinary, forCritical         bool
	}{
		"nothing taken":                    {5, 0, 0, 1, true, true},
		"the last ordinary slot":           {5, 3, 0, 1, true, true},
		"only the kept slot is left":       {5, 4, 0, 1, false, true},
		"all are taken":                    {5, 4, 1, 1, false, false},
		"critical ones may take them all":  {5, 0, 4, 1, true, true},
		"a limit of one":                   {1, 1, 0, 1, false, true},
		"a limit of one, and critical":     {1, 0, 1, 1, false, false},
		"only the kept moves are left":     {120, 96, 10, 1, false, true},
		"the kept moves are spent too":     {120, 96, 24, 1, false, false},
		"spent under a higher limit":       {120, 500, 23, 1, false, true},
		"a round larger than the limit":    {2, 0, 0, 3, true, true},
		"a round that needs no move":       {120, 96, 24, 0, true, true},
		"a round larger than what is left": {120, 90, 20, 11, false, false},
	} {
		a := Allowance{limit: test.limit, ordinary: test.ordinary, critical: test.critical}
		if ordinary, critical := a.Refusal(false, test.count), a.Refusal(true, test.count); ordinary == "" != test.forOrdinary || critical == "" != test.forCritical {
			t.Errorf("%s: an ordinary repair is told %q, and a critical one %q", name, ordinary, critical)
		}
	}
}

func TestThoseAheadAreWaitingAndWorseOrOlder(t *testing.T) {
	now := time.Now()
	repair := func(name, severity string, age time.Duration, state v1alpha1.StepState) *v1alpha1.Remediation {
		return &v1alpha1.Remediation{
			ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.NewTime(now.Add(-age))},
			Status:     v1alpha1.RemediationStatus{Phase: v1alpha1.PhaseRunning, Severity: severity, Steps: []v1alpha1.StepStatus{{State: state}}},
		}
	}
	var got []string
	for _, r := range (History{
		repair("critical", "critical", 0, v1alpha1.StepPlanned), repair("younger", "warning", 0, v1alpha1.StepPlanned),
		repair("older", "warning", time.Hour, v1alpha1.StepPlanned), repair("busy", "critical", time.Hour, v1alpha1.StepReplacing),
		repair("concluding", "critical", time.Hour, v1alpha1.StepDone),
	}).Ahead(repair("this", "warning", time.Minute, v1alpha1.StepPlanned)) {
		got = append(got, r.Name)
	}
	if want := []string{"critical", "older"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

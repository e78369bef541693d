package remediation

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/state"
	"github.com/elbowroom/elbowroom/test/fixture"
)

// oneMove gives a repair of Deployment/web whose one step, from node a to node b, is in a state since some time ago.
func oneMove(name, severity string, at v1alpha1.StepState, ago time.Duration) *v1alpha1.Remediation {
	step := v1alpha1.StepStatus{State: at, Step: v1alpha1.Step{Action: v1alpha1.ActionMovePod, Node: "a", Placement: &v1alpha1.Placement{ExpectedNode: "b"}}}
	if at != v1alpha1.StepPlanned {
		step.StartedAt = new(fixture.Ago(ago))
	}
	r := &v1alpha1.Remediation{ObjectMeta: fixture.Meta("Remediation", "default", name)}
	r.CreationTimestamp, r.Spec.Subject = fixture.Ago(ago), v1alpha1.Subject{Kind: "Deployment", Name: "web"}
	r.Status = v1alpha1.RemediationStatus{Phase: v1alpha1.PhaseRunning, Severity: severity, Steps: []v1alpha1.StepStatus{step}}
	return r
}

func TestWhatARoundWaitsFor(t *testing.T) {
	some := func(count int, severity string, at v1alpha1.StepState, ago time.Duration) state.History {
		return slices.Repeat(state.History{oneMove("other", severity, at, ago)}, count)
	}
	busy := func(count int) state.History { return some(count, "warning", v1alpha1.StepReplacing, 5*time.Minute) }
	spent, launching := some(96, "warning", v1alpha1.StepDone, time.Minute), some(1, "warning", v1alpha1.StepPreparing, time.Second)
	own, other := marks.IDOf(oneMove("own", "", "", 0).UID), marks.IDOf(launching[0].UID)
	for name, test := range map[string]struct {
		severity    string
		others      state.History
		holders     map[string]marks.ID
		placeholder marks.ID
		want        string
	}{
		"the last ordinary slot":        {others: busy(3)},
		"the kept slot":                 {others: busy(4), want: "limits.concurrentRepairs"},
		"a critical one has a slot":     {severity: "critical", others: busy(5)},
		"the kept moves":                {others: spent, want: "limits.movesPerHour"},
		"a critical one has moves":      {severity: "critical", others: slices.Concat(spent, spent)},
		"an older one waits for a slot": {others: slices.Concat(busy(3), some(1, "warning", v1alpha1.StepPlanned, time.Hour)), want: "limits.concurrentRepairs"},
		"an older one waits for a move": {others: slices.Concat(spent[1:], some(1, "warning", v1alpha1.StepPlanned, time.Hour)), want: "limits.movesPerHour"},
		"a younger one waits":           {others: slices.Concat(busy(3), some(1, "warning", v1alpha1.StepPlanned, 0))},
		"the node it leaves is held":    {holders: map[string]marks.ID{"a": other}, want: "another repair holds node a"},
		"the node it expects is held":   {holders: map[string]marks.ID{"b": other}, want: "another repair holds node b"},
		"by itself, or another node":    {holders: map[string]marks.ID{"b": own, "c": other}},
		"another's pod is yet to exist": {others: launching, placeholder: own, want: "Remediation other is placing a pod"},
		"its placeholder awaits a node": {others: launching, placeholder: other},
	} {
		cluster := fixture.New()
		for _, node := range []string{"a", "b", "c"} {
			cluster.Node(fixture.Node{Name: node, Labels: map[string]string{marks.HeldBy: string(test.holders[node])}})
		}
		cluster.Deployment("web").On("a")
		marks.Label(cluster.Pod("placeholder", "c"), marks.PlaceholderFor, string(test.placeholder))
		remediation := oneMove("own", "warning", v1alpha1.StepPlanned, time.Minute)
		if test.severity != "" {
			remediation.Status.Severity = test.severity
		}
		r := &run{Controller: &Controller{Cluster: &state.Cluster{Policy: policy.New(config.Default())}}, remediation: remediation, status: &remediation.Status, id: own, now: fixture.Now}
		got := r.mustWait(diagnose.New(cluster.Snapshot(), r.Policy), []*v1alpha1.StepStatus{&r.status.Steps[0]}, test.others)
		if !strings.HasPrefix(got, test.want) || test.want == "" && got != "" {
			t.Errorf("%s: it waits for %q, want %q", name, got, test.want)
		}
		if told := len(r.announcements) > 0; told != strings.HasPrefix(test.want, "limits.") {
			t.Errorf("%s: held back is told: %t", name, told)
		}
	}
}

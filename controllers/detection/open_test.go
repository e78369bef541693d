package detection

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/record"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/analysis"
	"github.com/elbowroom/elbowroom/internal/apply"
	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/events"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
	"github.com/elbowroom/elbowroom/test/fixture"
)

func TestWhichRepairsStart(t *testing.T) {
	others := func(count int, phase v1alpha1.Phase, at v1alpha1.StepState) (past state.History) {
		for i := range count {
			step := v1alpha1.StepStatus{Step: v1alpha1.Step{Action: v1alpha1.ActionMovePod}, State: at}
			if at != v1alpha1.StepPlanned {
				step.StartedAt = new(fixture.Ago(time.Minute))
			}
			r := apply.NewRemediation(v1alpha1.Reference{Kind: "Deployment", Name: fmt.Sprint("other-", i)})
			r.Status = v1alpha1.RemediationStatus{Phase: phase, Steps: []v1alpha1.StepStatus{step}}
			past = append(past, r)
		}
		return past
	}
	spent := others(120, v1alpha1.PhaseSucceeded, v1alpha1.StepDone)
	for name, test := range map[string]struct {
		past       state.History
		want, told string
	}{
		"the worst, then the oldest": {nil, "urgent oldest any moveless", ""},
		"one ordinary slot is left":  {others(3, v1alpha1.PhaseRunning, v1alpha1.StepReplacing), "urgent oldest", "concurrentRepairs"},
		"slow ones have every slot":  {others(5, v1alpha1.PhaseRunning, v1alpha1.StepReplacing), "urgent", "concurrentRepairs"},
		"the hour's moves are spent": {spent, "urgent moveless", "movesPerHour"},
		"others wait for moves":      {slices.Concat(spent, others(5, v1alpha1.PhaseRunning, v1alpha1.StepPlanned)), "urgent moveless", "movesPerHour"},
	} {
		cluster, sink := fixture.New(), record.NewFakeRecorder(100)
		for _, name := range []string{"any", "moveless", "oldest", "urgent"} {
			cluster.Deployment(name)
		}
		d := Controller{Cluster: &state.Cluster{Policy: policy.New(config.Default())}}
		c := diagnose.New(cluster.Snapshot(), d.Policy)
		workloads := c.Snapshot.Workloads
		judge := func(w *snapshot.Workload) analysis.Verdict {
			v := repairable(w)
			switch w.Name {
			case "urgent":
				v.Problems[0].Severity = finding.Critical
			case "moveless":
				v.Plan.Steps[0].Action = v1alpha1.ActionRecreatePod
			}
			return v
		}
		d.tracker.begin(fixture.Now.Add(-time.Minute), 0, events.New(sink))
		d.review(t.Context(), workloads[2:3], indexOf(workloads), judge)
		d.tracker.begin(fixture.Now, 0, events.New(sink))
		due := d.review(t.Context(), workloads, indexOf(workloads), judge)
		// Each is told once, however many passes it waits.
		d.startable(c, due, test.past)
		var started []string
		for _, w := range d.startable(c, due, test.past) {
			started = append(started, w.Name)
		}
		close(sink.Events)
		told := 0
		for event := range sink.Events {
			if strings.Contains(event, "RepairHeldBack limits."+test.told) {
				told++
			}
		}
		if got := strings.Join(started, " "); got != test.want || told != len(workloads)-len(started) {
			t.Errorf("%s: %q start, want %q; %d are told why not", name, got, test.want, told)
		}
	}
}

package detection

import (
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/analysis"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/events"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

func repairable(w *snapshot.Workload) analysis.Verdict {
	f := finding.Finding{
		Subject: w.Reference, Reason: v1alpha1.ReasonReplicasClumped, Severity: finding.Warning, Message: "2/0", Repair: finding.Repair{Automatic: true},
	}
	return analysis.Verdict{Problems: []*diagnose.Problem{{Finding: f}}, Plan: &plan.Plan{Steps: []v1alpha1.Step{{Action: v1alpha1.ActionMovePod}}}}
}

func TestReviewSkipsOnlyTheWorkloadThatPanicsAndRepairsNoUnreadOwner(t *testing.T) {
	workload := func(name string, meta *metav1.ObjectMeta) *snapshot.Workload {
		return &snapshot.Workload{Reference: v1alpha1.Reference{Kind: "Deployment", Name: name}, Meta: meta}
	}
	odd, unread, web := workload("odd", &metav1.ObjectMeta{}), workload("unread", nil), workload("web", &metav1.ObjectMeta{})
	workloads := []*snapshot.Workload{odd, unread, web}
	var d Controller
	var logged string
	ctx := log.IntoContext(t.Context(), funcr.New(func(_, line string) { logged += line }, funcr.Options{}))
	sink, now := record.NewFakeRecorder(20), time.Now()
	pass := func(j analyzer) (due []*snapshot.Workload, settled int) {
		now = now.Add(time.Minute)
		d.tracker.begin(now, time.Minute, events.New(sink))
		due = d.review(ctx, workloads, indexOf(workloads), j)
		d.tracker.end(indexOf(workloads))
		return due, len(d.tracker.settled(indexOf(workloads)))
	}

	if due, settled := pass(repairable); len(due) != 0 || settled != 0 {
		t.Errorf("before the settle time: %d due, %d settled", len(due), settled)
	}
	if due, settled := pass(repairable); len(due) != 2 || settled != 3 {
		t.Errorf("after the settle time: %d due, %d settled", len(due), settled)
	}
	for range 2 {
		due, settled := pass(func(w *snapshot.Workload) analysis.Verdict {
			if w == odd {
				panic("a bug")
			}
			return repairable(w)
		})
		if len(due) != 1 || due[0] != web || settled != 3 || d.verdicts.failures() != 1 {
			t.Errorf("with a panic: %v due, %d settled, %d unjudged", due, settled, d.verdicts.failures())
		}
	}
	if due := d.review(ctx, nil, indexOf(workloads), nil); len(due) != 1 || due[0] != web {
		t.Errorf("with nothing changed, %v are due", due)
	}
	if due := d.review(ctx, nil, indexOf(workloads[:2]), nil); len(due) != 0 {
		t.Errorf("%v is due although it has gone", due)
	}
	if len(sink.Events) != 3 || strings.Count(logged, "panic: a bug") != 1 || !strings.Contains(logged, "Deployment/odd") {
		t.Errorf("got %d events, and the log %s", len(sink.Events), logged)
	}
}

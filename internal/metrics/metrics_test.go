package metrics

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	runtimemetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
	"github.com/elbowroom/elbowroom/test/fixture"
)

// values are by the values of a series' labels, in the order of their names. A histogram gives its sum.
type values map[string]float64

func scrape(t *testing.T, name string) values {
	t.Helper()
	families, err := runtimemetrics.Registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	found := values{}
	for _, family := range families {
		if family.GetName() != "elbowroom_"+name {
			continue
		}
		for _, m := range family.GetMetric() {
			var labels []string
			for _, label := range m.GetLabel() {
				labels = append(labels, label.GetValue())
			}
			found[strings.Join(labels, ",")] = m.GetGauge().GetValue() + m.GetCounter().GetValue() + m.GetHistogram().GetSampleSum()
		}
	}
	return found
}

func expect(t *testing.T, what string, got, want values) {
	t.Helper()
	if !maps.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// growth gives a function that tells how a metric has changed since now.
func growth(t *testing.T, name string) func() values {
	before := scrape(t, name)
	return func() values {
		after := scrape(t, name)
		for labels := range after {
			if after[labels] -= before[labels]; after[labels] == 0 {
				delete(after, labels)
			}
		}
		return after
	}
}

func unschedulable(workloads []*snapshot.Workload) (all []Finding) {
	for _, w := range workloads {
		all = append(all, Finding{w, v1alpha1.ReasonUnschedulable, finding.Warning})
	}
	return all
}

func repair(uid string, subject types.UID, phase v1alpha1.Phase, created time.Time, begun ...v1alpha1.Action) *v1alpha1.Remediation {
	r := &v1alpha1.Remediation{
		ObjectMeta: metav1.ObjectMeta{UID: types.UID(uid), CreationTimestamp: metav1.NewTime(created)},
		Status:     v1alpha1.RemediationStatus{Phase: phase, SubjectUID: subject},
	}
	if phase.Finished() {
		r.Status.FinishedAt = new(metav1.NewTime(created.Add(20 * time.Second)))
	}
	for _, action := range begun {
		r.Status.Steps = append(r.Status.Steps, v1alpha1.StepStatus{Step: v1alpha1.Step{Action: action}, State: v1alpha1.StepDone})
	}
	return r
}

func TestAStandbySaysNothingOfTheCluster(t *testing.T) {
	lastPass.Store(nil)
	expect(t, "leader", scrape(t, "leader"), values{"": 0})
	for _, name := range []string{"open_repairs", "oldest_open_repair_age_seconds", "last_pass_timestamp_seconds", "worst_spot_pool_workloads"} {
		expect(t, name, scrape(t, name), values{})
	}
	Publish(Pass{})
	expect(t, "leader", scrape(t, "leader"), values{"": 1})
	expect(t, "oldest", scrape(t, "oldest_open_repair_age_seconds"), values{"": 0})
}

func TestSeriesNameOnlyLastingWorkloadsAndGoWithThem(t *testing.T) {
	c := fixture.New()
	c.Node(fixture.Node{Name: "a", Spot: true})
	c.Node(fixture.Node{Name: "b", Spot: true})
	c.Node(fixture.Node{Name: "c"})
	c.Deployment("web").On("a", "b")
	c.Deployment("api").On("a", "a", "b", "c")
	c.Deployment("safe").On("c", "c")
	c.Deployment("single").On("a")
	c.Pod("debug-1", "a")
	c.Pod("debug-2", "a")
	c.Job("import-1").On("a")
	workloads := c.Snapshot().Workloads
	Publish(Pass{Workloads: workloads, Findings: unschedulable(workloads)})

	const is = "Unschedulable,warning,"
	expect(t, "findings", scrape(t, "findings"), values{
		is + "web,Deployment,default": 1, is + "api,Deployment,default": 1, is + "safe,Deployment,default": 1, is + "single,Deployment,default": 1,
		is + ",Pod,default": 2, is + ",Job,default": 1,
	})
	expect(t, "exposure", scrape(t, "spot_exposure_ratio"), values{"web,Deployment,default": 1, "api,Deployment,default": 0.75})
	expect(t, "worst pool", scrape(t, "worst_spot_pool_workloads"), values{"": 1})

	Publish(Pass{})
	expect(t, "findings", scrape(t, "findings"), values{})
	expect(t, "exposure", scrape(t, "spot_exposure_ratio"), values{})
}

func TestOddOwnersCannotFailAScrape(t *testing.T) {
	var workloads []*snapshot.Workload
	for _, name := range []string{"twin", "twin", "\xff", strings.Repeat("x", 300)} {
		workloads = append(workloads, &snapshot.Workload{Reference: v1alpha1.Reference{Kind: "Set", Namespace: "n", Name: name}})
	}
	Publish(Pass{Findings: unschedulable(workloads)})
	expect(t, "findings", scrape(t, "findings"), values{"Unschedulable,warning,twin,Set,n": 2, "Unschedulable,warning,,,n": 1})
}

// spotCluster has Deployments of ten replicas, over a thousand spot nodes.
func spotCluster(deployments int) []*snapshot.Workload {
	var nodes []*snapshot.Node
	for i := range 1000 {
		nodes = append(nodes, &snapshot.Node{Node: fixture.New().Node(fixture.Node{Name: fmt.Sprint(i), Spot: true, Zone: fmt.Sprint(i % 3)})})
	}
	ready := corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	var workloads []*snapshot.Workload
	for i := range deployments {
		w := &snapshot.Workload{Reference: v1alpha1.Reference{Kind: "Deployment", Namespace: "n", Name: fmt.Sprint(i)}}
		for j := range 10 {
			node := nodes[(10*i+j)%len(nodes)]
			w.Pods = append(w.Pods, &snapshot.Pod{Pod: &corev1.Pod{Spec: corev1.PodSpec{NodeName: node.Name}, Status: ready}, Node: node})
		}
		workloads = append(workloads, w)
	}
	return workloads
}

func TestSeriesAreCappedWorstFirstAndStillAddUp(t *testing.T) {
	workloads := spotCluster(mostNamed + 50)
	all := unschedulable(workloads)
	all[999].Severity = finding.Critical
	Publish(Pass{Workloads: workloads, Findings: all})
	got := scrape(t, "findings")
	if len(got) != mostNamed+1 || got["Unschedulable,warning,,,n"] != 50 || got["Unschedulable,critical,999,Deployment,n"] != 1 {
		t.Errorf("got %d series, and %v findings without a name", len(got), got["Unschedulable,warning,,,n"])
	}
	if count := len(scrape(t, "spot_exposure_ratio")); count != mostNamed {
		t.Errorf("got %d series of exposure", count)
	}
}

func BenchmarkPublish30000Pods(b *testing.B) {
	workloads := spotCluster(3000)
	pass := Pass{Workloads: workloads, Findings: unschedulable(workloads[:300])}
	for b.Loop() {
		Publish(pass)
	}
}

func TestOpenAndFailingRepairs(t *testing.T) {
	c, now := fixture.New(), time.Now()
	c.Deployment("web")
	workloads := c.Snapshot().Workloads
	web := workloads[0].UID
	Publish(Pass{Findings: unschedulable(workloads), Remediations: state.History{
		repair("7", web, v1alpha1.PhaseRunning, now), repair("6", "other", "", now.Add(-time.Hour)),
		repair("5", web, v1alpha1.PhaseFailed, now), repair("4", web, v1alpha1.PhaseCancelled, now), repair("3", web, v1alpha1.PhaseFailed, now),
		repair("2", web, v1alpha1.PhaseSucceeded, now), repair("1", web, v1alpha1.PhaseFailed, now), repair("0", "gone", v1alpha1.PhaseFailed, now),
	}})
	expect(t, "open", scrape(t, "open_repairs"), values{"": 2})
	expect(t, "failures", scrape(t, "consecutive_failed_repairs"), values{"web,Deployment,default": 2})
	if age := scrape(t, "oldest_open_repair_age_seconds")[""]; age < 3600 || age > 3700 {
		t.Errorf("the oldest is %v seconds old", age)
	}
}

func TestARepairIsCountedOnceByWhoeverLeadsWhenItEnds(t *testing.T) {
	counted, took, now := growth(t, "repairs_total"), growth(t, "repair_duration_seconds"), time.Now()
	beforeRestart := repair("0", "web", v1alpha1.PhaseSucceeded, now.Add(-time.Hour), v1alpha1.ActionMovePod)
	byOldLeader := repair("1", "web", v1alpha1.PhaseSucceeded, now, v1alpha1.ActionMovePod)
	var standby, restarted Ledger
	restarted.Observe(state.History{beforeRestart}, true)
	standby.Observe(state.History{byOldLeader, repair("2", "web", v1alpha1.PhaseRunning, now)}, false)
	for range 2 {
		standby.Observe(state.History{
			byOldLeader, repair("2", "web", v1alpha1.PhaseFailed, now, v1alpha1.ActionReserveCapacity, v1alpha1.ActionEvictPod),
			repair("3", "", v1alpha1.PhaseRefused, now),
		}, true)
	}
	expect(t, "repairs", counted(), values{"EvictPod,Failed": 1, "None,Refused": 1})
	expect(t, "seconds", took(), values{"Failed": 20, "Refused": 20})
}

func TestCloudCallsCarryACauseAndNoText(t *testing.T) {
	calls := growth(t, "cloud_calls_total")
	ObserveCloudCall("Ensure", nil)
	ObserveCloudCall("Ensure", fmt.Errorf("cloning: %w", &cloud.Error{Cause: cloud.Quota, Message: "text"}))
	ObserveCloudCall("Groups", errors.New("text"))
	expect(t, "calls", calls(), values{"Ensure,Success": 1, "Ensure,Quota": 1, "Groups,Unknown": 1})
}

func TestRehearsalsAreCountedFromZero(t *testing.T) {
	if got := scrape(t, "rehearsals_total"); len(got) != 4 {
		t.Errorf("before any rehearsal: got %v, want a series for each result", got)
	}
	counted := growth(t, "rehearsals_total")
	ObserveRehearsal(RehearsalUnanswered)
	expect(t, "rehearsals", counted(), values{"Unanswered": 1})
}

func TestAWebhookIsTimedAndItsAnswerKept(t *testing.T) {
	took := growth(t, "webhook_duration_seconds")
	response := TimeWebhook("pods", admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
		time.Sleep(10 * time.Millisecond)
		return admission.Allowed("")
	})).Handle(t.Context(), admission.Request{})
	if !response.Allowed || took()["pods"] < 0.009 {
		t.Errorf("got %v after %v", response, took())
	}
}

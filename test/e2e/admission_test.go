package e2e_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/test/chart"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
)

func TestAGrantLeavesNoDaemonSetWorseOff(t *testing.T) {
	w := newWorld(t, lab.Options{})
	on := func(node string) fixture.Option { return fixture.NodeSelector(hostname, node) }
	full, daemon := fixture.CPU("3900m"), fixture.CPU("500m")
	w.addNodes("full", "padded", "free")
	polite := priorityClass("polite", 1_000_000)
	polite.PreemptionPolicy = new(corev1.PreemptNever)
	onlyPolite := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: "fenced", Name: "classes"}, Spec: corev1.ResourceQuotaSpec{
		Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("0")},
		ScopeSelector: &corev1.ScopeSelector{MatchExpressions: []corev1.ScopedResourceSelectorRequirement{
			{ScopeName: corev1.ResourceQuotaScopePriorityClass, Operator: corev1.ScopeSelectorOpNotIn, Values: []string{polite.Name}},
		}},
	}}
	w.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "fenced"}}, onlyPolite, polite, priorityClass("agents", 1_000_000), priorityClass("padding", -1),
		deployment("web", 1, full, on("full")), deployment("padding", 1, full, on("padded"), inClass("padding")))
	w.ready("web", 1)
	w.ready("padding", 1)
	w.startController(modeAnnotated + "daemonSets: {namespaces: [default, fenced]}\n")

	fenced := daemonSet("fenced", on("free"), inClass(polite.Name))
	fenced.Namespace = "fenced"
	w.create(daemonSet("preempting", daemon, on("full"), inClass("agents")), daemonSet("classless", daemon, on("padded")),
		daemonSet("polite", on("free"), inClass(polite.Name)), fenced)
	for app, want := range map[string]string{"preempting": "agents", "classless": "", "polite": policy.DaemonSetClass, "fenced": polite.Name} {
		t.Run(app, func(t *testing.T) {
			w := w.as(t)
			w.within(patience/4, "a pod of "+app, func() bool { return len(w.podsOf(app)) == 1 })
			if got := w.podsOf(app)[0].Spec.PriorityClassName; got != want {
				t.Fatalf("it has the class %q, want %q", got, want)
			}
			w.stands(app, hostname, 1)
		})
	}
}

// as gives the same cluster to a subtest.
func (w *world) as(t *testing.T) *world {
	same := *w
	same.T = t
	return &same
}

func TestANumberOfDomainsIsHeldUpToTheCap(t *testing.T) {
	slow(t)
	tests := []struct {
		app, spread, label string
		replicas           int32
		want               int
	}{
		{"no-skew-fits", "node=3", hostname, 4, 3},
		{"one-each", "node=10", hostname, 10, 10},
		{"uneven", "node=4", hostname, 10, 4},
		{"greedy", "instance-type=1000", instanceType, 12, 10},
	}
	var pools []lab.NodePool
	for _, test := range tests {
		pools = append(pools, lab.NodePool{Name: test.app, CapacityTypes: spotOnly, Labels: map[string]string{"team": test.app}})
	}
	w := withKarpenter(t, pools...)
	w.startController(modeAnnotated)
	for _, test := range tests {
		w.create(spread(deployment(test.app, test.replicas, fixture.NodeSelector("team", test.app)), test.spread))
	}
	trackers := map[string]*lab.Tracker{}
	for _, test := range tests {
		w.until(test.app+" to meet "+test.spread, func() bool { return len(w.standing(test.app, test.label)) >= test.want })
	}
	w.idle()
	for _, test := range tests {
		trackers[test.app] = w.ready(test.app, int(test.replicas))
	}
	// Karpenter takes one step at a time, for all pools together.
	time.Sleep(w.holdTime() * 3 / 2)
	for _, test := range tests {
		w.expect("pods stopped of "+test.app, trackers[test.app].Removed(), 0)
		w.expect("domains of "+test.app, len(w.standing(test.app, test.label)), test.want)
		w.expect("nodes of "+test.app, len(w.standing(test.app, hostname)), test.want)
	}
	if !t.Failed() {
		w.tells("greedy", "InvalidAnnotation", "limits.maxDomains")
	}
}

// webhookCalls is how often the API server has called the pod webhook, answered or not, by its own metrics.
func (w *world) webhookCalls() (calls int) {
	w.Helper()
	for line := range strings.Lines(w.kubectl("get", "--raw", "/metrics")) {
		if strings.HasPrefix(line, "apiserver_admission_webhook_admission_duration_seconds_count{") && strings.Contains(line, `"pods.elbowroom.dev"`) {
			count, err := strconv.Atoi(strings.Fields(line)[1])
			w.must(err)
			calls += count
		}
	}
	return calls
}

func TestOnlyPodsThatItMayChangeWaitForAStoppedController(t *testing.T) {
	w := newWorld(t, lab.Options{PodStartDelay: 100 * time.Millisecond})
	w.addNode(lab.Node{Name: "a", CPU: "64"})
	w.addNode(lab.Node{Name: "b", CPU: "64", Zone: "zone-b"})
	for _, mode := range []string{"annotated", "all"} {
		configuration := fmt.Sprintf("mode: %s\nsettleTime: 1h\ndaemonSets: {namespaces: [def*]}\n", mode)
		w.startController(configuration)
		first := spread(deployment("zoned-"+mode, 2), "zone")
		w.create(first)
		w.ready(first.Name, 2)
		if slices.ContainsFunc(w.podsOf(first.Name), func(pod corev1.Pod) bool { return pod.Annotations[marks.Lane] == "" }) {
			t.Errorf("%s: one of the first pods of an annotated Deployment has no lane", mode)
		}

		w.must(syscall.Kill(w.controller.PID(), syscall.SIGSTOP))
		// An upgrade of the chart must not widen what waits.
		w.install(configuration)
		before := w.webhookCalls()
		w.create(deployment("plain-"+mode, 20), statefulSet("db-"+mode, 2), daemonSet("critical-"+mode, inClass("system-node-critical")),
			annotated(deployment("consenting-"+mode, 2), v1alpha1.AnnotationRepair, "true"))
		for app, count := range map[string]int{"plain-": 20, "db-": 2, "critical-": 2, "consenting-": 2} {
			w.ready(app+mode, count)
		}
		w.expect(mode+": calls for pods that would not be changed", w.webhookCalls()-before, 0)

		before = w.webhookCalls()
		w.scale(first, 3)
		w.ready(first.Name, 3)
		w.expect(mode+": calls for a pod that would", w.webhookCalls()-before, 1)
		w.controller.Kill()
	}

	// This is what a self-heal or an upgrade compares. A field that the controller had taken over would be a conflict.
	var registration admissionregistrationv1.MutatingWebhookConfiguration
	w.must(w.Client.Get(w.ctx, client.ObjectKey{Name: chart.Release}, &registration))
	w.install("mode: all\nsettleTime: 1h\n")
	if again := w.kubectl("get", "mutatingwebhookconfiguration", chart.Release, "-o", "jsonpath={.metadata.generation}"); again != fmt.Sprint(registration.Generation) {
		t.Errorf("applying the chart took the registration from generation %d to %s", registration.Generation, again)
	}
	for _, patch := range []string{
		`{"op": "add", "path": "/webhooks/0/rules/0/resources/-", "value": "secrets"}`,
		`{"op": "replace", "path": "/webhooks/0/clientConfig/service/name", "value": "other"}`,
		`{"op": "replace", "path": "/webhooks/0/failurePolicy", "value": "Fail"}`,
		`{"op": "remove", "path": "/webhooks/1/matchConditions/0"}`,
	} {
		_, err := w.Kubectl(w.ctx, "", "patch", "mutatingwebhookconfiguration", chart.Release, "--as", controllerUser, "--dry-run=server", "--type=json", "-p", "["+patch+"]")
		if !strings.Contains(fmt.Sprint(err), "may change only") {
			t.Errorf("the controller's account and %s: %v", patch, err)
		}
	}
}

func TestTheFirstPodsOfWhatIsNewlyAnnotatedGetTheirLanes(t *testing.T) {
	w := newWorld(t, lab.Options{PodStartDelay: 100 * time.Millisecond})
	w.addNode(lab.Node{Name: "a"})
	w.addNode(lab.Node{Name: "b", Zone: "zone-b"})
	// With the longest names there can be, these fill the list almost to its limit.
	w.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "crowded"}})
	for i := range 175 {
		d := spread(deployment("idle", 0), "zone")
		d.Namespace, d.Name = "crowded", fmt.Sprintf("%s-%03d", strings.Repeat("x", 249), i)
		w.create(d)
	}
	pod := w.install(modeAnnotated + "settleTime: 1h\n")
	w.runReplica(pod)
	listed := func(text string) bool {
		return strings.Contains(w.kubectl("get", "mutatingwebhookconfiguration", chart.Release, "-o", "jsonpath={.webhooks[0].matchConditions}"), text)
	}
	w.until("the leader's list", func() bool { return listed("x-174") })
	// From here on the standby answers, and the leader does nothing.
	leader := w.controller
	w.runReplica(pod)
	w.must(syscall.Kill(leader.PID(), syscall.SIGSTOP))
	defer leader.Kill()

	w.must(w.Client.Create(w.ctx, spread(deployment("never-stored", 2), "zone"), client.DryRunAll))
	heir := deployment("heir", 2)
	heir.Namespace = "team"
	w.create(spread(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "team"}}, "zone"), heir, spread(deployment("web", 2), "zone"), spread(statefulSet("db", 2), "zone"))
	for _, app := range []string{"heir", "web", "db"} {
		w.until("the pods of "+app, func() bool { return len(w.podsOf(app)) == 2 })
		if slices.ContainsFunc(w.podsOf(app), func(pod corev1.Pod) bool { return pod.Annotations[marks.Lane] == "" }) {
			t.Errorf("one of the first pods of %s has no lane", app)
		}
	}
	if listed("never-stored") {
		t.Error("a dry run had an effect")
	}
}

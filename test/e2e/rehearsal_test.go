package e2e_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/test/chart"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
)

// alone runs a workload of two replicas in a namespace of its name.
func (w *world) alone(workload client.Object) *lab.Tracker {
	w.Helper()
	app := workload.GetName()
	workload.SetNamespace(app)
	w.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: app}}, annotated(workload, v1alpha1.AnnotationSpread, "node"))
	w.until(app+" to be Ready", func() bool { return w.pods.Track(app, app).Ready() == 2 })
	return w.pods.Track(app, app)
}

func (w *world) quota(app, hard string) {
	w.Helper()
	w.kubectl("-n", app, "create", "quota", "team", "--hard", hard)
	w.until("the quota to be counted", func() bool { return w.kubectl("-n", app, "get", "quota/team", "-o", "jsonpath={.status.used}") != "" })
}

func (w *world) limitRange(app string, item corev1.LimitRangeItem) {
	w.Helper()
	item.Type = corev1.LimitTypeContainer
	w.create(&corev1.LimitRange{ObjectMeta: metav1.ObjectMeta{Namespace: app, Name: "team"}, Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{item}}})
}

func cpus(amount string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
}

// noSteering is a rule that only a pod with Elbowroom's terms breaks.
const noSteering = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-affinity}
spec:
  matchConstraints: {resourceRules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]}
  validations: [{expression: "request.namespace != 'policy' || !has(object.spec.affinity)", message: this team sets no affinity}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-affinity}
spec: {policyName: no-affinity, validationActions: [Deny]}
`

func TestNoPodIsStoppedWhoseSuccessorWouldBeRefused(t *testing.T) {
	t.Parallel()
	for name, mayRehearse := range map[string]bool{"rehearsed": true, "modelled": false} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, lab.Options{})
			w.addNodes("worker-1")
			w.create(priorityClass("gone", 0))
			recreate := deployment("recreate", 2)
			recreate.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
			restrict := func(app string) {
				w.kubectl("label", "namespace", app, "pod-security.kubernetes.io/enforce=restricted")
			}
			type scenario struct {
				workload client.Object
				change   func(app string)
				// modelled is empty where the model does not know the rule.
				quoted, modelled string
			}
			scenarios := slices.DeleteFunc([]scenario{
				{statefulSet("restricted", 2), restrict, `violates PodSecurity "restricted:latest"`, ""},
				{recreate, restrict, "violates PodSecurity", ""},
				{deployment("surging", 2), restrict, "violates PodSecurity", ""},
				{statefulSet("policy", 2), func(string) { w.kubectl("apply", "-f", w.file("policy.yaml", noSteering)) }, "this team sets no affinity", ""},
				{statefulSet("lowered", 2), func(app string) { w.quota(app, "requests.cpu=150m") }, "exceeded quota: team", "ResourceQuota team has no room"},
				{statefulSet("limits", 2), func(app string) { w.quota(app, "limits.memory=1Gi") }, "must specify limits.memory", "counts limits.memory"},
				{statefulSet("minimum", 2), func(app string) { w.limitRange(app, corev1.LimitRangeItem{Min: cpus("200m")}) }, "minimum cpu usage", "at least 200m"},
				{statefulSet("class", 2, inClass("gone")), func(string) { w.kubectl("delete", "priorityclass/gone") }, "no PriorityClass with name gone", "gone does not exist"},
			}, func(s scenario) bool { return !mayRehearse && s.modelled == "" })
			var trackers []*lab.Tracker
			for _, s := range scenarios {
				trackers = append(trackers, w.alone(s.workload))
				s.change(s.workload.GetName())
			}
			// Its quota is full, and its own share is enough.
			full := w.alone(statefulSet("full", 2))
			w.quota("full", "pods=2,requests.cpu=200m")
			w.startController(modeAnnotated)
			if !mayRehearse {
				w.kubectl("delete", "clusterrolebinding", chart.Release+"-rehearse")
			}
			w.addNodes("worker-2")

			for i, s := range scenarios {
				app, want := s.workload.GetName(), s.quoted
				if !mayRehearse {
					want = s.modelled
				}
				w.until("the repair of "+app+" to end, or a pod to be stopped", func() bool { return trackers[i].Ready() < 2 || w.hasEnded(app) })
				if trackers[i].Removed() > 0 {
					t.Errorf("a pod of %s was stopped", app)
					continue
				}
				w.tells(app, "RepairFailed", want)
			}
			status := w.ends("full", v1alpha1.PhaseSucceeded)
			w.stands("full", hostname, 1, 1)
			w.expect("fewest Ready under a full quota", full.FewestReady(), 1)
			if status.Steps[1].Unrehearsed == "" {
				t.Error("the Remediation does not say that the successor was modelled")
			}
			w.tells("full", "EvictPod", "modelled, not rehearsed")
			w.leftNothing()
		})
	}
}

func (w *world) hasEnded(app string) bool {
	return slices.ContainsFunc(w.remediations(), func(r v1alpha1.Remediation) bool { return r.Spec.Subject.Name == app && r.Status.Phase.Finished() })
}

func TestAReplacementPreemptsNoOtherTeamsPod(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNode(lab.Node{Name: "worker-1", CPU: "16"})
	sandbox := &nodev1.RuntimeClass{ObjectMeta: metav1.ObjectMeta{Name: "sandbox"}, Handler: "sandbox"}
	w.create(priorityClass("high", 1000), sandbox)
	unsized := func(t *corev1.PodTemplateSpec) { t.Spec.Containers[0].Resources.Requests = nil }
	sandboxed := func(t *corev1.PodTemplateSpec) { t.Spec.RuntimeClassName = new("sandbox") }
	w.alone(deployment("defaulted", 2, inClass("high"), unsized))
	w.alone(deployment("overhead", 2, inClass("high"), sandboxed))
	w.alone(deployment("raced", 2, inClass("high"), fixture.CPU("900m")))
	// The next pods of the first two are larger than those that run. Nothing but a rehearsal shows the second's.
	w.limitRange("defaulted", corev1.LimitRangeItem{DefaultRequest: cpus("2")})
	w.update(sandbox, func() { sandbox.Overhead = &nodev1.Overhead{PodFixed: cpus("2")} })
	w.addNodes("worker-2")
	w.create(deployment("other", 1, fixture.CPU("3"), fixture.NodeSelector(hostname, "worker-2")))
	other := w.ready("other", 1)
	// The third has room, which a pod of lower priority tries to take after the last check.
	late := w.pods.Track(namespace, "late")
	w.beforeDetach(func() {
		w.create(deployment("late", 1, fixture.CPU("900m"), fixture.NodeSelector(hostname, "worker-2")))
		w.until("the scheduler's verdict", func() bool { return late.Ready() == 1 || len(w.pending("late")) == 1 })
	})
	w.startController(modeAnnotated)

	w.ends("raced", v1alpha1.PhaseSucceeded)
	w.expect("late pods preempted", late.Removed(), 0)
	time.Sleep(quiet)
	w.expect("fewest Ready of the other team", other.FewestReady(), 1)
	w.stands("defaulted", hostname, 2)
	w.stands("overhead", hostname, 2)
	w.leftNothing()
}

func TestNoMoveStartsWhileTheWebhookIsOutOfReach(t *testing.T) {
	slow(t)
	w, web := clumped(t)
	w.kubectl("taint", "node", "worker-2", "closed:NoSchedule")
	webhook := w.runReplica(w.install(modeAll))
	w.must(w.Route(w.ctx, chart.Namespace, chart.Release, 443, w.freeAddress()))
	w.CutConnections()
	w.until("the webhook to be out of reach", func() bool { return !w.webhookAnswers() })
	w.kubectl("taint", "node", "worker-2", "closed-")
	w.until("the repair to wait for the webhook, or to begin", func() bool {
		all := w.remediations()
		return web.Ready() > 2 || len(all) == 1 && strings.Contains(all[0].Status.Message, "to reach Elbowroom's webhook")
	})
	time.Sleep(quiet)
	w.expect("pods created", web.Created(), 0)

	w.must(w.Route(w.ctx, chart.Namespace, chart.Release, 443, webhook))
	w.ends("web", v1alpha1.PhaseSucceeded)
}

func TestTheControllersAccountMayRehearseAPodAndNotCreateOne(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.install(modeAll)
	w.addNodes("worker-1")
	w.create(&corev1.Pod{ObjectMeta: named("running"), Spec: template("running").Spec},
		&corev1.Pod{ObjectMeta: named("pending"), Spec: template("pending", fixture.CPU("99")).Spec})
	as := func(args ...string) error {
		_, err := w.Kubectl(w.ctx, "", append(args, "--as", controllerUser)...)
		return err
	}
	run := []string{"run", "mine", "--image=app:1"}
	w.until("the fence to stand", func() bool {
		err := as("patch", "pod/running", "--dry-run=server", "-p", `{"spec": {"activeDeadlineSeconds": 1}}`)
		return err != nil && strings.Contains(err.Error(), "may not change")
	})
	w.until("the pod to be bound", func() bool { return w.kubectl("get", "pod/running", "-o", "jsonpath={.spec.nodeName}") != "" })
	tolerate := func(pod, key string, more ...string) []string {
		operations := append([]string{`{"op": "add", "path": "/spec/tolerations/-", "value": {"key": "` + key + `", "operator": "Exists"}}`}, more...)
		return []string{"patch", "pod/" + pod, "--type=json", "--dry-run=server", "-p", "[" + strings.Join(operations, ",") + "]"}
	}
	for name, test := range map[string]struct {
		args    []string
		refusal string
	}{
		"a dry run":                         {append(slices.Clone(run), "--dry-run=server"), ""},
		"a pod":                             {run, "only as a dry run"},
		"a placeholder somewhere else":      {append(slices.Clone(run), "-l", marks.PlaceholderFor+"=x", `--overrides={"spec": {"priorityClassName": "elbowroom-placeholder"}}`), "forbidden"},
		"a label":                           {[]string{"label", "pod/running", "a=b"}, ""},
		"an image":                          {[]string{"set", "image", "pod/running", "main=app:2"}, "may not change"},
		"its toleration":                    {tolerate("pending", marks.Reserved), ""},
		"another toleration":                {tolerate("pending", "other"), "may not change"},
		"its toleration on a bound pod":     {tolerate("running", marks.Reserved), "may not change"},
		"its toleration, and an image, too": {tolerate("pending", marks.Reserved, `{"op": "replace", "path": "/spec/containers/0/image", "value": "app:2"}`), "may not change"},
	} {
		if err := as(test.args...); (err == nil) != (test.refusal == "") || err != nil && !strings.Contains(err.Error(), test.refusal) {
			t.Errorf("%s: got %v, want the refusal %q", name, err, test.refusal)
		}
	}
}

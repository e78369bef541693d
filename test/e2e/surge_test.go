package e2e_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/apply"
	"github.com/elbowroom/elbowroom/internal/install"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/state"
	"github.com/elbowroom/elbowroom/test/chart"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
)

func surging(app string, replicas int32, options ...fixture.Option) *appsv1.Deployment {
	return annotated(deployment(app, replicas, options...), v1alpha1.AnnotationSurge, "true")
}

// drain runs kubectl drain in the background. The function that it gives waits for that, and gives what it printed as errors.
func (w *world) drain(node string, flags ...string) (finished func() error) {
	w.Helper()
	w.kubectl("annotate", "--overwrite", "node/"+node, drainedByTest+"=true")
	done := make(chan error, 1)
	go func() {
		_, err := w.Kubectl(w.ctx, "", append([]string{"drain", node, "--ignore-daemonsets", "--timeout", patience.String()}, flags...)...)
		done <- err
	}()
	return func() error {
		w.Helper()
		w.within(2*patience, "the drain to end", func() bool { return len(done) > 0 })
		return <-done
	}
}

// evict asks once, as a descheduler does.
func (w *world) evict(pod *corev1.Pod) error {
	return w.Clientset.PolicyV1().Evictions(pod.Namespace).Evict(w.ctx, &policyv1.Eviction{ObjectMeta: named(pod.Name)})
}

// startSurging also waits until the API server sends evictions to the webhook.
func (w *world) startSurging(configuration string) {
	w.Helper()
	w.startController(configuration)
	w.sendsEvictions()
}

func (w *world) sendsEvictions() {
	w.Helper()
	w.until("the eviction webhook to have its path and its condition", func() bool {
		written := w.kubectl("get", "mutatingwebhookconfiguration/"+chart.Release, "-o", "jsonpath={.webhooks[2].clientConfig.service.path} {.webhooks[2].matchConditions[*].expression}")
		return strings.HasPrefix(written, install.EvictionPath) && (strings.Contains(written, namespace) || strings.HasSuffix(written, "true"))
	})
	// The API server takes it up a moment later.
	time.Sleep(time.Second)
}

// neverFell demands that each app has kept its Ready pods, and has just so many now.
func (w *world) neverFell(apps map[*lab.Tracker]int) {
	w.Helper()
	w.idle()
	for tracker, count := range apps {
		w.expect("fewest Ready", tracker.FewestReady(), count)
		w.expect("Ready at the end", tracker.Ready(), count)
	}
	w.leftNothing()
}

func TestADrainTakesNoReplicaDown(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1")
	strict := budget("strict", 0)
	strict.Spec.MinAvailable, strict.Spec.MaxUnavailable = nil, new(intstr.FromInt32(0))
	w.create(surging("one", 1), surging("pair", 2), surging("strict", 2), strict, deployment("plain", 1), annotated(statefulSet("db", 1), v1alpha1.AnnotationSurge, "true"))
	one, pair, guarded, plain, db := w.ready("one", 1), w.ready("pair", 2), w.ready("strict", 2), w.ready("plain", 1), w.ready("db", 1)
	w.addNodes("worker-2")
	// Neither limit has room for three.
	w.startSurging(modeAnnotated + "limits: {concurrentRepairs: 1, movesPerHour: 1}\n")

	preview, _, exit := w.elbowroom("diagnose", "node/worker-1")
	down, surged, _ := strings.Cut(preview, "Would be replaced first")
	if exit != 0 || strings.Count(down, "\n  - ") != 2 || strings.Count(surged, "\n  - ") != 3 {
		t.Errorf("diagnose exited %d, and should have two go down and three replaced first:\n%s", exit, preview)
	}
	w.kubectl("drain", "worker-1", "--dry-run=server", "--pod-selector=app=one")
	time.Sleep(quiet / 2)
	w.expect("Remediations after a dry run", len(w.remediations()), 0)

	w.must(w.drain("worker-1")())
	w.neverFell(map[*lab.Tracker]int{one: 1, pair: 2, guarded: 2})
	w.expect("pods created", one.Created()+pair.Created()+guarded.Created(), 5)
	w.expect("fewest Ready of those that did not ask or cannot run twice", plain.FewestReady()+db.FewestReady(), 0)
}

func TestADrainThatStartsDuringAnotherMove(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1")
	w.create(surging("web", 2, fixture.PreferApart(hostname)))
	web := w.ready("web", 2)
	w.addNodes("worker-2")
	w.must(w.SetNeverReady(w.ctx, "worker-2", true))
	w.startSurging(modeAll)
	w.until("the replacement", func() bool { return len(w.podsOf("web")) == 3 })
	finished := w.drain("worker-1")
	time.Sleep(quiet)
	w.must(w.SetNeverReady(w.ctx, "worker-2", false))
	w.must(finished())
	w.neverFell(map[*lab.Tracker]int{web: 2})
}

func TestAReplacementKeepsTheSpread(t *testing.T) {
	w := newWorld(t, lab.Options{})
	for i, name := range []string{"zone-a", "zone-b", "zone-c"} {
		w.addNode(lab.Node{Name: fmt.Sprint("worker-", i+1), Zone: name})
	}
	w.create(surging("hard", 3, fixture.HardSpread(zone)), surging("asked", 3, fixture.HardSpread(hostname), fixture.Annotation(v1alpha1.AnnotationSpread, "zone")))
	hard, asked := w.ready("hard", 3), w.ready("asked", 3)
	w.addNode(lab.Node{Name: "small", CPU: "1"})
	w.addNode(lab.Node{Name: "roomy", Zone: "zone-b", CPU: "64"})
	w.startSurging(modeAnnotated)
	w.must(w.drain("worker-1")())
	w.neverFell(map[*lab.Tracker]int{hard: 3, asked: 3})
	w.stands("hard", zone, 1, 1, 1)
	w.stands("asked", zone, 1, 1, 1)
	w.expect("pods created", hard.Created()+asked.Created(), 2)
}

func TestAWaitThatLeadsNowhereEnds(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1")
	w.create(surging("refused", 1), surging("homeless", 1, fixture.CPU("2")), surging("unready", 1), surging("marked", 1, fixture.Annotation(marks.DoNotDisrupt, "true")))
	marked := w.ready("marked", 1)
	for _, app := range []string{"refused", "homeless", "unready"} {
		w.ready(app, 1)
	}
	w.addNode(lab.Node{Name: "worker-2", CPU: "1"})
	w.must(w.SetNeverReady(w.ctx, "worker-2", true))
	w.must(w.Apply(w.ctx, fmt.Sprintf(refusal, "refused")))
	w.startSurging(modeAnnotated + "surge: {maxWait: 15s}\n")

	pod := w.podsOf("unready")[0]
	if err := w.evict(&pod); !apierrors.IsTooManyRequests(err) || !strings.Contains(err.Error(), "Elbowroom is starting a replacement") {
		t.Errorf("the drainer is told %v", err)
	}
	w.must(w.drain("worker-1")())
	w.tells("refused", "SurgeGaveUp", "this app is frozen")
	w.tells("homeless", "SurgeGaveUp", "nowhere to go")
	w.tells("unready", "SurgeGaveUp", "to become available")
	w.idle()
	w.leftNothing()
	w.expect("pods of the app whose replacement had a node", len(w.podsOf("unready")), 1)
	w.expect("Remediations of the marked app", lists.Count(w.remediations(), func(r v1alpha1.Remediation) bool { return r.Spec.Subject.Name == "marked" }), 0)
	w.expect("its fewest Ready", marked.FewestReady(), 0)
}

func TestOnlyTheAPIServerStartsASurge(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1")
	w.create(surging("web", 1))
	web := w.ready("web", 1)
	w.addNodes("worker-2")
	w.startSurging(modeAnnotated)
	pod := w.podsOf("web")[0]

	// A user who may edit pods and ask for repairs, and may not evict.
	w.update(&pod, func() { marks.Want{At: time.Now(), Cause: marks.Eviction}.Stamp(&pod, "a guess") })
	asked := apply.NewRemediation(v1alpha1.Reference{Kind: "Deployment", Namespace: namespace, Name: "web"})
	asked.Labels = map[string]string{state.LabelOrigin: state.OriginSurge}
	w.create(asked)
	w.ends("web", v1alpha1.PhaseRefused)
	if _, err := w.Kubectl(w.ctx, "", "drain", "worker-1", "--as=nobody"); err == nil {
		t.Error("a user with no rights drained the node")
	}
	time.Sleep(quiet / 2)
	w.expect("pods created", web.Created(), 0)

	for range 20 {
		if err := w.evict(&pod); !apierrors.IsTooManyRequests(err) {
			t.Fatalf("an eviction got %v", err)
		}
	}
	w.until("the pod to move", func() bool { return web.Removed() > 0 })
	w.neverFell(map[*lab.Tracker]int{web: 1})
	w.expect("pods created for 20 evictions", web.Created(), 1)
}

func TestAnUncordonUndoesASurgeThatHasNoNode(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1")
	w.create(surging("web", 1))
	web := w.ready("web", 1)
	w.addNodes("worker-2")
	// The scheduler binds no pod while this stands.
	w.must(w.Apply(w.ctx, fmt.Sprintf(strings.Replace(refusal, "[pods]", "[pods/binding]", 1), "web', '")))
	w.startSurging(modeAnnotated)
	w.cordon("worker-1")
	pod := w.podsOf("web")[0]
	if err := w.evict(&pod); !apierrors.IsTooManyRequests(err) {
		t.Fatalf("the eviction got %v", err)
	}
	w.until("the replacement", func() bool { return web.Created() > 0 })
	w.kubectl("uncordon", "worker-1")
	w.until("the old pod to be alone, with no stamp", func() bool {
		pods := w.podsOf("web")
		return len(pods) == 1 && pods[0].UID == pod.UID && pods[0].Annotations[marks.Wanted] == ""
	})
	w.neverFell(map[*lab.Tracker]int{web: 1})
}

func TestEvictionsPassAControllerThatHangsOrIsDead(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1")
	w.create(surging("web", 2))
	w.ready("web", 2)
	w.startSurging(modeAnnotated)
	pods := w.podsOf("web")
	w.must(syscall.Kill(w.controller.PID(), syscall.SIGSTOP))
	w.must(w.evict(&pods[0]))
	w.controller.Kill()
	w.must(w.evict(&pods[1]))
	w.stands("web", hostname, 2)
	w.leftNothing()
}

func TestAtRiskAreTheLastReplicaAndABudgetThatAllowsNone(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1")
	w.create(deployment("one", 1), deployment("pair", 2), annotated(deployment("declined", 1), v1alpha1.AnnotationSurge, "false"))
	one, pair, declined := w.ready("one", 1), w.ready("pair", 2), w.ready("declined", 1)
	w.addNodes("worker-2")
	w.create(deployment("apart", 2, fixture.HardSpread(hostname)), deployment("strict", 2, fixture.HardSpread(hostname)), budget("strict", 2))
	apart, strict := w.ready("apart", 2), w.ready("strict", 2)
	w.addNodes("worker-3")
	w.startSurging(modeAnnotated + "surge: {workloads: atRisk}\n")
	w.must(w.drain("worker-1")())
	w.ready("apart", 2)
	w.neverFell(map[*lab.Tracker]int{one: 1, pair: 2, strict: 2})
	w.expect("fewest Ready of the app that has a replica elsewhere", apart.FewestReady(), 1)
	w.expect("fewest Ready of the app that declined", declined.FewestReady(), 0)
}

func TestADeschedulerThatAsksOnceLeavesNoSurplus(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1")
	w.create(surging("web", 1))
	web := w.ready("web", 1)
	w.addNodes("worker-2")
	w.kubectl("taint", "node", "worker-1", "repairs:NoSchedule")
	w.startSurging(modeAnnotated)
	w.startDescheduler("profiles: [{name: p, pluginConfig: [{name: RemovePodsViolatingNodeTaints}], plugins: {deschedule: {enabled: [RemovePodsViolatingNodeTaints]}}}]", time.Hour)
	w.ends("web", v1alpha1.PhaseSucceeded)
	w.neverFell(map[*lab.Tracker]int{web: 1})
	w.expect("pods on worker-2", web.Nodes()["worker-2"], 1)
}

func TestCrashesInASurge(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1")
	w.create(surging("web", 1), budget("web", 1))
	web := w.ready("web", 1)
	w.addNodes("worker-2")
	c := w.crashing(modeAnnotated)
	w.sendsEvictions()
	w.must(w.drain("worker-1")())
	c.survived(1, v1alpha1.ActionMovePod)
	w.expect("fewest Ready", web.FewestReady(), 1)
	w.expect("pods created", web.Created(), 1)
}

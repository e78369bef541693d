package e2e_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/providers/karpenter"
	"github.com/elbowroom/elbowroom/test/chart"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
)

// crashes kills the controller twice for each write: once as it sends it, so that it is lost, and
// once when the API server has taken it and the controller has yet to hear so.
type crashes struct {
	*world
	monitor *monitor
	pod     *corev1.PodSpec

	mu sync.Mutex
	// taken holds the writes so far. The very same one again is let through, or nothing after it would be reached.
	taken    map[string]bool
	sendNext bool
	kills    int
}

// crashing starts a controller, and starts it again during every wait. Another replica serves the webhook meanwhile.
func (w *world) crashing(configuration string) *crashes {
	w.Helper()
	c := &crashes{world: w, monitor: newMonitor(), pod: w.install(configuration + "settleTime: 0s\n"), taken: map[string]bool{}}
	w.create(&coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: chart.Namespace, Name: leaseName},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("the test"), LeaseDurationSeconds: new(int32(3600))},
	})
	w.runReplica(c.pod)
	c.restart()
	w.tend = func() {
		if w.controller.Exited() {
			w.lackedNoPermission()
			c.restart()
		}
	}
	return c
}

func (c *crashes) restart() {
	c.mu.Lock()
	defer c.mu.Unlock()
	var process *lab.Process
	c.intercept = c.monitor.around(func(write lab.Write, body []byte, send func() int) int {
		c.mu.Lock()
		defer c.mu.Unlock()
		key := fmt.Sprint(write, string(body))
		switch {
		case process.Exited():
			return http.StatusServiceUnavailable
		case c.taken[key]:
			send()
			return 0
		case c.sendNext:
			// Each Remediation is asked for in the same words.
			c.taken[key] = send() != http.StatusCreated || write.Resource != "remediations"
		}
		process.Kill()
		c.sendNext = !c.sendNext
		c.kills++
		return http.StatusServiceUnavailable
	})
	process = c.runContainer(c.pod, "--leader-elect=false", "--metrics-bind-address=0", "--health-probe-bind-address=0", "--webhook-bind-address="+c.freeAddress())
	c.controller = process
}

// survived demands that the actions were carried out or begun, and that nothing is left of them.
func (c *crashes) survived(evictions int, actions ...v1alpha1.Action) {
	c.Helper()
	c.idle()
	for _, action := range actions {
		if !slices.ContainsFunc(c.remediations(), func(r v1alpha1.Remediation) bool {
			return slices.ContainsFunc(r.Status.Steps, func(step v1alpha1.StepStatus) bool { return step.Action == action && step.StartedAt != nil })
		}) {
			c.Errorf("no repair had the step %s", action)
		}
	}
	if got := c.keptItsPromises(c.monitor); got > evictions {
		c.Errorf("got %d evictions, want %d at most", got, evictions)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.Logf("the controller was killed %d times", c.kills)
	if c.kills < 6 {
		c.Error("that is too few for a repair")
	}
}

func clumped(t *testing.T) (*world, *lab.Tracker) {
	t.Helper()
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1")
	w.create(deployment("web", 2, fixture.PreferApart(hostname)))
	web := w.ready("web", 2)
	w.addNodes("worker-2")
	return w, web
}

func TestCrashesInAMove(t *testing.T) {
	w, web := clumped(t)
	c := w.crashing(modeAll)
	w.ends("web", v1alpha1.PhaseSucceeded)
	w.stands("web", hostname, 1, 1)
	c.survived(1, v1alpha1.ActionMovePod)
	w.expect("fewest Ready", web.FewestReady(), 2)
	w.expect("pods created", web.Created(), 1)
}

func TestCrashesInAMoveThatBringsANode(t *testing.T) {
	slow(t)
	w := newWorld(t, lab.Options{Karpenter: true})
	w.addNodes("worker-1")
	w.create(deployment("web", 2, fixture.PreferApart(hostname)))
	web := w.ready("web", 2)
	w.must(w.AddNodePool(w.ctx, lab.NodePool{InstanceTypes: []string{"m5.large"}}))
	c := w.crashing(modeAll)
	w.ends("web", v1alpha1.PhaseSucceeded)
	w.stands("web", hostname, 1, 1)
	c.survived(1, v1alpha1.ActionMovePod)
	w.expect("fewest Ready", web.FewestReady(), 2)
}

func TestCrashesInAnUndo(t *testing.T) {
	slow(t)
	w, web := clumped(t)
	w.must(w.SetNeverReady(w.ctx, "worker-2", true))
	c := w.crashing(modeAll)
	w.until("the replacement", func() bool { return len(w.podsOf("web")) == 3 })
	w.kubectl("annotate", "deployment/web", v1alpha1.AnnotationRepair+"=false")
	w.ends("web", v1alpha1.PhaseCancelled)
	w.stands("web", hostname, 2)
	c.survived(0, v1alpha1.ActionMovePod)
	w.expect("fewest Ready", web.FewestReady(), 2)
}

func TestCrashesWhileMakingRoomForADaemonSet(t *testing.T) {
	slow(t)
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1")
	w.create(deployment("api", 1, fixture.CPU("3800m")), budget("api", 1))
	api := w.ready("api", 1)
	w.addNode(lab.Node{Name: "worker-2", CPU: "8"})
	w.create(daemonSet("logs", fixture.CPU("500m")))
	w.ready("logs", 1)
	c := w.crashing(modeAnnotated + daemonSets)
	w.ends("logs", v1alpha1.PhaseSucceeded)
	w.stands("logs", hostname, 1, 1)
	c.survived(1, v1alpha1.ActionMovePod, v1alpha1.ActionGrantPriority)
	w.expect("fewest Ready", api.FewestReady(), 1)
}

func TestCrashesInADeadlockedRollout(t *testing.T) {
	slow(t)
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1", "worker-2")
	d := deployment("game", 2, fixture.RequireApart(hostname))
	w.create(d)
	game := w.ready("game", 2)
	w.rollOut(d, "app:2")
	c := w.crashing(modeAll)
	w.ends("game", v1alpha1.PhaseSucceeded)
	w.rolledOut("game")
	c.survived(2, v1alpha1.ActionEvictPod)
	w.expect("fewest Ready", game.FewestReady(), 1)
}

func TestCrashesWithAPlaceholder(t *testing.T) {
	slow(t)
	t.Parallel()
	for name, test := range map[string]struct {
		cpu       string
		phase     v1alpha1.Phase
		standing  []int
		evictions int
	}{
		"it stays until the successor has come": {"4", v1alpha1.PhaseSucceeded, []int{1, 1}, 1},
		// It goes just before the eviction, and after a crash between the two nothing holds the place.
		"the successor needs its very room": {"1500m", v1alpha1.PhaseFailed, []int{2}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, lab.Options{})
			w.addNodes("worker-1")
			w.create(statefulSet("db", 2, fixture.PreferApart(hostname), fixture.CPU("1")))
			db := w.ready("db", 2)
			w.addNode(lab.Node{Name: "worker-2", CPU: test.cpu})
			c := w.crashing(modeAll)
			w.ends("db", test.phase)
			w.stands("db", hostname, test.standing...)
			c.survived(test.evictions, v1alpha1.ActionReserveCapacity, v1alpha1.ActionEvictPod)
			w.expect("fewest Ready", db.FewestReady(), 2-test.evictions)
		})
	}
}

func TestCrashesWhileCreatingStuckPodsAgain(t *testing.T) {
	slow(t)
	w := newWorld(t, lab.Options{})
	w.addNode(lab.Node{Name: "control-1", Taints: []corev1.Taint{fixture.Taint("control")}})
	w.addNodes("worker-1", "worker-2")
	w.create(deployment("web", 4, fixture.HardSpread(hostname)))
	web := w.ready("web", 2)
	c := w.crashing(modeAll)
	w.ends("web", v1alpha1.PhaseSucceeded)
	w.stands("web", hostname, 2, 2)
	c.survived(0, v1alpha1.ActionAdjustPods, v1alpha1.ActionRecreatePod)
	w.expect("fewest Ready", web.FewestReady(), 2)
}

func TestCrashesWhileAddingToANodePoolAndTakingItBack(t *testing.T) {
	slow(t)
	t.Parallel()
	for _, action := range []v1alpha1.Action{v1alpha1.ActionWidenNodePool, v1alpha1.ActionAddNodePool, v1alpha1.ActionRaiseLimit} {
		t.Run(string(action), func(t *testing.T) {
			pool, apart, configuration := oneType("m5.large"), fixture.RequireApart(instanceType), mayAdd("c5.large")
			if action == v1alpha1.ActionRaiseLimit {
				pool.Limits = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2")}
				apart, configuration = fixture.CPU("1500m"), modeAll+"capacity: {unusedTime: 5s, limitRaisePercent: 100}\n"
			}
			w := withKarpenter(t, pool)
			if action == v1alpha1.ActionAddNodePool {
				w.kubectl("label", "nodepool/default", "app.kubernetes.io/managed-by=Helm")
			}
			d := deployment("web", 1, apart)
			w.create(d)
			w.ready("web", 1)
			w.scale(d, 2)
			before := wrote(w.nodePool("default"))
			c := w.crashing(configuration)
			w.ends("web", v1alpha1.PhaseSucceeded)
			w.ready("web", 2)
			w.noneDrifted()

			w.must(w.Client.Delete(w.ctx, d))
			w.until("the capacity to be taken back", func() bool {
				return wrote(w.nodePool("default")) == before && !strings.Contains(w.kubectl("get", "nodepools", "-o", "name"), karpenter.CompanionName("default"))
			})
			c.survived(0, action)
		})
	}
}

func TestCrashesWhileAddingANodeGroup(t *testing.T) {
	slow(t)
	w := newWorld(t, lab.Options{})
	cloud := startAWS(w)
	configuration := w.useCloud(cloud)
	web := w.twoAnnotatedReplicas()
	c := w.crashing(configuration)
	w.ends("web", v1alpha1.PhaseSucceeded)
	w.stands("web", instanceType, 1, 1)
	w.expectList("the groups added", cloud.added(), []string{cloud.choices()[0]})
	w.expect("fewest Ready", web.FewestReady(), 2)

	w.kubectl("delete", "deployment/web")
	w.until("the group to be deleted", func() bool { return len(cloud.added()) == 0 })
	c.survived(1, v1alpha1.ActionAddNodeGroup, v1alpha1.ActionMovePod)
}

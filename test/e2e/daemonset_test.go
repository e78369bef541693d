package e2e_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
)

// fullNode fills worker-1 with four replicas under minAvailable: 4, and adds an empty worker-2.
func fullNode(w *world) *lab.Tracker {
	w.Helper()
	w.addNodes("worker-1")
	w.create(deployment("api", 4, fixture.CPU("950m")), budget("api", 4))
	api := w.ready("api", 4)
	w.addNodes("worker-2")
	return api
}

func TestADaemonSetGetsRoomAheadOfQueuedPods(t *testing.T) {
	w := newWorld(t, lab.Options{})
	api := fullNode(w)
	w.create(deployment("queued", 6, fixture.CPU("900m"), fixture.NodeSelector(hostname, "worker-1")))
	w.until("the queue", func() bool { return len(w.pending("queued")) == 6 })
	w.create(daemonSet("logs", fixture.CPU("500m")))
	w.ready("logs", 1)
	w.startController(modeAnnotated + daemonSets)

	w.ends("logs", v1alpha1.PhaseSucceeded)
	w.stands("logs", hostname, 1, 1)
	w.expect("fewest Ready", api.FewestReady(), 4)
	w.expect("pods created", api.Created(), 1)
	w.tells("api", "MovePod", "for DaemonSet/logs")
	w.leftNothing()
}

func TestRoomThatTakesTwoPodsIsFreedAtOnce(t *testing.T) {
	w := newWorld(t, lab.Options{})
	api := fullNode(w)
	w.create(deployment("queued", 2, fixture.CPU("900m"), fixture.NodeSelector(hostname, "worker-1")), daemonSet("logs", fixture.CPU("1800m")))
	w.ready("logs", 1)
	w.startController(modeAnnotated + daemonSets)

	w.ends("logs", v1alpha1.PhaseSucceeded)
	w.stands("logs", hostname, 1, 1)
	w.expect("fewest Ready", api.FewestReady(), 4)
	w.expect("pods created", api.Created(), 2)
	w.leftNothing()
}

func (w *world) node(name string) *corev1.Node {
	w.Helper()
	var node corev1.Node
	w.must(w.Client.Get(w.ctx, client.ObjectKey{Name: name}, &node))
	return &node
}

// keepsRoom waits until the controller keeps other pods off a node.
func (w *world) keepsRoom(name string) {
	w.Helper()
	w.until("the room on "+name+" to be kept", func() bool { return len(w.node(name).Spec.Taints) > 0 })
}

func TestADrainThatBeginsWhileRoomIsKeptKeepsItsCordon(t *testing.T) {
	w := newWorld(t, lab.Options{PodStopDelay: 8 * time.Second})
	api := fullNode(w)
	w.create(daemonSet("logs", fixture.CPU("500m")))
	w.startController(modeAnnotated + daemonSets)
	w.keepsRoom("worker-1")
	w.controller.Kill()
	w.cordon("worker-1")
	w.startController(modeAnnotated + daemonSets)

	w.ends("logs", v1alpha1.PhaseSucceeded)
	w.stands("logs", hostname, 1, 1)
	w.expect("fewest Ready", api.FewestReady(), 4)
	w.expect("pods created", api.Created(), 1)
	if !w.node("worker-1").Spec.Unschedulable {
		t.Error("the drain has lost its cordon")
	}
	w.leftNothing()
}

func TestASlowStopStrandsNoPodThatIsTiedToTheNodeAndIsNoFailure(t *testing.T) {
	w := newWorld(t, lab.Options{PodStopDelay: time.Hour})
	fullNode(w)
	w.create(deployment("tied", 1, fixture.NodeSelector(hostname, "worker-1")))
	w.ready("tied", 1)
	w.create(daemonSet("logs", fixture.CPU("500m")))
	w.startController(modeAnnotated + daemonSets + "limits: {moveTimeout: 25s}\n")
	w.keepsRoom("worker-1")
	w.must(w.Client.Delete(w.ctx, &w.podsOf("tied")[0], client.GracePeriodSeconds(0)))
	w.ready("tied", 1)
	if w.remediations()[0].Status.Phase.Finished() {
		t.Error("the tied pod had to wait until the repair had ended")
	}
	w.ends("logs", v1alpha1.PhaseSucceeded)
	w.leftNothing()
}

func TestNoPodIsMovedForADaemonSetWhereThatIsWrongOrUseless(t *testing.T) {
	w := newWorld(t, lab.Options{PodStopDelay: time.Hour})
	w.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "unlisted"}})
	on := func(node string) fixture.Option { return fixture.NodeSelector("role", node) }
	for _, name := range []string{"opted-out", "pinned", "leaving", "port", "unlisted"} {
		w.addNode(lab.Node{Name: name, Labels: map[string]string{"role": name}})
	}
	full, daemon := fixture.CPU("3800m"), fixture.CPU("500m")
	leaving := deployment("leaving", 1, full, on("leaving"))
	w.create(annotated(deployment("opted-out", 1, full, on("opted-out")), v1alpha1.AnnotationRepair, "false"), deployment("pinned", 1, full, on("pinned")),
		leaving, deployment("port", 1, full, on("port"), fixture.HostPort(9100)), deployment("unlisted", 1, full, on("unlisted")))
	for _, app := range []string{"opted-out", "pinned", "leaving", "port", "unlisted"} {
		w.ready(app, 1)
	}
	w.scale(leaving, 0)
	w.addNode(lab.Node{Name: "spare", Labels: map[string]string{"role": "unlisted"}, CPU: "8"})
	elsewhere := daemonSet("for-unlisted", daemon, on("unlisted"))
	elsewhere.Namespace = "unlisted"
	w.create(daemonSet("for-opted-out", daemon, on("opted-out")), daemonSet("for-pinned", daemon, on("pinned")),
		daemonSet("for-leaving", daemon, on("leaving")), daemonSet("for-port", daemon, on("port"), fixture.HostPort(9100)), elsewhere)
	w.startController(modeAll + daemonSets)

	w.tells("for-opted-out", "DaemonSetNoRoom", "has opted out")
	w.tells("for-pinned", "DaemonSetNoRoom", "has nowhere to go")
	w.tells("for-port", "HostPortConflict", "9100")
	w.tells("for-unlisted", "DaemonSetNoRoom", "add unlisted to daemonSets.namespaces")
	w.finds("for-leaving", v1alpha1.ReasonWaitingForCapacity)
	time.Sleep(quiet)
	w.wroteOnlyEvents(true)
}

func TestAPreemptedDaemonSetGetsRoomAndIsNotPreemptedAgain(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1")
	w.create(priorityClass("apps", 1000), daemonSet("logs", fixture.CPU("500m")))
	w.ready("logs", 1)
	d := deployment("api", 2, fixture.CPU("1900m"), inClass("apps"))
	w.create(d)
	api := w.ready("api", 2)
	w.finds("logs", v1alpha1.ReasonDaemonSetOutranked)
	w.startController(modeAnnotated + daemonSets)
	w.addNodes("worker-2")

	w.stands("logs", hostname, 1, 1)
	w.until("the repairs to end", func() bool {
		return !slices.ContainsFunc(w.remediations(), func(r v1alpha1.Remediation) bool { return !r.Status.Phase.Finished() })
	})
	w.expect("fewest Ready", api.FewestReady(), 2)
	for _, pod := range w.podsOf("logs") {
		if pod.Spec.PriorityClassName != policy.DaemonSetClass || *pod.Spec.PreemptionPolicy != corev1.PreemptNever {
			t.Errorf("%s has the class %q", pod.Name, pod.Spec.PriorityClassName)
		}
	}
	// Two more replicas fit only where the DaemonSet's pods are.
	logs := w.ready("logs", 2)
	w.scale(d, 4)
	w.until("the scheduler to refuse them", func() bool { return len(w.pending("api")) == 2 })
	time.Sleep(quiet)
	w.expect("DaemonSet pods preempted", logs.Removed(), 0)
	w.leftNothing()
}

func TestPriorityIsGrantedOnlyWhereItShouldBe(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1")
	w.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "unlisted"}}, daemonSet("running"))
	running := w.ready("running", 1)
	w.startController(modeAnnotated + daemonSets)
	granted, elsewhere := daemonSet("granted"), daemonSet("unlisted")
	elsewhere.Namespace = "unlisted"
	w.create(granted, elsewhere, daemonSet("critical", inClass("system-node-critical")), daemonSet("opted-out", fixture.Annotation(v1alpha1.AnnotationRepair, "false")))
	forged := &corev1.Pod{ObjectMeta: named("forged"), Spec: template("forged").Spec}
	forged.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(granted, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))}
	w.must(w.Client.Create(w.ctx, forged, client.DryRunAll))
	if forged.Spec.PriorityClassName != "" {
		t.Errorf("a pod with a forged owner got the class %q", forged.Spec.PriorityClassName)
	}
	hasClass := func(app, want string) {
		t.Helper()
		w.until("a pod of "+app, func() bool { return len(w.podsOf(app)) == 1 })
		if got := w.podsOf(app)[0].Spec.PriorityClassName; got != want {
			t.Errorf("the pod of %s has the class %q, want %q", app, got, want)
		}
	}
	for app, want := range map[string]string{"granted": policy.DaemonSetClass, "unlisted": "", "critical": "system-node-critical", "opted-out": "", "running": ""} {
		hasClass(app, want)
	}
	w.expect("running pods restarted", running.Removed(), 0)

	w.kubectl("delete", "priorityclass", policy.DaemonSetClass)
	w.create(daemonSet("classless"))
	hasClass("classless", "")
}

func TestTheGrantedClassPreemptsWhereThatIsConfigured(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1")
	w.create(deployment("web", 1, fixture.CPU("3900m")))
	web := w.ready("web", 1)
	w.startController(modeAnnotated + "daemonSets: {namespaces: [default], preempt: true}\n")
	w.create(daemonSet("logs", fixture.CPU("500m")))

	w.ready("logs", 1)
	w.expect("pods preempted", web.Removed(), 1)
}

func TestADaemonSetAddedToTwentyFullNodesRunsOnAll(t *testing.T) {
	slow(t)
	w := newWorld(t, lab.Options{Karpenter: true, PodStartDelay: 500 * time.Millisecond, PodStopDelay: 500 * time.Millisecond})
	w.must(w.AddNodePool(w.ctx, lab.NodePool{InstanceTypes: []string{"m5.large"}}))
	// Two pods fill a node of 1900m.
	trackers := map[string]*lab.Tracker{}
	for i := range 4 {
		app := fmt.Sprintf("app-%d", i)
		w.create(deployment(app, 10, fixture.CPU("900m")), budget(app, 10))
		trackers[app] = nil
	}
	for app := range trackers {
		trackers[app] = w.ready(app, 10)
	}
	var nodes corev1.NodeList
	w.must(w.Client.List(w.ctx, &nodes))
	w.expect("full nodes", len(nodes.Items), 20)
	w.startController(modeAnnotated + daemonSets)
	w.create(daemonSet("logs", fixture.CPU("500m")))

	for done := 5; done <= 20; done += 5 {
		w.until("more nodes to get room", func() bool {
			return len(w.podsOf("logs")) >= 20 && len(w.pending("logs")) <= 20-done && len(w.remediations()) > 0
		})
	}
	w.ends("logs", v1alpha1.PhaseSucceeded)
	w.must(w.Client.List(w.ctx, &nodes))
	w.ready("logs", len(nodes.Items))
	created := 0
	for app, tracker := range trackers {
		w.expect("fewest Ready of "+app, tracker.FewestReady(), 10)
		created += tracker.Created()
	}
	// One for each node means that no pod moved twice.
	w.expect("pods created", created, 20)
	w.leftNothing()
}

// Small pods fit the gaps on the other nodes that the DaemonSet is also waiting for.
func TestAMovedPodStaysOutOfRoomThatAnotherNodeOwes(t *testing.T) {
	w := newWorld(t, lab.Options{Karpenter: true})
	trackers := map[string]*lab.Tracker{}
	for _, name := range []string{"worker-1", "worker-2"} {
		w.addNode(lab.Node{Name: name, CPU: "1"})
		w.create(deployment("on-"+name, 2, fixture.CPU("300m")))
		trackers[name] = w.ready("on-"+name, 2)
		w.kubectl("taint", "node", name, "filled=true:NoSchedule")
	}
	w.kubectl("taint", "node", "--all", "filled-")
	w.must(w.AddNodePool(w.ctx, lab.NodePool{InstanceTypes: []string{"m5.large"}}))
	w.create(daemonSet("logs", fixture.CPU("500m")))
	w.startController(modeAnnotated + daemonSets)

	w.ends("logs", v1alpha1.PhaseSucceeded)
	w.stands("logs", hostname, 1, 1, 1)
	for name, tracker := range trackers {
		w.expect("pods created for "+name, tracker.Created(), 1)
		w.expect("fewest Ready for "+name, tracker.FewestReady(), 2)
	}
	w.leftNothing()
}

package e2e_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
)

func (w *world) evictions() int {
	w.Helper()
	writes, err := w.Writes(controllerUser)
	w.must(err)
	evictions := 0
	for _, status := range w.remediations() {
		for _, step := range status.Status.Steps {
			if step.State == v1alpha1.StepDone && (step.Action == v1alpha1.ActionEvictPod || step.Action == v1alpha1.ActionMovePod) {
				evictions++
			}
		}
	}
	if evictions == 0 && slices.ContainsFunc(writes, func(write lab.Write) bool { return write.Subresource == "eviction" }) {
		w.Error("the controller called the Eviction API outside any step")
	}
	return evictions
}

func TestADeadlockedRolloutEndsOnePodAtATime(t *testing.T) {
	oneEach := func(c *corev1.TopologySpreadConstraint) { c.MinDomains = new(int32(5)); c.MatchLabelKeys = nil }
	shared := func(t *corev1.PodTemplateSpec) {
		t.Labels["tier"] = "front"
		t.Spec.TopologySpreadConstraints[0].LabelSelector.MatchLabels = map[string]string{"tier": "front"}
	}
	for name, scenario := range map[string]struct {
		before []fixture.Option
		after  fixture.Option
	}{
		"anti-affinity":            {before: []fixture.Option{fixture.RequireApart(hostname)}},
		"anti-affinity of the old": {before: []fixture.Option{fixture.RequireApart(hostname)}, after: func(t *corev1.PodTemplateSpec) { t.Spec.Affinity = nil }},
		"host port":                {before: []fixture.Option{fixture.HostPort(8080)}},
		"no room":                  {before: []fixture.Option{fixture.CPU("3")}},
		// A spread shared with another workload cannot be made per revision.
		"spread": {before: []fixture.Option{fixture.HardSpread(hostname, oneEach), shared}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, lab.Options{})
			w.addNodes("worker-1", "worker-2")
			d := deployment("game", 2, scenario.before...)
			w.create(d, budget("game", 1))
			game := w.ready("game", 2)
			w.addNode(lab.Node{Name: "other", Taints: []corev1.Taint{fixture.Taint("other")}})
			w.create(deployment("other", 1, fixture.Label("tier", "front"), fixture.Tolerate("other"), fixture.NodeSelector(hostname, "other")))
			w.ready("other", 1)
			w.update(d, func() {
				d.Spec.Template.Spec.Containers[0].Image = "app:2"
				if scenario.after != nil {
					scenario.after(&d.Spec.Template)
				}
			})
			w.finds("game", v1alpha1.ReasonRolloutDeadlock)
			w.startController(modeAll)

			w.ends("game", v1alpha1.PhaseSucceeded)
			w.rolledOut("game")
			w.expect("fewest Ready", game.FewestReady(), 1)
			if evictions := w.evictions(); evictions < 1 || evictions > 2 {
				t.Errorf("got %d evictions, want one for each replica at most", evictions)
			}
			w.expect("Remediations that broke the deadlock", len(slices.DeleteFunc(w.remediations(), func(r v1alpha1.Remediation) bool {
				return len(r.Status.Steps) == 0 || r.Status.Steps[0].Reason != v1alpha1.ReasonRolloutDeadlock
			})), 1)
		})
	}
}

func TestARolloutToABrokenImageCostsOneReplica(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1", "worker-2", "worker-3")
	d := deployment("game", 3, fixture.RequireApart(hostname))
	w.create(d)
	game := w.ready("game", 3)
	w.startController(modeAll + "limits: {moveTimeout: 15s}\n")
	w.rollOut(d, "never-ready:1")

	w.ends("game", v1alpha1.PhaseFailed)
	w.rollOut(d, "never-ready:2")
	// The second broken revision gets the place of the first, which costs nothing.
	w.until("the second repair to fail", func() bool {
		all := w.remediations()
		return len(all) == 2 && all[1].Status.Phase == v1alpha1.PhaseFailed
	})
	time.Sleep(quiet)
	w.expect("fewest Ready", game.FewestReady(), 2)
	w.leftNothing()
}

func TestNoOldPodIsEvictedWhereThatIsWrong(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1", "worker-2")
	single := deployment("single", 1, fixture.HostPort(8080), fixture.NodeSelector(hostname, "worker-1"))
	guarded, impossible := deployment("guarded", 2, fixture.RequireApart(hostname)), deployment("impossible", 3)
	w.create(single, guarded, budget("guarded", 2), impossible)
	w.ready("single", 1)
	w.ready("guarded", 2)
	w.ready("impossible", 3)
	w.rollOut(single, "app:2")
	w.rollOut(guarded, "app:2")
	w.update(impossible, func() { fixture.RequireApart(hostname)(&impossible.Spec.Template) })
	w.startController(modeAll)

	w.tells("single", "RolloutDeadlock", v1alpha1.AnnotationAllowDowntime)
	w.tells("guarded", "RolloutDeadlock", "PodDisruptionBudget guarded allows no eviction")
	w.tells("impossible", "NotEnoughDomains", "")
	time.Sleep(quiet)
	w.expect("evictions", w.evictions(), 0)

	w.kubectl("annotate", "deployment/single", v1alpha1.AnnotationAllowDowntime+"=true")
	w.rolledOut("single")
}

func TestARolloutWaitsForTheNodeThatKarpenterBrings(t *testing.T) {
	w := newWorld(t, lab.Options{Karpenter: true})
	w.must(w.AddNodePool(w.ctx, lab.NodePool{InstanceTypes: []string{"m5.large"}}))
	d := deployment("game", 2, fixture.RequireApart(hostname))
	w.create(d)
	game := w.ready("game", 2)
	w.startController(modeAll + "settleTime: 0s\n")
	w.rollOut(d, "app:2")

	w.rolledOut("game")
	w.expect("fewest Ready", game.FewestReady(), 2)
	w.expect("Remediations", len(w.remediations()), 0)
}

func TestAProxyStandsEvenAfterEachOfTenRollouts(t *testing.T) {
	const controlPlane = "node-role.kubernetes.io/control-plane"
	w := newWorld(t, lab.Options{PodStartDelay: 500 * time.Millisecond, PodStopDelay: 500 * time.Millisecond})
	for i := range 3 {
		w.addNode(lab.Node{Name: fmt.Sprintf("control-%d", i), Taints: []corev1.Taint{fixture.Taint(controlPlane)}})
	}
	d := annotated(deployment("proxy", 3, fixture.HardSpread(hostname), fixture.Tolerate(controlPlane)), v1alpha1.AnnotationRepair, "true")
	w.create(d)
	proxy := w.ready("proxy", 3)
	w.startController(modeAnnotated)

	for i := range 10 {
		w.rollOut(d, fmt.Sprintf("app:%d", i+2))
		w.rolledOut("proxy")
		if got := w.standing("proxy", hostname); !slices.Equal(got, []int{1, 1, 1}) {
			t.Fatalf("after rollout %d the replicas stand %v", i+1, got)
		}
	}
	w.expect("fewest Ready", proxy.FewestReady(), 3)
	w.expect("Remediations", len(w.remediations()), 0)
}

func TestPodsStuckOnATaintedDomainAreCreatedAgain(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNode(lab.Node{Name: "control-1", Taints: []corev1.Taint{fixture.Taint("node-role.kubernetes.io/control-plane")}})
	w.addNodes("worker-1", "worker-2", "worker-3")
	needsFour := fixture.HardSpread(hostname, func(c *corev1.TopologySpreadConstraint) { c.MinDomains = new(int32(4)) })
	w.create(deployment("web", 7, fixture.HardSpread(hostname)), deployment("wide", 4, needsFour))
	web, wide := w.ready("web", 3), w.ready("wide", 3)
	w.until("the stuck pods", func() bool { return len(w.pending("web")) == 4 && len(w.pending("wide")) == 1 })
	w.startController(modeAll)

	w.ends("web", v1alpha1.PhaseSucceeded)
	w.stands("web", hostname, 3, 2, 2)
	w.expect("fewest Ready", web.FewestReady(), 3)
	w.expect("evictions", w.evictions(), 0)
	// Without the tainted node there would be fewer domains than minDomains, which is no better.
	w.tells("wide", "NotEnoughDomains", "minDomains 4")
	w.expect("pods of wide that were deleted", wide.Removed(), 0)
}

func TestAScaleDownStaysBalancedWithNoEviction(t *testing.T) {
	w := newWorld(t, lab.Options{})
	// Left to itself, a ReplicaSet empties the most crowded node first, and zone-a has only one.
	w.addNode(lab.Node{Name: "a"})
	for i := range 2 {
		w.addNode(lab.Node{Name: fmt.Sprintf("b-%d", i), Zone: "zone-b"})
		w.addNode(lab.Node{Name: fmt.Sprintf("c-%d", i), Zone: "zone-c"})
	}
	d := deployment("web", 12, fixture.HardSpread(zone))
	w.create(d, deployment("theirs", 3, fixture.HardSpread(zone), fixture.Annotation(corev1.PodDeletionCost, "7")))
	w.stands("web", zone, 4, 4, 4)
	w.ready("theirs", 3)
	w.startController(modeAll)
	w.until("the costs", func() bool {
		return !slices.ContainsFunc(w.podsOf("web"), func(pod corev1.Pod) bool { return pod.Annotations[corev1.PodDeletionCost] == "" })
	})

	web := w.ready("web", 12)
	w.scale(d, 3)
	w.stands("web", zone, 1, 1, 1)
	time.Sleep(quiet)
	w.expect("pods created", web.Created(), 0)
	w.expect("evictions", w.evictions(), 0)
	writes, err := w.Writes(controllerUser)
	w.must(err)
	w.expect("writes to pods", len(slices.DeleteFunc(writes, func(write lab.Write) bool { return write.Resource != "pods" })), 12)
}

func TestNoPodThatComesLaterTakesThePlaceFreedForARollout(t *testing.T) {
	w := newWorld(t, lab.Options{PodStopDelay: 5 * time.Second})
	w.addNodes("worker-1", "worker-2")
	d := deployment("game", 2, fixture.CPU("3"))
	first := priorityClass("first", 10)
	first.PreemptionPolicy = new(corev1.PreemptNever)
	w.create(d, first)
	game := w.ready("game", 2)
	w.rollOut(d, "app:2")
	w.startController(modeAll)
	w.until("the first eviction", func() bool { return game.Removed() == 1 })
	// It goes first in the scheduler's queue.
	late := deployment("late", 1, fixture.CPU("3"), inClass("first"))
	w.create(late)
	w.until("the place to be taken", func() bool { return game.Ready() == 2 || len(w.standing("late", hostname)) > 0 })
	w.expect("Ready replicas", game.Ready(), 2)
}

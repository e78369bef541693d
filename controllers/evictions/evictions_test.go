package evictions_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/sim"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// alone gives a calm cluster in which one replica stands on node a, beside the empty node b.
func alone(t *testing.T, configuration string) *sim.World {
	t.Helper()
	w := sim.New(1)
	w.AddNode("a", "zone-a")
	w.Create(sim.Deployment("web", 1, fixture.Annotation(v1alpha1.AnnotationSurge, "true")))
	must(t, w.Until("the replica", time.Minute, func() bool { return len(w.Ready("web")) == 1 }))
	w.AddNode("b", "zone-a")
	must(t, w.Start(configuration))
	return w
}

func pass(t *testing.T, w *sim.World, span time.Duration) {
	t.Helper()
	end := w.Now().Add(span)
	must(t, w.Until("time to pass", 2*span, func() bool { return w.Now().After(end) }))
}

func endsOn(t *testing.T, w *sim.World, node string) {
	t.Helper()
	if ready := w.Ready("web"); w.FewestReady["web"] != 1 || len(ready) != 1 || ready[0].Spec.NodeName != node {
		t.Errorf("it should have ended on %s with no dip:\n%s", node, w.Trace())
	}
}

func surges(w *sim.World) int { return len(sim.List[*v1alpha1.Remediation](w)) }

func TestEachTriggerMovesThePodWithNoDip(t *testing.T) {
	for name, trigger := range map[string]func(*sim.World){
		"a drain":               func(w *sim.World) { w.Drain("a") },
		"one eviction":          func(w *sim.World) { w.Evict(w.Ready("web")[0]) },
		"a drift, and a budget": func(w *sim.World) { w.Create(sim.Budget("web", 1)); w.Drift("a", true) },
	} {
		w := alone(t, "")
		trigger(w)
		pass(t, w, 3*time.Minute)
		t.Run(name, func(t *testing.T) { endsOn(t, w, "b") })
	}
}

func TestADriftThatNoBudgetBlocksIsLeftToKarpenter(t *testing.T) {
	w := alone(t, "")
	w.Drift("a", true)
	if pass(t, w, 3*time.Minute); surges(w) > 0 {
		t.Error("the pod was moved")
	}
}

func TestAfterAWaitInVainEvictionsPassForAnHour(t *testing.T) {
	for span, want := range map[time.Duration]bool{time.Minute: true, 62 * time.Minute: false} {
		w := alone(t, "surge: {maxWait: 30s}")
		w.Freeze("web", true)
		pod := w.Ready("web")[0]
		first := w.Evict(pod)
		if pass(t, w, span); first || w.Evict(pod) != want {
			t.Errorf("the first passed: %t; the one after %s: %t", first, span, !want)
		}
	}
}

func TestADrainThatOnlyASurgeCanEndIsTriedAgain(t *testing.T) {
	w := alone(t, "")
	w.Create(sim.Budget("web", 1))
	w.Cordon("b", true)
	w.Drain("a")
	pass(t, w, time.Minute)
	w.Cordon("b", false)
	pass(t, w, 2*time.Minute)
	endsOn(t, w, "b")

	// One that never can backs off.
	w.Freeze("web", true)
	w.Cordon("a", false)
	w.Drain("b")
	if pass(t, w, time.Hour); surges(w) > 10 {
		t.Errorf("%d surges in an hour", surges(w))
	}
}

func TestAReplacementWhoseOwnNodeIsDrainedIsFollowedByAnother(t *testing.T) {
	w := alone(t, "")
	w.SetNeverReady("b", true)
	w.Drain("a")
	pass(t, w, 30*time.Second)
	w.AddNode("c", "zone-a")
	w.Drain("b")
	pass(t, w, 2*time.Minute)
	endsOn(t, w, "c")
}

func TestADrainGetsAWaitOfItsOwn(t *testing.T) {
	w := alone(t, "surge: {maxWait: 2m}")
	w.SetNeverReady("b", true)
	w.Evict(w.Ready("web")[0])
	pass(t, w, 100*time.Second)
	w.Drain("a")
	pass(t, w, 5*time.Second)
	if want, _ := marks.WantOf(w.Ready("web")[0]); want.Cause != marks.Drain {
		t.Errorf("it goes by the stamp %v", want)
	}
	pass(t, w, time.Minute)
	w.SetNeverReady("b", false)
	pass(t, w, time.Minute)
	endsOn(t, w, "b")
}

func TestAPodIsNotMovedFromOneDriftedNodeToAnother(t *testing.T) {
	w := alone(t, "")
	w.Create(sim.Budget("web", 1))
	w.Drift("a", true)
	w.Drift("b", true)
	sim.Update(w, "default", func(pool *karpv1.NodePool) {
		pool.Spec.Limits = karpv1.Limits{corev1.ResourceCPU: resource.MustParse("0")}
	})
	pass(t, w, 10*time.Minute)
	if endsOn(t, w, "a"); w.Evictions > 0 {
		t.Errorf("%d moves", w.Evictions)
	}
}

func TestAPodWithNoPlaceDoesNotCostItsSiblingTheWait(t *testing.T) {
	for _, spare := range []string{"zone-a", "zone-b"} {
		w := sim.New(1)
		w.AddNode("a", "zone-a")
		w.AddNode("b", "zone-b")
		w.Create(sim.Deployment("web", 2, fixture.Annotation(v1alpha1.AnnotationSurge, "true"), fixture.HardSpread(topology.Zone), fixture.RequireApart(topology.Node)))
		must(t, w.Until("the replicas", time.Minute, func() bool { return len(w.Ready("web")) == 2 }))
		w.AddNode("spare", spare)
		must(t, w.Start(""))
		w.Drain("a")
		w.Drain("b")
		if pass(t, w, 3*time.Minute); w.FewestReady["web"] == 0 {
			t.Errorf("with a spare node in %s:\n%s", spare, w.Trace())
		}
	}
}

func TestAWaitEndsOnceSeveralReplacementsHaveComeToNothing(t *testing.T) {
	w := alone(t, "")
	w.SchedulerPaused = true
	old := w.Ready("web")[0]
	w.Drain("a")
	created := map[string]bool{}
	must(t, w.Until("the eviction to pass", 4*time.Minute, func() bool {
		for _, pod := range sim.List[*corev1.Pod](w) {
			if pod.UID != old.UID && !created[pod.Name] && pod.Labels[marks.HeldBy] != "" {
				created[pod.Name] = true
				sim.Update(w, pod.Name, func(p *corev1.Pod) {
					p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(w.Now())}}
				})
			}
		}
		return len(w.Ready("web")) == 0
	}))
	if len(created) != 5 {
		t.Errorf("%d replacements were tried", len(created))
	}
}

func TestAPodInMidMoveIsLetGoWhenKarpenterHasWaitedLongEnough(t *testing.T) {
	w := alone(t, "surge: {maxWait: 1m}")
	w.SetNeverReady("b", true)
	w.Drift("a", true)
	w.Drain("a")
	pass(t, w, 30*time.Second)
	// The drain is called off, and Karpenter begins its own.
	w.Cordon("a", false)
	pass(t, w, 20*time.Second)
	sim.Update(w, "a", func(claim *karpv1.NodeClaim) { claim.DeletionTimestamp = new(metav1.NewTime(w.Now())) })
	sim.Update(w, "a", func(node *corev1.Node) { node.Spec.Taints = []corev1.Taint{karpv1.DisruptedNoScheduleTaint} })
	pass(t, w, 30*time.Second)
	during := marks.Blocks(w.Ready("web")[0])
	if pass(t, w, time.Minute); !during || marks.Blocks(w.Ready("web")[0]) {
		t.Errorf("held during the wait: %t; and after it:\n%s", during, w.Trace())
	}
}

func TestAnEvictionThatComesBeforeTheLeaderEndsTheWaitItself(t *testing.T) {
	w := alone(t, "surge: {maxWait: 30s}")
	w.SetNeverReady("b", true)
	pod := w.Ready("web")[0]
	w.Evict(pod)
	pass(t, w, 29*time.Second)
	passed := w.Evict(pod)
	stopping := lists.Find(sim.List[*corev1.Pod](w), func(p *corev1.Pod) bool { return p.UID == pod.UID })
	if want, _ := marks.WantOf(stopping); !passed || !want.Over {
		t.Errorf("it passed: %t, with the stamp %v", passed, want)
	}
}

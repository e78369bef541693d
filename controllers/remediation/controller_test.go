package remediation_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/steer"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/sim"
)

const configuration = "mode: all\nsettleTime: 1s\nlimits: {moveTimeout: 1m, canaryTime: 10s}\n"

// clumped gives a calm cluster in which a workload's two replicas stand on node a, beside the empty node b.
func clumped(t *testing.T, workload client.Object) *sim.World {
	t.Helper()
	w := sim.New(1)
	w.AddNode("a", "zone-a")
	w.Create(workload)
	must(t, w.Until("both replicas", time.Minute, func() bool { return len(w.Ready("web")) == 2 }))
	w.AddNode("b", "zone-a")
	must(t, w.Start(configuration))
	return w
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// ends gives the status of the nth repair once that has finished.
func ends(t *testing.T, w *sim.World, n int) v1alpha1.RemediationStatus {
	t.Helper()
	must(t, w.Until("the repair to end", 10*time.Minute, func() bool {
		all := sim.List[*v1alpha1.Remediation](w)
		return len(all) > n && all[n].Status.Phase.Finished()
	}))
	return sim.List[*v1alpha1.Remediation](w)[n].Status
}

func inMidMove(t *testing.T, w *sim.World) {
	t.Helper()
	must(t, w.Until("a third pod", time.Minute, func() bool { return len(sim.List[*corev1.Pod](w)) == 3 }))
}

func optOut(w *sim.World) {
	sim.Update(w, "web", func(d *appsv1.Deployment) { d.Annotations[v1alpha1.AnnotationRepair] = "false" })
}

func TestHowARepairEnds(t *testing.T) {
	apart := fixture.PreferApart(topology.Node)
	for name, test := range map[string]struct {
		stateful bool
		happen   func(*testing.T, *sim.World)
		phase    v1alpha1.Phase
		message  string
		fewest   int
	}{
		"a move":      {false, func(*testing.T, *sim.World) {}, v1alpha1.PhaseSucceeded, "in 1 step", 2},
		"an eviction": {true, func(*testing.T, *sim.World) {}, v1alpha1.PhaseSucceeded, "in 2 steps", 1},
		"the successor would be refused": {true, func(_ *testing.T, w *sim.World) { w.Freeze("web", true) },
			v1alpha1.PhaseFailed, "this app is frozen", 2},
		"the replacement never becomes Ready": {false, func(_ *testing.T, w *sim.World) { w.SetNeverReady("b", true) },
			v1alpha1.PhaseFailed, "to become available", 2},
		"the webhook is out of reach": {false, func(_ *testing.T, w *sim.World) { w.WebhookDown = func(*corev1.Pod, bool) bool { return true } },
			v1alpha1.PhaseFailed, "to reach Elbowroom's webhook", 2},
		"an opt-out in mid-move": {false, func(t *testing.T, w *sim.World) { inMidMove(t, w); optOut(w) },
			v1alpha1.PhaseCancelled, "no longer allowed", 2},
		"the replacement's node is drained": {false, func(t *testing.T, w *sim.World) {
			must(t, w.Until("the replacement", time.Minute, func() bool { return len(w.Ready("web")) == 3 }))
			sim.Update(w, "b", func(node *corev1.Node) { node.Spec.Unschedulable = true })
		}, v1alpha1.PhaseCancelled, "which has the replacement", 2},
		"a panic in mid-move": {false, func(_ *testing.T, w *sim.World) {
			w.Intercept = func(verb string, _ client.Object) error {
				if verb == "evict" {
					panic("a bug")
				}
				return nil
			}
		}, v1alpha1.PhaseFailed, "an internal error: a bug", 2},
		"an undo that keeps failing": {false, func(t *testing.T, w *sim.World) {
			inMidMove(t, w)
			optOut(w)
			w.Intercept = func(verb string, _ client.Object) error {
				if verb == "patch" {
					return errors.New("denied by a policy")
				}
				return nil
			}
		}, v1alpha1.PhaseFailed, "not wholly undone yet", 2},
	} {
		t.Run(name, func(t *testing.T) {
			var workload client.Object = sim.Deployment("web", 2, apart)
			if test.stateful {
				workload = sim.StatefulSet("web", 2, apart)
			}
			w := clumped(t, workload)
			test.happen(t, w)
			if status := ends(t, w, 0); status.Phase != test.phase || !strings.Contains(status.Message, test.message) {
				t.Errorf("it ended %s: %s", status.Phase, status.Message)
			}
			w.Intercept = nil
			if must(t, w.Settle()); w.FewestReady["web"] != test.fewest {
				t.Errorf("the fewest Ready were %d, want %d", w.FewestReady["web"], test.fewest)
			}
		})
	}
}

// The replica that admits a replacement may not have seen its step yet.
func TestAReplacementThatMissedTheWebhookIsTriedAgainOnceWithNoBackOff(t *testing.T) {
	home := func(t *corev1.PodTemplateSpec) {
		t.Spec.Affinity.NodeAffinity = &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{
			Weight: 100, Preference: corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{steer.NodeName(corev1.NodeSelectorOpIn, "a")}},
		}}}
	}
	w := clumped(t, sim.Deployment("web", 2, fixture.PreferApart(topology.Node), home))
	w.WebhookDown = func(_ *corev1.Pod, dryRun bool) bool { return !dryRun }
	for n, want := range []v1alpha1.Phase{v1alpha1.PhaseCancelled, v1alpha1.PhaseFailed} {
		if status := ends(t, w, n); status.Phase != want || !status.Steps[0].Unsteered {
			t.Errorf("repair %d ended %s, want %s: %s", n+1, status.Phase, want, status.Message)
		}
	}
	if w.Evictions > 0 {
		t.Error("a pod was evicted for a replacement on its own node")
	}
}

func TestErrorsEndARepairOnlyIfTheyLast(t *testing.T) {
	for name, test := range map[string]struct {
		fails func(tries int) bool
		phase v1alpha1.Phase
	}{
		"every rehearsal": {func(int) bool { return true }, v1alpha1.PhaseFailed},
		"the first few":   {func(tries int) bool { return tries < 5 }, v1alpha1.PhaseSucceeded},
	} {
		w, tries := clumped(t, sim.Deployment("web", 2, fixture.PreferApart(topology.Node))), 0
		w.Intercept = func(verb string, object client.Object) error {
			if _, isPod := object.(*corev1.Pod); verb == "create" && isPod {
				if tries++; test.fails(tries) {
					return apierrors.NewTimeoutError("admission is slow", 0)
				}
			}
			return nil
		}
		if status := ends(t, w, 0); status.Phase != test.phase {
			t.Errorf("%s: it ended %s: %s", name, status.Phase, status.Message)
		}
	}
}

func TestAnEvictedMembersPlaceIsKeptUntilItsSuccessorHasCome(t *testing.T) {
	for name, change := range map[string]func(*appsv1.StatefulSet){
		"an opt-out": func(s *appsv1.StatefulSet) { s.Annotations = map[string]string{v1alpha1.AnnotationRepair: "false"} },
		"a scale-up": func(s *appsv1.StatefulSet) { s.Spec.Replicas = new(int32(3)) },
	} {
		slow := func(t *corev1.PodTemplateSpec) { t.Spec.TerminationGracePeriodSeconds = new(int64(30)) }
		w := clumped(t, sim.StatefulSet("web", 2, fixture.PreferApart(topology.Node), slow))
		must(t, w.Until("the eviction", time.Minute, func() bool { return w.Evictions == 1 }))
		sim.Update(w, "web", change)
		evicted := w.Now()
		must(t, w.Until("most of the grace period", time.Minute, func() bool { return w.Now().Sub(evicted) > 20*time.Second }))
		if !slices.ContainsFunc(sim.List[*corev1.Pod](w), func(pod *corev1.Pod) bool { return pod.Labels[marks.PlaceholderFor] != "" }) {
			t.Errorf("after %s, the placeholder has gone", name)
		}
		must(t, w.Settle())
	}
}

// Another repair could otherwise taint that node, and send the successor elsewhere to preempt.
func TestANodeStaysHeldBetweenItsPlaceholdersGoingAndTheSuccessorsBinding(t *testing.T) {
	w := clumped(t, sim.StatefulSet("web", 2, fixture.PreferApart(topology.Node)))
	must(t, w.Until("the eviction", time.Minute, func() bool { return w.Evictions == 1 }))
	w.SchedulerPaused = true
	must(t, w.Until("the placeholder to go", time.Minute, func() bool {
		return !slices.ContainsFunc(sim.List[*corev1.Pod](w), func(pod *corev1.Pod) bool { return pod.Labels[marks.PlaceholderFor] != "" })
	}))
	gone := w.Now()
	must(t, w.Until("some passes", time.Minute, func() bool { return w.Now().Sub(gone) > 5*time.Second }))
	if !slices.ContainsFunc(sim.List[*corev1.Node](w), func(node *corev1.Node) bool { return node.Name == "b" && node.Labels[marks.HeldBy] != "" }) {
		t.Error("node b is not held")
	}
	w.SchedulerPaused = false
	w.AddNode("c", "zone-a")
	must(t, w.Settle())
}

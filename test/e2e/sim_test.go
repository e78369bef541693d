package e2e_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
	"github.com/elbowroom/elbowroom/test/sim"
)

// stage is what the lab and the simulation both offer.
type stage struct {
	create     func(...client.Object)
	addNode    func(name string)
	neverReady func(node string)
	ready      func(app string, count int)
	rollOut    func(app string)
	start      func()
	// outcome waits for a workload's first repair to end, and tells how that left an app.
	outcome func(subject, app string) string
}

const stagedConfiguration = modeAll + daemonSets + "settleTime: 1s\nlimits: {moveTimeout: 40s}\n"

func outcomeOf(status v1alpha1.RemediationStatus, ready []*corev1.Pod, fewestReady int) string {
	steps := lists.Map(status.Steps, func(step v1alpha1.StepStatus) string { return string(step.Action) + " " + string(step.State) })
	nodes := slices.Sorted(slices.Values(lists.Map(ready, func(pod *corev1.Pod) string { return pod.Spec.NodeName })))
	return fmt.Sprintf("%s after %q; Ready on %q, and never fewer than %d", status.Phase, steps, nodes, fewestReady)
}

func firstRepair(all []*v1alpha1.Remediation, subject string) v1alpha1.RemediationStatus {
	return ptr.Deref(lists.Find(all, func(r *v1alpha1.Remediation) bool { return r.Spec.Subject.Name == subject }), v1alpha1.Remediation{}).Status
}

func (w *world) asStage() stage {
	trackers := map[string]*lab.Tracker{}
	return stage{
		create:     w.create,
		addNode:    func(name string) { w.addNodes(name) },
		neverReady: func(node string) { w.must(w.SetNeverReady(w.ctx, node, true)) },
		ready:      func(app string, count int) { trackers[app] = w.ready(app, count) },
		rollOut:    func(app string) { w.rollOut(deployment(app, 0), "app:2") },
		start:      func() { w.startController(stagedConfiguration) },
		outcome: func(subject, app string) string {
			w.until("the repair to end", func() bool { return w.hasEnded(subject) })
			return outcomeOf(firstRepair(lists.Pointers(w.remediations()), subject), lists.Filter(lists.Pointers(w.podsOf(app)), lab.PodReady), trackers[app].FewestReady())
		},
	}
}

func (w *world) simulatedStage() stage {
	s := sim.New(1)
	until := func(done func() bool) { w.must(s.Until("the simulation", 10*time.Minute, done)) }
	return stage{
		create:     s.Create,
		addNode:    func(name string) { s.AddNode(name, "zone-a") },
		neverReady: func(node string) { s.SetNeverReady(node, true) },
		ready:      func(app string, count int) { until(func() bool { return len(s.Ready(app)) == count }) },
		rollOut:    s.RollOut,
		start:      func() { w.must(s.Start(stagedConfiguration)) },
		outcome: func(subject, app string) string {
			status := func() v1alpha1.RemediationStatus { return firstRepair(sim.List[*v1alpha1.Remediation](s), subject) }
			until(func() bool { return status().Phase.Finished() })
			return outcomeOf(status(), s.Ready(app), s.FewestReady[app])
		},
	}
}

func TestTheSimulationAndTheLabEndAlike(t *testing.T) {
	t.Parallel()
	apart := fixture.PreferApart(hostname)
	clump := func(s stage, objects ...client.Object) {
		s.addNode("worker-1")
		s.create(objects...)
		s.ready("web", 2)
		s.addNode("worker-2")
	}
	for name, test := range map[string]struct {
		subject string
		play    func(stage)
	}{
		"a move under a budget": {"web", func(s stage) { clump(s, deployment("web", 2, apart), budget("web", 2)) }},
		"an undo":               {"web", func(s stage) { clump(s, deployment("web", 2, apart)); s.neverReady("worker-2") }},
		"a StatefulSet":         {"web", func(s stage) { clump(s, statefulSet("web", 2, apart)) }},
		"room for a DaemonSet": {"logs", func(s stage) {
			clump(s, deployment("web", 2, fixture.CPU("1900m")))
			s.create(daemonSet("logs", fixture.CPU("500m")))
			s.ready("logs", 1)
		}},
		"a deadlocked rollout": {"web", func(s stage) {
			s.addNode("worker-1")
			s.addNode("worker-2")
			s.create(deployment("web", 2, fixture.RequireApart(hostname)))
			s.ready("web", 2)
			s.rollOut("web")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, lab.Options{})
			outcomes := lists.Map([]stage{w.simulatedStage(), w.asStage()}, func(s stage) string {
				test.play(s)
				s.start()
				return s.outcome(test.subject, "web")
			})
			if t.Log(outcomes[1]); outcomes[0] != outcomes[1] {
				t.Errorf("the simulation ended otherwise: %s", outcomes[0])
			}
		})
	}
}

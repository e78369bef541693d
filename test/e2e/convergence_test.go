package e2e_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/apply"
	"github.com/elbowroom/elbowroom/internal/state"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
)

func (w *world) startDescheduler(policy string, interval time.Duration) {
	w.Helper()
	program, args, err := w.DeschedulerCommand(w.ctx, policy)
	w.must(err)
	process, err := w.Cluster.Run("descheduler", program, append(args, "--descheduling-interval="+interval.String())...)
	w.must(err)
	w.Cleanup(func() {
		if process.Exited() {
			w.Errorf("descheduler has exited:\n%s", process.Log())
		}
	})
}

func TestTheFightWithADeschedulerEnds(t *testing.T) {
	slow(t)
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1")
	// Its own rules disagree: the scheduler weighs the taint and the affinity above the anti-affinity.
	w.create(deployment("web", 2, fixture.PreferApart(hostname), func(t *corev1.PodTemplateSpec) {
		t.Spec.Affinity.NodeAffinity = &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{
			Weight: 100, Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
				{Key: hostname, Operator: corev1.NodeSelectorOpIn, Values: []string{"worker-1"}},
			}},
		}}}
	}))
	w.ready("web", 2)
	w.addNode(lab.Node{Name: "worker-2", Taints: []corev1.Taint{{Key: "spare", Effect: corev1.TaintEffectPreferNoSchedule}}})
	w.startDescheduler(`profiles:
- name: taints
  pluginConfig:
  - {name: DefaultEvictor, args: {minPodAge: 20s}}
  - {name: RemovePodsViolatingNodeTaints, args: {includePreferNoSchedule: true}}
  plugins: {deschedule: {enabled: [RemovePodsViolatingNodeTaints]}}
`, 2*time.Second)
	w.startController(modeAll)

	w.tells("web", "RepairHeldBack", "undone twice, last by a descheduler")
	w.stands("web", hostname, 2)
	w.holdsFor("web", 25*time.Second)
	w.expect("moves", w.evictions(), 2)
	w.leftNothing()
}

func TestLosingAZoneStartsNoMoves(t *testing.T) {
	slow(t)
	w := newWorld(t, lab.Options{})
	for i := range 6 {
		w.addNode(lab.Node{Name: fmt.Sprint("worker-", i), Zone: "zone-" + string("abc"[i/2]), CPU: "8"})
	}
	const apps = 10
	w.startController(modeAnnotated + "settleTime: 3s\n")
	for i := range apps {
		w.create(spread(deployment(appName(i), 6), "zone"))
	}
	for i := range apps {
		w.stands(appName(i), zone, 2, 2, 2)
	}
	w.idle()
	before := len(w.remediations())
	// With the webhook down and zone-b closed, what is lost lands in zone-a, and every workload needs a move.
	w.must(w.controller.Stop())
	w.cordon("worker-2")
	w.cordon("worker-3")
	for _, name := range []string{"worker-4", "worker-5"} {
		w.must(w.FailNode(w.ctx, name))
		// Kubernetes would do this after five minutes.
		w.must(w.Client.DeleteAllOf(w.ctx, &corev1.Pod{}, client.InNamespace(namespace), client.MatchingFields{"spec.nodeName": name}))
	}
	for i := range apps {
		w.stands(appName(i), zone, 4, 2)
	}
	w.kubectl("uncordon", "worker-2", "worker-3")
	w.startController(modeAll)

	w.tells(appName(0), "RepairHeldBack", "all 2 nodes of zone zone-c are not Ready")
	time.Sleep(quiet)
	w.expect("repairs during the outage", len(w.remediations())-before, 0)

	// Once the nodes are given up, the repairs come, within their limit.
	w.must(w.RemoveNode(w.ctx, "worker-4"))
	w.must(w.RemoveNode(w.ctx, "worker-5"))
	most := 0
	w.tend = func() {
		most = max(most, len(slices.DeleteFunc(w.remediations(), func(r v1alpha1.Remediation) bool { return r.Status.Phase.Finished() })))
	}
	for i := range apps {
		w.stands(appName(i), zone, 3, 3)
	}
	if most > 5 {
		t.Errorf("%d repairs were open at once", most)
	}
}

func TestWithNothingWrongOnlyTheLeaseIsWritten(t *testing.T) {
	slow(t)
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1")
	w.addNode(lab.Node{Name: "worker-2", Zone: "zone-b"})
	w.startController(modeAll + daemonSets)
	w.create(spread(deployment("web", 2), "zone"), deployment("api", 2, fixture.HardSpread(hostname)), daemonSet("logs"))
	w.until("deletion costs, which are set once", func() bool {
		pods := append(w.podsOf("web"), w.podsOf("api")...)
		return len(pods) == 4 && !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Annotations[corev1.PodDeletionCost] == "" })
	})
	before, err := w.Writes(controllerUser)
	w.must(err)
	// Longer than the interval at which the controller passes over an unchanged cluster.
	time.Sleep(35 * time.Second)
	after, err := w.Writes(controllerUser)
	w.must(err)
	if since := after[len(before):]; len(since) == 0 || slices.ContainsFunc(since, func(write lab.Write) bool { return write.Resource != "leases" }) {
		t.Errorf("the writes should be renewals of the lease, and are %q", since)
	}
}

func TestARemediationIsPrunedOnceItIsOld(t *testing.T) {
	slow(t)
	w := newWorld(t, lab.Options{})
	w.startController(modeAnnotated)
	for _, name := range []string{"old", "recent"} {
		w.create(apply.NewRemediation(v1alpha1.Reference{Kind: "Deployment", Namespace: namespace, Name: name}))
	}
	w.idle()
	for _, r := range w.remediations() {
		if r.Spec.Subject.Name == "old" {
			r.Status.FinishedAt.Time = time.Now().Add(-state.Retention)
			w.must(w.Client.Status().Update(w.ctx, &r))
		}
	}
	w.until("only the recent one to be left", func() bool {
		left := w.remediations()
		return len(left) == 1 && left[0].Spec.Subject.Name == "recent"
	})
}

package e2e_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/fixture"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/test/lab"
)

// midMove is a world in which a replacement runs on worker-2 and is kept from becoming Ready.
type midMove struct {
	*world
	deployment       *appsv1.Deployment
	web              *lab.Tracker
	old, replacement corev1.Pod
}

func newMidMove(t *testing.T, configuration string) *midMove {
	t.Helper()
	m := &midMove{world: newWorld(t, lab.Options{}), deployment: deployment("web", 2, fixture.PreferApart(hostname))}
	m.addNodes("worker-1")
	m.create(m.deployment)
	m.web = m.ready("web", 2)
	m.addNodes("worker-2")
	m.must(m.SetNeverReady(m.ctx, "worker-2", true))
	m.startController(configuration)
	m.until("the replacement to run", func() bool {
		for _, pod := range m.podsOf("web") {
			if pod.Annotations[marks.DetachedHash] != "" {
				m.old = pod
			} else if pod.Spec.NodeName == "worker-2" && pod.Status.Phase == corev1.PodRunning {
				m.replacement = pod
			}
		}
		return m.old.Name != "" && m.replacement.Name != ""
	})
	return m
}

// isUndone demands that the old pod is its ReplicaSet's again, and that the replacement has gone.
func (m *midMove) isUndone() {
	m.Helper()
	pods := m.podsOf("web")
	i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.UID == m.old.UID })
	if i < 0 || metav1.GetControllerOf(&pods[i]) == nil || pods[i].Labels["pod-template-hash"] == "" {
		m.Errorf("the old pod %s is not its ReplicaSet's again", m.old.Name)
	}
	if slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.UID == m.replacement.UID }) {
		m.Errorf("the replacement %s is still there", m.replacement.Name)
	}
	m.expect("fewest Ready", m.web.FewestReady(), 2)
	m.leftNothing()
}

func TestAReplacementThatNeverBecomesReadyIsUndone(t *testing.T) {
	m := newMidMove(t, modeAll+"limits: {moveTimeout: 20s}\n")
	if status := m.ends("web", v1alpha1.PhaseFailed); !strings.Contains(status.Message, "to become available") {
		t.Errorf("the message does not give the cause: %s", status.Message)
	}
	m.isUndone()
	m.tells("web", "RepairHeldBack", "after 1 failed repair")
	m.expect("pods created", m.web.Created(), 1)
}

func TestAMoveFinishesAfterTheControllerIsKilled(t *testing.T) {
	m := newMidMove(t, modeAll)
	m.controller.Kill()
	m.must(m.SetNeverReady(m.ctx, "worker-2", false))
	m.ready("web", 3)
	m.startController(modeAll)

	m.ends("web", v1alpha1.PhaseSucceeded)
	m.stands("web", hostname, 1, 1)
	m.expect("fewest Ready", m.web.FewestReady(), 2)
	m.expect("pods created", m.web.Created(), 1)
	m.leftNothing()
}

func TestAMoveIsUndoneWhenItsNodeIsDrained(t *testing.T) {
	m := newMidMove(t, modeAll)
	m.cordon("worker-1")
	m.ends("web", v1alpha1.PhaseCancelled)
	m.isUndone()
}

func TestAMoveIsUndoneWhenItsWorkloadOptsOut(t *testing.T) {
	m := newMidMove(t, modeAll)
	m.kubectl("annotate", "deployment/web", v1alpha1.AnnotationRepair+"=false")
	m.ends("web", v1alpha1.PhaseCancelled)
	m.isUndone()
}

func TestAMoveIsUndoneWhenItsRemediationIsDeleted(t *testing.T) {
	m := newMidMove(t, modeAll)
	m.controller.Kill()
	m.kubectl("delete", "remediations", "--all")
	m.startController(modeAll + "paused: true\n")
	m.until("the holds to go", func() bool {
		return !slices.ContainsFunc(m.podsOf("web"), func(pod corev1.Pod) bool { return len(marks.On(&pod)) > 0 })
	})
	m.isUndone()
}

// A ReplicaSet with one pod too many deletes from its most crowded node, unless told otherwise.
func TestCleanupKeepsTheOldPodEvenWhenTheReplacementIsReady(t *testing.T) {
	m := newMidMove(t, modeAll)
	m.controller.Kill()
	m.must(m.SetNeverReady(m.ctx, "worker-2", false))
	m.ready("web", 3)

	stdout, stderr, exit := m.elbowroom("cleanup", "--yes")
	if exit != 0 || !strings.Contains(stdout, m.old.Name+" back to its ReplicaSet") {
		t.Errorf("cleanup exited %d and printed:\n%s%s", exit, stdout, stderr)
	}
	m.isUndone()
	m.ends("web", v1alpha1.PhaseCancelled)
	for _, pod := range m.podsOf("web") {
		if len(pod.Annotations) > 0 {
			t.Errorf("%s is left with %v", pod.Name, pod.Annotations)
		}
	}
}

func TestAScaleDownInMidMoveLeavesNoOrphan(t *testing.T) {
	m := newMidMove(t, modeAll)
	m.scale(m.deployment, 1)
	m.ends("web", v1alpha1.PhaseCancelled)
	m.stands("web", hostname, 1)
	m.expect("fewest Ready", m.web.FewestReady(), 1)
	m.leftNothing()
}

func TestARolloutInMidMoveLeavesNoOrphan(t *testing.T) {
	m := newMidMove(t, modeAll)
	m.rollOut(m.deployment, "app:2")
	m.ends("web", v1alpha1.PhaseCancelled)
	m.leftNothing()
	m.must(m.SetNeverReady(m.ctx, "worker-2", false))
	m.rolledOut("web")
	m.expect("fewest Ready", m.web.FewestReady(), 2)
	if slices.ContainsFunc(m.podsOf("web"), func(pod corev1.Pod) bool { return pod.Spec.Containers[0].Image != "app:2" }) {
		t.Error("a pod of the old revision outlived the rollout")
	}
}

func TestADetachedPodGoesWithItsDeploymentWhileTheControllerIsDead(t *testing.T) {
	m := newMidMove(t, modeAll)
	m.controller.Kill()
	m.kubectl("delete", "deployment/web")
	m.until("every pod to be collected", func() bool { return len(m.podsOf("web")) == 0 })
}

func TestAPendingReplacementIsFreedWhenTheOldPodDies(t *testing.T) {
	w := newWorld(t, lab.Options{Karpenter: true})
	w.addNodes("worker-1")
	w.create(deployment("web", 2, fixture.PreferApart(hostname)))
	w.ready("web", 2)
	// No such type is in the lab's catalogue, so the node never comes.
	w.must(w.AddNodePool(w.ctx, lab.NodePool{InstanceTypes: []string{"m7i.large"}}))
	w.startController(modeAll)
	w.until("a Pending replacement", func() bool { return len(w.pending("web")) == 1 })

	for _, pod := range w.podsOf("web") {
		if pod.Annotations[marks.DetachedHash] != "" {
			w.must(w.Client.Delete(w.ctx, &pod))
		}
	}
	w.ends("web", v1alpha1.PhaseCancelled)
	w.ready("web", 2)
}

// Without the holds, consolidation evicts the old pod as soon as the replacement's node has room for it.
func TestConsolidationLeavesAMoveAlone(t *testing.T) {
	w := newWorld(t, lab.Options{Karpenter: true})
	w.must(w.AddNodePool(w.ctx, lab.NodePool{InstanceTypes: []string{"m5.xlarge"}, ConsolidateAfter: "0s"}))
	d := deployment("web", 1, fixture.CPU("3600m"))
	d.Spec.MinReadySeconds = 40
	w.create(d)
	web := w.ready("web", 1)
	w.addNode(lab.Node{Name: "large", CPU: "16", Taints: []corev1.Taint{fixture.Taint("closed")}})
	w.create(daemonSet("logs", fixture.CPU("500m"), fixture.Tolerate("closed")))
	w.rolledOut("web")
	w.startController(modeAnnotated + daemonSets + "settleTime: 0s\n")
	w.kubectl("taint", "node", "large", "closed-")

	w.ends("logs", v1alpha1.PhaseSucceeded)
	w.expect("fewest Ready", web.FewestReady(), 1)
	w.expect("pods created", web.Created(), 1)
}

func TestWithTheWebhookDownPodsAreCreatedUnchanged(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1", "worker-2")
	d := deployment("web", 2, fixture.HardSpread(hostname))
	w.create(d)
	w.ready("web", 2)
	w.startController(modeAll + daemonSets)
	time.Sleep(time.Second)
	w.scale(d, 3)
	w.ready("web", 3)
	adjusted := func() int {
		return len(slices.DeleteFunc(w.podsOf("web"), func(pod corev1.Pod) bool { return pod.Spec.TopologySpreadConstraints[0].MatchLabelKeys == nil }))
	}
	w.expect("pods adjusted with the webhook up", adjusted(), 1)

	w.controller.Kill()
	w.scale(d, 6)
	w.create(daemonSet("logs"))
	w.ready("web", 6)
	w.ready("logs", 2)
	w.expect("pods adjusted in all", adjusted(), 1)
	var pods corev1.PodList
	w.must(w.Client.List(w.ctx, &pods, client.MatchingLabels{"app": "logs"}))
	if class := pods.Items[0].Spec.PriorityClassName; class != "" {
		t.Errorf("a DaemonSet's pod has the class %q", class)
	}
}

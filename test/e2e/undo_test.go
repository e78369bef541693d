package e2e_test

import (
	"bytes"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
)

// midMove is a world in which a replacement runs on worker-2 and is kept from becoming Ready.
type midMove struct {
	*world
	deployment       *appsv1.Deployment
	web              *lab.Tracker
	old, replacement corev1.Pod
}

func newMidMove(t *testing.T, configuration string, changes ...func(*appsv1.Deployment)) *midMove {
	t.Helper()
	m := &midMove{world: newWorld(t, lab.Options{}), deployment: deployment("web", 2, fixture.PreferApart(hostname))}
	m.addNodes("worker-1")
	for _, change := range changes {
		change(m.deployment)
	}
	m.create(m.deployment)
	m.web = m.ready("web", 2)
	m.addNodes("worker-2")
	m.must(m.SetNeverReady(m.ctx, "worker-2", true))
	m.startController(configuration)
	m.until("the replacement to run", func() bool {
		for _, pod := range m.podsOf("web") {
			if marks.IsDetached(&pod) {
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
	if i < 0 || len(pods[i].OwnerReferences) != 1 || ptr.Deref(metav1.GetControllerOf(&pods[i]), metav1.OwnerReference{}).Kind != "ReplicaSet" {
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

// The request is the one that a ReplicaSet makes when it scales down from a cache that lacks the detach.
func TestAReplicaSetCannotDeleteThePodThatItNoLongerCounts(t *testing.T) {
	m := newMidMove(t, modeAll)
	m.controller.Kill()
	deletes := func(controller, pod string) error {
		_, err := m.Kubectl(m.ctx, "", "delete", "pod", pod, "--dry-run=server", "--as", "system:serviceaccount:kube-system:"+controller)
		return err
	}
	m.until("the deletion to be refused", func() bool {
		err := deletes("replicaset-controller", m.old.Name)
		return err != nil && strings.Contains(err.Error(), "no longer counts it")
	})
	m.must(deletes("replicaset-controller", m.replacement.Name))
	m.must(deletes("generic-garbage-collector", m.old.Name))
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

func TestAMoveIsFinishedWhenItsNodeGoes(t *testing.T) {
	t.Parallel()
	for name, takeAway := range map[string]func(*midMove){
		"tainted by Karpenter": func(m *midMove) { m.kubectl("taint", "node", "worker-1", "karpenter.sh/disrupted:NoSchedule") },
		"deleted":              func(m *midMove) { m.kubectl("delete", "node", "worker-1") },
		// Without --force, a drain refuses to begin where a pod has no controller.
		"drained": func(m *midMove) { m.kubectl("drain", "worker-1", "--dry-run=server"); m.cordon("worker-1") },
	} {
		t.Run(name, func(t *testing.T) {
			// The canary would outlast the test.
			m := newMidMove(t, modeAll+"limits: {canaryTime: 1h}\n")
			takeAway(m)
			time.Sleep(quiet / 2)
			m.must(m.SetNeverReady(m.ctx, "worker-2", false))
			m.until("the old pod to be evicted or the replacement to be deleted", func() bool { return !m.runs(m.old) || !m.runs(m.replacement) })
			if !m.runs(m.replacement) {
				t.Fatal("the healthy replacement was deleted")
			}
			m.ends("web", v1alpha1.PhaseSucceeded)
			m.expect("fewest Ready", m.web.FewestReady(), 2)
		})
	}
}

func (w *world) runs(pod corev1.Pod) bool {
	return slices.ContainsFunc(w.podsOf(pod.Labels["app"]), func(other corev1.Pod) bool { return other.UID == pod.UID })
}

func TestCleanupKeepsTheReplacementWhereTheOldPodsNodeIsGoing(t *testing.T) {
	m := newMidMove(t, modeAll)
	m.controller.Kill()
	m.must(m.SetNeverReady(m.ctx, "worker-2", false))
	m.ready("web", 3)
	m.kubectl("taint", "node", "worker-1", "karpenter.sh/disrupted:NoSchedule")
	if stdout, stderr, exit := m.elbowroom("cleanup", "--yes"); exit != 0 {
		t.Errorf("cleanup exited %d and printed:\n%s%s", exit, stdout, stderr)
	}
	m.stands("web", hostname, 1, 1)
	m.leftNothing()
}

func TestAScaleUpInMidMoveIsNoFailure(t *testing.T) {
	m := newMidMove(t, modeAll)
	m.scale(m.deployment, 5)
	m.until("the new pods to be bound", func() bool {
		return len(slices.DeleteFunc(m.podsOf("web"), func(pod corev1.Pod) bool { return pod.Spec.NodeName == "" })) == 6
	})
	m.must(m.SetNeverReady(m.ctx, "worker-2", false))
	m.ends("web", v1alpha1.PhaseSucceeded)
	m.expect("fewest Ready", m.web.FewestReady(), 2)
}

func TestWaitingForAnotherReplicaIsNoFailure(t *testing.T) {
	m := newMidMove(t, modeAll+"limits: {moveTimeout: 20s}\n")
	for _, pod := range m.podsOf("web") {
		if pod.UID != m.old.UID && pod.UID != m.replacement.UID {
			m.must(m.CrashPod(m.ctx, namespace, pod.Name))
		}
	}
	m.must(m.SetNeverReady(m.ctx, "worker-2", false))
	if status := m.ends("web", v1alpha1.PhaseCancelled); !strings.Contains(status.Message, "the other replicas") {
		t.Errorf("the message does not give the cause: %s", status.Message)
	}
}

func TestARolloutThatKeepsNoHistoryLeavesNoPodBehind(t *testing.T) {
	m := newMidMove(t, modeAll, func(d *appsv1.Deployment) { d.Spec.RevisionHistoryLimit = new(int32(0)) })
	m.controller.Kill()
	m.must(m.SetNeverReady(m.ctx, "worker-2", false))
	m.rollOut(m.deployment, "app:2")
	m.until("the old ReplicaSet to be deleted", func() bool {
		return !strings.Contains(m.kubectl("get", "replicasets", "-o", "name"), m.old.Labels["pod-template-hash"])
	})
	m.startController(modeAll)
	m.ends("web", v1alpha1.PhaseCancelled)
	if m.runs(m.old) {
		t.Error("the old pod outlived its ReplicaSet")
	}
	m.expect("fewest Ready", m.web.FewestReady(), 2)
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

// The replacement's node is closed at the very moment at which the old pod is detached.
func TestAPendingReplacementRunsWhenTheOldPodDiesAndTheControllerIsDead(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1")
	w.create(deployment("web", 2, fixture.PreferApart(hostname)))
	w.ready("web", 2)
	w.addNodes("worker-2")
	w.beforeDetach(func() { w.cordon("worker-2") })
	w.startController(modeAll)
	w.until("a Pending replacement", func() bool { return len(w.pending("web")) == 1 })
	w.controller.Kill()

	for _, pod := range w.podsOf("web") {
		if marks.IsDetached(&pod) {
			w.must(w.Client.Delete(w.ctx, &pod))
		}
	}
	w.within(time.Minute, "the replacement to run", func() bool { return slices.Equal(w.standing("web", hostname), []int{2}) })
}

// beforeDetach has something happen after the controller's last check, and before its first move's replacement is created.
func (w *world) beforeDetach(happen func()) {
	var once sync.Once
	w.intercept = func(write lab.Write, body []byte, send func() int) int {
		if write.Verb == "patch" && write.Resource == "pods" && bytes.Contains(body, []byte("ownerReferences")) {
			once.Do(happen)
		}
		send()
		return 0
	}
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

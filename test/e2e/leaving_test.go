package e2e_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/cleanup"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/providers/karpenter"
	"github.com/elbowroom/elbowroom/test/chart"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
)

// startHelm runs Helm on the release until it waits for its hook, and gives that hook's pod. Helm's log is what its user sees.
func (w *world) startHelm(args ...string) (helm *lab.Process, hook *corev1.Pod) {
	w.Helper()
	program, err := lab.HelmProgram(w.ctx, nil)
	w.must(err)
	if i := slices.Index(args, chart.Dir); i >= 0 {
		args[i], err = filepath.Abs(chart.Dir)
		w.must(err)
	}
	helm, err = w.Cluster.Run("helm", program, append(args, "--kubeconfig", w.Kubeconfig, "--namespace", chart.Namespace)...)
	w.must(err)
	w.until("the hook's pod to run", func() bool {
		if helm.Exited() {
			w.Fatalf("Helm ended without its hook:\n%s", helm.Log())
		}
		var pods corev1.PodList
		w.must(w.Client.List(w.ctx, &pods, client.HasLabels{batchv1.JobNameLabel}))
		i := slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool { return lab.PodReady(&pod) })
		if i >= 0 {
			hook = &pods.Items[i]
		}
		return i >= 0
	})
	return helm, hook
}

// helmWithHook runs Helm and its hook to their ends, and gives what Helm has printed. It calls meanwhile once the hook has started.
func (w *world) helmWithHook(meanwhile func(hook *lab.Process), args ...string) string {
	w.Helper()
	helm, pod := w.startHelm(args...)
	hook := w.runContainer(&pod.Spec)
	w.must(w.ServeLog(w.ctx, pod.Spec.NodeName, hook))
	meanwhile(hook)
	w.until("the hook to end", hook.Exited)
	if err := hook.Stop(); err != nil {
		w.Fatalf("%v:\n%s", err, hook.Log())
	}
	// This is the moment at which Helm begins to delete.
	if left := w.kubectl("get", "mutatingwebhookconfigurations,priorityclasses", "-o", "name"); strings.Contains(left, "webhook") || !strings.Contains(left, "elbowroom-daemonset") {
		w.Errorf("after the hook the webhook must be gone, and the classes still there:\n%s", left)
	}
	w.kubectl("-n", pod.Namespace, "patch", "pod", pod.Name, "--subresource=status", "-p", `{"status": {"phase": "Succeeded"}}`)
	w.until("Helm to end", helm.Exited)
	if err := helm.Stop(); err != nil {
		w.Fatalf("%v:\n%s", err, helm.Log())
	}
	return helm.Log()
}

func (w *world) says(who, text string, parts ...string) {
	w.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.Errorf("%s does not say %q:\n%s", who, part, text)
		}
	}
}

// runsOnType starts an app's one pod on a node with the label team=APP, and of a type that it only prefers.
func (w *world) runsOnType(app, preferred string) {
	w.Helper()
	d := deployment(app, 1, fixture.NodeSelector("team", app))
	d.Spec.Template.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{Weight: 100, Preference: corev1.NodeSelectorTerm{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: instanceType, Operator: corev1.NodeSelectorOpIn, Values: []string{preferred}}},
		}}},
	}}
	w.create(d)
	w.ready(app, 1)
	if got := w.labelsOf(w.podsOf(app)[0].Spec.NodeName)[instanceType]; got != preferred {
		w.Fatalf("%s runs on %s, not on %s", app, got, preferred)
	}
}

// leaving is a release whose controller is in mid-move, and has added capacity: of the two types
// that the pool batch has gained, one has a node. The companion of shop has one, and that of idle has none.
func leaving(t *testing.T) *midMove {
	t.Helper()
	w := newWorld(t, lab.Options{Karpenter: true})
	w.addNodes("worker-1")
	pod := w.helm("install", modeAll+"capacity: {instanceTypes: [c5.large, r5.large]}\n")
	m := &midMove{world: w, deployment: deployment("web", 2, fixture.PreferApart(hostname), fixture.NodeSelector(instanceType, "m5.xlarge"))}
	w.create(m.deployment)
	m.web = w.ready("web", 2)

	for _, name := range []string{"batch", "shop", "idle"} {
		w.must(w.AddNodePool(w.ctx, lab.NodePool{Name: name, InstanceTypes: []string{"m5.large"}, Labels: map[string]string{"team": name}}))
	}
	writer, limits := karpenter.PoolWriter{Client: w.Client, Clock: clock.RealClock{}}, corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("20")}
	w.must(writer.AddTypes(w.ctx, "batch", []string{"c5.large", "r5.large"}))
	w.must(writer.AddCompanion(w.ctx, "shop", []string{"c5.large"}, limits))
	w.must(writer.AddCompanion(w.ctx, "idle", []string{"r5.large"}, limits))
	w.until("the companion to be ready", func() bool { return w.nodePool(karpenter.CompanionName("shop")).StatusConditions().Root().IsTrue() })
	w.runsOnType("batch", "c5.large")
	w.runsOnType("shop", "c5.large")

	w.addNodes("worker-2")
	w.must(w.SetNeverReady(w.ctx, "worker-2", true))
	w.runReplica(pod)
	w.until("the replacement to run", func() bool {
		for _, pod := range w.podsOf("web") {
			if marks.IsDetached(&pod) {
				m.old = pod
			} else if pod.Spec.NodeName == "worker-2" && pod.Status.Phase == corev1.PodRunning {
				m.replacement = pod
			}
		}
		return m.old.Name != "" && m.replacement.Name != ""
	})
	// The hook's pod must not land where nothing becomes Ready.
	w.kubectl("taint", "node", "worker-2", "full=true:NoSchedule")
	return m
}

// hasLeft demands that the move is undone, and that of the capacity only that in use stays: named, noted and closed.
func (m *midMove) hasLeft(helmSaid string) {
	m.Helper()
	companion := karpenter.CompanionName("shop")
	m.says("Helm", helmSaid, m.old.Name+" back to its ReplicaSet", "took the unused r5.large out", "deleted the unused NodePool "+karpenter.CompanionName("idle"),
		"still in use: c5.large", "still in use: NodePool "+companion+" with 1 node")
	m.isUndone()
	m.ends("web", v1alpha1.PhaseCancelled)
	m.expectList("the types of batch", m.typesOf("batch"), []string{"m5.large", "c5.large"})
	m.expectList("the pools", strings.Fields(m.kubectl("get", "nodepools", "-o", "jsonpath={.items[*].metadata.name}")), []string{companion, "batch", "idle", "shop"})
	m.says("the note on batch", m.nodePool("batch").Annotations[cleanup.LeftBehind], "c5.large")
	m.says("the note on the companion", m.nodePool(companion).Annotations[cleanup.LeftBehind], "--hand-back")

	// Only another node of the companion could take this pod.
	m.create(deployment("more", 1, fixture.AntiAffinity(fixture.Term("shop", hostname)), fixture.NodeSelector("team", "shop"), fixture.NodeSelector(instanceType, "c5.large")))
	m.until("Karpenter to refuse a node, or to launch one", func() bool {
		return len(m.nodesLabelled("team", "shop")) > 1 || m.kubectl("get", "events", "-o", "name", "--field-selector",
			"source=karpenter,reason=FailedScheduling,involvedObject.kind=Pod") != ""
	})
	m.expect("the companion's nodes", len(m.nodesLabelled("team", "shop")), 1)
	m.kubectl("delete", "deployment/more")
}

func TestAnUninstallUndoesAMoveAndLeavesNoPoolThatCanLaunch(t *testing.T) {
	m := leaving(t)
	// A finalizer keeps one of the controller's pods for as long as the process that stands for it.
	var replicas corev1.PodList
	m.must(m.Client.List(m.ctx, &replicas, client.InNamespace(chart.Namespace)))
	slow := &replicas.Items[0]
	m.update(slow, func() { slow.Finalizers = []string{"test.elbowroom.dev/stopping"} })

	m.says("the dry run", m.cleanupWritesNothing("--dry-run"), "would give pod default/"+m.old.Name+" back to its ReplicaSet",
		"would take the unused r5.large out", "would close NodePool "+karpenter.CompanionName("shop"), "would close Remediation")
	said := m.helmWithHook(func(hook *lab.Process) {
		time.Sleep(quiet)
		if hook.Exited() || m.remediations()[0].Status.Phase.Finished() {
			t.Errorf("the repair was closed while the controller ran:\n%s", hook.Log())
		}
		m.must(m.controller.Stop())
		m.update(slow, func() { slow.Finalizers = nil })
	}, "uninstall", chart.Release)
	t.Logf("Helm printed:\n%s", said)
	m.hasLeft(said)
	m.releaseIsGone()

	m.says("the dry run", m.cleanupWritesNothing("--dry-run", "--hand-back"), "would have Karpenter move the pods")
	handBack := func(timeout string, want int, says string) {
		stdout, stderr, exit := m.elbowroom("cleanup", "--yes", "--hand-back", "--timeout", timeout)
		m.expect("the exit code of cleanup", exit, want)
		m.says("cleanup", stdout+stderr, says)
	}
	m.create(budget("shop", 1))
	m.kubectl("wait", "pdb/shop", "--for=jsonpath={.status.currentHealthy}=1")
	handBack("3s", 2, "still in use: NodePool "+karpenter.CompanionName("shop"))
	m.kubectl("delete", "pdb/shop")
	handBack(patience.String(), 0, "deleted the emptied NodePool "+karpenter.CompanionName("shop"))
	m.ready("shop", 1)
	if pool := m.labelsOf(m.podsOf("shop")[0].Spec.NodeName)[karpv1.NodePoolLabelKey]; pool != "shop" {
		t.Errorf("shop runs in the pool %q", pool)
	}
}

// cleanupWritesNothing runs cleanup as a user who may do anything, and gives what it has printed.
func (w *world) cleanupWritesNothing(flags ...string) string {
	w.Helper()
	kubeconfig, err := w.KubeconfigFor("careful", "system:masters")
	w.must(err)
	stdout, stderr, exit := w.elbowroom(append([]string{"cleanup", "--kubeconfig", kubeconfig}, flags...)...)
	writes, err := w.Writes("careful")
	w.must(err)
	if exit != 0 || len(writes) > 0 {
		w.Errorf("cleanup %s exited %d after the writes %q:\n%s%s", flags, exit, writes, stdout, stderr)
	}
	return stdout
}

func TestAnUpgradeToObserveFailsOverCapacityOrTakesEverythingBack(t *testing.T) {
	m := leaving(t)
	upgrade := chart.Args("upgrade", "--wait", "--values", m.configValues("mode: observe\n"))
	_, err := m.Helm(m.ctx, upgrade...)
	if err == nil || !m.may(controllerUser, "patch", "", "pods") {
		t.Fatalf("the upgrade should fail before it changes anything: %v", err)
	}
	m.says("Helm", err.Error(), `"c5.large,r5.large" of NodePool batch`, karpenter.CompanionName("shop"), "leaveCapacity")

	m.must(m.controller.Stop())
	pinned := m.podsOf("batch")[0]
	m.update(&pinned, func() {
		pinned.Annotations = map[string]string{marks.Pinned: marks.DoNotDisrupt, marks.DoNotDisrupt: "true", marks.CostSet: "5", corev1.PodDeletionCost: "5"}
	})
	m.hasLeft(m.helmWithHook(func(*lab.Process) {}, append(upgrade, "--set", "leaveCapacity=true")...))
	if left := m.podsOf("batch")[0].Annotations; len(left) > 0 {
		t.Errorf("a pinned pod is left with %v", left)
	}
	m.onlyObserves()
}

// onlyObserves demands that the release has its one replica, no webhook, and no account that may change a pod.
func (w *world) onlyObserves() {
	w.Helper()
	for _, user := range []string{controllerUser, controllerUser + "-observe", controllerUser + "-uninstall"} {
		if w.may(user, "patch", "", "pods") {
			w.Errorf("in observe, %s may change pods", user)
		}
	}
	if left := w.kubectl("get", "mutatingwebhookconfigurations", "-o", "name"); left != "" {
		w.Errorf("observe has %s", left)
	}
	if got := w.kubectl("-n", chart.Namespace, "get", "deployment", chart.Release, "-o", "jsonpath={.status.availableReplicas}"); got != "1" {
		w.Errorf("observe has %q available replicas", got)
	}
}

func TestAnUpgradeThatWouldStrandANodeGroupFails(t *testing.T) {
	slow(t)
	w := newWorld(t, lab.Options{})
	cloud := startAWS(w)
	configuration := w.useCloud(cloud)
	w.twoAnnotatedReplicas()
	w.runReplica(w.helm("install", configuration))
	w.ends("web", v1alpha1.PhaseSucceeded)
	group := w.kubectl("get", "remediations", "-o", `jsonpath={.items[0].status.steps[?(@.action=="AddNodeGroup")].replacement.name}`)
	if group == "" {
		t.Fatal("the repair names no group")
	}
	upgrade := func(configuration string) error {
		_, err := w.Helm(w.ctx, chart.Args("upgrade", "--dry-run=server", "--values", w.configValues(configuration))...)
		return err
	}
	for _, stranding := range []string{modeAnnotated, strings.Replace(configuration, modeAnnotated, "mode: observe\n", 1)} {
		if err := upgrade(stranding); err == nil || !strings.Contains(err.Error(), group) {
			t.Errorf("an upgrade to\n%sshould fail and name %s: %v", stranding, group, err)
		}
	}
	w.must(upgrade(strings.Replace(configuration, "["+sourceGroup+"]", "[]", 1)))

	// The chart's own pods would keep the group's node. The controller is a local process, and goes on.
	w.kubectl("-n", chart.Namespace, "delete", "deployment/"+chart.Release)
	w.kubectl("delete", "deployment/web")
	w.until("the upgrade to pass", func() bool { return upgrade(modeAnnotated) == nil })
	w.expect("the groups that are left", len(cloud.added()), 0)
}

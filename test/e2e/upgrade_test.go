package e2e_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/test/chart"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
)

// The last release is stopped with a repair open in each state that lasts, and Helm upgrades it to the working tree.
func TestConformanceOfAnUpgradeWithRepairsOpen(t *testing.T) {
	released := installedByMake(t, "ELBOWROOM_RELEASED")
	w := newWorld(t, lab.Options{Karpenter: true})
	w.addNode(withRole("system", "system"))
	w.must(w.AddNodePool(w.ctx, lab.NodePool{Name: "pinned", CapacityTypes: spotOnly, Labels: map[string]string{"role": "pinned"}}))
	// Of each pair, the first gets what it waits for after the upgrade, and the second opts out.
	unready, pending := []string{"unready", "unready-undone"}, []string{"pending", "pending-undone"}
	moved := slices.Concat(unready, pending)
	for _, role := range []string{"unready", "pending", "room"} {
		w.addNode(withRole(role+"-1", role))
	}
	for role, apps := range map[string][]string{"unready": unready, "pending": pending} {
		for _, app := range apps {
			w.create(deployment(app, 2, onRole(role), fixture.PreferApart(hostname)))
		}
	}
	w.create(spread(deployment("pinned", 2, onRole("pinned")), "instance-type"), deployment("api", 2, onRole("room"), fixture.CPU("1900m")), budget("api", 2))
	trackers := map[string]*lab.Tracker{}
	for _, app := range append([]string{"pinned", "api"}, moved...) {
		trackers[app] = w.ready(app, 2)
	}
	w.addNode(withRole("unready-2", "unready"))
	w.must(w.SetNeverReady(w.ctx, "unready-2", true))
	w.addNode(withRole("room-2", "room"))

	old := w.release("install", filepath.Join(released, "charts", "elbowroom"))
	// runReplica looks for the command among the working tree's programs.
	var err error
	old.Containers[0].Command[0], err = filepath.Rel(programs, filepath.Join(released, "bin", old.Containers[0].Command[0]))
	w.must(err)
	w.runReplica(old)
	some := func(app string, is func(*corev1.Pod) bool) bool {
		return slices.ContainsFunc(w.podsOf(app), func(pod corev1.Pod) bool { return is(&pod) })
	}
	pinned := func(pod *corev1.Pod) bool {
		return pod.Annotations[marks.Pinned] != "" || pod.Annotations[marks.DoNotDisrupt] != ""
	}
	w.ends("pinned", v1alpha1.PhaseSucceeded)
	w.until("a pin", func() bool { return some("pinned", pinned) })
	for _, app := range unready {
		w.until("the replacement of "+app+" to run", func() bool {
			return some(app, func(pod *corev1.Pod) bool {
				return pod.Spec.NodeName == "unready-2" && pod.Status.Phase == corev1.PodRunning
			})
		})
	}
	// The node stays cordoned for as long as the evicted pod takes to stop.
	slow := w.podsOf("api")
	for i := range slow {
		w.update(&slow[i], func() { slow[i].Finalizers = []string{"test.elbowroom.dev/stopping"} })
	}
	w.create(daemonSet("logs", onRole("room"), fixture.CPU("500m")))
	cordoned := func() bool {
		var node corev1.Node
		w.must(w.Client.Get(w.ctx, client.ObjectKey{Name: "room-1"}, &node))
		return node.Spec.Unschedulable
	}
	w.until("the cordon and the eviction", func() bool { return cordoned() && trackers["api"].Removed() == 1 })
	// No such type is in the lab's catalogue, so the node never comes.
	w.must(w.AddNodePool(w.ctx, lab.NodePool{Name: "pending", InstanceTypes: []string{"m7i.large"}, Labels: map[string]string{"role": "pending"}}))
	for _, app := range pending {
		w.until("a Pending replacement of "+app, func() bool { return len(w.pending(app)) == 1 })
	}
	w.must(w.controller.Stop())
	open := slices.DeleteFunc(w.remediations(), func(r v1alpha1.Remediation) bool { return r.Status.Phase.Finished() })
	if len(open) != len(moved)+1 || !cordoned() {
		t.Fatalf("the release was to leave %d repairs open and a cordon, and left %+v", len(moved)+1, open)
	}

	upgraded := w.release("upgrade", chart.Dir)
	w.kubectl("annotate", "deployment", unready[1], pending[1], v1alpha1.AnnotationRepair+"=false")
	w.runReplica(upgraded)
	for _, app := range []string{unready[1], pending[1]} {
		w.ends(app, v1alpha1.PhaseCancelled)
		w.stands(app, hostname, 2)
		w.expect("pods of "+app+" created", trackers[app].Created(), 1)
		w.expect("pods of "+app+" stopped", trackers[app].Removed(), 1)
	}
	w.addNode(withRole("pending-2", "pending"))
	w.must(w.SetNeverReady(w.ctx, "unready-2", false))
	for i := range slow {
		w.update(&slow[i], func() { slow[i].Finalizers = nil })
	}
	for _, app := range []string{unready[0], pending[0]} {
		// It is undone, and begun again in the new way.
		w.ends(app, v1alpha1.PhaseCancelled)
		w.stands(app, hostname, 1, 1)
		w.expect("pods of "+app+" created", trackers[app].Created(), 2)
	}
	w.ends("logs", v1alpha1.PhaseSucceeded)
	w.stands("logs", hostname, 1, 1)
	w.idle()

	// The pin is still known for Elbowroom's: it stays while the spread is wanted, and no longer.
	w.stands("pinned", instanceType, 1, 1)
	if !some("pinned", pinned) {
		t.Error("the upgrade lifted the pin")
	}
	w.kubectl("annotate", "deployment/pinned", v1alpha1.AnnotationSpread+"-")
	w.until("the pin to be lifted", func() bool { return !some("pinned", pinned) })

	w.leftNothing()
	for app, tracker := range trackers {
		w.expect("fewest Ready of "+app, tracker.FewestReady(), 2)
		for _, pod := range w.podsOf(app) {
			owner := metav1.GetControllerOf(&pod)
			held := slices.ContainsFunc([]string{marks.DoNotDisrupt, marks.SafeToEvict, "argocd.argoproj.io/sync-options"}, func(key string) bool { return pod.Annotations[key] != "" })
			if held || owner == nil || owner.Name != app+"-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] {
				t.Errorf("pod %s is left with owners %v, labels %v and annotations %v", pod.Name, pod.OwnerReferences, pod.Labels, pod.Annotations)
			}
		}
	}
	if left := w.kubectl("get", "node", "room-1", "-o", "jsonpath={.spec.taints}{.metadata.annotations}"); strings.Contains(left, "unschedulable") ||
		strings.Contains(left, "elbowroom") || strings.Contains(left, marks.DoNotDisrupt) || strings.Contains(left, marks.ScaleDownDisabled) {
		t.Errorf("the node is left with %s", left)
	}
}

// release installs or upgrades to the chart in a folder, and gives the controller's pod.
func (w *world) release(command, dir string) *corev1.PodSpec {
	w.Helper()
	w.createChartNamespace()
	_, err := w.Helm(w.ctx, command, chart.Release, dir, "--namespace", chart.Namespace, "--wait", "--set", "image.repository="+chart.Repository,
		"--set", "nodeSelector.role=system", "--values", w.configValues(modeAll+daemonSets+"settleTime: 1s\nlimits: {concurrentRepairs: 10}\n"))
	w.must(err)
	controller := &appsv1.Deployment{ObjectMeta: inRelease("")}
	w.must(w.Client.Get(w.ctx, client.ObjectKeyFromObject(controller), controller))
	return &controller.Spec.Template.Spec
}

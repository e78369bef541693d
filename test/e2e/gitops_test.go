package e2e_test

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/providers/karpenter"
	"github.com/elbowroom/elbowroom/test/chart"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
)

// Argo CD installs the chart, and owns the workloads and the NodePool that the controller then repairs.
func TestConformanceWithArgoCD(t *testing.T) {
	bin := installedByMake(t, "ELBOWROOM_ARGOCD")
	t.Parallel()
	const instance, custom = "app.kubernetes.io/instance", "example.com/application"
	for name, test := range map[string]struct {
		settings, syncOptions string
		// label is on the pods too, as charts have it. Under tracking by label, that makes them the Application's.
		label string
		// unsigned tracking leaves no sign on the pool that a tool owns it.
		unsigned bool
	}{
		"annotation":        {settings: "application.resourceTrackingMethod: annotation", label: instance},
		"label":             {settings: "application.resourceTrackingMethod: label", label: instance},
		"custom-label":      {settings: "application.resourceTrackingMethod: label, application.instanceLabelKey: " + custom, label: custom, unsigned: true},
		"server-side-apply": {settings: "application.resourceTrackingMethod: label, application.instanceLabelKey: " + custom, label: custom, unsigned: true, syncOptions: "ServerSideApply=true"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, lab.Options{Karpenter: true})
			a := w.startArgoCD(bin, test.settings, test.syncOptions)
			w.addNode(withRole("worker-1", "web"))
			controller := a.installsTheChart()
			installed := len(a.changes())
			w.runReplica(controller)

			a.leavesAMoveAlone(fixture.Label(test.label, "shop"))
			a.keepsItsPoolBesideACompanion(test.unsigned)
			a.leftTheChartAlone(installed)
			w.leftNothing()
		})
	}
}

// withRole gives a node for the pods that onRole puts there.
func withRole(name, role string) lab.Node {
	return lab.Node{Name: name, Labels: map[string]string{"role": role}}
}

func onRole(role string) fixture.Option { return fixture.NodeSelector("role", role) }

// installsTheChart uses no ignoreDifferences. It gives the controller's pod.
func (a *argoCD) installsTheChart() *corev1.PodSpec {
	a.Helper()
	a.createChartNamespace()
	a.must(os.CopyFS(filepath.Join(a.repository, chart.Release), os.DirFS(chart.Dir)))
	a.commit()
	a.deploy(chart.Release, chart.Namespace, fmt.Sprintf(
		"helm: {valuesObject: {image: {repository: %s}, config: {settleTime: 1s, capacity: {instanceTypes: [c5.large]}}}}", chart.Repository))
	a.until("the chart to be Healthy", func() bool { return a.application(chart.Release).Status.Health.Status == "Healthy" })
	controller := &appsv1.Deployment{ObjectMeta: inRelease("")}
	a.must(a.Client.Get(a.ctx, client.ObjectKeyFromObject(controller), controller))
	return &controller.Spec.Template.Spec
}

// leftTheChartAlone demands that self-heal found nothing to undo in what the controller keeps on the chart's objects, and that a later sync keeps it.
func (a *argoCD) leftTheChartAlone(installed int) {
	a.Helper()
	if status := a.compared(chart.Release).Status; status.Sync.Status != "Synced" || len(status.Conditions) > 0 {
		a.Errorf("the chart's Application is %s, with the conditions %v", status.Sync.Status, status.Conditions)
	}
	for _, write := range a.changes()[installed:] {
		if write.Namespace != namespace && write.Resource != "nodepools" {
			a.Errorf("Argo CD made the write %q after the chart was installed", write)
		}
	}

	// A new version changes the labels of every object, so each is applied again.
	secret, registration := a.webhookSecret(), a.registration()
	file := filepath.Join(a.repository, chart.Release, "Chart.yaml")
	text, err := os.ReadFile(file)
	a.must(err)
	a.must(os.WriteFile(file, regexp.MustCompile(`(?m)^version: .*`).ReplaceAll(text, []byte("version: 99.0.0")), 0o600))
	a.commit()
	a.synced(chart.Release)
	if after := a.webhookSecret(); maps.Equal(after.Labels, secret.Labels) || !reflect.DeepEqual(after.Data, secret.Data) {
		a.Error("a new version must change the Secret's labels, and keep its certificate")
	}
	if !bytes.Equal(a.registration().Webhooks[0].ClientConfig.CABundle, registration.Webhooks[0].ClientConfig.CABundle) || !a.webhookAnswers() {
		a.Error("a new version cost the webhook the API server's trust")
	}
}

// leavesAMoveAlone has Argo CD prune and heal in the middle of a move.
func (a *argoCD) leavesAMoveAlone(tracked fixture.Option) {
	a.Helper()
	d := spread(deployment("web", 2, onRole("web"), tracked), "node")
	settings := func(name string) *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: named(name), Data: map[string]string{"from": "git"}}
	}
	a.store("shop", d, settings("healed"), settings("pruned"))
	a.deploy("shop", namespace, "")
	web := a.ready("web", 2)
	// The taint keeps the move from starting before the node holds its pods back.
	node := withRole("worker-2", "web")
	node.Taints = []corev1.Taint{fixture.Taint("closed")}
	a.addNode(node)
	a.must(a.SetNeverReady(a.ctx, node.Name, true))
	a.kubectl("taint", "node", node.Name, "closed-")
	detached := func() bool {
		return slices.ContainsFunc(a.podsOf("web"), func(pod corev1.Pod) bool { return marks.IsDetached(&pod) })
	}
	a.until("a move with its replacement", func() bool { return detached() && len(a.podsOf("web")) == 3 })

	a.store("shop", d, settings("healed"))
	a.synced("shop")
	a.kubectl("patch", "configmap/healed", "-p", `{"data": {"from": "kubectl"}}`)
	a.until("self-heal", func() bool { return a.kubectl("get", "configmap/healed", "-o", "jsonpath={.data.from}") == "git" })
	a.synced("shop")
	if !detached() {
		a.Fatal("the move has not outlasted the syncs")
	}
	a.Logf("in mid-move the Application is %s", a.application("shop").Status.Health.Status)

	a.must(a.SetNeverReady(a.ctx, node.Name, false))
	a.ends("web", v1alpha1.PhaseSucceeded)
	a.stands("web", hostname, 1, 1)
	a.expect("fewest Ready", web.FewestReady(), 2)
	a.expect("pods created", web.Created(), 1)
	a.expectList("what Argo CD deleted", a.deleted(), []string{"delete configmaps default/pruned"})
	a.until("shop to be Healthy", func() bool { return a.application("shop").Status.Health.Status == "Healthy" })
}

func (a *argoCD) deleted() (deletions []string) {
	a.Helper()
	for _, write := range a.changes() {
		if write.Verb == "delete" {
			deletions = append(deletions, write.String())
		}
	}
	return deletions
}

// keepsItsPoolBesideACompanion asks for a second instance type of a pool that Git limits to one.
// A pool with no sign of its owner is edited once, and its owner shows by reverting that.
func (a *argoCD) keepsItsPoolBesideACompanion(unsigned bool) {
	a.Helper()
	pool, err := lab.NodePool{InstanceTypes: []string{"m5.large"}, CapacityTypes: spotOnly, Labels: map[string]string{"role": "checkout"}}.Object()
	a.must(err)
	d := deployment("checkout", 2, onRole("checkout"))
	a.store("nodes", pool, d)
	a.deploy("nodes", namespace, "")
	checkout := a.ready("checkout", 2)
	before := wrote(a.nodePool(pool.Name))
	a.store("nodes", pool, spread(d, "instance-type"))
	a.synced("nodes")

	failures := func() []v1alpha1.Remediation {
		return slices.DeleteFunc(a.remediations(), func(r v1alpha1.Remediation) bool { return r.Status.Phase != v1alpha1.PhaseFailed })
	}
	a.until("checkout to get a second type", func() bool {
		if failed := failures(); len(failed) > 1 {
			a.Fatalf("repairs keep failing: %s; %s", failed[0].Status.Message, failed[1].Status.Message)
		}
		return slices.Equal(a.standing("checkout", instanceType), []int{1, 1})
	})
	a.idle()
	a.expect("fewest Ready", checkout.FewestReady(), 2)
	a.expect("failed repairs", len(failures()), 0)

	// A commit brings a sync that prunes, and must spare the companion.
	deleted := a.deleted()
	a.store("nodes", pool, d, &corev1.ConfigMap{ObjectMeta: named("more")})
	a.synced("nodes")
	time.Sleep(quiet)
	a.expectList("what Argo CD deleted", a.deleted(), deleted)
	a.expectList("the companion's types", a.typesOf(karpenter.CompanionName(pool.Name)), []string{"c5.large"})
	stored := a.nodePool(pool.Name)
	if unsigned {
		a.tells(pool.Name, "EditReverted", "companion")
		a.expect("edits of the pool", len(slices.DeleteFunc(a.remediations(), func(r v1alpha1.Remediation) bool {
			return !slices.ContainsFunc(r.Status.Steps, func(step v1alpha1.StepStatus) bool { return step.Action == v1alpha1.ActionWidenNodePool })
		})), 1)
		delete(stored.Annotations, karpenter.AnnotationReverted)
	} else {
		writes, err := a.Writes(controllerUser)
		a.must(err)
		a.expect("the controller's writes to the pool", len(slices.DeleteFunc(writes, func(write lab.Write) bool {
			return write.Resource != "nodepools" || write.Name != pool.Name
		})), 0)
	}
	if after := wrote(stored); after != before || a.compared("nodes").Status.Sync.Status != "Synced" {
		a.Errorf("the pool is not as Git has it. It was\n%s\nand is\n%s", before, after)
	}
	a.stands("checkout", instanceType, 1, 1)
	a.noneDrifted()
}

package e2e_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/test/chart"
	"github.com/elbowroom/elbowroom/test/lab"
)

const (
	controllerUser = chart.User
	leaseName      = "elbowroom"
	// Configurations. startController adds a short settle time.
	modeAll       = "mode: all\n"
	modeAnnotated = "mode: annotated\n"
	daemonSets    = "daemonSets: {namespaces: [default]}\n"
)

// startController runs the controller as the chart would: under its ServiceAccount, with its arguments and
// its rendering of the configuration. It returns once the controller has read the cluster and its webhook is trusted.
func (w *world) startController(configuration string) {
	w.Helper()
	pod := w.install(configuration)
	// A controller that was killed would hold its lease for another 15 seconds.
	if w.controller != nil && w.controller.Exited() {
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: chart.Namespace, Name: leaseName}}
		w.must(client.IgnoreNotFound(w.Client.Delete(w.ctx, lease)))
	}
	w.runReplica(pod)
}

// install applies the chart, and gives the controller's pod for runReplica.
func (w *world) install(configuration string) *corev1.PodSpec {
	w.Helper()
	if !strings.Contains(configuration, "settleTime") {
		configuration += "settleTime: 1s\n"
	}
	objects, err := chart.Render(w.ctx, "--no-hooks", "--values", w.configValues(configuration))
	w.must(err)
	w.lackedNoPermission()
	return w.applyChart(objects)
}

// configValues writes a values file that holds a configuration.
func (w *world) configValues(configuration string) string {
	w.Helper()
	return w.file("values.yaml", chart.Values(configuration))
}

func (w *world) createChartNamespace() {
	w.Helper()
	w.must(chart.CreateNamespace(w.ctx, w.Cluster))
}

func (w *world) applyChart(objects chart.Objects) *corev1.PodSpec {
	w.Helper()
	pod, err := objects.Apply(w.ctx, w.Cluster)
	w.must(err)
	return pod
}

func (w *world) kubelet() chart.Kubelet {
	return chart.Kubelet{Cluster: w.Cluster, Programs: programs, Env: w.env, Intercept: w.intercept}
}

func (w *world) runContainer(pod *corev1.PodSpec, more ...string) *lab.Process {
	w.Helper()
	process, err := w.kubelet().Run(w.ctx, pod, more...)
	w.must(err)
	return process
}

// runReplica runs one of the controller's pods on loopback as w.controller, and waits until it is ready.
// The Service then leads to it. It gives the webhook's address.
func (w *world) runReplica(pod *corev1.PodSpec) (webhook string) {
	w.Helper()
	replica, err := w.kubelet().RunReplica(w.ctx, pod)
	w.must(err)
	w.controller = replica.Process
	w.until("the controller to start", func() bool { return replica.Exited() || replica.Ready(w.ctx) })
	switch {
	case replica.Exited() && strings.Contains(replica.Log(), "address already in use"):
		// Another test has taken a port first.
		return w.runReplica(pod)
	case replica.Exited():
		w.Fatal("the controller has exited")
	case replica.Webhook != "":
		w.must(replica.Route(w.ctx, w.Cluster))
		w.until("the API server to reach the webhook", w.webhookAnswers)
	}
	return replica.Webhook
}

func (w *world) freeAddress() string {
	w.Helper()
	address, err := lab.FreeAddress()
	w.must(err)
	return address
}

func (w *world) webhookAnswers() bool {
	w.Helper()
	answers, err := chart.WebhookAnswers(w.ctx, w.Cluster)
	w.must(err)
	return answers
}

// file writes a file for a program to read.
func (w *world) file(name, content string) string {
	w.Helper()
	path := filepath.Join(w.TempDir(), name)
	w.must(os.WriteFile(path, []byte(content), 0o600))
	return path
}

// elbowroom runs the plugin against the cluster. A later --kubeconfig overrides the administrator's.
func (w *world) elbowroom(args ...string) (stdout, stderr string, exit int) {
	w.Helper()
	command := exec.CommandContext(w.ctx, filepath.Join(programs, "elbowroom"), append([]string{"--kubeconfig", w.Kubeconfig}, args...)...) //nolint:gosec // the program under test
	var out, errOut bytes.Buffer
	command.Stdout, command.Stderr, command.Env = &out, &errOut, []string{"HOME=" + w.Dir}
	if err := command.Run(); err != nil {
		failure, exited := errors.AsType[*exec.ExitError](err)
		if !exited {
			w.Fatal(err)
		}
		exit = failure.ExitCode()
	}
	return out.String(), errOut.String(), exit
}

// findings runs diagnose.
func (w *world) findings(args ...string) []finding.Finding {
	w.Helper()
	stdout, stderr, exit := w.elbowroom(append([]string{"diagnose", "-o", "json"}, args...)...)
	if exit > 1 {
		w.Fatalf("diagnose exited %d: %s", exit, stderr)
	}
	var document struct{ Findings []finding.Finding }
	w.must(json.Unmarshal([]byte(stdout), &document))
	return document.Findings
}

// finds waits until diagnose reports a reason for a workload.
func (w *world) finds(name string, reason v1alpha1.Reason, args ...string) (found finding.Finding) {
	w.Helper()
	w.until("diagnose to report "+string(reason)+" for "+name, func() bool {
		findings := w.findings(args...)
		i := slices.IndexFunc(findings, func(f finding.Finding) bool { return f.Reason == reason && f.Subject.Name == name })
		if i >= 0 {
			found = findings[i]
		}
		return i >= 0
	})
	return found
}

func (w *world) remediations() []v1alpha1.Remediation {
	w.Helper()
	var list v1alpha1.RemediationList
	if err := w.Client.List(w.ctx, &list); !meta.IsNoMatchError(err) {
		w.must(client.IgnoreNotFound(err))
	}
	slices.SortStableFunc(list.Items, func(a, b v1alpha1.Remediation) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return list.Items
}

// ends waits until the first Remediation of a workload has finished, and demands its phase.
func (w *world) ends(name string, want v1alpha1.Phase) (status v1alpha1.RemediationStatus) {
	w.Helper()
	w.until("the repair of "+name+" to end", func() bool {
		all := w.remediations()
		if i := slices.IndexFunc(all, func(r v1alpha1.Remediation) bool { return r.Spec.Subject.Name == name }); i >= 0 {
			status = all[i].Status
		}
		return status.Phase.Finished()
	})
	if status.Phase != want {
		w.Fatalf("the repair of %s ended %s, want %s: %s", name, status.Phase, want, status.Message)
	}
	return status
}

// tells waits for an event of Elbowroom's on a workload that has the reason and contains the text.
func (w *world) tells(name, reason, text string) {
	w.Helper()
	w.until("an event "+reason+" saying "+text, func() bool {
		var events corev1.EventList
		w.must(w.Client.List(w.ctx, &events, client.MatchingFields{"source": "elbowroom", "involvedObject.name": name, "reason": reason}))
		return slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return strings.Contains(e.Message, text) })
	})
}

// leftNothing demands that no pod is without its owner or still marked for a repair, and that no node is cordoned by one.
func (w *world) leftNothing() {
	w.Helper()
	var pods corev1.PodList
	var nodes corev1.NodeList
	w.must(errors.Join(w.Client.List(w.ctx, &pods), w.Client.List(w.ctx, &nodes)))
	for i := range pods.Items {
		pod := &pods.Items[i]
		marked := len(marks.On(pod)) > 0 || pod.Annotations[marks.Restore] != "" || marks.IsDetached(pod)
		if pod.DeletionTimestamp == nil && (marked || len(pod.OwnerReferences) > 0 && metav1.GetControllerOf(pod) == nil || len(pod.OwnerReferences) > 1) {
			w.Errorf("pod %s is left with owners %v, labels %v and annotations %v", pod.Name, pod.OwnerReferences, pod.Labels, pod.Annotations)
		}
	}
	for i := range nodes.Items {
		if node := &nodes.Items[i]; len(marks.On(node)) > 0 || marks.ReservedBy(node) != "" || node.Spec.Unschedulable && node.Annotations[drainedByTest] == "" {
			w.Errorf("node %s is left cordoned or marked", node.Name)
		}
	}
}

// drainedByTest tells a test's own cordon from Elbowroom's.
const drainedByTest = "test.elbowroom.dev/cordoned"

func (w *world) cordon(name string) {
	w.Helper()
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	w.update(node, func() {
		node.Spec.Unschedulable = true
		marks.Annotate(node, drainedByTest, "true")
	})
}

// wroteOnlyEvents demands that the controller changed nothing, beyond its lease and its certificate in a mode that acts.
func (w *world) wroteOnlyEvents(acts bool) {
	w.Helper()
	writes, err := w.Writes(controllerUser)
	w.must(err)
	allowed := []string{"events"}
	if acts {
		allowed = append(allowed, "leases", "secrets", "mutatingwebhookconfigurations")
	}
	for _, write := range writes {
		if !slices.Contains(allowed, write.Resource) {
			w.Errorf("the controller made the write %q", write)
		}
	}
}

// lackedNoPermission demands that RBAC refused the controller nothing, also where the test's outcome did not depend on it.
func (w *world) lackedNoPermission() {
	w.Helper()
	if w.controller == nil {
		return
	}
	for line := range strings.Lines(w.controller.Log()) {
		if strings.Contains(line, "is forbidden: User") {
			w.Errorf("the chart lacks a permission: %s", line)
			return
		}
	}
}

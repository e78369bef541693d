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

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/marks"
)

const (
	controllerUser = "elbowroom"
	// Configurations. startController adds a short settle time.
	modeAll       = "mode: all\n"
	modeAnnotated = "mode: annotated\n"
	daemonSets    = "daemonSets: {namespaces: [default]}\n"
)

// startController runs the controller, and returns once it has read the cluster.
func (w *world) startController(configuration string) {
	w.Helper()
	if !strings.Contains(configuration, "settleTime") {
		configuration += "settleTime: 1s\n"
	}
	kubeconfig, err := w.KubeconfigFor(controllerUser, "system:masters")
	w.must(err)
	w.controller, err = w.RunWithEnv("controller", filepath.Join(programs, "elbowroom-controller"), w.env,
		"--local", "--kubeconfig", kubeconfig, "--config", w.file("config.yaml", configuration))
	w.must(err)
	w.until("the controller to start", func() bool {
		if w.controller.Exited() {
			w.Fatal("the controller has exited")
		}
		return strings.Contains(w.controller.Log(), "watching the cluster")
	})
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
		marked := len(marks.On(pod)) > 0 || pod.Annotations[marks.Restore] != "" || pod.Annotations[marks.DetachedHash] != ""
		if pod.DeletionTimestamp == nil && (marked || len(pod.OwnerReferences) > 0 && metav1.GetControllerOf(pod) == nil) {
			w.Errorf("pod %s is left with owners %v, labels %v and annotations %v", pod.Name, pod.OwnerReferences, pod.Labels, pod.Annotations)
		}
	}
	for i := range nodes.Items {
		if node := &nodes.Items[i]; len(marks.On(node)) > 0 || node.Spec.Unschedulable && node.Annotations[drainedByTest] == "" {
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

// wroteOnlyEvents demands that the controller changed nothing, beyond what --local installs if it may.
func (w *world) wroteOnlyEvents(installs bool) {
	w.Helper()
	writes, err := w.Writes(controllerUser)
	w.must(err)
	allowed := []string{"events"}
	if installs {
		allowed = append(allowed, "customresourcedefinitions", "namespaces", "priorityclasses", "mutatingwebhookconfigurations")
	}
	for _, write := range writes {
		if !slices.Contains(allowed, write.Resource) {
			w.Errorf("the controller made the write %q", write)
		}
	}
}

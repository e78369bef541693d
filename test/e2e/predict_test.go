package e2e_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/yaml"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
)

// asManifest writes objects as a user would hand them to kubectl.
func (w *world) asManifest(objects ...client.Object) string {
	w.Helper()
	var documents []string
	for _, object := range objects {
		kind, err := apiutil.GVKForObject(object, w.Client.Scheme())
		w.must(err)
		object.GetObjectKind().SetGroupVersionKind(kind)
		document, err := yaml.Marshal(object)
		w.must(err)
		documents = append(documents, string(document))
	}
	return strings.Join(documents, "---\n")
}

// predictsAndApplies demands the findings above info, each as "name Reason", and the exit code that goes with them.
func (w *world) predictsAndApplies(manifest string, want ...string) []finding.Finding {
	w.Helper()
	file := w.file("manifest.yaml", manifest)
	findings := slices.DeleteFunc(w.findings("--with", file), func(f finding.Finding) bool { return f.Severity == finding.Info })
	var got []string
	for _, f := range findings {
		got = append(got, f.Subject.Name+" "+string(f.Reason))
	}
	text, _, exit := w.elbowroom("diagnose", "--with", file)
	w.Log(text)
	if !slices.Equal(got, want) || exit != min(len(want), 1) {
		w.Fatalf("predicted %q with exit code %d, want %q", got, exit, want)
	}
	w.must(w.Apply(w.ctx, manifest))
	return findings
}

// comesTrue waits until the scheduler has refused so many of the subject's pods, and diagnose says what was predicted.
func (w *world) comesTrue(predicted finding.Finding, pending int) {
	w.Helper()
	name := predicted.Subject.Name
	w.until("the Pending pods of "+name, func() bool { return len(w.pending(name)) == pending })
	if found := w.finds(name, predicted.Reason); found.Severity != predicted.Severity {
		w.Errorf("%s of %s is %s, and was predicted as %s", found.Reason, name, found.Severity, predicted.Severity)
	}
}

func TestAPredictedDeadlockComesTrueAndSoDoesItsCure(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1", "worker-2")
	web := deployment("web", 2, fixture.RequireApart(hostname))
	w.predictsAndApplies(w.asManifest(web))
	w.stands("web", hostname, 1, 1)

	// Unchanged, it must not be taken for a rollout, whatever defaults the server has filled in.
	w.predictsAndApplies(w.asManifest(web))

	base := w.file("web.yaml", w.asManifest(web))
	const overlay = "resources: [web.yaml]\nimages: [{name: app, newTag: '2'}]\n"
	w.must(os.WriteFile(filepath.Join(filepath.Dir(base), "kustomization.yaml"), []byte(overlay), 0o600))
	predicted := w.predictsAndApplies(w.kubectl("kustomize", filepath.Dir(base)), "web "+string(v1alpha1.ReasonRolloutDeadlock))
	w.comesTrue(predicted[0], 1)

	web.Spec.Template.Spec.Containers[0].Image = "app:2"
	var cure appsv1.Deployment
	w.must(yaml.Unmarshal(predicted[0].Patches[0].Patch, &cure))
	web.Spec.Strategy = cure.Spec.Strategy
	w.predictsAndApplies(w.asManifest(web))
	w.rolledOut("web")
}

func TestWhatIsPredictedNotToFitDoesNot(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1")
	w.create(deployment("api", 4, fixture.CPU("950m")))
	w.ready("api", 4)
	w.addNodes("worker-2")

	harmless := deployment("web", 2)
	w.predictsAndApplies(w.asManifest(harmless))
	w.rolledOut("web")
	harmless.Spec.Replicas, harmless.Spec.Template.Spec.Containers[0].Image = new(int32(3)), "app:2"
	w.predictsAndApplies(w.asManifest(harmless))
	w.rolledOut("web")

	predicted := w.predictsAndApplies(w.asManifest(deployment("huge", 2, fixture.CPU("5"))), "huge "+string(v1alpha1.ReasonPodTooLarge))
	w.comesTrue(predicted[0], 2)

	predicted = w.predictsAndApplies(w.asManifest(daemonSet("logs", fixture.CPU("500m"))), "logs "+string(v1alpha1.ReasonDaemonSetNoRoom))
	w.comesTrue(predicted[0], 1)
	w.stands("api", hostname, 4)

	// With a class that preempts, the same DaemonSet runs everywhere and one replica moves.
	w.predictsAndApplies(w.asManifest(daemonSet("logs", fixture.CPU("500m"), inClass("system-node-critical"))))
	w.stands("logs", hostname, 1, 1)
	w.stands("api", hostname, 3, 1)
}

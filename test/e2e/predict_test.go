package e2e_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/lists"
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

// The API server judges the model too: a snapshot must give what the dry run does.
func TestWhatIsPredictedToBeRefusedIs(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1")
	w.create(deployment("web", 1))
	w.ready("web", 1)
	w.kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=baseline")
	w.must(w.Apply(w.ctx, "{apiVersion: v1, kind: LimitRange, metadata: {name: small, namespace: "+namespace+"}, spec: {limits: [{type: Container, default: {cpu: 200m}}]}}"))
	objects, _, _ := w.elbowroom("snapshot")
	saved := w.file("snapshot.yaml", objects)

	reselected := deployment("web", 1, fixture.Label("tier", "front"))
	reselected.Spec.Selector.MatchLabels["tier"] = "front"
	for _, test := range []struct {
		deployment      *appsv1.Deployment
		asked, modelled string
	}{
		{reselected, "field is immutable", "spec.selector cannot be changed"},
		{deployment("insecure", 1, func(t *corev1.PodTemplateSpec) { t.Spec.HostPID = true }), "violates PodSecurity", "violate PodSecurity"},
		{deployment("sandboxed", 1, func(t *corev1.PodTemplateSpec) { t.Spec.RuntimeClassName = new("none") }), "RuntimeClass none", "RuntimeClass none"},
		{deployment("large", 1, fixture.CPU("500m")), "cpu limit of 200m", "above the limit of 200m"},
		{deployment("invalid", 1, func(t *corev1.PodTemplateSpec) { t.Spec.Containers[0].Name = "Main" }), "RFC 1123", ""},
	} {
		manifest := w.asManifest(test.deployment)
		file := w.file("manifest.yaml", manifest)
		if text, _, exit := w.elbowroom("diagnose", "--with", file); exit != 1 || !strings.Contains(text, test.asked) {
			t.Errorf("asked, it exits %d without %q:\n%s", exit, test.asked, text)
		}
		if text, _, _ := w.elbowroom("diagnose", "--with", file, "-f", saved); !strings.Contains(text, test.modelled) {
			t.Errorf("modelled, it lacks %q:\n%s", test.modelled, text)
		}
		if w.Apply(w.ctx, manifest) == nil {
			w.until(test.deployment.Name+"'s pods to be refused", func() bool {
				return strings.Contains(w.kubectl("-n", namespace, "get", "deployment", test.deployment.Name, "-o", "jsonpath={.status.conditions[*].reason}"), "FailedCreate")
			})
		}
	}

	// A user who may only read gets the model's answer, and no refusal of their own.
	w.kubectl("create", "clusterrole", "reader", "--verb=get,list", "--resource=*.*")
	w.kubectl("create", "clusterrolebinding", "reader", "--clusterrole=reader", "--user=reader")
	harmless := w.file("harmless.yaml", w.asManifest(deployment("harmless", 1)))
	w.until("a reader's prediction to be clean", func() bool {
		_, _, exit := w.elbowroom("diagnose", "--with", harmless, "--as", "reader")
		return exit == 0
	})
	w.predictsAndApplies(w.asManifest(deployment("harmless", 1)))
	w.ready("harmless", 1)
}

func TestTheNodesThatArePredictedToDriftDo(t *testing.T) {
	spec := lab.NodePool{InstanceTypes: []string{"m5.large"}, Zones: []string{"zone-a", "zone-b"}}
	w := withKarpenter(t, spec)
	w.create(deployment("west", 1, fixture.NodeSelector(zone, "zone-a")), deployment("east", 1, fixture.NodeSelector(zone, "zone-b")))
	w.ready("west", 1)
	w.ready("east", 1)
	asManifest := func(spec lab.NodePool) string {
		pool, err := spec.Object()
		w.must(err)
		return w.asManifest(pool)
	}
	if found := w.findings("--with", w.file("same.yaml", asManifest(spec))); len(found) > 0 {
		t.Errorf("unchanged, the pool gives %+v", found)
	}

	spec.Zones = spec.Zones[:1]
	drifting := w.podsOf("east")[0].Spec.NodeName
	if text, _, _ := w.elbowroom("diagnose", "--with", w.file("cut.yaml", asManifest(spec))); !strings.Contains(text, "1 of its 2 nodes would drift and be replaced, since the pool's requirements no longer allow them: "+drifting) {
		t.Errorf("%s is not named:\n%s", drifting, text)
	}
	w.predictsAndApplies(asManifest(spec), "east "+string(v1alpha1.ReasonUnschedulable))
	w.until("just that node to drift", func() bool {
		drifted := lists.Filter(w.nodeClaims(), func(claim karpv1.NodeClaim) bool { return claim.StatusConditions().IsTrue(karpv1.ConditionTypeDrifted) })
		return len(drifted) == 1 && drifted[0].Status.NodeName == drifting
	})
	w.kubectl("delete", "node", drifting)
	w.finds("east", v1alpha1.ReasonUnschedulable)
}

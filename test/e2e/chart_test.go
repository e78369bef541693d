package e2e_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/cert"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/apply"
	"github.com/elbowroom/elbowroom/internal/fixture"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/test/chart"
	"github.com/elbowroom/elbowroom/test/lab"
)

const webhookHost = chart.Release + "." + chart.Namespace + ".svc"

func inRelease(suffix string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: chart.Namespace, Name: chart.Release + suffix}
}

// helm installs or upgrades the release, waits for its pods, and gives their spec.
func (w *world) helm(command, configuration string) *corev1.PodSpec {
	w.Helper()
	w.createChartNamespace()
	_, err := w.Helm(w.ctx, chart.Args(command, "--wait", "--values", w.configValues(configuration+"settleTime: 1s\n"))...)
	w.must(err)
	controller := &appsv1.Deployment{ObjectMeta: inRelease("")}
	w.must(w.Client.Get(w.ctx, client.ObjectKeyFromObject(controller), controller))
	w.expect("the controller's available pods", int(controller.Status.AvailableReplicas), int(*controller.Spec.Replicas))
	return &controller.Spec.Template.Spec
}

// uninstall runs helm uninstall and its hook, whose log it gives. It calls meanwhile once the hook has started.
func (w *world) uninstall(meanwhile func(hook *lab.Process)) string {
	w.Helper()
	ended := make(chan error, 1)
	go func() {
		_, err := w.Helm(w.ctx, "uninstall", chart.Release, "--namespace", chart.Namespace)
		ended <- err
	}()
	var pods corev1.PodList
	w.until("the hook's pod to run", func() bool {
		if len(ended) > 0 {
			w.Fatalf("the uninstall ended without its hook: %v", <-ended)
		}
		w.must(w.Client.List(w.ctx, &pods, client.MatchingLabels{batchv1.JobNameLabel: chart.Release + "-uninstall"}))
		return slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return lab.PodReady(&pod) })
	})
	pod := &pods.Items[0]
	hook := w.runContainer(&pod.Spec)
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
	w.must(<-ended)
	return hook.Log()
}

// releaseIsGone demands that nothing of the chart is left but the CRD and the hook's Job.
func (w *world) releaseIsGone() {
	w.Helper()
	const kinds = "crds,clusterroles,clusterrolebindings,priorityclasses,mutatingwebhookconfigurations," +
		"deployments,services,secrets,configmaps,serviceaccounts,roles,rolebindings,poddisruptionbudgets"
	left := strings.TrimSpace(w.kubectl("get", kinds, "-A", "-l", "app.kubernetes.io/instance="+chart.Release, "-o", "name"))
	if left != "customresourcedefinition.apiextensions.k8s.io/remediations.elbowroom.dev" {
		w.Errorf("the uninstall should leave only the CRD, and left:\n%s", left)
	}
}

func (w *world) may(user, verb, group, resource string) bool {
	w.Helper()
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: user, ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: verb, Group: group, Resource: resource},
	}}
	w.create(review)
	return review.Status.Allowed
}

func TestHelmInstallsAndUninstallsInEachMode(t *testing.T) {
	w := newWorld(t, lab.Options{PodStartDelay: 200 * time.Millisecond, PodStopDelay: 200 * time.Millisecond})
	w.addNodes("worker-1", "worker-2")
	for _, mode := range []string{"observe", "annotated", "all"} {
		w.runReplica(w.helm("install", "mode: "+mode+"\n"))
		acts := mode != "observe"
		if w.webhookAnswers() != acts || w.may(controllerUser, "patch", "", "pods") != acts || w.may(controllerUser, "patch", "", "nodes") != acts {
			t.Errorf("%s: having a webhook, and the right to change pods and nodes, should all be %t", mode, acts)
		}
		if w.may(controllerUser, "get", "", "secrets") || w.may(controllerUser, "create", "", "pods") {
			t.Errorf("%s: the controller may read Secrets or create pods outside its namespace", mode)
		}
		w.lackedNoPermission()
		w.must(w.controller.Stop())
		if acts {
			w.uninstall(func(*lab.Process) {})
			w.kubectl("-n", chart.Namespace, "delete", "jobs", "--all", "--cascade=foreground")
		} else {
			_, err := w.Helm(w.ctx, "uninstall", chart.Release, "--namespace", chart.Namespace)
			w.must(err)
		}
		w.releaseIsGone()
	}
}

func TestHelmUpgradesFromObservingToRepairingAndBack(t *testing.T) {
	w := newWorld(t, lab.Options{PodStartDelay: 200 * time.Millisecond, PodStopDelay: 200 * time.Millisecond})
	w.addNodes("worker-1")
	w.create(deployment("web", 2, fixture.PreferApart(hostname)))
	w.ready("web", 2)
	w.addNodes("worker-2")
	upgrade := func(configuration string) *corev1.PodSpec {
		w.must(w.controller.Stop())
		return w.helm("upgrade", configuration)
	}
	w.runReplica(w.helm("install", "mode: observe\n"))
	w.tells("web", "ReplicasClumped", "set mode to annotated or all")
	w.runReplica(upgrade(modeAnnotated))
	w.tells("web", "ReplicasClumped", "or set mode to all")

	trusted := w.registration().Webhooks[0].ClientConfig.CABundle
	pod := upgrade(modeAll)
	if !bytes.Equal(w.registration().Webhooks[0].ClientConfig.CABundle, trusted) || !bytes.Equal(w.webhookSecret().Data[corev1.TLSCertKey], trusted) {
		t.Error("an upgrade changed the certificate, or the registration's trust in it")
	}
	w.runReplica(pod)
	w.ends("web", v1alpha1.PhaseSucceeded)

	w.runReplica(upgrade("mode: observe\n"))
	if w.may(controllerUser, "patch", "", "pods") || w.kubectl("get", "mutatingwebhookconfigurations", "-o", "name") != "" {
		t.Error("going back to observe left the webhook, or the right to change pods")
	}
	w.expect("Remediations", len(w.remediations()), 1)
	w.kubectl("create", "rolebinding", "viewer", "--clusterrole=view", "--user=viewer")
	w.until("a viewer to see Remediations", func() bool { return w.may("viewer", "list", "elbowroom.dev", "remediations") })
}

func TestUninstallUndoesAnOpenMoveAndListsCapacityInUse(t *testing.T) {
	w := newWorld(t, lab.Options{Karpenter: true})
	w.addNodes("worker-1")
	pod := w.helm("install", modeAll+"capacity: {instanceTypes: [c5.large, r5.large]}\n")
	m := &midMove{world: w, deployment: deployment("web", 2, fixture.PreferApart(hostname))}
	w.create(m.deployment)
	m.web = w.ready("web", 2)

	// Of two types that were added to a pool, one gets a node.
	team := map[string]string{"team": "batch", corev1.LabelInstanceTypeStable: "c5.large"}
	w.must(w.AddNodePool(w.ctx, lab.NodePool{Name: "batch", InstanceTypes: []string{"m5.large"}, Labels: map[string]string{"team": "batch"}}))
	w.must(apply.New(w.Client).AddTypes(w.ctx, "batch", []string{"c5.large", "r5.large"}))
	batch := deployment("batch", 1)
	batch.Spec.Template.Spec.NodeSelector = team
	w.create(batch)
	w.ready("batch", 1)
	w.cordon(w.podsOf("batch")[0].Spec.NodeName)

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

	// A finalizer keeps one of the controller's pods for as long as the process that stands for it.
	var replicas corev1.PodList
	w.must(w.Client.List(w.ctx, &replicas, client.InNamespace(chart.Namespace)))
	slow := &replicas.Items[0]
	w.update(slow, func() { slow.Finalizers = []string{"test.elbowroom.dev/stopping"} })
	log := w.uninstall(func(hook *lab.Process) {
		time.Sleep(quiet)
		if hook.Exited() || w.remediations()[0].Status.Phase.Finished() {
			t.Errorf("the repair was closed while the controller ran:\n%s", hook.Log())
		}
		w.must(w.controller.Stop())
		w.update(slow, func() { slow.Finalizers = nil })
	})

	for _, want := range []string{m.old.Name + " back to its ReplicaSet", "still in use: c5.large", "took the unused r5.large out"} {
		if !strings.Contains(log, want) {
			t.Errorf("the hook's log lacks %q:\n%s", want, log)
		}
	}
	m.isUndone()
	w.ends("web", v1alpha1.PhaseCancelled)
	w.releaseIsGone()
}

func (w *world) registration() *admissionregistrationv1.MutatingWebhookConfiguration {
	w.Helper()
	var registration admissionregistrationv1.MutatingWebhookConfiguration
	w.must(w.Client.Get(w.ctx, client.ObjectKey{Name: chart.Release}, &registration))
	return &registration
}

func (w *world) webhookSecret() *corev1.Secret {
	w.Helper()
	secret := &corev1.Secret{ObjectMeta: inRelease("-webhook")}
	w.must(w.Client.Get(w.ctx, client.ObjectKeyFromObject(secret), secret))
	return secret
}

// served gives the certificate that a replica presents, and demands that the registration trusts it.
func (w *world) served(address string) *x509.Certificate {
	w.Helper()
	roots, err := cert.NewPoolFromBytes(w.registration().Webhooks[0].ClientConfig.CABundle)
	w.must(err)
	connection, err := tls.Dial("tcp", address, &tls.Config{RootCAs: roots, ServerName: webhookHost})
	w.must(err)
	defer func() { _ = connection.Close() }()
	return connection.ConnectionState().PeerCertificates[0]
}

func TestTwoReplicasServeOneCertificateAndRotateItWithoutAGap(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1")
	pod := w.helm("install", modeAll)
	// It is dated back an hour, and so enters the last third of its life 30 seconds from now.
	chain, key, err := cert.GenerateSelfSignedCertKeyWithOptions(cert.SelfSignedCertKeyOptions{Host: webhookHost, MaxAge: 90*time.Minute + 45*time.Second})
	w.must(err)
	secret := w.webhookSecret()
	w.update(secret, func() { secret.Data = map[string][]byte{corev1.TLSCertKey: chain, corev1.TLSPrivateKeyKey: key} })
	aging, err := cert.ParseCertsPEM(chain)
	w.must(err)

	first := w.runReplica(pod)
	leader := w.controller
	second := w.runReplica(pod)
	w.until("both replicas to serve a new certificate", func() bool {
		a, b := w.served(first), w.served(second)
		return !a.Equal(aging[0]) && a.Equal(b)
	})
	if !w.webhookAnswers() {
		t.Error("the replica that does not lead does not answer")
	}

	holder := func() string {
		var lease coordinationv1.Lease
		w.must(w.Client.Get(w.ctx, client.ObjectKey{Namespace: chart.Namespace, Name: leaseName}, &lease))
		return ptr.Deref(lease.Spec.HolderIdentity, "")
	}
	before := holder()
	w.must(leader.Stop())
	w.until("the other replica to lead", func() bool { now := holder(); return now != "" && now != before })
}

// The lab has no cert-manager, so the test fills in the Secret and the registration as that would.
func TestACertificateFromCertManagerIsServed(t *testing.T) {
	w := newWorld(t, lab.Options{})
	objects, err := chart.Render(w.ctx, "--no-hooks", "--set", "webhook.certManager.enabled=true")
	w.must(err)
	pod := w.applyChart(slices.DeleteFunc(objects, func(object *unstructured.Unstructured) bool { return object.GetAPIVersion() == "cert-manager.io/v1" }))
	chain, key, err := cert.GenerateSelfSignedCertKey(webhookHost, nil, nil)
	w.must(err)
	w.create(&corev1.Secret{ObjectMeta: inRelease("-tls"), Data: map[string][]byte{corev1.TLSCertKey: chain, corev1.TLSPrivateKeyKey: key}})
	registration := w.registration()
	w.update(registration, func() {
		for i := range registration.Webhooks {
			registration.Webhooks[i].ClientConfig.CABundle = chain
		}
	})
	w.served(w.runReplica(pod))
}

func TestLocalNeedsNoChart(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1")
	w.create(deployment("web", 2, fixture.PreferApart(hostname)))
	w.ready("web", 2)
	w.addNodes("worker-2")
	var err error
	w.controller, err = w.Cluster.Run("controller", filepath.Join(programs, "elbowroom-controller"),
		"--local", "--kubeconfig", w.Kubeconfig, "--config", w.file("config.yaml", modeAll+"settleTime: 1s\n"))
	w.must(err)

	w.until("the API server to reach the webhook", w.webhookAnswers)
	w.ends("web", v1alpha1.PhaseSucceeded)
	w.stands("web", hostname, 1, 1)
	w.must(w.controller.Stop())
	if left := w.kubectl("get", "mutatingwebhookconfigurations", "-o", "name"); left != "" {
		t.Errorf("the controller left %s", left)
	}
}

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
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/cert"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/test/chart"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
)

const webhookHost = chart.Release + "." + chart.Namespace + ".svc"

func inRelease(suffix string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: chart.Namespace, Name: chart.Release + suffix}
}

// helm installs or upgrades the release, waits for its pods, and gives their spec.
func (w *world) helm(command, configuration string, flags ...string) *corev1.PodSpec {
	w.Helper()
	w.createChartNamespace()
	_, err := w.Helm(w.ctx, append(chart.Args(command, "--wait", "--values", w.configValues(configuration+"settleTime: 1s\n")), flags...)...)
	w.must(err)
	controller := &appsv1.Deployment{ObjectMeta: inRelease("")}
	w.must(w.Client.Get(w.ctx, client.ObjectKeyFromObject(controller), controller))
	w.expect("the controller's available pods", int(controller.Status.AvailableReplicas), int(*controller.Spec.Replicas))
	return &controller.Spec.Template.Spec
}

// releaseIsGone demands that nothing of the chart is left but the CRD and the hook's Job.
func (w *world) releaseIsGone() {
	w.Helper()
	const kinds = "crds,clusterroles,clusterrolebindings,priorityclasses,mutatingwebhookconfigurations," +
		"validatingadmissionpolicies,validatingadmissionpolicybindings," +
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
		w.runReplica(w.helm("install", "mode: "+mode+"\n", "--set", metricsReader))
		w.servesMetricsOnlyToItsReader()
		acts := mode != "observe"
		if w.webhookAnswers() != acts || w.may(controllerUser, "patch", "", "pods") != acts || w.may(controllerUser, "patch", "", "nodes") != acts {
			t.Errorf("%s: having a webhook, and the right to change pods and nodes, should all be %t", mode, acts)
		}
		if w.may(controllerUser, "get", "", "secrets") || w.may(controllerUser, "create", "", "pods") != acts {
			t.Errorf("%s: the controller may read Secrets, or its right to rehearse is not %t", mode, acts)
		}
		w.lackedNoPermission()
		w.must(w.controller.Stop())
		if acts {
			w.helmWithHook(func(*lab.Process) {}, "uninstall", chart.Release)
			w.kubectl("-n", chart.Namespace, "delete", "jobs", "--all", "--cascade=foreground")
		} else {
			w.wroteOnlyEvents(false)
			_, err := w.Helm(w.ctx, "uninstall", chart.Release, "--namespace", chart.Namespace)
			w.must(err)
			writes, err := w.Writes("admin")
			w.must(err)
			if i := slices.IndexFunc(writes, func(write lab.Write) bool { return strings.HasSuffix(write.Name, "-observe") }); i >= 0 {
				t.Errorf("a release that only ever observed had a hook: %s", writes[i])
			}
		}
		w.releaseIsGone()
	}

	// Helm leaves the hook's account when it is interrupted, and its older versions do after a failure.
	w.helm("install", modeAll)
	helm, _ := w.startHelm("uninstall", chart.Release)
	helm.Kill()
	hookMayDelete := func() bool { return w.may(controllerUser+"-uninstall", "delete", "", "pods") }
	w.until("the hook to have its rights", hookMayDelete)
	_, err := w.Helm(w.ctx, "uninstall", chart.Release, "--namespace", chart.Namespace, "--no-hooks")
	w.must(err)
	w.within(time.Minute, "the hook's account to lose its rights", func() bool { return !hookMayDelete() })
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

	costs := func() string {
		return w.kubectl("get", "pods", "-o", `jsonpath={.items[*].metadata.annotations.elbowroom\.dev/deletion-cost}`)
	}
	w.until("deletion costs", func() bool { return costs() != "" })
	w.must(w.controller.Stop())
	w.helmWithHook(func(*lab.Process) {}, "rollback", chart.Release, "1", "--wait")
	if w.onlyObserves(); costs() != "" {
		t.Errorf("a rollback to observe left the deletion costs %s", costs())
	}
	w.expect("Remediations", len(w.remediations()), 1)
	w.kubectl("create", "rolebinding", "viewer", "--clusterrole=view", "--user=viewer")
	w.until("a viewer to see Remediations", func() bool { return w.may("viewer", "list", "elbowroom.dev", "remediations") })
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
	w.guardsClass(policy.PreemptingDaemonSetClass)
	w.ends("web", v1alpha1.PhaseSucceeded)
	w.stands("web", hostname, 1, 1)
	w.must(w.controller.Stop())
	if left := w.kubectl("get", "mutatingwebhookconfigurations", "-o", "name"); left != "" {
		t.Errorf("the controller left %s", left)
	}
}

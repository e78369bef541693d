package e2e_test

import (
	"crypto/tls"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/test/lab"
)

func podInClass(class string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "plain-"}, Spec: deployment("plain", 1, inClass(class)).Spec.Template.Spec}
}

// refusedClass reports whether an error is a guard's refusal of a PriorityClass.
func refusedClass(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "-priority' with binding")
}

// guardsClass waits until the API server has taken up the guard of a class.
func (w *world) guardsClass(class string) {
	w.Helper()
	w.until("a plain pod to be refused the class "+class, func() bool { return refusedClass(w.Client.Create(w.ctx, podInClass(class), client.DryRunAll)) })
}

func TestOnlyThePodsThatElbowroomGrantsAClassMayHaveIt(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1")
	older := daemonSet("older", inClass(policy.DaemonSetClass))
	w.create(older, priorityClass("apps", 1000))
	w.runReplica(w.helm("install", modeAll+"daemonSets: {namespaces: [default], preempt: true}\n"))
	for _, class := range []string{policy.DaemonSetClass, policy.PreemptingDaemonSetClass, "elbowroom-controller"} {
		w.guardsClass(class)
	}

	logs := daemonSet("logs")
	w.create(logs, deployment("app", 1, inClass("apps")), deployment("greedy", 1, inClass(policy.PreemptingDaemonSetClass)))
	w.ready("app", 1)
	w.ready("logs", 1)
	w.until("the pod of a Deployment that names the class to be refused", func() bool {
		return strings.Contains(w.kubectl("get", "events", "--field-selector", "reason=FailedCreate"), "only Elbowroom gives out this PriorityClass")
	})
	owned := func() *corev1.Pod {
		pod := podInClass(policy.DaemonSetClass)
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(logs, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))}
		return pod
	}
	setTemplate := func(name, patch string) error {
		_, err := w.Clientset.AppsV1().DaemonSets(namespace).Patch(w.ctx, name, "application/merge-patch+json", []byte(`{"spec": {"template": `+patch+`}}`), metav1.PatchOptions{})
		return err
	}
	for what, err := range map[string]error{
		"a pod that says it is a DaemonSet's": w.Client.Create(w.ctx, owned()),
		"a new DaemonSet that names it":       w.Client.Create(w.ctx, daemonSet("named", inClass(policy.PreemptingDaemonSetClass))),
		"a DaemonSet that comes to name it":   setTemplate("logs", `{"spec": {"priorityClassName": "`+policy.DaemonSetClass+`"}}`),
		"a new template that still names it":  setTemplate("older", `{"metadata": {"labels": {"version": "2"}}}`),
	} {
		if !refusedClass(err) {
			t.Errorf("%s: got %v", what, err)
		}
	}
	w.must(w.Client.Create(w.ctx, owned(), client.DryRunAll))
	w.kubectl("label", "daemonset/older", "team=platform")
	w.must(setTemplate("older", `{"spec": {"priorityClassName": "apps"}}`))

	// The process goes on under the old settings, as a replica does until the rollout has replaced it.
	w.helm("upgrade", modeAll)
	before := w.podsOf("logs")[0]
	w.must(w.Client.Delete(w.ctx, &before))
	w.until("a new pod of the DaemonSet", func() bool { pods := w.podsOf("logs"); return len(pods) == 1 && pods[0].UID != before.UID })
	if class := w.podsOf("logs")[0].Spec.PriorityClassName; class != policy.PreemptingDaemonSetClass {
		t.Errorf("the old replica has granted the class %q", class)
	}
	w.expect("refusals of its pods", strings.Count(w.kubectl("get", "events", "--field-selector", "reason=FailedCreate,involvedObject.name=logs"), "FailedCreate"), 0)
}

// metricsReader is the value that lets the ServiceAccount default/prometheus read the metrics.
const metricsReader = "monitoring.readers[0].namespace=default,monitoring.readers[0].name=prometheus"

func (w *world) metricsAddress() string {
	w.Helper()
	address := regexp.MustCompile(`"metrics": ?"(127\.0\.0\.1:\d+)"`).FindStringSubmatch(w.controller.Log())
	if address == nil {
		w.Fatal("the controller has not logged a metrics address on loopback")
	}
	return address[1]
}

// tokenOf gives the token that a pod of a ServiceAccount in the default namespace would have.
func (w *world) tokenOf(account string) string {
	w.Helper()
	w.must(client.IgnoreAlreadyExists(w.Client.Create(w.ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: account}})))
	return strings.TrimSpace(w.kubectl("create", "token", account))
}

// servesMetricsOnlyToItsReader is for a release with the value metricsReader.
func (w *world) servesMetricsOnlyToItsReader() {
	w.Helper()
	scraper := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}} //nolint:gosec // as the ServiceMonitor has it
	defer scraper.CloseIdleConnections()
	w.until("the metrics server to have made its certificate", func() bool { return strings.Contains(w.controller.Log(), "Serving metrics server") })
	for _, test := range []struct {
		who, scheme, token string
		want               int
	}{
		{"plain HTTP", "http", "", http.StatusBadRequest},
		{"no token", "https", "", http.StatusUnauthorized},
		{"a plain pod", "https", w.tokenOf("default"), http.StatusForbidden},
		{"the reader", "https", w.tokenOf("prometheus"), http.StatusOK},
	} {
		request, err := http.NewRequestWithContext(w.ctx, http.MethodGet, test.scheme+"://"+w.metricsAddress()+"/metrics", http.NoBody)
		w.must(err)
		if test.token != "" {
			request.Header.Set("Authorization", "Bearer "+test.token)
		}
		response, err := scraper.Do(request)
		if err != nil {
			w.Errorf("%s: %v", test.who, err)
			continue
		}
		// The server may hang up on one whom it refuses.
		page, _ := io.ReadAll(response.Body)
		w.must(response.Body.Close())
		if served := strings.Contains(string(page), "elbowroom_build_info"); response.StatusCode != test.want || served != (test.want == http.StatusOK) {
			w.Errorf("%s: got %s, with metrics: %t; want %d", test.who, response.Status, served, test.want)
		}
	}
}

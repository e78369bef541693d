package admission

import (
	"encoding/json"
	"errors"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/test/fixture"
)

// handlerAndPods gives a webhook on a cache of fixed content, and a new pod of each kind that it changes.
func handlerAndPods(f *testing.F) (*Handler, []*corev1.Pod) {
	c := fixture.New()
	c.Node(fixture.Node{Name: "a"})
	c.Node(fixture.Node{Name: "b", Zone: "zone-b", Type: "c5.large"})
	web := c.Deployment("web", fixture.HardSpread(topology.Node)).On(fixture.Pending, fixture.Pending)
	web.Annotate(v1alpha1.AnnotationSpread, "node, zone, instance-type")
	logs := c.DaemonSet("logs").PendingOn("a")
	configuration := config.Default()
	configuration.DaemonSets.Namespaces = []string{"*"}

	class := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: policy.DaemonSetClass}, Value: 10, PreemptionPolicy: new(corev1.PreemptNever)}
	h := newHandler(f, configuration, c.Raw.Deployments[0], class)
	if err := h.observe(diagnose.New(c.Snapshot(), h.Policy)); err != nil {
		f.Fatal(err)
	}
	return h, []*corev1.Pod{web.Pods[0], logs.Pods[0]}
}

func creation(pod []byte) admission.Request {
	return admission.Request{AdmissionRequest: admissionv1.AdmissionRequest{
		Operation: admissionv1.Create, Namespace: "default", Object: runtime.RawExtension{Raw: pod},
		UserInfo: authenticationv1.UserInfo{Username: "system:kube-controller-manager"},
	}}
}

// FuzzHandle goes past the recovery from panics. With no repair open, a patch must apply and leave the pod every node that it had.
func FuzzHandle(f *testing.F) {
	h, pods := handlerAndPods(f)
	for _, pod := range pods {
		raw, _ := json.Marshal(pod)
		if response := h.Handle(f.Context(), creation(raw)); len(response.Patches) == 0 {
			f.Fatalf("the seed %s is not changed, and so reaches little", pod.Name)
		}
		f.Add(raw)
	}
	f.Fuzz(func(t *testing.T, written []byte) {
		var before, after corev1.Pod
		if json.Unmarshal(written, &before) != nil {
			if response := h.Handle(t.Context(), creation(written)); !response.Allowed || len(response.Patches) > 0 {
				t.Errorf("what is no pod gets %+v", response)
			}
			return
		}
		// The API server sends its own encoding.
		raw, _ := json.Marshal(&before)
		response, err := h.handle(t.Context(), creation(raw))
		if err != nil || len(response.Patches) == 0 {
			return
		}
		operations, _ := json.Marshal(response.Patches)
		patch, _ := jsonpatch.DecodePatch(operations)
		patched, err := patch.Apply(raw)
		if err = errors.Join(err, json.Unmarshal(patched, &after)); err != nil {
			t.Fatalf("the patch %s does not apply: %v", operations, err)
		}
		same := equality.Semantic.DeepEqual
		if !same(snapshot.RequiredNodeTerms(&before.Spec), snapshot.RequiredNodeTerms(&after.Spec)) ||
			!same(snapshot.RequiredAntiAffinity(&before.Spec), snapshot.RequiredAntiAffinity(&after.Spec)) ||
			!same(before.Spec.Containers, after.Spec.Containers) || !same(before.Spec.SchedulingGates, after.Spec.SchedulingGates) {
			t.Errorf("the patch %s binds an ordinary pod", operations)
		}
	})
}

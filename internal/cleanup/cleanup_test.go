package cleanup_test

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/cleanup"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/test/fixture"
)

// abandoned gives what a controller leaves when it dies during a repair.
func abandoned(t *testing.T) client.Client {
	t.Helper()
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		t.Fatal(err)
	}
	// Karpenter registers its types only with client-go's scheme.
	kinds, _, err := clientgoscheme.Scheme.ObjectKinds(&karpv1.NodePool{})
	if err != nil {
		t.Fatal(err)
	}
	scheme.AddKnownTypes(kinds[0].GroupVersion(), &karpv1.NodePool{}, &karpv1.NodePoolList{})

	remediation := &v1alpha1.Remediation{ObjectMeta: fixture.Meta("Remediation", "default", "web")}
	remediation.Status.Phase = v1alpha1.PhaseRunning
	c, id := fixture.New(), marks.IDOf(remediation.UID)
	node, held, pinned := c.Node(fixture.Node{Name: "a", Taints: []corev1.Taint{id.Taint()}}), c.Pod("held", "a"), c.Pod("pinned", "a")
	marks.Hold(node, id, marks.NodeHolds())
	marks.HoldPod(held, id, marks.Lease{})
	marks.Lease{}.Pin(pinned, marks.DoNotDisrupt)
	placeholder := c.Pod("place", "a", fixture.Label(marks.PlaceholderFor, string(id)))
	placeholder.Spec.PriorityClassName = marks.PlaceholderClass
	return fake.NewClientBuilder().WithScheme(scheme).WithStatusSubresource(remediation).WithObjects(remediation, node, held, pinned, placeholder).Build()
}

type contents struct {
	Nodes        corev1.NodeList
	Pods         corev1.PodList
	Remediations v1alpha1.RemediationList
}

func read(t *testing.T, api client.Client) (c contents) {
	t.Helper()
	if err := errors.Join(api.List(t.Context(), &c.Nodes), api.List(t.Context(), &c.Pods), api.List(t.Context(), &c.Remediations)); err != nil {
		t.Fatal(err)
	}
	return c
}

func run(t *testing.T, api client.Client, options cleanup.Options, want ...string) {
	t.Helper()
	var got []string
	if err := cleanup.Run(t.Context(), api, options, func(line string) { got = append(got, line) }); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestADryRunSaysWhatItWouldDoAndChangesNothing(t *testing.T) {
	api := abandoned(t)
	before := read(t, api)
	run(t, api, cleanup.Options{DryRun: true},
		"would close Remediation default/web", "would remove the taint that reserves node a", "would lift the hold on pod default/held",
		"would delete the placeholder default/place", "would remove the deletion costs and pins of 1 pod")
	if diff := cmp.Diff(before, read(t, api)); diff != "" {
		t.Error(diff)
	}
}

func TestARunLiftsEveryMarkAndLeavesNothingForTheNext(t *testing.T) {
	api := abandoned(t)
	run(t, api, cleanup.Options{},
		"closed Remediation default/web", "removed the taint that reserves node a", "lifted the hold on pod default/held",
		"deleted the placeholder default/place", "removed the deletion costs and pins of 1 pod")
	after := read(t, api)
	if node := &after.Nodes.Items[0]; len(marks.On(node))+len(node.Annotations)+len(node.Spec.Taints) > 0 {
		t.Errorf("the node keeps %v, %v and %v", node.Labels, node.Annotations, node.Spec.Taints)
	}
	for _, pod := range after.Pods.Items {
		if len(marks.On(&pod))+len(pod.Annotations) > 0 {
			t.Errorf("%s keeps %v and %v", pod.Name, pod.Labels, pod.Annotations)
		}
	}
	if phase := after.Remediations.Items[0].Status.Phase; phase != v1alpha1.PhaseCancelled || len(after.Pods.Items) != 2 {
		t.Errorf("the Remediation is %s, and %d pods are left", phase, len(after.Pods.Items))
	}
	run(t, api, cleanup.Options{})
}

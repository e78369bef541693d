package remediation

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/elbowroom/elbowroom/internal/snapshot"
)

func TestAPodIsReadyBeforeItServesOnlyBehindAnAWSLoadBalancerWithNoGate(t *testing.T) {
	for name, test := range map[string]struct {
		namespace, provider string
		gate                corev1.PodConditionType
		want                bool
	}{
		"no gate":                {"shop", "aws:///a/i-1", "", true},
		"another gate":           {"shop", "aws:///a/i-1", "example.com/warm", true},
		"the balancer's gate":    {"shop", "aws:///a/i-1", "target-health.elbv2.k8s.aws/web", false},
		"no balancer":            {"batch", "aws:///a/i-1", "", false},
		"a node of another kind": {"shop", "azure:///a", "", false},
	} {
		server := fake.NewClientBuilder().WithInterceptorFuncs(interceptor.Funcs{
			List: func(_ context.Context, _ client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
				kind := list.GetObjectKind().GroupVersionKind()
				if kind.Group != "eks.amazonaws.com" {
					return &meta.NoKindMatchError{GroupKind: kind.GroupKind()}
				}
				if new(client.ListOptions).ApplyOptions(options).Namespace == "shop" {
					return meta.SetList(list, []runtime.Object{&metav1.PartialObjectMetadata{}})
				}
				return nil
			},
		}).Build()
		pod := &snapshot.Pod{
			Pod:  &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: test.namespace}, Spec: corev1.PodSpec{ReadinessGates: []corev1.PodReadinessGate{{ConditionType: test.gate}}}},
			Node: &snapshot.Node{Node: &corev1.Node{Spec: corev1.NodeSpec{ProviderID: test.provider}}},
		}
		if got, err := readyBeforeServing(t.Context(), server, pod); got != test.want || err != nil {
			t.Errorf("%s: got %t, %v", name, got, err)
		}
	}
}

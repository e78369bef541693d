package install

import (
	"context"
	_ "embed"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/yaml"
)

//go:embed daemonset-priority.yaml
var priorityGuard []byte

// PriorityGuard is the admission policy that keeps the DaemonSets' PriorityClasses to the pods that the webhook grants them.
func PriorityGuard() (admissionregistrationv1.ValidatingAdmissionPolicySpec, error) {
	var spec admissionregistrationv1.ValidatingAdmissionPolicySpec
	err := yaml.UnmarshalStrict(priorityGuard, &spec)
	return spec, err
}

// installPriorityGuard is for a local run. The guard stays afterwards, as the classes do.
func installPriorityGuard(ctx context.Context, c client.Client) error {
	name := metav1.ObjectMeta{Name: LocalWebhookName + "-daemonset-priority"}
	policy := &admissionregistrationv1.ValidatingAdmissionPolicy{ObjectMeta: name}
	if _, err := controllerutil.CreateOrUpdate(ctx, c, policy, func() (err error) {
		policy.Spec, err = PriorityGuard()
		return err
	}); err != nil {
		return err
	}
	return client.IgnoreAlreadyExists(c.Create(ctx, &admissionregistrationv1.ValidatingAdmissionPolicyBinding{
		ObjectMeta: name,
		Spec: admissionregistrationv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName: policy.Name, ValidationActions: []admissionregistrationv1.ValidationAction{admissionregistrationv1.Deny},
		},
	}))
}

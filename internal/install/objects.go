// Package install holds the objects that the controller needs in a cluster. It installs them for a controller
// that runs outside it, keeps the webhook's certificate for one that runs inside, and prepares an uninstall.
package install

import (
	_ "embed"
	"encoding/json"
	"maps"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// The webhooks, as the chart registers them too.
const (
	PodWebhookName      = "pods.elbowroom.dev"
	PodPath             = "/mutate-pods"
	AnnotationPath      = "/check-annotations"
	EvictionWebhookName = "evictions.elbowroom.dev"
	// EvictionPath is followed by a secret, which the controller writes into the registration.
	EvictionPath = "/hold-evictions/"
	// evictionTimeout is longer than the others', since an eviction that passes unseen may cost a replica.
	evictionTimeout = 5
	// webhookTimeout, in seconds, is the most that a hung controller delays a pod.
	webhookTimeout = 2
)

// controllerManager creates pods itself where its controllers have no service accounts of their own.
const controllerManager = "system:kube-controller-manager"

// creators are the users that create each kind of owner's pods. The webhook is called for no others.
var creators = map[string]string{
	snapshot.KindReplicaSet:  "system:serviceaccount:kube-system:replicaset-controller",
	snapshot.KindStatefulSet: "system:serviceaccount:kube-system:statefulset-controller",
	snapshot.KindDaemonSet:   "system:serviceaccount:kube-system:daemon-set-controller",
}

// CreatedBy reports whether a user is the controller that an owner reference names. Anyone can write such a reference.
func CreatedBy(owner *metav1.OwnerReference, user string) bool {
	creator, known := creators[owner.Kind]
	return known && owner.APIVersion == "apps/v1" && (user == creator || user == controllerManager)
}

// orRehearsal also has the webhook called for the controller's dry runs, whose answer shows that it is reached.
const orRehearsal = ` || request.?dryRun.orValue(false) && "elbowroom.dev/rehearsed" in object.metadata.?annotations.orValue({})`

//go:embed elbowroom.dev_remediations.yaml
var remediationsCRD []byte

// CRD defines the Remediation resource.
func CRD() (*apiextensionsv1.CustomResourceDefinition, error) {
	var crd apiextensionsv1.CustomResourceDefinition
	return &crd, yaml.Unmarshal(remediationsCRD, &crd)
}

// PriorityClasses are those that pods get from Elbowroom.
func PriorityClasses() []*schedulingv1.PriorityClass {
	class := func(name string, value int32, preemption corev1.PreemptionPolicy, description string) *schedulingv1.PriorityClass {
		return &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Value: value, PreemptionPolicy: &preemption, Description: description}
	}
	return []*schedulingv1.PriorityClass{
		class(policy.DaemonSetClass, policy.DaemonSetPriority, corev1.PreemptNever, "Keeps DaemonSet pods from being preempted. Granted by Elbowroom."),
		class(policy.PreemptingDaemonSetClass, policy.DaemonSetPriority, corev1.PreemptLowerPriority, "Lets DaemonSet pods preempt. Granted by Elbowroom."),
		class(marks.PlaceholderClass, marks.PlaceholderPriority, corev1.PreemptNever, "For Elbowroom's placeholders, which any pod may preempt."),
	}
}

// PodWebhook has the API server call the webhook for the pods of the built-in controllers, and go on if it does not answer.
func PodWebhook(target admissionregistrationv1.WebhookClientConfig) admissionregistrationv1.MutatingWebhook {
	users, _ := json.Marshal(append([]string{controllerManager}, slices.Sorted(maps.Values(creators))...)) // strings always encode
	return admissionregistrationv1.MutatingWebhook{
		Name:         PodWebhookName,
		ClientConfig: target,
		Rules: []admissionregistrationv1.RuleWithOperations{{
			Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Create},
			Rule:       admissionregistrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
		}},
		MatchConditions:         []admissionregistrationv1.MatchCondition{{Name: "built-in-controllers", Expression: "request.userInfo.username in " + string(users) + orRehearsal}},
		FailurePolicy:           new(admissionregistrationv1.Ignore),
		SideEffects:             new(admissionregistrationv1.SideEffectClassNone),
		TimeoutSeconds:          new(int32(webhookTimeout)),
		AdmissionReviewVersions: []string{"v1"},
	}
}

// AnnotationWebhook has the API server ask for warnings about objects that carry one of Elbowroom's annotations, or a near miss of one. It changes none of them.
func AnnotationWebhook(target admissionregistrationv1.WebhookClientConfig) admissionregistrationv1.MutatingWebhook {
	webhook := PodWebhook(target)
	operations := []admissionregistrationv1.OperationType{admissionregistrationv1.Create, admissionregistrationv1.Update}
	rule := func(group string, resources ...string) admissionregistrationv1.RuleWithOperations {
		return admissionregistrationv1.RuleWithOperations{
			Operations: operations, Rule: admissionregistrationv1.Rule{APIGroups: []string{group}, APIVersions: []string{"v1"}, Resources: resources},
		}
	}
	webhook.Name = "annotations.elbowroom.dev"
	// It adds a newly annotated workload to the pod webhook's scope.
	webhook.SideEffects = new(admissionregistrationv1.SideEffectClassNoneOnDryRun)
	webhook.Rules = []admissionregistrationv1.RuleWithOperations{rule("apps", "deployments", "statefulsets", "daemonsets"), rule("", "namespaces")}
	webhook.MatchConditions = []admissionregistrationv1.MatchCondition{{
		Name: "annotated",
		Expression: `[object.?metadata, object.?spec.?template.?metadata].exists(m, [m.?annotations, m.?labels].exists(keys, ` +
			`keys.orValue({}).exists(k, k.matches("` + policy.KeyPattern + `"))))`,
	}}
	return webhook
}

// EvictionWebhook has the API server ask before others' evictions. The target gets its path from the controller.
func EvictionWebhook(target admissionregistrationv1.WebhookClientConfig) admissionregistrationv1.MutatingWebhook {
	webhook := PodWebhook(target)
	webhook.Name, webhook.Rules[0].Resources, webhook.TimeoutSeconds = EvictionWebhookName, []string{"pods/eviction"}, new(int32(evictionTimeout))
	// It stamps the pod.
	webhook.SideEffects = new(admissionregistrationv1.SideEffectClassNoneOnDryRun)
	webhook.MatchConditions = []admissionregistrationv1.MatchCondition{{Name: "not-its-own", Expression: `!("` + marks.OwnEviction + `" in object.metadata.?annotations.orValue({}))`}}
	return webhook
}

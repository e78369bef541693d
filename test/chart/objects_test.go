package chart_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/elbowroom/elbowroom/internal/install"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/test/chart"
)

const (
	crdKind     = "CustomResourceDefinition"
	crdName     = "remediations.elbowroom.dev"
	webhookKind = "MutatingWebhookConfiguration"
	hookName    = chart.Release + "-uninstall"
)

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestTheChartInstallsWhatALocalRunDoes(t *testing.T) {
	objects := render(t, "")
	crd, err := install.CRD()
	must(t, err)
	equal(t, "the CRD; copy internal/install/*.yaml to charts/elbowroom/crd",
		get[apiextensionsv1.CustomResourceDefinition](t, objects, crdKind, crdName).Spec, crd.Spec)

	for _, want := range install.PriorityClasses() {
		got := get[schedulingv1.PriorityClass](t, objects, "PriorityClass", want.Name)
		got.TypeMeta, got.Labels = metav1.TypeMeta{}, nil
		equal(t, want.Name, got, want)
	}

	guard, err := install.PriorityGuard()
	must(t, err)
	equal(t, "the classes' guard; copy charts/elbowroom/policies/*.yaml to internal/install",
		get[admissionregistrationv1.ValidatingAdmissionPolicy](t, objects, "ValidatingAdmissionPolicy", chart.Release+"-daemonset-priority").Spec, guard)

	at := func(path string) admissionregistrationv1.WebhookClientConfig {
		return admissionregistrationv1.WebhookClientConfig{Service: &admissionregistrationv1.ServiceReference{
			Namespace: chart.Namespace, Name: chart.Release, Port: new(int32(443)), Path: &path,
		}}
	}
	pathless := at("")
	pathless.Service.Path = nil
	equal(t, "the webhooks", get[admissionregistrationv1.MutatingWebhookConfiguration](t, objects, webhookKind, chart.Release).Webhooks,
		[]admissionregistrationv1.MutatingWebhook{install.PodWebhook(at(install.PodPath)), install.AnnotationWebhook(at(install.AnnotationPath)), install.EvictionWebhook(pathless)})
}

func TestTheCRDHasItsSwitches(t *testing.T) {
	const policy = "helm.sh/resource-policy"
	equal(t, "by default", render(t, "").Find(crdKind, crdName).GetAnnotations()[policy], "keep")
	equal(t, "not kept", render(t, "crds: {keep: false}").Find(crdKind, crdName).GetAnnotations()[policy], "")
	equal(t, "not installed", render(t, "crds: {install: false}").Find(crdKind, crdName), nil)
}

func TestObserveRunsOneReplicaWithNoWebhookOrHook(t *testing.T) {
	objects := render(t, "{config: {mode: observe}, webhook: {certManager: {enabled: true}}}")
	equal(t, "replicas", *get[appsv1.Deployment](t, objects, "Deployment", chart.Release).Spec.Replicas, 1)
	for _, object := range objects {
		if slices.Contains([]string{webhookKind, "Secret", "Certificate", "Job", "PodDisruptionBudget", "Role"}, object.GetKind()) {
			t.Errorf("observe has the %s %s", object.GetKind(), object.GetName())
		}
	}
}

func TestTheHookEndsBeforeItsJobAndThatBeforeHelmGivesUp(t *testing.T) {
	const helmWaits, podStops = 5 * time.Minute, corev1.DefaultTerminationGracePeriodSeconds * time.Second
	deadline := time.Duration(*get[batchv1.Job](t, render(t, ""), "Job", hookName).Spec.ActiveDeadlineSeconds) * time.Second
	if deadline <= install.UninstallTime || deadline+podStops >= helmWaits {
		t.Errorf("the program may take %s, its Job %s, and Helm waits for %s", install.UninstallTime, deadline, helmWaits)
	}
}

// The lab runs no container and no kube-proxy, so nothing there would notice a wrong port or selector.
func TestTheServiceAndTheBudgetLeadToTheControllerAlone(t *testing.T) {
	objects := render(t, "{webhook: {port: 10250}, podLabels: {app.kubernetes.io/name: other}}")
	deployment := get[appsv1.Deployment](t, objects, "Deployment", chart.Release)
	service := get[corev1.Service](t, objects, "Service", chart.Release)
	hook := get[batchv1.Job](t, objects, "Job", hookName)
	equal(t, "replicas", *deployment.Spec.Replicas, 2)
	for what, selector := range map[string]labels.Set{
		"Deployment": deployment.Spec.Selector.MatchLabels,
		"Service":    service.Spec.Selector,
		"budget":     get[policyv1.PodDisruptionBudget](t, objects, "PodDisruptionBudget", chart.Release).Spec.Selector.MatchLabels,
	} {
		equal(t, what+" selects the controller", selector.AsSelector().Matches(labels.Set(deployment.Spec.Template.Labels)), true)
		equal(t, what+" selects the hook", selector.AsSelector().Matches(labels.Set(hook.Spec.Template.Labels)), false)
	}

	container := deployment.Spec.Template.Spec.Containers[0]
	flags := map[string]string{}
	for _, port := range container.Ports {
		flags[port.Name] = fmt.Sprintf("-bind-address=:%d", port.ContainerPort)
	}
	for flag, port := range map[string]string{
		"--metrics": service.Spec.Ports[0].TargetPort.StrVal, "--webhook": service.Spec.Ports[1].TargetPort.StrVal,
		"--health-probe": container.ReadinessProbe.HTTPGet.Port.StrVal,
	} {
		equal(t, flag+flags[port]+" is an argument", slices.Contains(container.Args, flag+flags[port]), true)
	}
}

func TestValuesReachBothPods(t *testing.T) {
	digest := "sha256:" + strings.Repeat("0", 64)
	objects := render(t, `
image: {tag: unused, digest: "`+digest+`"}
imagePullSecrets: [{name: pull}]
priorityClassName: platform
tolerations: [{key: system, operator: Exists}]
nodeSelector: {pool: system}
podLabels: {team: platform}
serviceAccount: {annotations: {role: elbowroom}}
slack: {secretName: slack, secretKey: hook}
extraEnv: [{name: HTTPS_PROXY, value: proxy}]
extraArgs: [--zap-log-level=debug]
`)
	controller := get[appsv1.Deployment](t, objects, "Deployment", chart.Release).Spec.Template
	for _, pod := range []corev1.PodTemplateSpec{controller, get[batchv1.Job](t, objects, "Job", hookName).Spec.Template} {
		equal(t, "image", pod.Spec.Containers[0].Image, chart.Repository+"@"+digest)
		equal(t, "pull secrets", pod.Spec.ImagePullSecrets, []corev1.LocalObjectReference{{Name: "pull"}})
		equal(t, "priority", pod.Spec.PriorityClassName, "platform")
		equal(t, "tolerations", pod.Spec.Tolerations, []corev1.Toleration{{Key: "system", Operator: corev1.TolerationOpExists}})
		equal(t, "node selector", pod.Spec.NodeSelector, map[string]string{corev1.LabelOSStable: "linux", "pool": "system"})
		equal(t, "label", pod.Labels["team"], "platform")
		equal(t, "read-only root", *pod.Spec.Containers[0].SecurityContext.ReadOnlyRootFilesystem, true)
	}
	equal(t, "its own class", objects.Find("PriorityClass", "elbowroom-controller"), nil)
	equal(t, "account", objects.Find("ServiceAccount", chart.Release).GetAnnotations()["role"], "elbowroom")
	container := controller.Spec.Containers[0]
	equal(t, "last argument", container.Args[len(container.Args)-1], "--zap-log-level=debug")
	slack := &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: "slack"}, Key: "hook"}
	equal(t, "environment", container.Env, []corev1.EnvVar{
		{Name: "ELBOWROOM_MEMORY_LIMIT", ValueFrom: &corev1.EnvVarSource{ResourceFieldRef: &corev1.ResourceFieldSelector{Resource: "limits.memory", Divisor: resource.MustParse("1")}}},
		{Name: "ELBOWROOM_SLACK_URL", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: slack}}, {Name: "HTTPS_PROXY", Value: "proxy"},
	})
}

func TestANewConfigurationRestartsThePods(t *testing.T) {
	annotations := func(values string) map[string]string {
		return get[appsv1.Deployment](t, render(t, values), "Deployment", chart.Release).Spec.Template.Annotations
	}
	equal(t, "the pods stay the same", cmp.Equal(annotations(""), annotations("config: {paused: true}")), false)
}

func TestCertManagersObjectsNameEachOther(t *testing.T) {
	field := func(object *unstructured.Unstructured, path ...string) string {
		text, _, _ := unstructured.NestedString(object.Object, path...)
		return text
	}
	objects := render(t, "webhook: {certManager: {enabled: true}}")
	serving := objects.Find("Certificate", chart.Release+"-tls")
	equal(t, "injected from", objects.Find(webhookKind, chart.Release).GetAnnotations()["cert-manager.io/inject-ca-from"], chart.Namespace+"/"+serving.GetName())
	equal(t, "mounted", get[appsv1.Deployment](t, objects, "Deployment", chart.Release).Spec.Template.Spec.Volumes[1].Secret.SecretName, field(serving, "spec", "secretName"))
	authority := objects.Find("Certificate", chart.Release+"-ca")
	equal(t, "signed by", field(objects.Find("Issuer", field(serving, "spec", "issuerRef", "name")), "spec", "ca", "secretName"), field(authority, "spec", "secretName"))
	equal(t, "the authority has an issuer", objects.Find("Issuer", field(authority, "spec", "issuerRef", "name")) != nil, true)

	objects = render(t, "webhook: {certManager: {enabled: true, issuerRef: {kind: ClusterIssuer, name: company}}}")
	equal(t, "the given issuer", field(objects.Find("Certificate", chart.Release+"-tls"), "spec", "issuerRef", "name"), "company")
	equal(t, "an authority of its own", objects.Find("Certificate", chart.Release+"-ca"), nil)
}

func TestTheWebhookIsReachedOnManagedClusters(t *testing.T) {
	objects := render(t, "{hostNetwork: true, ports: {metrics: 18080, health: 18081}}")
	equal(t, "AKS's enforcer is off", objects.Find("MutatingWebhookConfiguration", chart.Release).GetAnnotations()["admissions.enforcer/disabled"], "true")
	pod := get[appsv1.Deployment](t, objects, "Deployment", chart.Release).Spec.Template.Spec
	equal(t, "the network", []bool{pod.HostNetwork, pod.DNSPolicy == corev1.DNSClusterFirstWithHostNet}, []bool{true, true})
	equal(t, "ports", lists.Map(pod.Containers[0].Ports, func(port corev1.ContainerPort) int32 { return port.ContainerPort }), []int32{18080, 18081, 9443})
	equal(t, "it listens there", slices.Contains(pod.Containers[0].Args, "--metrics-bind-address=:18080"), true)
}

// Karpenter launches no node for a pod that it reads so.
func TestKarpenterDoesNotTakeTheControllerToShunItsNodes(t *testing.T) {
	pod := &corev1.Pod{Spec: get[appsv1.Deployment](t, render(t, ""), "Deployment", chart.Release).Spec.Template.Spec}
	equal(t, "its operator on the pool's label", scheduling.NewPodRequirements(pod).Get(karpv1.NodePoolLabelKey).Operator(), corev1.NodeSelectorOpExists)
}

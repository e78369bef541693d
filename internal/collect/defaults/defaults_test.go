package defaults_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/elbowroom/elbowroom/internal/collect/defaults"
)

func cpu(amount string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestApplyFillsInWhatIsUnsetAndNothingElse(t *testing.T) {
	spec := corev1.PodSpec{HostNetwork: true, Containers: []corev1.Container{
		{Resources: corev1.ResourceRequirements{Limits: cpu("2")}, Ports: []corev1.ContainerPort{{ContainerPort: 80}}},
		{Resources: corev1.ResourceRequirements{Limits: cpu("2"), Requests: cpu("0")}},
	}}
	pod := &corev1.Pod{Spec: *spec.DeepCopy()}
	web := &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Template: corev1.PodTemplateSpec{Spec: spec}}}
	stopped := &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: new(int32(0)), Strategy: appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}}}
	db, agent := &appsv1.StatefulSet{}, &appsv1.DaemonSet{}
	queue := &batchv1.Job{Spec: batchv1.JobSpec{Parallelism: new(int32(3))}}
	limits := &corev1.LimitRange{Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypeContainer, Min: cpu("1"), Max: cpu("4")}}}}
	for _, object := range []runtime.Object{pod, web, stopped, db, agent, queue, limits} {
		defaults.Apply(object)
		again := object.DeepCopyObject()
		defaults.Apply(again)
		expect(t, "a second time", cmp.Diff(object, again), "")
	}
	expect(t, "a request from the limit", pod.Spec.Containers[0].Resources.Requests.Cpu().Value(), 2)
	expect(t, "a request of zero", pod.Spec.Containers[1].Resources.Requests.Cpu().Value(), 0)
	expect(t, "a port on the host's network", pod.Spec.Containers[0].Ports[0], corev1.ContainerPort{ContainerPort: 80, HostPort: 80, Protocol: corev1.ProtocolTCP})
	expect(t, "a pod with no node", pod.Status.Phase, corev1.PodPending)
	expect(t, "a template's requests", len(web.Spec.Template.Spec.Containers[0].Resources.Requests), 0)
	expect(t, "unset replicas", *web.Spec.Replicas, 1)
	expect(t, "zero replicas", *stopped.Spec.Replicas, 0)
	expect(t, "a Deployment's surge", web.Spec.Strategy.RollingUpdate.MaxSurge.String(), "25%")
	expect(t, "Recreate's rolling update", stopped.Spec.Strategy.RollingUpdate, nil)
	expect(t, "a StatefulSet's order", db.Spec.PodManagementPolicy, appsv1.OrderedReadyPodManagement)
	expect(t, "a DaemonSet's surge", agent.Spec.UpdateStrategy.RollingUpdate.MaxSurge.String(), "0")
	expect(t, "a work queue's completions", queue.Spec.Completions, nil)
	expect(t, "a LimitRange's request", limits.Spec.Limits[0].DefaultRequest.Cpu().Value(), 4)
}

func TestAPodLevelRequestIsTheContainersSumOrElseTheLimit(t *testing.T) {
	asks := corev1.Container{Resources: corev1.ResourceRequirements{Requests: cpu("1")}}
	for want, containers := range map[int64][]corev1.Container{2: {asks, asks}, 8: {{}}} {
		spec := corev1.PodSpec{Resources: &corev1.ResourceRequirements{Limits: cpu("8")}, Containers: containers}
		defaults.Pod(&spec)
		expect(t, "CPUs", spec.Resources.Requests.Cpu().Value(), want)
	}
}

func TestOnlyADaemonOnTheHostsNetworkToleratesANodeWithoutOne(t *testing.T) {
	for _, hostNetwork := range []bool{false, true} {
		spec, tolerated := corev1.PodSpec{HostNetwork: hostNetwork}, map[string]bool{}
		defaults.DaemonTolerations(&spec)
		for _, toleration := range spec.Tolerations {
			tolerated[toleration.Key] = true
		}
		expect(t, "no network", tolerated[corev1.TaintNodeNetworkUnavailable], hostNetwork)
		expect(t, "a cordon", tolerated[corev1.TaintNodeUnschedulable], true)
	}
}

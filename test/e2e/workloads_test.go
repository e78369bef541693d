package e2e_test

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/sim"
)

const (
	hostname     = corev1.LabelHostname
	zone         = corev1.LabelTopologyZone
	instanceType = corev1.LabelInstanceTypeStable
)

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: namespace, Name: name} }

// The simulation creates the same objects.
var template, deployment, statefulSet, daemonSet, budget = sim.Template, sim.Deployment, sim.StatefulSet, sim.DaemonSet, sim.Budget

func priorityClass(name string, value int32) *schedulingv1.PriorityClass {
	return &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Value: value}
}

func inClass(name string) fixture.Option {
	return func(t *corev1.PodTemplateSpec) { t.Spec.PriorityClassName = name }
}

func annotated[T metav1.Object](object T, key, value string) T {
	object.SetAnnotations(map[string]string{key: value})
	return object
}

// rollOut gives a Deployment another image.
func (w *world) rollOut(d *appsv1.Deployment, image string) {
	w.Helper()
	w.update(d, func() { d.Spec.Template.Spec.Containers[0].Image = image })
}

// rolledOut waits until a Deployment has only available pods of its latest template.
func (w *world) rolledOut(app string) {
	w.Helper()
	w.kubectl("rollout", "status", "deployment/"+app, "--timeout", patience.String())
}

func (w *world) scale(d *appsv1.Deployment, replicas int32) {
	w.Helper()
	w.update(d, func() { d.Spec.Replicas = &replicas })
}

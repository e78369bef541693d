package e2e_test

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/elbowroom/elbowroom/test/fixture"
)

const (
	hostname     = corev1.LabelHostname
	zone         = corev1.LabelTopologyZone
	instanceType = corev1.LabelInstanceTypeStable
)

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: namespace, Name: name} }

func template(app string, options ...fixture.Option) corev1.PodTemplateSpec {
	t := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": app}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "app:1", Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{}}}}},
	}
	for _, option := range append([]fixture.Option{fixture.CPU("100m")}, options...) {
		option(&t)
	}
	return t
}

func deployment(app string, replicas int32, options ...fixture.Option) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: named(app), Spec: appsv1.DeploymentSpec{
		Replicas: &replicas, Selector: fixture.App(app), Template: template(app, options...),
	}}
}

func statefulSet(app string, replicas int32, options ...fixture.Option) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{ObjectMeta: named(app), Spec: appsv1.StatefulSetSpec{
		Replicas: &replicas, Selector: fixture.App(app), Template: template(app, options...), PodManagementPolicy: appsv1.ParallelPodManagement,
	}}
}

func daemonSet(app string, options ...fixture.Option) *appsv1.DaemonSet {
	return &appsv1.DaemonSet{ObjectMeta: named(app), Spec: appsv1.DaemonSetSpec{Selector: fixture.App(app), Template: template(app, options...)}}
}

func budget(app string, minAvailable int32) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{ObjectMeta: named(app), Spec: policyv1.PodDisruptionBudgetSpec{
		Selector: fixture.App(app), MinAvailable: new(intstr.FromInt32(minAvailable)),
	}}
}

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

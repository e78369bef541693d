package sim

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/elbowroom/elbowroom/test/fixture"
)

func named(app string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: Namespace, Name: app} }

// Template gives that of an app's pods, which ask for 100m of CPU.
func Template(app string, options ...fixture.Option) corev1.PodTemplateSpec {
	t := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{fixture.AppLabel: app}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "app:1", Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{}}}}},
	}
	for _, option := range append([]fixture.Option{fixture.CPU("100m")}, options...) {
		option(&t)
	}
	return t
}

// Deployment gives one to create, here or on a real cluster.
func Deployment(app string, replicas int32, options ...fixture.Option) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: named(app), Spec: appsv1.DeploymentSpec{Replicas: &replicas, Selector: fixture.App(app), Template: Template(app, options...)}}
}

// StatefulSet gives one whose members start in parallel.
func StatefulSet(app string, replicas int32, options ...fixture.Option) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{ObjectMeta: named(app), Spec: appsv1.StatefulSetSpec{
		Replicas: &replicas, Selector: fixture.App(app), Template: Template(app, options...), PodManagementPolicy: appsv1.ParallelPodManagement,
	}}
}

// DaemonSet gives one for every node.
func DaemonSet(app string, options ...fixture.Option) *appsv1.DaemonSet {
	return &appsv1.DaemonSet{ObjectMeta: named(app), Spec: appsv1.DaemonSetSpec{Selector: fixture.App(app), Template: Template(app, options...)}}
}

// Budget gives an app's PodDisruptionBudget.
func Budget(app string, minAvailable int32) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{ObjectMeta: named(app), Spec: policyv1.PodDisruptionBudgetSpec{
		Selector: fixture.App(app), MinAvailable: new(intstr.FromInt32(minAvailable)),
	}}
}

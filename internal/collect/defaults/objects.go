// Package defaults fills in what the API server would. The server's own
// functions live in k8s.io/kubernetes, which cannot be imported as a library.
// Every function here leaves an object that a server has stored as it is.
package defaults

import (
	"cmp"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Apply sets the defaults that bear on a diagnosis.
func Apply(obj runtime.Object) {
	switch o := obj.(type) {
	case *corev1.Pod:
		PodSpec(&o.Spec)
		Pod(&o.Spec)
		if o.Spec.NodeName == "" {
			orValue(&o.Status.Phase, corev1.PodPending)
		}
	case *appsv1.Deployment:
		deployment(&o.Spec)
	case *appsv1.ReplicaSet:
		orPointer(&o.Spec.Replicas, 1)
		PodSpec(&o.Spec.Template.Spec)
	case *appsv1.StatefulSet:
		statefulSet(&o.Spec)
	case *appsv1.DaemonSet:
		daemonSet(&o.Spec)
	case *batchv1.Job:
		if o.Spec.Parallelism == nil {
			orPointer(&o.Spec.Completions, 1)
		}
		orPointer(&o.Spec.Parallelism, 1)
		PodSpec(&o.Spec.Template.Spec)
	case *corev1.ReplicationController:
		replicationController(&o.Spec)
	case *corev1.Namespace:
		metav1.SetMetaDataLabel(&o.ObjectMeta, corev1.LabelMetadataName, o.Name)
	case *corev1.Node:
		if o.Status.Allocatable == nil {
			o.Status.Allocatable = o.Status.Capacity
		}
	case *corev1.LimitRange:
		limitRange(&o.Spec)
	case *corev1.PersistentVolumeClaim:
		orValue(&o.Status.Phase, corev1.ClaimPending)
	case *storagev1.StorageClass:
		orPointer(&o.VolumeBindingMode, storagev1.VolumeBindingImmediate)
	case *schedulingv1.PriorityClass:
		orPointer(&o.PreemptionPolicy, corev1.PreemptLowerPriority)
	}
}

func deployment(spec *appsv1.DeploymentSpec) {
	orPointer(&spec.Replicas, 1)
	orPointer(&spec.ProgressDeadlineSeconds, 600)
	orValue(&spec.Strategy.Type, appsv1.RollingUpdateDeploymentStrategyType)
	if spec.Strategy.Type == appsv1.RollingUpdateDeploymentStrategyType {
		orPointer(&spec.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{})
		orPointer(&spec.Strategy.RollingUpdate.MaxSurge, intstr.FromString("25%"))
		orPointer(&spec.Strategy.RollingUpdate.MaxUnavailable, intstr.FromString("25%"))
	}
	PodSpec(&spec.Template.Spec)
}

func statefulSet(spec *appsv1.StatefulSetSpec) {
	orPointer(&spec.Replicas, 1)
	orValue(&spec.PodManagementPolicy, appsv1.OrderedReadyPodManagement)
	strategy := &spec.UpdateStrategy
	if strategy.Type == "" {
		strategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
		orPointer(&strategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{})
	}
	if strategy.Type == appsv1.RollingUpdateStatefulSetStrategyType && strategy.RollingUpdate != nil {
		orPointer(&strategy.RollingUpdate.Partition, 0)
	}
	PodSpec(&spec.Template.Spec)
}

func daemonSet(spec *appsv1.DaemonSetSpec) {
	strategy := &spec.UpdateStrategy
	orValue(&strategy.Type, appsv1.RollingUpdateDaemonSetStrategyType)
	if strategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
		orPointer(&strategy.RollingUpdate, appsv1.RollingUpdateDaemonSet{})
		orPointer(&strategy.RollingUpdate.MaxSurge, intstr.FromInt32(0))
		orPointer(&strategy.RollingUpdate.MaxUnavailable, intstr.FromInt32(1))
	}
	PodSpec(&spec.Template.Spec)
}

func replicationController(spec *corev1.ReplicationControllerSpec) {
	orPointer(&spec.Replicas, 1)
	if spec.Template == nil {
		return
	}
	if len(spec.Selector) == 0 {
		spec.Selector = maps.Clone(spec.Template.Labels)
	}
	PodSpec(&spec.Template.Spec)
}

func limitRange(spec *corev1.LimitRangeSpec) {
	for i := range spec.Limits {
		if item := &spec.Limits[i]; item.Type == corev1.LimitTypeContainer {
			orResources(&item.Default, item.Max)
			orResources(&item.DefaultRequest, item.Default)
			orResources(&item.DefaultRequest, item.Min)
		}
	}
}

func orValue[T comparable](field *T, value T) {
	*field = cmp.Or(*field, value)
}

func orPointer[T any](field **T, value T) {
	if *field == nil {
		*field = new(value)
	}
}

// orResources adds the resources that the list lacks.
func orResources(list *corev1.ResourceList, from corev1.ResourceList) {
	for name, amount := range from {
		if _, set := (*list)[name]; set {
			continue
		}
		if *list == nil {
			*list = corev1.ResourceList{}
		}
		(*list)[name] = amount.DeepCopy()
	}
}

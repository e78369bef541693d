package snapshot

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
)

// Objects is what was read from a cluster, in no particular order. Nothing
// downstream changes these objects, so they may be an informer's own.
type Objects struct {
	// Now is when they were read. For saved objects it is the latest time that any of them records.
	Now time.Time
	// Version is the API server's, such as "v1.36.3". It is empty where unknown.
	Version string
	// Gaps lists what could not be read.
	Gaps []Gap

	Namespaces             []*corev1.Namespace
	Nodes                  []*corev1.Node
	Pods                   []*corev1.Pod
	Deployments            []*appsv1.Deployment
	ReplicaSets            []*appsv1.ReplicaSet
	StatefulSets           []*appsv1.StatefulSet
	DaemonSets             []*appsv1.DaemonSet
	Jobs                   []*batchv1.Job
	ReplicationControllers []*corev1.ReplicationController
	DisruptionBudgets      []*policyv1.PodDisruptionBudget
	Quotas                 []*corev1.ResourceQuota
	LimitRanges            []*corev1.LimitRange
	Claims                 []*corev1.PersistentVolumeClaim
	Volumes                []*corev1.PersistentVolume
	StorageClasses         []*storagev1.StorageClass
	CSINodes               []*storagev1.CSINode
	RuntimeClasses         []*nodev1.RuntimeClass
	PriorityClasses        []*schedulingv1.PriorityClass
	Events                 []*corev1.Event
}

// Gap is a kind of object that could not be read in full, or an object of a manifest that could not be judged.
type Gap struct {
	// Resource is the plural, lower-case name, such as "nodepools".
	Resource string `json:"resource"`
	// Namespace is set where that namespace's objects were read, and only the others' are missing.
	Namespace string `json:"namespace,omitempty"`
	// Object is set for one of a manifest, as in "ScaledObject/web".
	Object string `json:"object,omitempty"`
	Cause  string `json:"cause"`
}

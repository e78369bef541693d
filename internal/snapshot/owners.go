package snapshot

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/marks"
)

// ownerKey tells a kind from one of the same name in another API group, such as OpenKruise's StatefulSet.
type ownerKey struct {
	kind, namespace, name string
	foreign               bool
}

// owners resolves pods to their top owners.
type owners struct {
	// byKey also leads from a ReplicaSet or Job to the workload above it.
	byKey map[ownerKey]*Workload
	all   []*Workload
}

func newOwners(objects *Objects) *owners {
	o := &owners{byKey: map[ownerKey]*Workload{}}
	for _, d := range objects.Deployments {
		o.declare(KindDeployment, &d.ObjectMeta, &d.Spec.Template).Deployment = d
	}
	for _, s := range objects.StatefulSets {
		o.declare(KindStatefulSet, &s.ObjectMeta, &s.Spec.Template).StatefulSet = s
	}
	for _, d := range objects.DaemonSets {
		o.declare(KindDaemonSet, &d.ObjectMeta, &d.Spec.Template).DaemonSet = d
	}
	for _, set := range objects.ReplicaSets {
		top := o.declareBelow(KindReplicaSet, &set.ObjectMeta, &set.Spec.Template)
		top.ReplicaSets = append(top.ReplicaSets, set)
	}
	for _, job := range objects.Jobs {
		o.declareBelow(KindJob, &job.ObjectMeta, &job.Spec.Template)
	}
	for _, c := range objects.ReplicationControllers {
		o.declareBelow("ReplicationController", &c.ObjectMeta, c.Spec.Template)
	}
	return o
}

func (o *owners) declare(kind string, meta *metav1.ObjectMeta, template *corev1.PodTemplateSpec) *Workload {
	w := o.get(ownerKey{kind: kind, namespace: meta.Namespace, name: meta.Name})
	w.UID, w.Meta, w.Template = meta.UID, meta, template
	return w
}

// declareBelow declares an object that is a workload only where nothing controls it.
func (o *owners) declareBelow(kind string, meta *metav1.ObjectMeta, template *corev1.PodTemplateSpec) *Workload {
	owner := metav1.GetControllerOfNoCopy(meta)
	if owner == nil {
		return o.declare(kind, meta, template)
	}
	top := o.referredTo(meta.Namespace, owner)
	o.byKey[ownerKey{kind: kind, namespace: meta.Namespace, name: meta.Name}] = top
	return top
}

func (o *owners) of(pod *corev1.Pod) *Workload {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil && pod.Annotations[marks.DetachedHash] != "" {
		owner = ReplicaSetReference(pod)
	}
	if owner == nil || owner.Kind == "Node" {
		return o.declare(KindPod, &pod.ObjectMeta, nil)
	}
	if owner.Kind == KindReplicaSet && o.byKey[keyOf(pod.Namespace, owner)] == nil {
		// The ReplicaSet was not read, but its name gives its Deployment away.
		if name, ok := DeploymentName(pod); ok {
			return o.get(ownerKey{kind: KindDeployment, namespace: pod.Namespace, name: name})
		}
	}
	return o.referredTo(pod.Namespace, owner)
}

func (o *owners) referredTo(namespace string, owner *metav1.OwnerReference) *Workload {
	w := o.get(keyOf(namespace, owner))
	if w.UID == "" {
		w.UID = owner.UID
	}
	return w
}

func (o *owners) get(key ownerKey) *Workload {
	w := o.byKey[key]
	if w == nil {
		w = &Workload{Reference: v1alpha1.Reference{Kind: key.kind, Namespace: key.namespace, Name: key.name}}
		o.byKey[key] = w
		o.all = append(o.all, w)
	}
	return w
}

func keyOf(namespace string, owner *metav1.OwnerReference) ownerKey {
	group, _, grouped := strings.Cut(owner.APIVersion, "/")
	return ownerKey{kind: owner.Kind, namespace: namespace, name: owner.Name, foreign: grouped && group != "apps" && group != "batch"}
}

// ReplicaSetReference gives the pod's reference to a ReplicaSet, controlling or not, or nil.
func ReplicaSetReference(pod *corev1.Pod) *metav1.OwnerReference {
	for i := range pod.OwnerReferences {
		if pod.OwnerReferences[i].Kind == KindReplicaSet {
			return &pod.OwnerReferences[i]
		}
	}
	return nil
}

// DeploymentName reads the name of a pod's Deployment off the name of its ReplicaSet.
func DeploymentName(pod *corev1.Pod) (string, bool) {
	set, hash := ReplicaSetReference(pod), pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	if set == nil || hash == "" {
		return "", false
	}
	return strings.CutSuffix(set.Name, "-"+hash)
}

// WorkloadOf names a pod's Deployment or StatefulSet without looking up its ReplicaSet, which may be too new for the cache.
func WorkloadOf(pod *corev1.Pod, owner *metav1.OwnerReference) v1alpha1.Reference {
	if name, ok := DeploymentName(pod); ok {
		return v1alpha1.Reference{Kind: KindDeployment, Namespace: pod.Namespace, Name: name}
	}
	return v1alpha1.Reference{Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name}
}

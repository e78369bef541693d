package predict

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

const (
	// newRevision stands for a template's hash. Real ones have no vowels.
	newRevision = "new"
	// mostAdded bounds the pods that one workload gains, so that a slip in a replica count is answered quickly.
	mostAdded = 2000
)

// change is a manifest laid over a cluster, before any controller has reacted.
type change struct {
	live, applied *snapshot.Snapshot
	policy        policy.Policy
	// start has the applied cluster's terminating pods gone, and those Pending pods bound that get a node anyhow.
	start *fit.State
	// named are the manifest's workloads, and revised those of them with a new template.
	named, revised map[v1alpha1.Reference]bool
	// cut holds the replica counts that were too high to play out.
	cut map[v1alpha1.Reference]int
	// sets are the pods that the manifest asks for through other kinds than the three that roll out.
	sets []podSet
	// refusals says why the API server would not take a workload, or its pods.
	refusals map[v1alpha1.Reference]string
	// drifted are the nodes that Karpenter would replace, with the cause. They are not in the applied cluster, nor are their pods.
	drifted map[*snapshot.Node]string
}

func newChange(live *snapshot.Snapshot, p policy.Policy) *change {
	return &change{
		live: live, policy: p, named: map[v1alpha1.Reference]bool{}, revised: map[v1alpha1.Reference]bool{},
		cut: map[v1alpha1.Reference]int{}, refusals: map[v1alpha1.Reference]string{}, drifted: map[*snapshot.Node]string{},
	}
}

func apply(live *snapshot.Snapshot, manifest snapshot.Manifest, p policy.Policy) *change {
	c := newChange(live, p)
	maps.Copy(c.refusals, manifest.Refusals)
	o := live.Objects
	o.Namespaces = snapshot.LayOver(o.Namespaces, manifest.Namespaces, mergeNamespace)
	o.DisruptionBudgets = snapshot.LayOver(o.DisruptionBudgets, manifest.DisruptionBudgets, replace)
	o.LimitRanges = snapshot.Sorted(snapshot.LayOver(o.LimitRanges, manifest.LimitRanges, replace))
	o.Quotas = snapshot.Sorted(snapshot.LayOver(o.Quotas, manifest.Quotas, keepUse))
	o.PriorityClasses = snapshot.LayOver(o.PriorityClasses, manifest.PriorityClasses, replace)
	o.StorageClasses = snapshot.LayOver(o.StorageClasses, manifest.StorageClasses, replace)
	o.RuntimeClasses = snapshot.LayOver(o.RuntimeClasses, manifest.RuntimeClasses, replace)
	o.Volumes = snapshot.LayOver(o.Volumes, manifest.Volumes, keepLive)

	o.ReplicaSets = slices.Clip(o.ReplicaSets)
	o.Deployments = snapshot.LayOver(o.Deployments, manifest.Deployments, func(old, d *appsv1.Deployment) *appsv1.Deployment {
		d = c.deployment(old, d.DeepCopy())
		if set := c.replicaSetFor(d); set != nil {
			o.ReplicaSets = append(o.ReplicaSets, set)
		}
		return d
	})
	o.StatefulSets = snapshot.LayOver(o.StatefulSets, manifest.StatefulSets, c.statefulSet)
	o.DaemonSets = snapshot.LayOver(o.DaemonSets, manifest.DaemonSets, c.daemonSet)
	c.applySets(&o, manifest.Objects)
	c.applyHolders(manifest.Holders)
	c.applyClaims(&o, manifest.Claims)

	capacity := c.applyDrift(&o, *cmp.Or(manifest.Capacity, &live.Capacity), manifest.Drifting)
	c.applied = snapshot.New(o, capacity)
	c.start = diagnose.New(c.applied, p).Soon
	return c
}

func replace[T metav1.Object](_, object T) T { return object }

// keepLive is for kinds whose bearing on placement cannot be changed once they exist.
func keepLive[T comparable](old, object T) T { return cmp.Or(old, object) }

// mergeNamespace keeps the labels and annotations that others have set, as an apply does.
func mergeNamespace(old, namespace *corev1.Namespace) *corev1.Namespace {
	if old == nil {
		return namespace
	}
	merged := old.DeepCopy()
	merged.Labels, merged.Annotations = labels.Merge(old.Labels, namespace.Labels), labels.Merge(old.Annotations, namespace.Annotations)
	return merged
}

func refOf(kind string, object metav1.Object) v1alpha1.Reference {
	return v1alpha1.Reference{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}
}

// adopt gives a manifest's workload the live one's identity, and reports whether its template is new.
func (c *change) adopt(kind string, meta *metav1.ObjectMeta, template *corev1.PodTemplateSpec) (revised bool) {
	ref := refOf(kind, meta)
	revised, meta.UID, meta.Generation = true, "", 0
	if old := c.live.Workload(ref); old != nil && old.Meta != nil {
		meta.UID, meta.CreationTimestamp = old.UID, old.Meta.CreationTimestamp
		before, after := old.Meta.Annotations[snapshot.AnnotationTemplateDigest], meta.Annotations[snapshot.AnnotationTemplateDigest]
		revised = before != after
		if before == "" || after == "" {
			revised = !equality.Semantic.DeepEqual(old.Template, template)
		}
	}
	c.named[ref], c.revised[ref] = true, revised
	return revised
}

// replicas gives the count to play out. current is nil for a new workload.
func (c *change) replicas(kind string, meta *metav1.ObjectMeta, wanted, current *int32) *int32 {
	if current != nil && meta.Annotations[snapshot.AnnotationReplicasUnset] != "" {
		return current
	}
	count := max(ptr.Deref(wanted, 1), 0)
	if has := ptr.Deref(current, 0); count-has > mostAdded {
		c.cut[refOf(kind, meta)] = int(count)
		count = has + mostAdded
	}
	return &count
}

func (c *change) deployment(old, d *appsv1.Deployment) *appsv1.Deployment {
	old = cmp.Or(old, &appsv1.Deployment{})
	c.adopt(snapshot.KindDeployment, &d.ObjectMeta, &d.Spec.Template)
	d.Spec.Replicas, d.Status = c.replicas(snapshot.KindDeployment, &d.ObjectMeta, d.Spec.Replicas, old.Spec.Replicas), old.Status
	return d
}

// replicaSetFor gives the ReplicaSet that the Deployment needs and the cluster lacks, or nil.
func (c *change) replicaSetFor(d *appsv1.Deployment) *appsv1.ReplicaSet {
	ref := refOf(snapshot.KindDeployment, d)
	old, hash, revision := cmp.Or(c.live.Workload(ref), &snapshot.Workload{}), newRevision, 1
	// A template that was changed during a pause has no ReplicaSet yet.
	revised := c.revised[ref] || old.Deployment.Spec.Paused && old.Deployment.Status.UpdatedReplicas == 0
	switch newest := old.Newest(); {
	case d.Spec.Paused, newest != nil && !revised:
		return nil
	case newest != nil:
		revision += snapshot.RevisionNumber(newest)
	case !revised && len(old.Replicas()) > 0:
		// The ReplicaSets were not read.
		hash = old.Replicas()[0].Hash()
	}
	set := &appsv1.ReplicaSet{Spec: appsv1.ReplicaSetSpec{Replicas: new(int32(0)), Template: d.Spec.Template}}
	set.Spec.Template.Labels = labels.Merge(d.Spec.Template.Labels, map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: hash})
	set.ObjectMeta = metav1.ObjectMeta{
		Namespace: d.Namespace, Name: d.Name + "-" + hash, Labels: set.Spec.Template.Labels,
		Annotations:     map[string]string{snapshot.AnnotationRevision: strconv.Itoa(revision)},
		OwnerReferences: controlledBy("apps/v1", snapshot.KindDeployment, d),
	}
	return set
}

func (c *change) statefulSet(old, set *appsv1.StatefulSet) *appsv1.StatefulSet {
	old, set = cmp.Or(old, &appsv1.StatefulSet{}), set.DeepCopy()
	set.Spec.Replicas, set.Status = c.replicas(snapshot.KindStatefulSet, &set.ObjectMeta, set.Spec.Replicas, old.Spec.Replicas), old.Status
	if c.adopt(snapshot.KindStatefulSet, &set.ObjectMeta, &set.Spec.Template) {
		set.Status.UpdateRevision = set.Name + "-" + newRevision
	}
	return set
}

func (c *change) daemonSet(_, set *appsv1.DaemonSet) *appsv1.DaemonSet {
	set = set.DeepCopy()
	c.adopt(snapshot.KindDaemonSet, &set.ObjectMeta, &set.Spec.Template)
	return set
}

func controlledBy(apiVersion, kind string, owner metav1.Object) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: owner.GetName(), UID: owner.GetUID(), Controller: new(true)}}
}

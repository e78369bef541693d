package snapshot

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
)

// The kinds of workload that get special treatment.
const (
	KindDeployment  = "Deployment"
	KindStatefulSet = "StatefulSet"
	KindDaemonSet   = "DaemonSet"
	KindJob         = "Job"
	KindCronJob     = "CronJob"
	KindReplicaSet  = "ReplicaSet"
	KindPod         = "Pod"
)

// Annotations that exist only on objects as read, never in a cluster.
const (
	// AnnotationTemplateDigest stands for the parts of a pod template that were trimmed away.
	AnnotationTemplateDigest = "elbowroom.dev/template-digest"
	// AnnotationIgnoresPreferences is on Karpenter's own Deployment, if that sets its preference policy to Ignore.
	AnnotationIgnoresPreferences = "elbowroom.dev/ignores-preferences"
	// AnnotationReplicasUnset is on a manifest that leaves the replica count as it is.
	AnnotationReplicasUnset = "elbowroom.dev/replicas-unset"
)

// AnnotationRevision numbers a Deployment's ReplicaSets.
const AnnotationRevision = "deployment.kubernetes.io/revision"

// Workload is a top owner with its pods. A pod without a controller is its own workload.
type Workload struct {
	v1alpha1.Reference
	// Meta and Template are nil where the owner is of a kind that is not read.
	Meta     *metav1.ObjectMeta
	Template *corev1.PodTemplateSpec

	Deployment  *appsv1.Deployment
	StatefulSet *appsv1.StatefulSet
	DaemonSet   *appsv1.DaemonSet
	ReplicaSets []*appsv1.ReplicaSet

	// Pods are sorted by name, and include terminating ones.
	Pods []*Pod
}

// Replicas lists the pods that count towards the workload's size.
func (w *Workload) Replicas() []*Pod {
	return lists.Without(w.Pods, func(p *Pod) bool { return p.Terminating() || p.Detached() })
}

// Desired is the replica count that the owner asks for, or else the one it has.
func (w *Workload) Desired() int {
	switch {
	case w.Deployment != nil:
		return int(ptr.Deref(w.Deployment.Spec.Replicas, 1))
	case w.StatefulSet != nil:
		return int(ptr.Deref(w.StatefulSet.Spec.Replicas, 1))
	default:
		return len(w.Replicas())
	}
}

// Selector is that of a Deployment or a StatefulSet.
func (w *Workload) Selector() *metav1.LabelSelector {
	if w.Deployment != nil {
		return w.Deployment.Spec.Selector
	}
	return w.StatefulSet.Spec.Selector
}

// ReadyCount counts the pods that serve.
func (w *Workload) ReadyCount() int {
	return lists.Count(w.Pods, func(pod *Pod) bool { return IsReady(pod.Pod) })
}

// Replicated reports whether the pods are long-running copies of each other.
func (w *Workload) Replicated() bool {
	switch w.Kind {
	case KindDaemonSet, KindPod, "Node", KindJob, KindCronJob:
		return false
	default:
		return !slices.ContainsFunc(w.Pods, func(p *Pod) bool {
			return p.Spec.RestartPolicy == corev1.RestartPolicyNever || p.Spec.RestartPolicy == corev1.RestartPolicyOnFailure
		})
	}
}

// MinReady is how long a pod must be Ready to count as available.
func (w *Workload) MinReady() time.Duration {
	switch {
	case w.Deployment != nil:
		return time.Duration(w.Deployment.Spec.MinReadySeconds) * time.Second
	case w.StatefulSet != nil:
		return time.Duration(w.StatefulSet.Spec.MinReadySeconds) * time.Second
	default:
		return 0
	}
}

// Newest gives the ReplicaSet of the latest revision, or nil.
func (w *Workload) Newest() *appsv1.ReplicaSet {
	if len(w.ReplicaSets) == 0 {
		return nil
	}
	return slices.MaxFunc(w.ReplicaSets, func(a, b *appsv1.ReplicaSet) int {
		return cmp.Or(RevisionNumber(a)-RevisionNumber(b), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
	})
}

// RevisionNumber gives a ReplicaSet's place among its Deployment's.
func RevisionNumber(set *appsv1.ReplicaSet) int {
	number, _ := strconv.Atoi(set.Annotations[AnnotationRevision])
	return number
}

// CreationFailure gives the API server's refusal of a ReplicaSet's pods, or is empty.
func CreationFailure(set *appsv1.ReplicaSet) string {
	for _, condition := range set.Status.Conditions {
		if condition.Type == appsv1.ReplicaSetReplicaFailure && condition.Status == corev1.ConditionTrue {
			return cmp.Or(condition.Message, condition.Reason)
		}
	}
	return ""
}

// Outdated reports whether a Deployment's pod is of an older revision than the newest.
func (w *Workload) Outdated(pod *Pod) bool {
	newest := w.Newest()
	return newest != nil && !pod.Detached() && pod.Hash() != newest.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
}

// RollingOut reports whether the workload is between two revisions.
func (w *Workload) RollingOut() bool {
	if set := w.StatefulSet; set != nil {
		return set.Status.ObservedGeneration < set.Generation || slices.ContainsFunc(w.Replicas(), func(p *Pod) bool {
			return set.Status.UpdateRevision != "" && p.Labels[appsv1.StatefulSetRevisionLabel] != set.Status.UpdateRevision
		})
	}
	if w.Deployment != nil && w.Deployment.Status.ObservedGeneration < w.Deployment.Generation {
		return true
	}
	newest, replicas := w.Newest(), w.Replicas()
	return slices.ContainsFunc(w.ReplicaSets, func(set *appsv1.ReplicaSet) bool {
		return set != newest && ptr.Deref(set.Spec.Replicas, 1) > 0
	}) || slices.ContainsFunc(replicas, func(p *Pod) bool { return p.Hash() != replicas[0].Hash() })
}

// Moving reports whether one of the workload's pods is being replaced by a move.
func (w *Workload) Moving() bool {
	return slices.ContainsFunc(w.Pods, func(p *Pod) bool { return p.Detached() && !p.Terminating() })
}

// Unsettled says why the workload's placement is still changing, or is empty.
func (w *Workload) Unsettled() string {
	replicas := w.Replicas()
	switch {
	case w.Meta != nil && w.Meta.DeletionTimestamp != nil:
		return "it is being deleted"
	case w.RollingOut():
		return "it is rolling out"
	case w.Moving():
		return "one of its pods is being moved"
	case len(replicas) != w.Desired():
		return "it is being scaled"
	case slices.ContainsFunc(replicas, func(p *Pod) bool { return p.Node == nil }):
		return "not all of its pods have a node"
	default:
		return ""
	}
}

// Revision changes whenever the workload is rolled out or created again.
func (w *Workload) Revision() string {
	if w.Meta == nil {
		return ""
	}
	rollout := w.Meta.Annotations[AnnotationRevision]
	if w.StatefulSet != nil {
		rollout = w.StatefulSet.Status.UpdateRevision
	}
	return fmt.Sprintf("%s/%s/%s", w.Meta.UID, w.Meta.Annotations[AnnotationTemplateDigest], rollout)
}

// Incarnation changes with the revision and with the replica count.
func (w *Workload) Incarnation() string {
	if w.DaemonSet != nil {
		return w.Revision()
	}
	return fmt.Sprintf("%s/%d", w.Revision(), w.Desired())
}

// Surge gives how many pods a Deployment's rollout may add, and how many it may take away.
func (w *Workload) Surge() (surge, unavailable int) {
	strategy, replicas := w.Deployment.Spec.Strategy, w.Desired()
	if strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return 0, replicas
	}
	update, quarter := ptr.Deref(strategy.RollingUpdate, appsv1.RollingUpdateDeployment{}), intstr.FromString("25%")
	// The API server has validated both, and zero is the careful reading of one it would refuse.
	surge, _ = intstr.GetScaledValueFromIntOrPercent(intstr.ValueOrDefault(update.MaxSurge, quarter), replicas, true)
	unavailable, _ = intstr.GetScaledValueFromIntOrPercent(intstr.ValueOrDefault(update.MaxUnavailable, quarter), replicas, false)
	if surge == 0 && unavailable == 0 {
		unavailable = 1
	}
	return surge, unavailable
}

// TemplateOf gives the template that the pod's successor would be made from, or nil.
func (w *Workload) TemplateOf(pod *Pod) *corev1.PodTemplateSpec {
	for _, set := range w.ReplicaSets {
		if slices.ContainsFunc(pod.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Name == set.Name }) {
			return &set.Spec.Template
		}
	}
	return w.Template
}

// Successor gives the pod that the owner would create in this one's place. It
// starts from the pod, which has what admission added, such as sidecars, and
// takes from the template what Elbowroom or a resize has changed since.
func (p *Pod) Successor() *Pod {
	next := &corev1.Pod{ObjectMeta: p.ObjectMeta, Spec: p.Spec}
	next.UID, next.DeletionTimestamp, next.Annotations, next.Spec.NodeName = "", nil, nil, ""
	if p.Detached() || p.Annotations[marks.Adjusted] != "" && marks.IsGuarded(p) {
		next.Labels = maps.Clone(next.Labels)
		marks.Unguard(next)
		delete(next.Labels, marks.Detached)
	}
	template := p.Workload.TemplateOf(p)
	if template == nil {
		return NewPod(next, p.Workload)
	}
	if p.Annotations[marks.Adjusted] != "" && p.Workload.Kind != KindDaemonSet {
		next.Spec.Affinity, next.Spec.TopologySpreadConstraints = template.Spec.Affinity, template.Spec.TopologySpreadConstraints
	}
	successor := NewPod(next, p.Workload)
	if p.Generation > 1 {
		written := NewPod(&corev1.Pod{Spec: template.Spec}, p.Workload)
		successor.Requests = successor.Requests.Plus(written.Requests.Beyond(successor.Requests))
	}
	return successor
}

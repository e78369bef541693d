package snapshot

import (
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
)

// stuckTerminating is how long past its grace period a pod may linger and still count as leaving.
const stuckTerminating = 5 * time.Minute

// Pod is a pod that has not finished, or one that a simulation made up.
type Pod struct {
	*corev1.Pod
	// Requests is what the scheduler charges for the pod, its pod slot included.
	Requests Resources
	// Stamp is a hash of its resourceVersion.
	Stamp uint32
	// Node is where the pod was bound when the snapshot was taken. Simulations ask fit.State.
	Node     *Node
	Workload *Workload
}

// NewPod wraps a pod that is on no node yet.
func NewPod(pod *corev1.Pod, workload *Workload) *Pod {
	requests := requestsOf(pod)
	requests.Pods = 1
	return &Pod{Pod: pod, Requests: requests, Workload: workload}
}

func requestsOf(pod *corev1.Pod) Resources {
	// Most pods are as plain as this, and the general sum costs several maps for each.
	if spec := &pod.Spec; len(spec.Containers) == 1 && len(spec.InitContainers)+len(spec.Overhead)+len(pod.Status.ContainerStatuses) == 0 && spec.Resources == nil {
		return ResourcesOf(spec.Containers[0].Resources.Requests)
	}
	// During an in-place resize the scheduler charges the larger of the old and the new size.
	bound := pod.Spec.NodeName != ""
	return ResourcesOf(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{
		UseStatusResources: bound, InPlacePodLevelResourcesVerticalScalingEnabled: bound,
	}))
}

// Variant gives a pod like p but for what change does to a copy. It keeps p's requests.
func (p *Pod) Variant(change func(*corev1.Pod)) *Pod {
	pod := p.DeepCopy()
	change(pod)
	return &Pod{Pod: pod, Requests: p.Requests, Workload: p.Workload}
}

// Ref names the pod.
func (p *Pod) Ref() v1alpha1.Reference { return PodRef(p.Pod) }

// PodRef names a pod.
func PodRef(pod *corev1.Pod) v1alpha1.Reference {
	return v1alpha1.Reference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
}

// Priority is zero for a pod that has none.
func (p *Pod) Priority() int32 { return ptr.Deref(p.Spec.Priority, 0) }

// CanPreempt reports whether the scheduler may delete lower-priority pods for this one.
func (p *Pod) CanPreempt() bool {
	return ptr.Deref(p.Spec.PreemptionPolicy, corev1.PreemptLowerPriority) != corev1.PreemptNever
}

// Terminating reports whether the pod has been deleted and is still there.
func (p *Pod) Terminating() bool { return p.DeletionTimestamp != nil }

// Leaving reports whether the pod is terminating and can be expected to go.
func (p *Pod) Leaving(now time.Time) bool {
	return p.Terminating() && now.Sub(p.DeletionTimestamp.Time) < stuckTerminating
}

// Unscheduled reports whether the pod still waits for a node.
func (p *Pod) Unscheduled() bool { return p.Spec.NodeName == "" && !p.Terminating() }

// Detached reports whether a move has taken the pod out of its ReplicaSet.
func (p *Pod) Detached() bool { return marks.IsDetached(p) }

// Hash identifies the revision of a Deployment's pod.
func (p *Pod) Hash() string { return p.Labels[appsv1.DefaultDeploymentUniqueLabelKey] }

// IsDaemon reports whether the pod belongs to its node: a DaemonSet's or a mirror pod.
func (p *Pod) IsDaemon() bool {
	return p.Workload.Kind == KindDaemonSet || p.Annotations[corev1.MirrorPodAnnotationKey] != ""
}

// PinnedTo gives the one node that the pod's affinity names, as a DaemonSet pod's does.
func (p *Pod) PinnedTo() (node string) {
	for _, term := range RequiredNodeTerms(&p.Spec) {
		i := slices.IndexFunc(term.MatchFields, func(field corev1.NodeSelectorRequirement) bool {
			return field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1
		})
		if i < 0 || node != "" && node != term.MatchFields[i].Values[0] {
			return ""
		}
		node = term.MatchFields[i].Values[0]
	}
	return node
}

// RequiredNodeTerms gives the alternatives of a pod's required node affinity.
func RequiredNodeTerms(spec *corev1.PodSpec) []corev1.NodeSelectorTerm {
	if a := spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		return a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	}
	return nil
}

// HeaviestPreference gives the first of a pod's heaviest preferred node terms, or a zero one. Karpenter heeds no other while it can meet that.
func HeaviestPreference(spec *corev1.PodSpec) (heaviest corev1.PreferredSchedulingTerm) {
	if a := spec.Affinity; a != nil && a.NodeAffinity != nil {
		for _, term := range a.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
			if term.Weight > heaviest.Weight {
				heaviest = term
			}
		}
	}
	return heaviest
}

// RequiredAntiAffinity gives a pod's required anti-affinity terms.
func RequiredAntiAffinity(spec *corev1.PodSpec) []corev1.PodAffinityTerm {
	if a := spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		return a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

// RequiredAffinity gives a pod's required pod affinity terms.
func RequiredAffinity(spec *corev1.PodSpec) []corev1.PodAffinityTerm {
	if a := spec.Affinity; a != nil && a.PodAffinity != nil {
		return a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

// RequiredPodTerms gives a pod's required affinity terms, then its anti-affinity ones.
func RequiredPodTerms(spec *corev1.PodSpec) []corev1.PodAffinityTerm {
	return slices.Concat(RequiredAffinity(spec), RequiredAntiAffinity(spec))
}

// PodCondition gives a pod's condition of one type, or a zero one.
func PodCondition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	return lists.Find(pod.Status.Conditions, func(condition corev1.PodCondition) bool { return condition.Type == kind })
}

// IsReady reports whether the pod serves: Ready, which includes its readiness gates, and not terminating.
func IsReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && PodCondition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

// IsAvailable reports whether the pod has been Ready for minReady.
func IsAvailable(pod *corev1.Pod, minReady time.Duration, now time.Time) bool {
	return IsReady(pod) && (minReady == 0 || now.Sub(PodCondition(pod, corev1.PodReady).LastTransitionTime.Time) > minReady)
}

// IsFinished reports whether the pod has stopped for good, and so takes no room.
func IsFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// DeletionCost reads a pod's cost as its ReplicaSet does: zero if it is missing or no number.
func DeletionCost(pod *corev1.Pod) int64 {
	cost, err := strconv.ParseInt(pod.Annotations[corev1.PodDeletionCost], 10, 32)
	if err != nil {
		return 0
	}
	return cost
}

package remediation

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/collect"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// scene is a step with the workload and the node that it is about, as the API server has them this moment.
type scene struct {
	*v1alpha1.StepStatus
	// workload is nil if it has been deleted, and target and node if they are gone.
	workload  *snapshot.Workload
	target    *snapshot.Pod
	node      *snapshot.Node
	namespace *corev1.Namespace
	now       time.Time
}

func (r *run) readScene(ctx context.Context, step *v1alpha1.StepStatus) (*scene, error) {
	objects := snapshot.Objects{Now: r.now}
	if err := r.readWorkload(ctx, *step.Workload, &objects); err != nil {
		return nil, fmt.Errorf("reading %s: %w", step.Workload, err)
	}
	node, err := read[corev1.Node](ctx, r.Live, v1alpha1.Reference{Name: step.Node})
	if err != nil {
		return nil, err
	}
	if node != nil {
		objects.Nodes = []*corev1.Node{node}
	}
	namespace, err := read[corev1.Namespace](ctx, r.Cached, v1alpha1.Reference{Name: step.Workload.Namespace})
	if err != nil {
		return nil, err
	}
	if namespace != nil {
		objects.Namespaces = []*corev1.Namespace{namespace}
	}
	s := snapshot.New(objects, snapshot.Capacity{})
	return &scene{
		StepStatus: step, workload: s.Workload(*step.Workload), target: s.Pod(step.Target),
		node: s.Node(step.Node), namespace: s.Namespace(step.Workload.Namespace), now: r.now,
	}, nil
}

// readOwner sets a Deployment or a StatefulSet, and gives its selector, or nil if it is gone.
func (r *run) readOwner(ctx context.Context, ref v1alpha1.Reference, objects *snapshot.Objects) (*metav1.LabelSelector, error) {
	objects.Deployments, objects.StatefulSets = nil, nil
	if ref.Kind == snapshot.KindDeployment {
		deployment, err := read[appsv1.Deployment](ctx, r.Live, ref)
		if deployment == nil {
			return nil, err
		}
		objects.Deployments = []*appsv1.Deployment{deployment}
		return deployment.Spec.Selector, nil
	}
	set, err := read[appsv1.StatefulSet](ctx, r.Live, ref)
	if set == nil {
		return nil, err
	}
	objects.StatefulSets = []*appsv1.StatefulSet{set}
	return set.Spec.Selector, nil
}

// readWorkload adds a Deployment or a StatefulSet, with all that its selector matches.
func (r *run) readWorkload(ctx context.Context, ref v1alpha1.Reference, objects *snapshot.Objects) error {
	written, err := r.readOwner(ctx, ref, objects)
	if written == nil {
		return err
	}
	selector, err := metav1.LabelSelectorAsSelector(written)
	if err != nil {
		return err
	}
	selected := []client.ListOption{client.InNamespace(ref.Namespace), client.MatchingLabelsSelector{Selector: selector}}
	var sets appsv1.ReplicaSetList
	var pods corev1.PodList
	// Owners are read last, so that whatever has happened to a pod is seen with its cause, such as a scale-down.
	for _, list := range []client.ObjectList{&pods, &sets} {
		if err := r.Live.List(ctx, list, selected...); err != nil {
			return err
		}
	}
	if written, err = r.readOwner(ctx, ref, objects); written == nil {
		return err
	}
	objects.ReplicaSets, objects.Pods = pointers(sets.Items), pointers(pods.Items)
	return nil
}

// read gives the very object that ref names, trimmed like those in the cache, or nil.
func read[T any, P interface {
	*T
	client.Object
}](ctx context.Context, reader client.Reader, ref v1alpha1.Reference) (P, error) {
	object := P(new(T))
	if err := reader.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, object); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	if ref.UID != "" && object.GetUID() != ref.UID {
		return nil, nil
	}
	collect.Trim(object)
	return object, nil
}

func (r *run) readPod(ctx context.Context, ref v1alpha1.Reference) (*corev1.Pod, error) {
	return read[corev1.Pod](ctx, r.Live, ref)
}

func pointers[T any](items []T) []*T {
	all := make([]*T, len(items))
	for i := range items {
		all[i] = &items[i]
	}
	return all
}

// targetRuns reports whether the step's pod is still there and has not been told to stop.
func (s *scene) targetRuns() bool { return s.target != nil && !s.target.Terminating() }

// siblings lists the replicas of the target's own controller.
func (s *scene) siblings() []*snapshot.Pod {
	return slices.DeleteFunc(s.workload.Replicas(), func(pod *snapshot.Pod) bool {
		owner := metav1.GetControllerOfNoCopy(pod)
		return owner == nil || owner.UID != s.Controller.UID
	})
}

// successors lists the pods that were made in the target's place, the oldest first. If admission
// was skipped, they are known by not being held like the pods that were there before.
func (s *scene) successors() []*snapshot.Pod {
	marked := slices.DeleteFunc(s.siblings(), func(pod *snapshot.Pod) bool { return pod.Annotations[marks.Replaces] != string(s.Target.UID) })
	if len(marked) == 0 {
		marked = slices.DeleteFunc(s.siblings(), func(pod *snapshot.Pod) bool { return pod.Labels[marks.HeldBy] != "" || pod.UID == s.Target.UID })
	}
	slices.SortStableFunc(marked, func(a, b *snapshot.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return marked
}

// replacement gives the recorded successor, or nil.
func (s *scene) replacement() *snapshot.Pod {
	siblings := s.siblings()
	if i := slices.IndexFunc(siblings, func(pod *snapshot.Pod) bool { return s.Replacement != nil && pod.UID == s.Replacement.UID }); i >= 0 {
		return siblings[i]
	}
	return nil
}

func (s *scene) available(pod *snapshot.Pod) bool {
	return pod != nil && snapshot.IsAvailable(pod.Pod, s.workload.MinReady(), s.now)
}

// fullWithoutTarget reports whether the ReplicaSet has all the available pods that it asks for, the detached one aside.
func (s *scene) fullWithoutTarget() bool {
	available := len(slices.DeleteFunc(s.siblings(), func(pod *snapshot.Pod) bool { return !s.available(pod) }))
	set := s.replicaSet()
	return set != nil && available >= int(ptr.Deref(set.Spec.Replicas, 1))
}

func (s *scene) replicaSet() *appsv1.ReplicaSet {
	if i := slices.IndexFunc(s.workload.ReplicaSets, func(set *appsv1.ReplicaSet) bool { return set.UID == s.Controller.UID }); i >= 0 {
		return s.workload.ReplicaSets[i]
	}
	return nil
}

// overtaken says what has happened since the step began that makes it pointless or unsafe, or is empty.
func (s *scene) overtaken() string {
	switch w := s.workload; {
	case w.Meta.DeletionTimestamp != nil:
		return fmt.Sprintf("%s is being deleted", w)
	case w.Revision() != s.Revision:
		return fmt.Sprintf("the template of %s was changed", w)
	case w.Desired() < s.Replicas:
		return fmt.Sprintf("%s was scaled down", w)
	case s.Reason != v1alpha1.ReasonRolloutDeadlock && s.targetRuns() && s.nodeIsGoing():
		return fmt.Sprintf("node %s is being drained, or is lost", s.Node)
	default:
		return ""
	}
}

func (s *scene) nodeIsGoing() bool { return s.node == nil || !fit.Usable(s.node) }

// fleeing reports whether the step is a move off a node that will take the old pod down anyway.
func (s *scene) fleeing() bool { return s.Action == v1alpha1.ActionMovePod && s.nodeIsGoing() }

func (s *scene) replacementIsBound() bool {
	replacement := s.replacement()
	return replacement != nil && !replacement.Unscheduled()
}

// stillUnprotected stops a step whose pod its owner has marked since the plan.
func (s *scene) stillUnprotected() error {
	if mark := plan.Protection(s.target.Pod, s.now); mark != "" {
		return cancelled("%s has been marked %s", s.Target.Name, mark)
	}
	return nil
}

func (s *scene) scaled() bool { return s.workload.Desired() != s.Replicas }

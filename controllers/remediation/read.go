package remediation

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/collect"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

func (r *run) readObjects(ctx context.Context, s *LiveStep) error {
	objects := snapshot.Objects{Now: r.now}
	if err := r.readWorkload(ctx, *s.Workload, &objects); err != nil {
		return fmt.Errorf("reading %s: %w", s.Workload, err)
	}
	names := []string{s.Node}
	for _, pod := range objects.Pods {
		if s.Replacement != nil && pod.UID == s.Replacement.UID && pod.Spec.NodeName != "" {
			names = slices.Compact(append(names, pod.Spec.NodeName))
		}
	}
	for _, name := range names {
		if node, err := read[corev1.Node](ctx, r.Live, v1alpha1.Reference{Name: name}); err != nil {
			return err
		} else if node != nil {
			objects.Nodes = append(objects.Nodes, node)
		}
	}
	namespace, err := read[corev1.Namespace](ctx, r.View, v1alpha1.Reference{Name: s.Workload.Namespace})
	if namespace != nil {
		objects.Namespaces = []*corev1.Namespace{namespace}
	}
	linked := snapshot.New(objects, snapshot.Capacity{})
	s.workload, s.target, s.node, s.namespace = linked.Workload(*s.Workload), linked.Pod(s.Target), linked.Node(s.Node), linked.Namespace(s.Workload.Namespace)
	return err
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
	objects.ReplicaSets, objects.Pods = lists.Pointers(sets.Items), lists.Pointers(pods.Items)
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

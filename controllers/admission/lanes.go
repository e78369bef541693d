package admission

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/steer"
)

const (
	indexController = "controller"
	// inFlightTime is how long an admitted pod is counted before it shows in the cache. One that never does was refused.
	inFlightTime = 3 * time.Second
)

// Index adds to a cache what the webhook looks pods up by.
func Index(ctx context.Context, indexer client.FieldIndexer) error {
	controller := func(object client.Object) []string {
		if owner := metav1.GetControllerOfNoCopy(object); owner != nil {
			return []string{string(owner.UID)}
		}
		return nil
	}
	return errors.Join(indexer.IndexField(ctx, &corev1.Pod{}, indexController, controller), indexer.IndexField(ctx, &appsv1.ReplicaSet{}, indexController, controller))
}

// controlledBy lists from the cache. The items must not be changed.
func (h *Handler) controlledBy(ctx context.Context, namespace string, owner types.UID, list client.ObjectList) error {
	return h.View.List(ctx, list, client.InNamespace(namespace), client.MatchingFields{indexController: string(owner)}, client.UnsafeDisableDeepCopy)
}

// inFlight remembers the lanes given to pods that the cache has yet to show. A ReplicaSet creates many at once.
type inFlight struct {
	mu   sync.Mutex
	pods []admitted
}

type admitted struct {
	steer.Sibling
	owner   types.UID
	request string
	at      time.Time
}

// assignLane gives a pod of an annotated workload its preferences. The step is one that waits for the pod, or nil.
func (h *Handler) assignLane(ctx context.Context, pod *corev1.Pod, owner *metav1.OwnerReference, step *v1alpha1.StepStatus, requestID string) error {
	last := h.Adjustments.last.Load()
	w, asked, err := h.lookUp(ctx, snapshot.WorkloadOf(pod, owner))
	if err != nil || w == nil || last == nil || !asked.Diverse() || h.Policy.DeniedBy(w, asked, false) != "" {
		return err
	}
	request := steer.LaneRequest{Pod: snapshot.NewPod(pod, w), Policy: asked, Replicas: w.Desired(), Selector: w.Selector()}
	if step != nil {
		request.Placement, request.ReservedNode = step.Placement, step.ReservedNode
	} else if request.Surplus, err = h.isSurplus(ctx, request.Pod); err != nil {
		return err
	}
	places := request.Survey(last)

	h.inFlight.mu.Lock()
	defer h.inFlight.mu.Unlock()
	siblings, visible, err := h.siblings(ctx, pod, owner, last)
	if err != nil {
		return err
	}
	h.inFlight.pods = slices.DeleteFunc(h.inFlight.pods, func(a admitted) bool { return visible[a.request] || h.Clock.Since(a.at) > inFlightTime })
	for _, a := range h.inFlight.pods {
		if a.owner == owner.UID {
			siblings = append(siblings, a.Sibling)
		}
	}
	if request.Assign(places, siblings, requestID); pod.Annotations[marks.Lane] == requestID {
		h.inFlight.pods = append(h.inFlight.pods, admitted{steer.Sibling{Labels: pod.Labels, Lane: steer.LaneOf(pod)}, owner.UID, requestID, h.Clock.Now()})
	}
	return nil
}

// isSurplus reads the cache, since the last pass may still count a Ready pod that this one replaces.
func (h *Handler) isSurplus(ctx context.Context, pod *snapshot.Pod) (bool, error) {
	var sets appsv1.ReplicaSetList
	if err := h.controlledBy(ctx, pod.Namespace, pod.Workload.UID, &sets); err != nil {
		return false, err
	}
	var all []*corev1.Pod
	for _, set := range lists.Pointers(sets.Items) {
		var pods corev1.PodList
		if err := h.controlledBy(ctx, pod.Namespace, set.UID, &pods); err != nil {
			return false, err
		}
		all = append(all, lists.Pointers(pods.Items)...)
	}
	return steer.IsSurplus(pod, lists.Pointers(sets.Items), all), nil
}

// siblings reads the cache and not the last pass, which would still count the pod that this one replaces. It also gives the requests that admitted them.
func (h *Handler) siblings(ctx context.Context, pod *corev1.Pod, owner *metav1.OwnerReference, last *fit.State) (all []steer.Sibling, visible map[string]bool, err error) {
	var pods corev1.PodList
	if err := h.controlledBy(ctx, pod.Namespace, owner.UID, &pods); err != nil {
		return nil, nil, err
	}
	visible = map[string]bool{}
	for _, other := range snapshot.Sorted(lists.Pointers(pods.Items)) {
		visible[other.Annotations[marks.Lane]] = true
		if other.DeletionTimestamp != nil || snapshot.IsFinished(other) || other.Name == pod.Name {
			continue
		}
		var node corev1.Node
		if other.Spec.NodeName != "" {
			if err := h.View.Get(ctx, client.ObjectKey{Name: other.Spec.NodeName}, &node, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
				return nil, nil, err
			}
		}
		seen := last.Snapshot.Pod(snapshot.PodRef(other))
		all = append(all, steer.Sibling{Labels: other.Labels, Node: node.Labels, Lane: steer.LaneOf(other), Surveyed: seen != nil && last.NodeOf(seen) != nil})
	}
	return all, visible, nil
}

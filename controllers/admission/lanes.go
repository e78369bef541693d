package admission

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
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
	return indexer.IndexField(ctx, &corev1.Pod{}, indexController, func(pod client.Object) []string {
		if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
			return []string{string(owner.UID)}
		}
		return nil
	})
}

// inFlight remembers the lanes given to pods that the cache has yet to show. A ReplicaSet creates many at once.
type inFlight struct {
	mu   sync.Mutex
	pods []admitted
}

type admitted struct {
	owner   types.UID
	request string
	lane    steer.Lane
	at      time.Time
}

// assignLane gives a pod of an annotated workload its preferences. Placement is that of a step which waits for the pod, or nil.
func (h *Handler) assignLane(ctx context.Context, pod *corev1.Pod, owner *metav1.OwnerReference, placement *v1alpha1.Placement, requestID string) error {
	last := h.Adjustments.last.Load()
	w, asked, err := h.lookUp(ctx, snapshot.WorkloadOf(pod, owner))
	if err != nil || w == nil || last == nil || !asked.Diverse() || h.Policy.DeniedBy(w, asked, false) != "" {
		return err
	}
	request := steer.LaneRequest{Pod: snapshot.NewPod(pod, w), Policy: asked, Replicas: w.Desired(), Selector: w.Selector(), Placement: placement}
	open := steer.OpenLanes(last, request)

	h.inFlight.mu.Lock()
	defer h.inFlight.mu.Unlock()
	taken, visible, err := h.siblingsLanes(ctx, pod, owner)
	if err != nil {
		return err
	}
	h.inFlight.pods = slices.DeleteFunc(h.inFlight.pods, func(a admitted) bool { return visible[a.request] || h.Clock.Since(a.at) > inFlightTime })
	for _, a := range h.inFlight.pods {
		if a.owner == owner.UID {
			taken = append(taken, a.lane)
		}
	}
	if lane := steer.AssignLane(request, open, taken, requestID); lane != nil {
		h.inFlight.pods = append(h.inFlight.pods, admitted{owner: owner.UID, request: requestID, lane: lane, at: h.Clock.Now()})
	}
	return nil
}

// siblingsLanes reads the cache and not the last pass, which would still count the pod that this one replaces.
func (h *Handler) siblingsLanes(ctx context.Context, pod *corev1.Pod, owner *metav1.OwnerReference) (taken []steer.Lane, visible map[string]bool, err error) {
	var siblings corev1.PodList
	if err := h.View.List(ctx, &siblings, client.InNamespace(pod.Namespace), client.MatchingFields{indexController: string(owner.UID)}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, nil, err
	}
	visible = map[string]bool{}
	for i := range siblings.Items {
		sibling := &siblings.Items[i]
		visible[sibling.Annotations[marks.Lane]] = true
		if sibling.DeletionTimestamp != nil || snapshot.IsFinished(sibling) || sibling.Name == pod.Name {
			continue
		}
		if sibling.Spec.NodeName == "" {
			taken = append(taken, snapshot.LaneOf(sibling))
			continue
		}
		var node corev1.Node
		if err := h.View.Get(ctx, client.ObjectKey{Name: sibling.Spec.NodeName}, &node, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
			return nil, nil, err
		}
		taken = append(taken, node.Labels)
	}
	return taken, visible, nil
}

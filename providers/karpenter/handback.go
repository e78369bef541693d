package karpenter

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/apply"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// startTime is how long a hand-back waits for a new pod to become Ready, before it takes that pod for broken.
const startTime = 5 * time.Minute

// HandBack takes one step towards a companion's pods running in other pools, and deletes the companion once it has no NodeClaim.
// It does not wait: call it every few seconds until the pool is gone. When the calls stop, so does Karpenter, within four minutes.
//
// The companion's nodes drift, so Karpenter replaces them one at a time, the new node first, while the source is at rest
// and its budgets allow it. A pod that fits no other pool, or that its disruption budget protects, keeps its node.
func (w PoolWriter) HandBack(ctx context.Context, companion string) error {
	var emptied *karpv1.NodePool
	err := w.editCompanion(ctx, companion, func(pair Pair) error {
		if err := w.readNodes(ctx, &pair); err != nil {
			return err
		}
		pool := pair.Companion
		// Deleting a pool deletes its nodes, so it goes only once it was unable to launch before they were counted.
		if limit, limited := pool.Spec.Limits[corev1.ResourceCPU]; limited && limit.IsZero() && len(ClaimsOf(pool, pair.Claims)) == 0 {
			emptied = pool
			return nil
		}
		if pair.Source != nil {
			FollowBudgets(pool, pair.Source)
		}
		Retire(pool)
		DriftAll(pool)
		if !pair.AtRest() || !pair.Allows(karpv1.DisruptionReasonDrifted, w.Clock.Now()) {
			return nil
		}
		free, err := w.freePods(ctx, pair)
		if free {
			OpenBudget(pool, karpv1.DisruptionReasonDrifted, w.Clock.Now())
		}
		return err
	})
	if err != nil || emptied == nil {
		return err
	}
	// Karpenter writes the pool's status as its last node goes. The next call tries again.
	if err := w.Delete(ctx, emptied); !apierrors.IsConflict(err) {
		return err
	}
	return nil
}

// freePods reports whether Karpenter may take the next of a companion's nodes: no workload on them is still replacing a pod.
//
// A moved pod's steering term rules out the source's types, and Karpenter would obey it, although the pod's successor will
// not have it. So such a pod is evicted first. Its node stays open, and the successor can run there if it fits nowhere else.
func (w PoolWriter) freePods(ctx context.Context, pair Pair) (bool, error) {
	pods, err := w.podsOn(ctx, ClaimsOf(pair.Companion, pair.Claims))
	if err != nil {
		return false, err
	}
	if replacing, err := w.replacing(ctx, pods); replacing || err != nil {
		return false, err
	}
	for _, pod := range pods {
		if !isSteered(pod) || pod.Annotations[marks.DoNotDisrupt] != "" {
			continue
		}
		err := apply.New(w.Client).Evict(ctx, snapshot.PodRef(pod))
		if _, refused := errors.AsType[*apply.RefusedError](err); !refused {
			return false, err
		}
	}
	return true, nil
}

func isSteered(pod *corev1.Pod) bool {
	return pod.Annotations[marks.Replaces] != "" && len(snapshot.RequiredNodeTerms(&pod.Spec)) > 0
}

// podsOn lists the pods that a drain of some nodes would have a controller create again elsewhere.
func (w PoolWriter) podsOn(ctx context.Context, claims []*karpv1.NodeClaim) (pods []*corev1.Pod, err error) {
	for _, claim := range claims {
		if claim.Status.NodeName == "" {
			continue
		}
		var list corev1.PodList
		if err := w.Client.List(ctx, &list, client.MatchingFields{"spec.nodeName": claim.Status.NodeName}); err != nil {
			return nil, err
		}
		for _, pod := range lists.Pointers(list.Items) {
			if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind != snapshot.KindDaemonSet && !snapshot.IsFinished(pod) {
				pods = append(pods, pod)
			}
		}
	}
	return pods, nil
}

// replacing reports whether one of these pods, or a sibling of one, is stopping or starting.
func (w PoolWriter) replacing(ctx context.Context, pods []*corev1.Pod) (bool, error) {
	read := map[string]bool{}
	for _, pod := range pods {
		if read[pod.Namespace] {
			continue
		}
		read[pod.Namespace] = true
		var list corev1.PodList
		if err := w.Client.List(ctx, &list, client.InNamespace(pod.Namespace)); err != nil {
			return false, err
		}
		for _, other := range lists.Pointers(list.Items) {
			owner := metav1.GetControllerOfNoCopy(other)
			stopping := other.DeletionTimestamp != nil && w.Clock.Since(other.DeletionTimestamp.Time) < startTime
			starting := !snapshot.IsReady(other) && !snapshot.IsFinished(other) && w.Clock.Since(other.CreationTimestamp.Time) < startTime
			if owner != nil && (stopping || starting) &&
				slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return metav1.GetControllerOfNoCopy(pod).UID == owner.UID }) {
				return true, nil
			}
		}
	}
	return false, nil
}

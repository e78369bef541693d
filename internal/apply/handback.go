package apply

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/providers/karpenter"
)

// startTime is how long a hand-back waits for a new pod to become Ready, before it takes that pod for broken.
const startTime = 5 * time.Minute

// freePods reports whether Karpenter may take the next of a companion's nodes: no workload on them is still replacing a pod.
//
// A moved pod's steering term rules out the source's types, and Karpenter would obey it, although the pod's successor will
// not have it. So such a pod is evicted first. Its node stays open, and the successor can run there if it fits nowhere else.
func (w *Writer) freePods(ctx context.Context, pair karpenter.Pair) (bool, error) {
	pods, err := w.podsOn(ctx, karpenter.ClaimsOf(pair.Companion, pair.Claims))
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
		err := w.Evict(ctx, snapshot.PodRef(pod))
		if _, refused := errors.AsType[*RefusedError](err); !refused {
			return false, err
		}
	}
	return true, nil
}

func isSteered(pod *corev1.Pod) bool {
	affinity := pod.Spec.Affinity
	return pod.Annotations[marks.Replaces] != "" && affinity != nil && affinity.NodeAffinity != nil &&
		affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil
}

// podsOn lists the pods that a drain of some nodes would have a controller create again elsewhere.
func (w *Writer) podsOn(ctx context.Context, claims []*karpv1.NodeClaim) (pods []*corev1.Pod, err error) {
	for _, claim := range claims {
		if claim.Status.NodeName == "" {
			continue
		}
		var list corev1.PodList
		if err := w.client.List(ctx, &list, client.MatchingFields{"spec.nodeName": claim.Status.NodeName}); err != nil {
			return nil, err
		}
		for i := range list.Items {
			pod := &list.Items[i]
			if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind != snapshot.KindDaemonSet && !snapshot.IsFinished(pod) {
				pods = append(pods, pod)
			}
		}
	}
	return pods, nil
}

// replacing reports whether one of these pods, or a sibling of one, is stopping or starting.
func (w *Writer) replacing(ctx context.Context, pods []*corev1.Pod) (bool, error) {
	read := map[string]bool{}
	for _, pod := range pods {
		if read[pod.Namespace] {
			continue
		}
		read[pod.Namespace] = true
		var list corev1.PodList
		if err := w.client.List(ctx, &list, client.InNamespace(pod.Namespace)); err != nil {
			return false, err
		}
		for i := range list.Items {
			other := &list.Items[i]
			owner := metav1.GetControllerOfNoCopy(other)
			stopping := other.DeletionTimestamp != nil && time.Since(other.DeletionTimestamp.Time) < startTime
			starting := !snapshot.IsReady(other) && !snapshot.IsFinished(other) && time.Since(other.CreationTimestamp.Time) < startTime
			if owner != nil && (stopping || starting) &&
				slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return metav1.GetControllerOfNoCopy(pod).UID == owner.UID }) {
				return true, nil
			}
		}
	}
	return false, nil
}

package events

import (
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// EditReverted reports, on a NodePool, that what Elbowroom added to it has been taken out again.
func (r *Recorder) EditReverted(pool *karpv1.NodePool) {
	r.sink.Event(&corev1.ObjectReference{APIVersion: "karpenter.sh/v1", Kind: "NodePool", Name: pool.Name, UID: pool.UID}, corev1.EventTypeWarning, "EditReverted",
		"Elbowroom's edit of this pool was reverted, as a GitOps tool does. Nothing is added to it again; new types go into a companion pool")
}

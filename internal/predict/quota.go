package predict

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// quotaRefusal says which ResourceQuota has no room for a workload's new pods, or is empty.
func (s *simulation) quotaRefusal(w *snapshot.Workload) string {
	if len(s.applied.Quotas) == 0 || !s.named[keyOf(w.Reference)] {
		return ""
	}
	made := lists.Filter(s.made, func(pod *snapshot.Pod) bool { return pod.Workload == w })
	if len(made) == 0 {
		return ""
	}
	coming, going := lists.Without(made, s.isGone), lists.Filter(w.Pods, s.isGone)
	if len(coming) == 0 {
		// A Job's have finished.
		coming = made[:1]
	}
	refusal := plan.QuotaRefusal(s.applied, coming, going...)
	if w.Deployment != nil && len(going) > 0 {
		// Its first new pod needs room beside all the old ones.
		if _, unavailable := w.Surge(); unavailable == 0 {
			refusal = cmp.Or(refusal, plan.QuotaRefusal(s.applied, coming[:1]))
		}
	}
	if refusal != "" || len(coming) <= len(going) {
		return refusal
	}
	// It shares the room with whatever else grows in its namespace.
	for other, members := range s.members {
		if other != w && other.Namespace == w.Namespace && s.named[keyOf(other.Reference)] {
			coming = append(coming, lists.Filter(members, func(pod *snapshot.Pod) bool { return s.madeUp[pod] })...)
			going = append(going, lists.Filter(other.Pods, s.isGone)...)
		}
	}
	if refusal = plan.QuotaRefusal(s.applied, coming, going...); refusal != "" {
		return refusal + ", with the manifest's other workloads"
	}
	return ""
}

// keepUse gives a manifest's quota what the cluster has counted so far.
func keepUse(old, quota *corev1.ResourceQuota) *corev1.ResourceQuota {
	return &corev1.ResourceQuota{ObjectMeta: quota.ObjectMeta, Spec: quota.Spec, Status: cmp.Or(old, quota).Status}
}

func (s *simulation) isGone(pod *snapshot.Pod) bool { return s.gone[pod] }

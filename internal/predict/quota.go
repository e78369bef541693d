package predict

import (
	"cmp"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// quotaRefusal says which ResourceQuota has no room for a workload's new pods, or is empty. Each workload is held to it by itself.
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
			return cmp.Or(refusal, plan.QuotaRefusal(s.applied, coming[:1]))
		}
	}
	return refusal
}

func (s *simulation) isGone(pod *snapshot.Pod) bool { return s.gone[pod] }

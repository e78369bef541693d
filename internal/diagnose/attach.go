package diagnose

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// unattached reports a Deployment's pod that has a node and cannot start, since a sibling elsewhere has its volume.
// The scheduler does not look at that.
func (c *Cluster) unattached(w *snapshot.Workload) []*Problem {
	if w.Deployment == nil {
		return nil
	}
	for _, pod := range w.Pods {
		// Some drivers let two nodes have such a volume, so a real pod gets time to start.
		if pod.Node == nil || pod.Status.Phase != corev1.PodPending || pod.Terminating() || pod.UID != "" && c.waited(pod) <= reactionTime {
			continue
		}
		for _, claim := range c.Now.SingleNodeClaims(&pod.Spec, pod.Namespace) {
			holder := lists.Find(w.Replicas(), func(other *snapshot.Pod) bool {
				return other.Node != nil && other.Node != pod.Node && other.Status.Phase == corev1.PodRunning && slices.Contains(fit.ClaimNames(&other.Spec), claim)
			})
			if holder == nil {
				continue
			}
			p := problem(v1alpha1.ReasonUnschedulable, "%s cannot start on %s: its claim %s is ReadWriteOnce, and %s has it on %s",
				pod.Name, pod.Node.Name, claim, holder.Name, holder.Node.Name)
			if _, unavailable := w.Surge(); w.Outdated(holder) && !w.Outdated(pod) {
				if c.Available(w) > w.Desired()-unavailable {
					return nil
				}
				p.Reason = v1alpha1.ReasonRolloutDeadlock
				p.because("the strategy keeps the old pod until the new one is available")
			}
			return []*Problem{p}
		}
	}
	return nil
}

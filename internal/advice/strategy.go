package advice

import (
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/elbowroom/elbowroom/internal/finding"
)

// StopBeforeStarting ends a deadlock through the strategy. matchLabelKeys on the
// anti-affinity would too, but by letting two revisions share what the rule says they must not.
func (a *Adviser) StopBeforeStarting() *finding.Patch {
	none, some := intstr.FromInt32(0), intstr.FromInt32(1)
	var spec specPatch
	description := "stop one old pod before starting each new one"
	switch w := a.workload; {
	case w.DaemonSet != nil:
		spec.UpdateStrategy = &appsv1.DaemonSetUpdateStrategy{RollingUpdate: &appsv1.RollingUpdateDaemonSet{MaxSurge: &none, MaxUnavailable: &some}}
	case w.Deployment != nil:
		// Pending pods of the new revision count as unavailable, and the allowance has to pass them.
		if _, unavailable := w.Surge(); unavailable > 0 {
			some = intstr.FromInt32(int32(unavailable + 1)) //nolint:gosec // a count of pods
			description = "let one more old pod stop before new ones start"
		}
		spec.Strategy = &appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: &none, MaxUnavailable: &some}}
		if w.Desired() == 1 {
			description += "; with one replica, that is a short outage at each rollout"
		}
	default:
		return nil
	}
	return a.patchWorkload(workloadPatch{Spec: spec}, "%s", description)
}

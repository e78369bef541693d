package state

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/policy"
)

// restTime is how long a type or a spot pool that did not launch is left alone.
const restTime = time.Hour

// ConditionEditReverted is True on a Remediation that ended because an edit of a NodePool was undone. Its message is the pool's name.
const ConditionEditReverted = "EditReverted"

// Inform gives a policy that knows of reverted edits, and of the last hour's failed launches.
func (h History) Inform(p policy.Policy, now time.Time) policy.Policy {
	for _, r := range h.Repairs() {
		if reverted := meta.FindStatusCondition(r.Status.Conditions, ConditionEditReverted); reverted != nil {
			p.Setbacks.Reverted = append(p.Setbacks.Reverted, reverted.Message)
		}
		if r.Status.Phase != v1alpha1.PhaseFailed || now.Sub(r.Status.FinishedAt.Time) > 2*restTime {
			continue
		}
		var added *v1alpha1.Step
		starved := false
		for _, step := range r.Status.Steps {
			if step.Capacity != nil {
				added = &step.Step
			}
			awaitedNode := step.Placement != nil && step.Placement.MayLaunch && step.ReservedNode == "" && step.ReadyAt == nil
			starved = step.State == v1alpha1.StepUndone && (step.Capacity != nil || awaitedNode)
		}
		// This outlasts the longest back-off, so that the next repair still knows of it.
		if starved && added != nil {
			p.Setbacks.Denied = append(p.Setbacks.Denied, r.Status.SubjectUID)
		}
		switch {
		case !starved || r.Status.Blocked || now.Sub(r.Status.FinishedAt.Time) > restTime:
		case added == nil:
			p.Setbacks.Starved = append(p.Setbacks.Starved, r.Status.SubjectUID)
		default:
			for _, name := range added.Capacity.InstanceTypes {
				p.Setbacks.Resting = append(p.Setbacks.Resting, policy.Rest{Pool: added.Target.Name, InstanceType: name, Zone: added.Capacity.Zone})
			}
		}
	}
	return p
}

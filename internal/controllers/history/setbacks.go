package history

import (
	"time"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/policy"
)

// restTime is how long a type or a spot pool that did not launch is left alone.
const restTime = time.Hour

// Inform gives a policy that knows of the last hour's failed launches.
func (h History) Inform(p policy.Policy, now time.Time) policy.Policy {
	for _, r := range h {
		if r.Status.Phase != v1alpha1.PhaseFailed || r.Status.Blocked || now.Sub(r.Status.FinishedAt.Time) > restTime {
			continue
		}
		var added *v1alpha1.Capacity
		starved := false
		for _, step := range r.Status.Steps {
			if step.Capacity != nil {
				added = step.Capacity
			}
			starved = step.State == v1alpha1.StepUndone && (step.Capacity != nil || step.Placement != nil && step.Placement.MayLaunch)
		}
		if starved && added == nil {
			p.Setbacks.Starved = append(p.Setbacks.Starved, r.Status.SubjectUID)
		} else if starved {
			for _, name := range added.InstanceTypes {
				p.Setbacks.Resting = append(p.Setbacks.Resting, policy.Rest(name, added.Zone))
			}
		}
	}
	return p
}

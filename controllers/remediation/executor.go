package remediation

import (
	"context"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
)

// Executor carries out one kind of step. Each method may be called again at any time, by any
// replica, and gives the zero Wait once its stage is over. What it leaves behind, apply.Release undoes.
type Executor interface {
	// Prepare does what can be taken back.
	Prepare(context.Context, *LiveStep) (Wait, error)
	// Commit makes the change. No step commits until its whole round is prepared.
	Commit(context.Context, *LiveStep) (Wait, error)
	// Verify waits for the change to have its effect.
	Verify(context.Context, *LiveStep) (Wait, error)
}

// evictor is an Executor whose Commit stops the step's target. Its round is simulated once more before that.
type evictor interface {
	Executor
	// canSpare is the last check of the first promise, on what the API server said a moment ago.
	canSpare(*LiveStep) bool
}

// executorOf gives nil for an action of a later release.
func (r *run) executorOf(step v1alpha1.Step) Executor {
	if step.Action == v1alpha1.ActionEvictPod && step.Reason == v1alpha1.ReasonRolloutDeadlock {
		return unblock{stopFirst{r}}
	}
	return map[v1alpha1.Action]Executor{
		v1alpha1.ActionMovePod:         move{r},
		v1alpha1.ActionReserveCapacity: reserve{run: r},
		v1alpha1.ActionEvictPod:        stopFirst{r},
		v1alpha1.ActionRecreatePod:     recreate{run: r},
		v1alpha1.ActionAdjustPods:      atAdmission{},
		v1alpha1.ActionGrantPriority:   atAdmission{},
		v1alpha1.ActionWidenNodePool:   addCapacity{run: r, add: r.widenPool},
		v1alpha1.ActionAddNodePool:     addCapacity{run: r, add: r.addCompanion},
		v1alpha1.ActionRaiseLimit:      addCapacity{run: r, add: r.raiseLimit},
		v1alpha1.ActionAddNodeGroup:    addCapacity{run: r, add: r.addGroup},
	}[step.Action]
}

// noStages fills in the stages that an Executor does not need.
type noStages struct{}

func (noStages) Prepare(context.Context, *LiveStep) (Wait, error) { return Wait{}, nil }
func (noStages) Commit(context.Context, *LiveStep) (Wait, error)  { return Wait{}, nil }
func (noStages) Verify(context.Context, *LiveStep) (Wait, error)  { return Wait{}, nil }

// atAdmission is the webhook's to carry out. It is in force once it is recorded, whatever becomes of its round.
type atAdmission struct{ noStages }

func (atAdmission) Prepare(_ context.Context, s *LiveStep) (Wait, error) {
	s.enter(v1alpha1.StepDone)
	return Wait{}, nil
}

// recreate has a Pending pod pass admission again.
type recreate struct {
	*run
	noStages
}

func (r recreate) Commit(ctx context.Context, s *LiveStep) (Wait, error) {
	return Wait{}, r.Pods().DeleteUnscheduled(ctx, s.Target)
}

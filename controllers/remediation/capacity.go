package remediation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
	"github.com/elbowroom/elbowroom/providers/clusterautoscaler"
	"github.com/elbowroom/elbowroom/providers/karpenter"
)

// declineTime is how long an autoscaler may keep turning a pod down. It tries each again every ten seconds.
const declineTime = 40 * time.Second

// addCapacity changes what an autoscaler may launch, and follows that until it has been taken up. Its step is Ready once the change is made.
type addCapacity struct {
	*run
	noStages
	add func(context.Context, *LiveStep) (Wait, error)
}

func (r addCapacity) Commit(ctx context.Context, s *LiveStep) (Wait, error) {
	if s.State == v1alpha1.StepReady {
		return Wait{}, nil
	}
	waiting, err := r.add(ctx, s)
	if errors.Is(err, karpenter.ErrUnsafe) {
		return Wait{}, cmp.Or(r.checkEdits(ctx), error(failed("%v", err)))
	}
	if err != nil || waiting.pending() {
		return waiting, err
	}
	s.enter(v1alpha1.StepReady)
	return Wait{Requeue: true}, nil
}

// Verify follows the Pending pod that the capacity was added for. Running replicas get theirs through the moves that follow.
func (r addCapacity) Verify(ctx context.Context, s *LiveStep) (Wait, error) {
	if s.MakesRoomFor == nil {
		// A node that came under an edit drifts if that is reverted, and Karpenter would then evict the pod that was moved there.
		if editsPool(s.Step) && r.now.Sub(s.Since.Time) < min(r.Policy.SettleTime.Duration, r.Policy.Limits.MoveTimeout.Duration/2) {
			return Wait{What: fmt.Sprintf("the settle time, in which the edit of %s must stand", s.Target)}, nil
		}
		return Wait{}, nil
	}
	pod, err := r.readPod(ctx, *s.MakesRoomFor)
	if pod == nil || pod.Spec.NodeName != "" {
		return Wait{}, err
	}
	return Wait{What: "a node for " + pod.Name}, r.checkLaunch(*s.MakesRoomFor, s.Since.Time)
}

func (r *run) widenPool(ctx context.Context, s *LiveStep) (Wait, error) {
	return r.awaitPool(ctx, s.Target.Name, r.Pools().AddTypes(ctx, s.Target.Name, s.Capacity.InstanceTypes))
}

func (r *run) addCompanion(ctx context.Context, s *LiveStep) (Wait, error) {
	return r.awaitPool(ctx, karpenter.CompanionName(s.Target.Name), r.Pools().AddCompanion(ctx, s.Target.Name, s.Capacity.InstanceTypes, s.Capacity.Limits))
}

func (r *run) raiseLimit(ctx context.Context, s *LiveStep) (Wait, error) {
	return r.awaitPool(ctx, s.Target.Name, r.Pools().RaiseLimits(ctx, s.Target.Name, s.Capacity.Limits, r.Policy.Capacity.LimitRaisePercent))
}

// awaitPool waits until the cache has an edit, since the next plan is made from that.
func (r *run) awaitPool(ctx context.Context, name string, editErr error) (Wait, error) {
	if editErr != nil {
		return Wait{}, editErr
	}
	if current, err := r.Pools().PoolIsCurrent(ctx, name, r.View.Inventory().NodePools); !current {
		return Wait{What: "Karpenter to take up NodePool " + name}, err
	}
	return Wait{}, nil
}

func (r *run) addGroup(_ context.Context, s *LiveStep) (Wait, error) {
	if r.WantGroup == nil {
		return Wait{}, cancelled("no cloud is configured")
	}
	group, failure := r.WantGroup(cloud.Pool{Source: s.Target.Name, InstanceType: s.Capacity.InstanceTypes[0], Zone: s.Capacity.Zone})
	if failure == nil && group != nil && group.State == cloud.Failed {
		if failure = group.Failure; failure == nil {
			failure = &cloud.Error{Cause: cloud.NoCapacity, Message: "the cloud gave no cause"}
		}
	}
	switch {
	case failure != nil:
		return Wait{}, r.cloudFailed(failure)
	case group == nil || group.State != cloud.Ready:
		return Wait{What: "the cloud to create the group"}, nil
	case clusterautoscaler.PoolOf(r.Snapshot().Pools, *group) == nil:
		return Wait{What: "cluster-autoscaler to discover the group " + group.Name}, nil
	default:
		s.Replacement = &v1alpha1.Reference{Kind: s.Target.Kind, Name: group.Name}
		return Wait{}, nil
	}
}

// cloudFailed ends the repair. What only a person can mend is marked so, and no other pool is tried for it.
func (r *run) cloudFailed(failure *cloud.Error) error {
	r.status.Blocked = failure.Cause != cloud.NoCapacity && failure.Cause != cloud.Transient
	return failed("the cloud refused (%s): %s", failure.Cause, failure.Message)
}

func editsPool(step v1alpha1.Step) bool {
	return step.Action == v1alpha1.ActionWidenNodePool || step.Action == v1alpha1.ActionRaiseLimit
}

// checkEdits stops a repair whose edit of a NodePool has been undone. That is no failure: the next plan leaves the pool alone.
func (r *run) checkEdits(ctx context.Context) error {
	for _, step := range r.status.Steps {
		if !editsPool(step.Step) || step.StartedAt == nil {
			continue
		}
		pool, err := read[karpv1.NodePool](ctx, r.Live, step.Target)
		if err != nil {
			return err
		}
		if pool == nil || karpenter.SourceOf(pool) != "" || karpenter.Has(pool, step.Capacity.InstanceTypes, step.Capacity.Limits) {
			continue
		}
		// Until the step is Ready, the edit may not have been made yet.
		if step.State == v1alpha1.StepPreparing && karpenter.NotEdited(pool) != policy.EditReverted {
			continue
		}
		if err := r.Pools().NoteRevert(ctx, pool.Name); err != nil {
			return err
		}
		r.announcements = append(r.announcements, func() { r.Events.EditReverted(pool) })
		// A tool that replaces the whole pool takes the mark off again.
		meta.SetStatusCondition(&r.status.Conditions, metav1.Condition{
			Type: state.ConditionEditReverted, Status: metav1.ConditionTrue, Reason: string(step.Action), Message: pool.Name,
		})
		return cancelled("the edit of %s was reverted, as a GitOps tool does; it is not edited again, and new types go into a companion pool", step.Target)
	}
	return nil
}

// checkLaunch gives up on a node that is plainly not coming, well before the time-out.
func (r *run) checkLaunch(pod v1alpha1.Reference, since time.Time) error {
	if view := r.View.Inventory().Cloud; view != nil {
		for _, group := range view.Groups {
			added := func(step v1alpha1.StepStatus) bool {
				return step.Action == v1alpha1.ActionAddNodeGroup && step.Replacement != nil && step.Replacement.Name == group.Name
			}
			if i := r.lastStep(plan.AddsCapacity); group.Failure != nil && i >= 0 && added(r.status.Steps[i]) {
				return r.cloudFailed(group.Failure)
			}
		}
	}
	if r.now.Sub(since) < declineTime {
		return nil
	}
	r.again = idlePoll
	s := r.Snapshot()
	signal := s.Signals[pod.UID]
	underWay := slices.ContainsFunc(s.Pools, func(pool *snapshot.Pool) bool { return pool.Requested > 0 || len(pool.Coming) > 0 })
	if signal.Declines() && r.now.Sub(signal.Time) > declineTime/2 && !underWay && !slices.ContainsFunc(s.Nodes, s.Starting) {
		return failed("%s brings no node for %s: %s", signal.From, pod.Name, signal.Text)
	}
	return nil
}

// lastStep gives the index of the last step that has begun and passes a test, or -1.
func (r *run) lastStep(is func(v1alpha1.Step) bool) int {
	for i, step := range slices.Backward(r.status.Steps) {
		if step.StartedAt != nil && is(step.Step) {
			return i
		}
	}
	return -1
}

// withdrawTypes takes back what a failed repair has added to NodePools and no node uses, so that the next plan tries other types.
func (r *run) withdrawTypes(ctx context.Context) (err error) {
	for _, step := range r.status.Steps {
		name := step.Target.Name
		switch {
		case step.StartedAt == nil:
			continue
		case step.Action == v1alpha1.ActionAddNodePool:
			name = karpenter.CompanionName(name)
		case step.Action != v1alpha1.ActionWidenNodePool:
			continue
		}
		for _, instanceType := range step.Capacity.InstanceTypes {
			if removeErr := r.Pools().RemoveType(ctx, name, instanceType); removeErr != nil {
				err = errors.Join(err, fmt.Errorf("taking %s back: %w", instanceType, removeErr))
			}
		}
	}
	return err
}

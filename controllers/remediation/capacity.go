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
	"github.com/elbowroom/elbowroom/internal/apply"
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

// addCapacity makes a step's change, and follows it until the autoscaler has taken it up.
func (r *run) addCapacity(ctx context.Context, step *v1alpha1.StepStatus) error {
	var waiting string
	var err error
	switch {
	case step.State == v1alpha1.StepReady:
		waiting, err = r.awaitUse(ctx, step)
	case step.Action == v1alpha1.ActionAddNodeGroup:
		waiting, err = r.addGroup(step)
	default:
		waiting, err = r.editPool(ctx, step)
	}
	if errors.Is(err, apply.ErrUnsafe) {
		return cmp.Or(r.checkEdits(ctx), error(failed("%v", err)))
	}
	switch {
	case err != nil:
		return err
	case waiting != "":
		return r.waitFor(waiting, step)
	case step.State == v1alpha1.StepReady:
		r.enter(step, v1alpha1.StepDone)
	default:
		r.enter(step, v1alpha1.StepReady)
	}
	return nil
}

func (r *run) editPool(ctx context.Context, step *v1alpha1.StepStatus) (string, error) {
	var err error
	name, added := step.Target.Name, step.Capacity
	switch step.Action {
	case v1alpha1.ActionAddNodePool:
		name, err = karpenter.CompanionName(name), r.writer.AddCompanion(ctx, name, added.InstanceTypes, added.Limits)
	case v1alpha1.ActionRaiseLimit:
		err = r.writer.RaiseLimits(ctx, name, added.Limits, r.Policy.Capacity.LimitRaisePercent)
	default:
		err = r.writer.AddTypes(ctx, name, added.InstanceTypes)
	}
	if err != nil {
		return "", err
	}
	// The next plan is made from the cache.
	if current, err := r.writer.PoolIsCurrent(ctx, name, r.View.Inventory().NodePools); !current {
		return "Karpenter to take up NodePool " + name, err
	}
	return "", nil
}

func (r *run) addGroup(step *v1alpha1.StepStatus) (string, error) {
	if r.Cloud == nil {
		return "", cancelled("no cloud is configured")
	}
	group, failure := r.Cloud.Want(cloud.Pool{Source: step.Target.Name, InstanceType: step.Capacity.InstanceTypes[0], Zone: step.Capacity.Zone})
	if failure == nil && group != nil && group.State == cloud.Failed {
		if failure = group.Failure; failure == nil {
			failure = &cloud.Error{Cause: cloud.NoCapacity, Message: "the cloud gave no cause"}
		}
	}
	switch {
	case failure != nil:
		return "", r.cloudFailed(failure)
	case group == nil || group.State != cloud.Ready:
		return "the cloud to create the group", nil
	case clusterautoscaler.PoolOf(r.View.Snapshot().Pools, *group) == nil:
		return "cluster-autoscaler to discover the group " + group.Name, nil
	default:
		step.Replacement = &v1alpha1.Reference{Kind: step.Target.Kind, Name: group.Name}
		return "", nil
	}
}

// cloudFailed ends the repair. What only a person can mend is marked so, and no other pool is tried for it.
func (r *run) cloudFailed(failure *cloud.Error) error {
	r.status.Blocked = failure.Cause != cloud.NoCapacity && failure.Cause != cloud.Transient
	return failed("the cloud refused (%s): %s", failure.Cause, failure.Message)
}

// awaitUse follows the Pending pod that the capacity was added for. Running replicas get theirs through the moves that follow.
func (r *run) awaitUse(ctx context.Context, step *v1alpha1.StepStatus) (string, error) {
	if step.MakesRoomFor == nil {
		// A node that came under an edit drifts if that is reverted, and Karpenter would then evict the pod that was moved there.
		if editsPool(step.Step) && r.now.Sub(step.Since.Time) < min(r.Policy.SettleTime.Duration, r.Policy.Limits.MoveTimeout.Duration/2) {
			return fmt.Sprintf("the settle time, in which the edit of %s must stand", step.Target), nil
		}
		return "", nil
	}
	pod, err := r.readPod(ctx, *step.MakesRoomFor)
	if pod == nil || pod.Spec.NodeName != "" {
		return "", err
	}
	return "a node for " + pod.Name, r.checkLaunch(*step.MakesRoomFor, step.Since.Time)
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
		if err := r.writer.NoteRevert(ctx, pool.Name); err != nil {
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
	if view := r.Cloud.View(); view != nil {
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
	s := r.View.Snapshot()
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
			if removeErr := r.writer.RemoveType(ctx, name, instanceType); removeErr != nil {
				err = errors.Join(err, fmt.Errorf("taking %s back: %w", instanceType, removeErr))
			}
		}
	}
	return err
}

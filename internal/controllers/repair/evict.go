package repair

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/apply"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// cacheLag is what a round waits for when the snapshot has yet to show what the API server does.
const cacheLag = "the controller's cache to catch up"

// evict is the one irreversible stage. It simulates the round once more, records the intent,
// and in the next pass, having simulated again, evicts. It says what it waits for.
func (r *run) evict(ctx context.Context, scenes []*scene, mustHelp bool) (string, error) {
	reservation, scenes := splitReservation(scenes)
	c := diagnose.New(r.View.Snapshot(), r.Policy)
	departures, seen := departuresIn(c.Snapshot, scenes, reservation)
	subject := c.Snapshot.Workload(r.subject())
	if !seen || subject == nil {
		r.again = poll / 4
		return cacheLag, nil
	}
	// A move is finished whatever has happened, as it costs no replica. An eviction is not.
	if scenes[0].Action == v1alpha1.ActionEvictPod {
		if outage := diagnose.Outage(c.Snapshot); outage != "" {
			return "", cancelled("nothing was evicted: %s", outage)
		}
		if scenes[0].MakesRoomFor != nil && departures[0].For == nil {
			return "", cancelled("nothing was evicted: %s no longer waits", scenes[0].MakesRoomFor.Name)
		}
	}
	if why := plan.Confirm(c, subject, departures, mustHelp); why != "" {
		if scenes[0].Action == v1alpha1.ActionEvictPod && reservation == nil {
			return "", cancelled("nothing was evicted: %s", why)
		}
		return "", failed("nothing was evicted: %s", why)
	}
	for _, s := range scenes {
		if why := s.unsafe(); why != "" {
			return why, nil
		}
		// A budget that refuses is better learnt of before a node is cordoned or a place given up.
		if refusal, err := refused(r.writer.MayEvict(ctx, s.Target)); refusal != "" || err != nil {
			if s.node != nil && s.node.Annotations[marks.Cordoned] != "" {
				err = errors.Join(err, r.writer.ReleaseNodes(ctx, r.id))
			}
			return refusal, err
		}
	}
	if scenes[0].State != v1alpha1.StepEvicting {
		for _, s := range scenes {
			r.enter(s.StepStatus, v1alpha1.StepEvicting)
		}
		r.status.Message = "evicting " + scenes[0].Target.Name
		return nextPass, nil
	}
	if err := r.clearTheWay(ctx, c, departures[0], scenes[0]); err != nil {
		return "", err
	}
	for _, s := range scenes {
		if refusal, err := refused(r.writer.Evict(ctx, s.Target)); refusal != "" || err != nil {
			return refusal, err
		}
	}
	return nextPass, nil
}

func splitReservation(scenes []*scene) (reservation *scene, rest []*scene) {
	if scenes[0].Action == v1alpha1.ActionReserveCapacity {
		return scenes[0], scenes[1:]
	}
	return nil, scenes
}

// departuresIn finds the round's pods in a snapshot, and reports whether that shows them as the API server does.
func departuresIn(cluster *snapshot.Snapshot, scenes []*scene, reservation *scene) ([]plan.Departure, bool) {
	departures := make([]plan.Departure, len(scenes))
	for i, s := range scenes {
		d := &departures[i]
		if d.Pod = cluster.Pod(s.Target); d.Pod == nil || d.Pod.Node == nil || d.Pod.Detached() != s.target.Detached() {
			return nil, false
		}
		holder := s.Replacement
		if reservation != nil {
			holder = reservation.Replacement
		}
		if holder != nil {
			if d.Holder = cluster.Pod(*holder); d.Holder == nil || d.Holder.Node == nil {
				return nil, false
			}
		}
		if s.MakesRoomFor != nil {
			if waiting := cluster.Pod(*s.MakesRoomFor); waiting != nil && waiting.Unscheduled() {
				d.For = waiting
			}
		}
	}
	return departures, true
}

// unsafe is the last check of the promise, on what the API server said a moment ago. It says what to wait for.
func (s *scene) unsafe() string {
	if s.Action == v1alpha1.ActionMovePod {
		if !s.available(s.replacement()) || !s.fullWithoutTarget() {
			return fmt.Sprintf("all replicas of %s to be available", s.workload)
		}
		return ""
	}
	floor := s.workload.Desired()
	if s.Reason == v1alpha1.ReasonRolloutDeadlock {
		if !snapshot.IsReady(s.target.Pod) {
			return ""
		}
		_, unavailable := s.workload.Surge()
		floor -= unavailable
	}
	if len(slices.DeleteFunc(s.workload.Replicas(), func(pod *snapshot.Pod) bool { return !s.available(pod) })) < floor {
		return fmt.Sprintf("the other replicas of %s to be available", s.workload)
	}
	return ""
}

// clearTheWay sees to it that the right pod gets each place that the eviction frees or needs.
func (r *run) clearTheWay(ctx context.Context, c *diagnose.Cluster, d plan.Departure, s *scene) error {
	if s.Reason == v1alpha1.ReasonDaemonSetNoRoom {
		if d.For == nil {
			return nil
		}
		return r.writer.Cordon(ctx, s.Node, r.id)
	}
	if s.Action == v1alpha1.ActionEvictPod && d.Holder != nil && plan.MayYield(c, d) {
		// The node may be empty until the successor comes, and an autoscaler would remove it.
		if err := r.writer.HoldNode(ctx, d.Holder.Node.Name, r.id); err != nil {
			return err
		}
		return r.writer.DeletePlaceholder(ctx, d.Holder.Ref())
	}
	return nil
}

func refused(err error) (waitingFor string, _ error) {
	if refusal, ok := errors.AsType[*apply.RefusedError](err); ok {
		return "a disruption budget to allow the eviction: " + refusal.Cause, nil
	}
	return "", err
}

package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/scheduling"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// Reservable reports whether a node may be tainted to keep its room, for a pod of one workload.
// A DaemonSet that rolls out by surging deletes its old pod, with no new one, from a node whose taint it does not tolerate.
func Reservable(node *snapshot.Node, keptFor *snapshot.Workload) bool {
	return !slices.ContainsFunc(node.Pods, func(pod *snapshot.Pod) bool {
		set := pod.Workload.DaemonSet
		if set == nil || pod.Workload == keptFor || set.Spec.UpdateStrategy.RollingUpdate == nil {
			return false
		}
		surge, _ := intstr.GetScaledValueFromIntOrPercent(set.Spec.UpdateStrategy.RollingUpdate.MaxSurge, 1, true) // unset means none
		return surge > 0 && !slices.ContainsFunc(set.Spec.Template.Spec.Tolerations, func(t corev1.Toleration) bool {
			return t.Key == "" && (t.Effect == "" || t.Effect == corev1.TaintEffectNoSchedule)
		})
	})
}

// MayPreempt reports whether a pod's successor could preempt a pod that took its room at the last moment.
func MayPreempt(c *diagnose.Cluster, pod *snapshot.Pod) bool {
	successor, _ := admit(c, pod)
	return successor.CanPreempt() && (successor.Priority() > 0 || slices.ContainsFunc(c.Snapshot.PriorityClasses, func(class *schedulingv1.PriorityClass) bool {
		return class.Value < successor.Priority() && class.Name != marks.PlaceholderClass
	}))
}

// NodeToReserve gives the node whose room has to be kept from an eviction until the pod that follows is bound, or nil.
//
// For a deadlocked rollout that is the place which the eviction frees. A placeholder keeps its own place, unless the
// successor does not fit beside it: that would rather go back to its old node than preempt, so the placeholder must go first.
func NodeToReserve(c *diagnose.Cluster, d Departure) *snapshot.Node {
	switch {
	case d.Pod.Detached():
		return nil
	case d.Holder == nil:
		return scheduling.Select(c.Now.Without(d.Pod), d.For, c.Snapshot.Nodes)
	case d.Holder.Requests.FitsIn(c.Now.Free(d.Holder.Node)):
		return nil
	default:
		return d.Holder.Node
	}
}

// Strands reports whether keeping a node's room for one pod keeps out another that can run nowhere else, and that would leave it that room.
func Strands(s *snapshot.Snapshot, node *snapshot.Node, keptFor *snapshot.Pod) bool {
	now := fit.New(s)
	later := now.Without(lists.Filter(node.Pods, (*snapshot.Pod).Terminating)...)
	later.Bind(keptFor, node)
	keptOut := func(pod *snapshot.Pod) bool {
		check := now.Check(pod)
		_, blocked := check.First(node, fit.Every, func(o fit.Obstacle) bool { return o.Taint.Key != marks.Reserved })
		return !blocked && !check.Tolerates(marks.ID("").Taint()) && later.Check(pod).Passes(node, fit.Room|fit.HostPort|fit.AntiAffinity|fit.Repelled)
	}
	// A DaemonSet creates no pod for a node whose taint it does not tolerate.
	for _, w := range s.Daemons {
		present := slices.ContainsFunc(w.Replicas(), func(pod *snapshot.Pod) bool { return pod.Node == node || pod.PinnedTo() == node.Name })
		if !present && keptOut(now.DaemonPod(w)) {
			return true
		}
	}
	return slices.ContainsFunc(s.Pods, func(pod *snapshot.Pod) bool {
		return pod.Unscheduled() && pod.Workload != keptFor.Workload && keptOut(pod) && len(now.Check(pod).Passing(s.Nodes, fit.NodeAffinity|fit.Volume)) == 1
	})
}

package diagnose

import (
	"fmt"
	"slices"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/words"
)

// explainDaemon gives the cause for a pod that can only run on one node.
func (c *Cluster) explainDaemon(check *fit.Check, node *snapshot.Node) *Problem {
	obstacles := check.Obstacles(node, fit.Every)
	// Room comes last: no amount of it helps while anything else is in the way.
	if i := slices.IndexFunc(obstacles, func(o fit.Obstacle) bool { return o.Rule != fit.Room }); i >= 0 {
		o := obstacles[i]
		if deadlock := c.surgeDeadlock(check.Pod); deadlock != nil {
			return deadlock
		}
		// The old pod's hold on a port is not what is left in the way.
		if j := slices.IndexFunc(obstacles, func(o fit.Obstacle) bool { return o.Rule == fit.HostPort && o.Pod.Workload != check.Pod.Workload }); j >= 0 {
			o = obstacles[j]
		}
		switch {
		case o.Rule == fit.HostPort && o.Pod.Workload == check.Pod.Workload:
			return surging(o, node)
		case o.Rule == fit.HostPort:
			return problem(v1alpha1.ReasonHostPortConflict, "%s holds host port %s, so no amount of room helps", o.Pod.Workload, o.Detail).because(o.On(node))
		case !node.Ready():
			return problem(v1alpha1.ReasonUnschedulable, "its node %s is not Ready", node.Name)
		default:
			return problem(v1alpha1.ReasonUnschedulable, "%s", o.On(node))
		}
	}
	lacks := lists.Map(obstacles, func(o fit.Obstacle) string { return o.On(node) })
	return problem(v1alpha1.ReasonDaemonSetNoRoom, "%s", words.List(lacks)).rated(finding.Critical)
}

// surgeDeadlock is the cause where a DaemonSet's new pod would fit its node but for the old one, or nil.
func (c *Cluster) surgeDeadlock(pod *snapshot.Pod) *Problem {
	node := c.Snapshot.Node(pod.PinnedTo())
	old := lists.Filter(c.Soon.PodsOn(node), func(p *snapshot.Pod) bool { return p.Workload == pod.Workload && !p.Terminating() })
	if len(old) == 0 || !c.Soon.Without(old...).Check(pod).Fits(node) {
		return nil
	}
	return surging(c.Soon.Check(pod).Obstacles(node, fit.Every)[0], node)
}

func surging(o fit.Obstacle, node *snapshot.Node) *Problem {
	return problem(v1alpha1.ReasonRolloutDeadlock, "with maxSurge the old pod stays until the new one is Ready, and is in its way").because(o.On(node))
}

// outranked reports ordinary pods that can preempt a DaemonSet's. The system's own critical pods are not ordinary.
func (c *Cluster) outranked(w *snapshot.Workload) []*Problem {
	if w.Kind != snapshot.KindDaemonSet {
		return nil
	}
	var highest, lowest *snapshot.Pod
	nodes := map[*snapshot.Node]bool{}
	for _, own := range w.Pods {
		node := own.Node
		if node == nil {
			node = c.Snapshot.Node(own.PinnedTo())
		}
		if node == nil || own.Terminating() {
			continue
		}
		for _, other := range node.Pods {
			if other.IsDaemon() || other.Terminating() || !other.CanPreempt() ||
				other.Priority() <= own.Priority() || other.Priority() > policy.DaemonSetPriority {
				continue
			}
			nodes[node] = true
			if highest == nil || other.Priority() > highest.Priority() {
				highest, lowest = other, own
			}
		}
	}
	if highest == nil {
		return nil
	}
	p := problem(v1alpha1.ReasonDaemonSetOutranked, "its pod can be preempted on %s, where ordinary pods have a higher priority", words.Count(len(nodes), "node")).
		because(fmt.Sprintf("%s has %s, and %s in %s has %s", lowest.Name, describePriority(lowest), highest.Workload, highest.Namespace, describePriority(highest)))
	if grant := c.Policy.GrantFor(lowest.Pod, &c.Snapshot.Objects); grant.Obstacle != "" {
		p.because("Elbowroom does not raise it: " + grant.Obstacle)
	}
	p.Outranker = highest
	return []*Problem{p}
}

func describePriority(pod *snapshot.Pod) string {
	if pod.Spec.PriorityClassName == "" {
		return fmt.Sprintf("priority %d", pod.Priority())
	}
	return fmt.Sprintf("priority %d (%s)", pod.Priority(), pod.Spec.PriorityClassName)
}

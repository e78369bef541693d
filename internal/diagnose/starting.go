package diagnose

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/words"
)

// surveyStarts gives each starting node the DaemonSets' pods that it has yet to get, and notes the nodes that will not finish starting.
func (c *Cluster) surveyStarts() {
	for _, node := range c.Snapshot.Nodes {
		starting := c.Snapshot.Starting(node)
		if starting {
			c.addDaemons(node)
		}
		if c.Snapshot.Uninitialized[node.Name] && slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
			return node.StartsWith(taint) && !starting || c.nobodyLifts(node, taint) && c.Snapshot.Now.Sub(node.CreationTimestamp.Time) > stallTime
		}) {
			c.stalled = append(c.stalled, node)
		}
	}
}

func (c *Cluster) addDaemons(node *snapshot.Node) {
	for _, w := range c.Snapshot.Daemons {
		pod := *c.Soon.DaemonPod(w)
		_, keptOff := c.Soon.Check(&pod).First(node, fit.Taint|fit.NodeAffinity, func(o fit.Obstacle) bool { return !node.StartsWith(o.Taint) })
		if !keptOff && !slices.ContainsFunc(w.Pods, func(p *snapshot.Pod) bool { return p.Node == node || p.Unscheduled() && p.PinnedTo() == node.Name }) {
			c.Soon.Bind(&pod, node)
		}
	}
}

// nobodyLifts reports whether a pool's startup taint keeps off every DaemonSet that could lift it. A controller elsewhere still might.
func (c *Cluster) nobodyLifts(node *snapshot.Node, taint corev1.Taint) bool {
	return node.OwnersStartupTaint(taint) && !c.Snapshot.Unread("daemonsets", "") && !slices.ContainsFunc(c.Snapshot.Daemons, func(w *snapshot.Workload) bool {
		check := c.Soon.Check(c.Soon.DaemonPod(w))
		return check.Tolerates(taint) && check.Passes(node, fit.NodeAffinity)
	})
}

// startupNote names the taints that keep a pod off a node which has yet to start, to follow a clause about that node.
func (c *Cluster) startupNote(check *fit.Check, node *snapshot.Node) string {
	taints := lists.Map(check.Obstacles(node, fit.Taint), func(o fit.Obstacle) string {
		if c.nobodyLifts(node, o.Taint) {
			return o.Taint.Key + " (which no DaemonSet tolerates, so that no agent on the node can lift it)"
		}
		return o.Taint.Key
	})
	if len(taints) == 0 {
		return ""
	}
	return ", and is still tainted " + words.List(slices.Compact(taints))
}

// fitsOnceStarted reports whether all that is in the pod's way is a taint that will go, or a device that will come.
func (c *Cluster) fitsOnceStarted(check *fit.Check, node *snapshot.Node) bool {
	_, lasting := check.First(node, fit.Every, func(o fit.Obstacle) bool {
		passes := o.Rule == fit.Taint && node.StartsWith(o.Taint)
		return !passes && (o.Rule != fit.Room || o.Need > o.Free+c.Snapshot.Awaited[node.Name].Get(o.Resource))
	})
	return !lasting
}

// stillAwaits gives the cause where Karpenter counts on a node that does not finish starting, and so launches no other. Else it is nil.
func (c *Cluster) stillAwaits(check *fit.Check) *Problem {
	for _, node := range c.stalled {
		if c.fitsOnceStarted(check, node) {
			return problem(v1alpha1.ReasonCapacityUnavailable, "%s has not finished starting%s", node.Name, c.startupNote(check, node)).
				because("check the agent that should lift that taint; Karpenter counts on the node, and launches no other")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Snapshot.Awaited)) {
		node := c.Snapshot.Node(name)
		if missing, lacks := check.First(node, fit.Room, func(fit.Obstacle) bool { return true }); lacks && c.fitsOnceStarted(check, node) {
			return problem(v1alpha1.ReasonCapacityUnavailable, "%s was launched with %s, and does not show it", name, missing.Resource).
				because("check the device plugin on that node; Karpenter counts on it, and launches no other")
		}
	}
	return nil
}

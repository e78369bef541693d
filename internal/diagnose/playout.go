package diagnose

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/scheduling"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

const (
	// reactionTime is how long the scheduler or an autoscaler may take to act on a pod. Both batch for ten seconds.
	reactionTime = 30 * time.Second
	// stallTime is how long a pod may wait with no node asked for before its autoscaler counts as stalled.
	stallTime = 3 * time.Minute
	// launchTime is how long a pod may wait for nodes that are asked for, but never take it.
	launchTime = 20 * time.Minute
)

// playOut binds, in the scheduler's order, each Pending pod that will get a node without help.
func (c *Cluster) playOut() {
	var queue []*snapshot.Pod
	c.Soon = c.Now.Fork()
	for _, pod := range c.Snapshot.Pods {
		switch {
		case pod.Leaving(c.Snapshot.Now):
			c.Soon.Unbind(pod)
		case pod.Terminating() && pod.Node != nil:
			c.lingering = append(c.lingering, pod)
		case pod.Unscheduled():
			queue = append(queue, pod)
		}
	}
	if len(queue) == 0 {
		return
	}
	coming := c.Soon.Coming()
	// One pod's place can open another's, through affinity or a spread, so go round until nothing changes.
	for before := 0; len(queue) != before; {
		before = len(queue)
		queue = scheduling.Serve(c.Snapshot, queue, func(pod *snapshot.Pod) bool { return c.place(pod, coming) })
	}
}

// place binds a pod where it will end up, and records what it waits for.
func (c *Cluster) place(pod *snapshot.Pod, coming []*snapshot.Node) bool {
	check := c.Soon.Check(pod)
	if check.Unmodelled() != "" && c.waited(pod) > reactionTime {
		return false
	}
	node, wait := c.findPlace(check, coming)
	if wait == "" {
		return false
	}
	c.waits[pod] = wait
	if node != nil {
		if node.Offer == nil && c.Now.Check(pod).Fits(node) {
			c.Now.Bind(pod, node)
		}
		c.Soon.Bind(pod, node)
	}
	return true
}

func (c *Cluster) findPlace(check *fit.Check, coming []*snapshot.Node) (node *snapshot.Node, wait string) {
	pod, nodes := check.Pod, c.Snapshot.Nodes
	if node := c.Snapshot.Node(pod.Status.NominatedNodeName); node != nil && c.nominationHolds(check, node) {
		return node, "the scheduler has nominated " + node.Name
	}
	if name := pod.PinnedTo(); name != "" && pod.IsDaemon() {
		if node = c.Snapshot.Node(name); node == nil || snapshot.BeingRemoved(node.Node) {
			return nil, "its node " + name + " is going away"
		}
		nodes = []*snapshot.Node{node}
	}
	if fitting := check.Passing(nodes, fit.Every); len(fitting) > 0 {
		free := c.Now.Check(pod).Passing(fitting, fit.Every)
		if len(free) == 0 {
			node = scheduling.Choose(c.Soon, fitting)
			return node, "it fits " + node.Name + " once terminating pods have gone"
		}
		if !c.overruled(pod, free) {
			node = scheduling.Choose(c.Soon, free)
			return node, "it fits " + node.Name + ", and the scheduler has yet to bind it"
		}
		return nil, ""
	}
	for _, node := range nodes {
		if c.Snapshot.Starting(node) && c.fitsOnceStarted(check, node) {
			return node, node.Name + " is starting"
		}
	}
	if c.waited(pod) < reactionTime && !schedulerRefused(pod) {
		if _, victims := scheduling.Preempt(c.Soon, pod, nodes); len(victims) > 0 {
			return nil, fmt.Sprintf("the scheduler can preempt %s/%s for it", victims[0].Namespace, victims[0].Name)
		}
	}
	if pod.IsDaemon() {
		return nil, ""
	}
	return c.findNewNode(check, coming)
}

// nominationHolds is false where the node has been lost to the pod since, or a victim is stuck terminating.
func (c *Cluster) nominationHolds(check *fit.Check, node *snapshot.Node) bool {
	_, victims := scheduling.Preempt(c.Soon, check.Pod, []*snapshot.Node{node})
	return check.Fits(node) || len(victims) > 0 && !slices.ContainsFunc(c.Soon.PodsOn(node), (*snapshot.Pod).Terminating)
}

// fitsOnceStarted reports whether all that is in the pod's way is a taint that will go, or a device that will come.
func (c *Cluster) fitsOnceStarted(check *fit.Check, node *snapshot.Node) bool {
	_, lasting := check.First(node, fit.Every, func(o fit.Obstacle) bool {
		passes := o.Rule == fit.Taint && node.Outgrows(o.Taint, c.Snapshot.Now)
		return !passes && (o.Rule != fit.Room || o.Need > o.Free+c.Snapshot.Awaited[node.Name].Get(o.Resource))
	})
	return !lasting
}

// stillAwaits gives the cause where Karpenter counts on a node whose device has not come, and so launches no other. Else it is nil.
func (c *Cluster) stillAwaits(check *fit.Check) *Problem {
	for _, name := range slices.Sorted(maps.Keys(c.Snapshot.Awaited)) {
		node := c.Snapshot.Node(name)
		if missing, lacks := check.First(node, fit.Room, func(fit.Obstacle) bool { return true }); lacks && c.fitsOnceStarted(check, node) {
			return problem(v1alpha1.ReasonCapacityUnavailable, "%s was launched with %s, and does not show it", name, missing.Resource).
				because("check the device plugin on that node; Karpenter counts on it, and launches no other")
		}
	}
	return nil
}

func (c *Cluster) findNewNode(check *fit.Check, coming []*snapshot.Node) (node *snapshot.Node, wait string) {
	pod := check.Pod
	if c.waited(pod) > launchTime && !c.anyLaunchSince(c.Snapshot.Now.Add(-stallTime)) {
		return nil, ""
	}
	if c.stillAwaits(check) != nil {
		return nil, ""
	}
	for _, node := range slices.Concat(c.Soon.Added(), coming) {
		if check.Fits(node) && (fit.IsComing(node) || c.believable(check, node) && c.hindrance(check, node) == nil) {
			return node, "it fits " + node.Name
		}
	}
	offers := lists.Filter(check.Passing(c.offers(check), fit.Every), func(node *snapshot.Node) bool {
		return c.blockedByKarpenter(check, node) == nil && c.hindrance(check, node) == nil
	})
	if node := scheduling.Choose(c.Soon, offers); node != nil {
		return node, fmt.Sprintf("%s can launch %s", node.Pool.Autoscaler, node.Name)
	}
	signal := c.Snapshot.Signals[pod.UID]
	if signal.Kind == snapshot.Launching && c.Snapshot.Now.Sub(signal.Time) < launchTime && (len(c.Snapshot.Pools) == 0 || c.anyUnderWay()) {
		return nil, fmt.Sprintf("%s says: %s", signal.From, signal.Text)
	}
	return nil, ""
}

// overruled reports whether the scheduler has long refused a pod that seems to have fitted for as long.
// It tries each Pending pod at least every five minutes.
func (c *Cluster) overruled(pod *snapshot.Pod, fitting []*snapshot.Node) bool {
	const retried = 6 * time.Minute
	return c.waited(pod) > retried && slices.ContainsFunc(fitting, func(node *snapshot.Node) bool {
		return c.Snapshot.Now.Sub(node.CreationTimestamp.Time) > retried
	})
}

func (c *Cluster) waited(pod *snapshot.Pod) time.Duration {
	if pod.CreationTimestamp.IsZero() {
		return 0
	}
	return c.Snapshot.Now.Sub(pod.CreationTimestamp.Time)
}

func schedulerRefused(pod *snapshot.Pod) bool {
	return snapshot.PodCondition(pod.Pod, corev1.PodScheduled).Status == corev1.ConditionFalse
}

func isPlaceholder(pod *snapshot.Pod) bool { return pod.Labels[marks.PlaceholderFor] != "" }

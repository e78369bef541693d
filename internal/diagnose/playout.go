package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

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
	// promiseTime is how long Karpenter may go on naming new nodes for a pod.
	promiseTime = 10 * time.Minute
)

// playOut binds, in the scheduler's order, each Pending pod that will get a node without help.
func (c *Cluster) playOut() {
	var queue []*snapshot.Pod
	c.Soon = c.Now.Fork()
	for _, pod := range c.Snapshot.InFlux {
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
	c.surveyStarts()
	coming := lists.Filter(c.Soon.Coming(), func(node *snapshot.Node) bool { return node.Pool.NotJoining == "" })
	// One pod's place can open another's, through affinity or a spread, so go round until nothing changes.
	for before := 0; len(queue) != before; {
		before = len(queue)
		queue = scheduling.Serve(c.Snapshot, queue, func(pod *snapshot.Pod) bool { return c.place(pod, coming) })
	}
	c.Stuck = queue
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
		return node, "the scheduler has nominated " + node.Name + c.leavers(pod, node, ", where it waits for ")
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
			return node, "it fits " + node.Name + " once terminating pods have gone" + c.leavers(pod, node, ": ")
		}
		if !c.overruled(pod, free) {
			node = scheduling.Choose(c.Soon, free)
			return node, "it fits " + node.Name + ", and the scheduler has yet to bind it"
		}
		return nil, ""
	}
	for _, node := range nodes {
		if c.Snapshot.Starting(node) && c.fitsOnceStarted(check, node) && !slices.Contains(c.stalled, node) && !c.refusedAfter(pod, node.CreationTimestamp.Time) {
			return node, node.Name + " is starting" + c.startupNote(check, node)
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

func (c *Cluster) findNewNode(check *fit.Check, coming []*snapshot.Node) (node *snapshot.Node, wait string) {
	pod := check.Pod
	if c.stillAwaits(check) != nil || c.promisedInVain(pod) {
		return nil, ""
	}
	// Only a launch in the node's own pool is progress, or a busy cluster would never warn.
	inTime := func(node *snapshot.Node) bool {
		return c.waited(pod) <= launchTime || c.Snapshot.Now.Sub(node.Pool.LastLaunch) < stallTime
	}
	for _, node := range slices.Concat(c.Soon.Added(), coming) {
		if !inTime(node) || !check.Fits(node) {
			continue
		}
		if fit.IsComing(node) && !c.refusedAfter(pod, node.Pool.LastLaunch) || !fit.IsComing(node) && c.believable(check, node) && c.hindrance(check, node) == nil {
			return node, "it fits " + node.Name
		}
	}
	offers := lists.Filter(check.Passing(c.offers(check), fit.Every), func(node *snapshot.Node) bool {
		return inTime(node) && c.blockedByKarpenter(check, node) == nil && c.hindrance(check, node) == nil
	})
	if node := scheduling.Choose(c.Soon, offers); node != nil {
		return node, fmt.Sprintf("%s can launch %s", node.Pool.Autoscaler, node.Name)
	}
	signal := c.Snapshot.Signals[pod.UID]
	if signal.Kind == snapshot.Launching && c.Snapshot.Now.Sub(signal.Time) < launchTime && (len(c.Snapshot.Pools) == 0 || c.anyUnderWay()) && !c.misled(check) {
		return nil, fmt.Sprintf("%s says: %s", signal.From, signal.Text)
	}
	return nil, ""
}

// unmodelledRefusals are the scheduler's words for what no object that was read may show.
var unmodelledRefusals = []string{"exceed max volume count", "didn't find available persistent volumes", "no available disk", "not have enough free storage"}

// overruled reports whether the scheduler has refused a pod that seems to have fitted for as long.
// It tries each Pending pod at least every five minutes, so that a refusal for a modelled cause may be out of date until then.
func (c *Cluster) overruled(pod *snapshot.Pod, fitting []*snapshot.Node) bool {
	retried, refusal := 6*time.Minute, snapshot.PodCondition(pod.Pod, corev1.PodScheduled).Message
	if slices.ContainsFunc(unmodelledRefusals, func(cause string) bool { return strings.Contains(refusal, cause) }) {
		return slices.ContainsFunc(fitting, func(node *snapshot.Node) bool { return !node.CreationTimestamp.After(pod.CreationTimestamp.Time) })
	}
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

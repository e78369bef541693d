package fit

import (
	corev1 "k8s.io/api/core/v1"
	helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"

	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// Check judges one pod against any number of nodes. It is good until its State changes.
type Check struct {
	Pod *snapshot.Pod

	state     *State
	selection selection
	ports     []hostPort
	volumes   volumeNeeds
	attached  []attachment
	// spreadKeys are what its hard spreads divide by.
	spreadKeys []*Column

	// These cost a pass over pods or nodes, and are made when first needed.
	reach      *Reach
	neighbours *neighbours
	spreads    []*SpreadCount
	counted    bool
	karpenter  []*KarpenterSpread
}

// Check prepares to judge a pod that is on no node.
func (s *State) Check(pod *snapshot.Pod) *Check {
	c := &Check{
		Pod:       pod,
		state:     s,
		selection: s.selectionOf(pod),
		ports:     hostPorts(pod.Pod),
		volumes:   s.volumeNeeds(pod),
		attached:  s.attachmentsOf(pod),
	}
	for i := range pod.Spec.TopologySpreadConstraints {
		if constraint := &pod.Spec.TopologySpreadConstraints[i]; IsHard(constraint) {
			c.spreadKeys = append(c.spreadKeys, s.Column(topology.Key(constraint.TopologyKey)))
		}
	}
	return c
}

// Fits reports whether the scheduler could bind the pod to the node.
func (c *Check) Fits(node *snapshot.Node) bool { return c.Passes(node, Every) }

// Passes is Fits for some of the rules.
func (c *Check) Passes(node *snapshot.Node, rules Rule) bool {
	// Room rules out most nodes most cheaply, so it goes first.
	if rules&Room != 0 && !c.Pod.Requests.FitsIn(c.free(node)) {
		return false
	}
	return c.visit(node, rules&^Room, func(Obstacle) bool { return false })
}

// Obstacles lists everything among the rules that keeps the pod off the node.
func (c *Check) Obstacles(node *snapshot.Node, rules Rule) []Obstacle {
	var all []Obstacle
	c.visit(node, rules, func(o Obstacle) bool {
		all = append(all, o)
		return true
	})
	return all
}

// First gives the first of those obstacles that passes a test, if any does.
func (c *Check) First(node *snapshot.Node, rules Rule, is func(Obstacle) bool) (first Obstacle, found bool) {
	found = !c.visit(node, rules, func(o Obstacle) bool {
		first = o
		return !is(o)
	})
	return first, found
}

// Passing lists those of the nodes on which the pod passes the rules.
func (c *Check) Passing(nodes []*snapshot.Node, rules Rule) []*snapshot.Node {
	var passing []*snapshot.Node
	// That spares a look at each node where one replica stands in every zone.
	onlyOffers := rules&AntiAffinity != 0 && len(nodes) > 1 && len(snapshot.RequiredAntiAffinity(&c.Pod.Spec)) > 0 && c.neighbourhood().avoided.everywhere()
	for i, node := range nodes {
		if (!onlyOffers || node.Offer != nil) && c.Passes(node, rules) {
			if passing == nil {
				passing = make([]*snapshot.Node, 0, len(nodes)-i)
			}
			passing = append(passing, node)
		}
	}
	return passing
}

// report takes an obstacle and says whether to look for more.
type report func(Obstacle) bool

// visit returns false as soon as a report does.
func (c *Check) visit(node *snapshot.Node, rules Rule, r report) bool {
	if node.Open {
		rules &^= Cordon | Taint
	}
	return (rules&Cordon == 0 || c.cordon(node, r)) &&
		(rules&Taint == 0 || c.taints(node, r)) &&
		(rules&NodeAffinity == 0 || c.selection.matches(node) || r(Obstacle{Rule: NodeAffinity})) &&
		(rules&Volume == 0 || c.volumes.visit(node, r)) &&
		(rules&Room == 0 || c.room(node, r)) &&
		(rules&Attachments == 0 || c.attachments(node, r)) &&
		(rules&HostPort == 0 || c.hostPorts(node, r)) &&
		(rules&Affinity == 0 || c.neighbourhood().affinity(node, r)) &&
		(rules&AntiAffinity == 0 || c.neighbourhood().avoided.visit(node, AntiAffinity, r)) &&
		(rules&Repelled == 0 || c.neighbourhood().repelling.visit(node, Repelled, r)) &&
		(rules&SpreadLabel == 0 || c.spreadLabels(node, r)) &&
		(rules&Spread == 0 || c.skews(node, r))
}

func (c *Check) cordon(node *snapshot.Node, r report) bool {
	return !node.Spec.Unschedulable ||
		c.Tolerates(corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}) ||
		r(Obstacle{Rule: Cordon})
}

func (c *Check) taints(node *snapshot.Node, r report) bool {
	for _, taint := range node.Spec.Taints {
		if !c.Tolerates(taint) && !r(Obstacle{Rule: Taint, Taint: taint}) {
			return false
		}
	}
	return true
}

// Tolerates reports whether the taint lets the pod be scheduled.
func (c *Check) Tolerates(taint corev1.Taint) bool {
	// A pod can only have Lt and Gt tolerations on a cluster that honours them.
	const comparisons = true
	return taint.Effect == corev1.TaintEffectPreferNoSchedule ||
		helpers.TolerationsTolerateTaint(klog.Logger{}, c.Pod.Spec.Tolerations, &taint, comparisons)
}

// free leaves out the room that the scheduler keeps for nominated pods which this one does not outrank.
func (c *Check) free(node *snapshot.Node) snapshot.Resources {
	free := c.state.Free(node)
	if len(c.state.index.nominated) == 0 {
		return free
	}
	for _, other := range c.state.index.nominated[node.Name] {
		if other.UID != c.Pod.UID && other.Priority() >= c.Pod.Priority() && c.state.NodeOf(other) == nil {
			free = free.Minus(other.Requests)
		}
	}
	return free
}

func (c *Check) room(node *snapshot.Node, r report) bool {
	free := c.free(node)
	if c.Pod.Requests.FitsIn(free) {
		return true
	}
	for name, need := range c.Pod.Requests.All() {
		if need > free.Get(name) && !r(Obstacle{Rule: Room, Resource: name, Need: need, Free: free.Get(name)}) {
			return false
		}
	}
	return true
}

func (c *Check) spreadLabels(node *snapshot.Node, r report) bool {
	for _, column := range c.spreadKeys {
		if _, ok := column.Value(node); !ok && !r(Obstacle{Rule: SpreadLabel, Key: column.Key}) {
			return false
		}
	}
	return true
}

// Unmodelled names what the pod's scheduling depends on that a Check does not know, or is empty.
func (c *Check) Unmodelled() string {
	spec := &c.Pod.Spec
	switch {
	case spec.SchedulerName != "" && spec.SchedulerName != corev1.DefaultSchedulerName:
		return "it uses the scheduler " + spec.SchedulerName
	case len(spec.ResourceClaims) > 0:
		return "it uses resource claims"
	default:
		return c.volumes.unknown
	}
}

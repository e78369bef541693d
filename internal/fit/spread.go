package fit

import (
	"iter"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// SpreadCount is a hard spread constraint as the scheduler sees it.
type SpreadCount struct {
	*corev1.TopologySpreadConstraint
	Key topology.Key
	// Counts has every domain that is counted, the empty ones too.
	Counts map[string]int
	// Least is what skew is measured from: the lowest count, or zero with fewer domains than minDomains.
	Least int
	// emptiest counts the domains that have Least.
	emptiest int
	// self is 1 if the pod counts towards its own constraint.
	self   int
	column *Column
}

// IsHard reports whether a constraint can leave a pod Pending.
func IsHard(constraint *corev1.TopologySpreadConstraint) bool {
	return constraint.WhenUnsatisfiable == corev1.DoNotSchedule
}

// HonorsTaints reports whether a constraint leaves out nodes whose taints the pod does not tolerate.
func HonorsTaints(constraint *corev1.TopologySpreadConstraint) bool {
	return ptr.Deref(constraint.NodeTaintsPolicy, corev1.NodeInclusionPolicyIgnore) == corev1.NodeInclusionPolicyHonor
}

// LacksDomains reports whether there are fewer domains than minDomains.
func (s *SpreadCount) LacksDomains() bool { return len(s.Counts) < int(ptr.Deref(s.MinDomains, 1)) }

// Admits reports whether one more pod may join the domain when skew is measured from least.
func (s *SpreadCount) Admits(domain string, least int) bool {
	return s.Counts[domain]+s.self-least <= int(s.MaxSkew)
}

// Spreads gives the pod's hard constraints with their counts.
func (c *Check) Spreads() []*SpreadCount {
	if c.counted {
		return c.spreads
	}
	c.counted = true
	for i := range c.Pod.Spec.TopologySpreadConstraints {
		if constraint := &c.Pod.Spec.TopologySpreadConstraints[i]; IsHard(constraint) {
			c.spreads = append(c.spreads, c.count(constraint))
		}
	}
	return c.spreads
}

func (c *Check) count(constraint *corev1.TopologySpreadConstraint) *SpreadCount {
	s := &SpreadCount{TopologySpreadConstraint: constraint, Key: topology.Key(constraint.TopologyKey), Counts: map[string]int{}}
	s.column = c.state.Column(s.Key)
	for _, nodes := range [][]*snapshot.Node{c.state.Snapshot.Nodes, c.state.Added()} {
		for _, node := range nodes {
			if node.Offer == nil && len(s.Counts) == len(s.column.Firsts) {
				break
			}
			domain, _ := s.column.Value(node)
			if _, counted := s.Counts[domain]; !counted && c.CountsNode(constraint, node) {
				s.Counts[domain] = 0
			}
		}
	}
	for _, node := range c.CountedPods(constraint) {
		s.Counts[node.Labels[constraint.TopologyKey]]++
	}
	s.findLeast()
	if Selects(SpreadSelector(constraint, c.Pod), c.Pod.Labels) {
		s.self = 1
	}
	return s
}

// CountsNode reports whether one of the pod's constraints takes the node into account.
func (c *Check) CountsNode(constraint *corev1.TopologySpreadConstraint, node *snapshot.Node) bool {
	var rules Rule
	if IsHard(constraint) {
		rules |= SpreadLabel
	} else if _, ok := node.Labels[constraint.TopologyKey]; !ok {
		return false
	}
	if ptr.Deref(constraint.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor) == corev1.NodeInclusionPolicyHonor {
		rules |= NodeAffinity
	}
	if HonorsTaints(constraint) {
		rules |= Taint
	}
	return c.Passes(node, rules)
}

// CountedPods yields the pods that one of the pod's constraints counts. Terminating
// ones are not among them, and an empty selector counts nothing.
func (c *Check) CountedPods(constraint *corev1.TopologySpreadConstraint) iter.Seq2[*snapshot.Pod, *snapshot.Node] {
	return func(yield func(*snapshot.Pod, *snapshot.Node) bool) {
		selector := SpreadSelector(constraint, c.Pod)
		if IsBlank(selector) {
			return
		}
		for pod, node := range c.state.Selected(selector) {
			if pod.Namespace == c.Pod.Namespace && !pod.Terminating() && c.CountsNode(constraint, node) && !yield(pod, node) {
				return
			}
		}
	}
}

func (c *Check) skews(node *snapshot.Node, r report) bool {
	for _, s := range c.Spreads() {
		domain, ok := s.column.Value(node)
		if ok && !s.Admits(domain, s.Least) &&
			!r(Obstacle{Rule: Spread, Key: s.Key, Count: s.Counts[domain], Least: s.Least, MaxSkew: int(s.MaxSkew)}) {
			return false
		}
	}
	return true
}

package predict

import (
	"cmp"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/rules"
	"github.com/elbowroom/elbowroom/internal/scheduling"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// luck decides the choices that Kubernetes leaves to scores and chance. It is the sign of the preference for an empty domain.
type luck int

const (
	favourable   luck = 1
	unfavourable luck = -1
)

// pickNode chooses among the nodes that a pod fits.
func (s *simulation) pickNode(check *fit.Check, nodes []*snapshot.Node) *snapshot.Node {
	if len(nodes) == 1 {
		return nodes[0]
	}
	pod := check.Pod
	if holder := s.volumeHolder(pod); holder != nil {
		// The scheduler does not know that the volume ties the pod to that node.
		nodes = lowest(nodes, func(node *snapshot.Node) int { return int(s.luck) * lists.FalseFirst(node != holder, true) })
	}
	if s.luck == unfavourable {
		// Even with bad luck the scheduler heeds the pod's preferences, which count the old revision's pods too.
		nodes = lowest(nodes, s.dislike(check))
	}
	// What counts in the end is how the pods of this revision stand.
	crowd := s.crowding(pod, lists.Filter(s.replicasOf(pod.Workload), func(p *snapshot.Pod) bool { return revisionOf(p) == revisionOf(pod) }))
	return scheduling.Choose(s.state, lowest(nodes, func(node *snapshot.Node) int { return int(s.luck) * crowd(node) }))
}

func revisionOf(pod *snapshot.Pod) string {
	return cmp.Or(pod.Hash(), pod.Labels[appsv1.StatefulSetRevisionLabel])
}

// scaleDown removes so many of a workload's pods, in a ReplicaSet's order.
func (s *simulation) scaleDown(w *snapshot.Workload, pods []*snapshot.Pod, count int) {
	if count <= 0 {
		return
	}
	// The ReplicaSet counts each pod's neighbours once, not again after each deletion.
	neighbours := map[*snapshot.Node]int{}
	for _, pod := range s.replicasOf(w) {
		neighbours[s.state.NodeOf(pod)]++
	}
	health := func(pod *snapshot.Pod) int {
		switch {
		case s.ready(pod):
			return 2
		case s.placed(pod):
			return 1
		default:
			return 0
		}
	}
	cost := func(pod *snapshot.Pod) int {
		cost, _ := strconv.Atoi(cmp.Or(pod.Annotations[corev1.PodDeletionCost], "0"))
		return cost
	}
	for range min(count, len(pods)) {
		tied := lowest(lowest(lowest(pods, health), cost), func(pod *snapshot.Pod) int { return -neighbours[s.state.NodeOf(pod)] })
		crowd := s.crowding(tied[0], s.replicasOf(w))
		victim := lowest(tied, func(pod *snapshot.Pod) int { return -int(s.luck) * crowd(s.state.NodeOf(pod)) })[0]
		s.remove(victim)
		pods = lists.Filter(pods, func(pod *snapshot.Pod) bool { return pod != victim })
	}
}

// crowding scores a node by the siblings in its domains: first in those of the pod's rules, then in any that can fail.
func (s *simulation) crowding(pod *snapshot.Pod, siblings []*snapshot.Pod) func(*snapshot.Node) int {
	w := pod.Workload
	asked := s.policy.ForWorkload(w, s.applied.Namespace(w.Namespace))
	weights := map[topology.Key]int{topology.Node: 1, topology.Zone: 1, topology.SpotPool: 1}
	ruleWeight := len(weights)*len(siblings) + 1
	for _, rule := range rules.Of(s.state, pod, asked) {
		if rule.NeedsDistinct() {
			weights[rule.Key] += ruleWeight
		}
	}
	crowds, onDemand := tally{}, 0
	for _, sibling := range siblings {
		node := s.state.NodeOf(sibling)
		if node == nil {
			continue
		}
		spot := topology.IsSpot(node.Labels)
		if !spot {
			onDemand++
		}
		for key, weight := range weights {
			if key != topology.SpotPool || spot {
				crowds.add(key, node, weight)
			}
		}
	}
	if onDemand < asked.MinOnDemand.Of(w.Desired()) {
		crowds[topology.CapacityType] = map[string]int{topology.OnDemand: -ruleWeight * ruleWeight}
	}
	return crowds.of
}

// dislike scores a node by the pods that the pod's soft rules count in its domains.
func (s *simulation) dislike(check *fit.Check) func(*snapshot.Node) int {
	pod, counted := check.Pod, tally{}
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		if !fit.IsHard(&constraint) {
			for _, node := range check.CountedPods(&constraint) {
				counted.add(topology.Key(constraint.TopologyKey), node, 1)
			}
		}
	}
	if a := pod.Spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		for _, weighted := range a.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
			term := &weighted.PodAffinityTerm
			for other, node := range s.state.Selected(fit.TermSelector(term, pod)) {
				if s.state.TermMatches(term, pod, other) {
					counted.add(topology.Key(term.TopologyKey), node, 1)
				}
			}
		}
	}
	return counted.of
}

// tally holds a score for each domain of some keys.
type tally map[topology.Key]map[string]int

func (t tally) add(key topology.Key, node *snapshot.Node, score int) {
	if domain, ok := key.Value(node.Labels); ok {
		if t[key] == nil {
			t[key] = map[string]int{}
		}
		t[key][domain] += score
	}
}

// of sums the scores of a node's domains. No node has none.
func (t tally) of(node *snapshot.Node) (sum int) {
	if node == nil {
		return 0
	}
	for key, scores := range t {
		if domain, ok := key.Value(node.Labels); ok {
			sum += scores[domain]
		}
	}
	return sum
}

// lowest gives those that share the lowest score.
func lowest[T *snapshot.Node | *snapshot.Pod](all []T, score func(T) int) []T {
	var best []T
	least := 0
	for _, one := range all {
		switch n := score(one); {
		case best == nil || n < least:
			best, least = append(best[:0], one), n
		case n == least:
			best = append(best, one)
		}
	}
	return best
}

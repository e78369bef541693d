package plan

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/scheduling"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// shortage is a problem that only another kind of node can end. It judges and ranks such nodes.
type shortage struct {
	*diagnose.Cluster
	problem *diagnose.Problem
	// had are the domains that exist or are on offer already, for running replicas that need another.
	had      map[string]bool
	families map[string]bool
}

func newShortage(c *diagnose.Cluster, problem *diagnose.Problem) *shortage {
	s := &shortage{Cluster: c, problem: problem, had: map[string]bool{}, families: map[string]bool{}}
	pod := s.unplaced()[0]
	for _, replica := range c.Now.Replicas(pod.Workload) {
		s.families[family(c.Now.NodeOf(replica))] = true
	}
	if len(problem.Pods) == 0 {
		check := c.Now.Check(pod)
		for _, node := range check.Passing(slices.Concat(c.Now.Nodes(), check.Offers(problem.Key)), fit.Fixed) {
			domain, _ := problem.Key.Value(node.Labels)
			s.had[domain] = true
		}
	}
	return s
}

func family(node *snapshot.Node) string {
	name, _ := topology.InstanceFamily.Value(node.Labels)
	return name
}

// unplaced lists the Pending pods, or else a replica for each domain that is missing.
func (s *shortage) unplaced() []*snapshot.Pod {
	if len(s.problem.Pods) > 0 {
		return s.problem.Pods
	}
	rule := s.problem.Violations[0]
	pods := make([]*snapshot.Pod, max(1, rule.Wanted-rule.Available))
	for i := range pods {
		pods[i] = rule.Check().Pod.Variant(func(pod *corev1.Pod) { pod.Name = fmt.Sprintf("%s-%d", pod.Name, i) })
	}
	return pods
}

// helpful lists the nodes of a catalogue that the pod fits, in a new domain if that is what is missing.
func (s *shortage) helpful(state *fit.State, pod *snapshot.Pod, like *snapshot.Pool, catalogue snapshot.Catalogue) []*snapshot.Node {
	pool := *like
	pool.Catalogue = catalogue
	check, key := state.Check(pod), s.problem.Key
	return lists.Filter(check.Passing(check.OffersOf(&pool, key), fit.Every), func(node *snapshot.Node) bool {
		return node.Offer.Certainty != snapshot.Assumed && state.OverLimit(node) == nil && s.isMissing(state, node)
	})
}

func (s *shortage) isMissing(state *fit.State, node *snapshot.Node) bool {
	if len(s.problem.Pods) > 0 {
		return true
	}
	domain, _ := s.problem.Key.Value(node.Labels)
	if !s.problem.Violations[0].NeedsDistinct() {
		return domain == topology.OnDemand
	}
	return !s.had[domain] && !slices.ContainsFunc(state.Added(), func(added *snapshot.Node) bool {
		other, _ := s.problem.Key.Value(added.Labels)
		return other == domain
	})
}

// best picks a family that the workload does not use yet, if diversity is the point, since a family's sizes
// tend to run out together; then the cheapest, and where prices are not known the smallest. It is nil if there is none.
func (s *shortage) best(offers []*snapshot.Node) *snapshot.Node {
	if len(offers) == 0 {
		return nil
	}
	price := func(node *snapshot.Node) float64 {
		return cmp.Or(node.Offer.Price, s.Snapshot.Prices[node.Labels[corev1.LabelInstanceTypeStable]])
	}
	priced := !slices.ContainsFunc(offers, func(node *snapshot.Node) bool { return price(node) == 0 })
	return slices.MinFunc(offers, func(a, b *snapshot.Node) int {
		var byFamily, byPrice int
		if s.problem.Key != "" {
			byFamily = lists.FalseFirst(s.families[family(a)], s.families[family(b)])
		}
		if priced {
			byPrice = cmp.Compare(price(a), price(b))
		}
		return cmp.Or(byFamily, byPrice, scheduling.Cheaper(a.Offer, b.Offer))
	})
}

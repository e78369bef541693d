package fit

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// neighbours is where a pod's affinity rules, and others' rules about it, let it be.
// Terminating pods count, as they do for the scheduler.
type neighbours struct {
	wanted []corev1.PodAffinityTerm
	// welcoming are the domains with a pod that matches all wanted terms.
	welcoming map[label]bool
	partners  []*snapshot.Pod
	// first is set where the pod may start its own group: it matches its terms and nothing else does.
	first              bool
	avoided, repelling taken
}

// taken holds the domains that are closed to the pod, in the order of their keys.
type taken []closed

// closed holds, for each such domain of one key, one pod that closes it.
type closed struct {
	*Column
	by map[string]*snapshot.Pod
}

func (c *Check) neighbourhood() *neighbours {
	if c.neighbours == nil {
		c.neighbours = &neighbours{wanted: snapshot.RequiredAffinity(&c.Pod.Spec)}
		c.findWelcoming()
		c.findAvoided()
		c.findRepelling()
	}
	return c.neighbours
}

func (c *Check) findWelcoming() {
	n := c.neighbours
	if len(n.wanted) == 0 {
		return
	}
	matchesAll := func(other *snapshot.Pod) bool {
		return !slices.ContainsFunc(n.wanted, func(term corev1.PodAffinityTerm) bool {
			return !c.looksIn(&term, other.Namespace) || !Selects(TermSelector(&term, c.Pod), other.Labels)
		})
	}
	n.welcoming = map[label]bool{}
	for other, node := range c.state.Selected(TermSelector(&n.wanted[0], c.Pod)) {
		if !matchesAll(other) {
			continue
		}
		n.partners = append(n.partners, other)
		for _, term := range n.wanted {
			if value, ok := node.Labels[term.TopologyKey]; ok {
				n.welcoming[label{term.TopologyKey, value}] = true
			}
		}
	}
	n.first = len(n.welcoming) == 0 && matchesAll(c.Pod)
}

func (c *Check) findAvoided() {
	for _, term := range snapshot.RequiredAntiAffinity(&c.Pod.Spec) {
		for other, node := range c.state.Selected(TermSelector(&term, c.Pod)) {
			if c.looksIn(&term, other.Namespace) {
				c.neighbours.avoided.add(c.state.Column(topology.Key(term.TopologyKey)), other, node)
			}
		}
	}
}

// looksIn reports whether the scheduler applies one of the pod's own terms to a namespace.
// It also tries their namespaceSelector on no labels at all, so one made only of NotIn and
// DoesNotExist covers every namespace. It reads the terms of bound pods as they are written.
func (c *Check) looksIn(term *corev1.PodAffinityTerm, namespace string) bool {
	return c.state.termCovers(term, c.Pod, namespace) || Selects(term.NamespaceSelector, nil)
}

func (c *Check) findRepelling() {
	for other, node := range c.state.bound(c.state.index.watching(c.Pod.Labels)) {
		for _, term := range snapshot.RequiredAntiAffinity(&other.Spec) {
			if c.state.TermMatches(&term, other, c.Pod) {
				c.neighbours.repelling.add(c.state.Column(topology.Key(term.TopologyKey)), other, node)
			}
		}
	}
}

func (t *taken) add(column *Column, pod *snapshot.Pod, node *snapshot.Node) {
	domain, ok := column.Value(node)
	if !ok {
		return
	}
	at, found := slices.BinarySearchFunc(*t, column.Key, func(c closed, key topology.Key) int { return cmp.Compare(c.Key, key) })
	if !found {
		*t = slices.Insert(*t, at, closed{column, map[string]*snapshot.Pod{}})
	}
	// Keep the first by name, so that the pod named does not depend on map order.
	if by := (*t)[at].by; by[domain] == nil || snapshot.CompareReferences(pod.Ref(), by[domain].Ref()) < 0 {
		by[domain] = pod
	}
}

// everywhere reports whether every node that exists is in a domain that is taken.
func (t *taken) everywhere() bool {
	return slices.ContainsFunc(*t, func(c closed) bool {
		return !c.partial && len(c.by) >= len(c.domains) && !slices.ContainsFunc(c.domains, func(domain string) bool { return c.by[domain] == nil })
	})
}

func (t *taken) visit(node *snapshot.Node, rule Rule, r report) bool {
	for _, c := range *t {
		domain, ok := c.Value(node)
		if pod := c.by[domain]; ok && pod != nil && !r(Obstacle{Rule: rule, Key: c.Key, Pod: pod}) {
			return false
		}
	}
	return true
}

func (n *neighbours) affinity(node *snapshot.Node, r report) bool {
	for _, term := range n.wanted {
		value, ok := node.Labels[term.TopologyKey]
		if ok && (n.first || n.welcoming[label{term.TopologyKey, value}]) {
			continue
		}
		if !r(Obstacle{Rule: Affinity, Key: topology.Key(term.TopologyKey)}) {
			return false
		}
	}
	return true
}

// Partners lists the bound pods that match all of the pod's required affinity terms, in order.
func (c *Check) Partners() []*snapshot.Pod {
	return slices.SortedFunc(slices.Values(c.neighbourhood().partners), func(a, b *snapshot.Pod) int { return snapshot.CompareReferences(a.Ref(), b.Ref()) })
}

// Dependents lists the bound pods that have a required affinity to this one.
func (s *State) Dependents(pod *snapshot.Pod) []*snapshot.Pod {
	found := map[*snapshot.Pod]bool{}
	for other := range s.bound(s.index.watching(pod.Labels)) {
		for _, term := range snapshot.RequiredAffinity(&other.Spec) {
			if other != pod && !other.Terminating() && s.TermMatches(&term, other, pod) {
				found[other] = true
			}
		}
	}
	return slices.SortedFunc(maps.Keys(found), func(a, b *snapshot.Pod) int { return snapshot.CompareReferences(a.Ref(), b.Ref()) })
}

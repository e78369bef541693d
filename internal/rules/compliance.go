package rules

import (
	"maps"
	"math"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// Compliance is how replicas stand against one rule.
type Compliance struct {
	Rule
	// Counts holds the domains that have replicas.
	Counts map[string]int
	// Replicas includes those on nodes without the key, for an annotation.
	Replicas int
	// Wanted is how many domains the rule asks for; for MinOnDemand, how many replicas.
	Wanted int
	// Available is how many domains exist or may be launched, counted no further than Wanted.
	Available int
	// Excess is the fewest replicas that must move for the rule to hold, as far as it can.
	Excess int

	check  *fit.Check
	state  *fit.State
	column *fit.Column
	// empty domains are reachable and have no replica; spare ones would have to be launched.
	empty, spare int
	memo         map[shift]int
}

// Measure gives a workload's compliance with each of its rules in a state.
func Measure(state *fit.State, w *snapshot.Workload, asked policy.WorkloadPolicy) []*Compliance {
	replicas := state.Replicas(w)
	if len(replicas) == 0 {
		return nil
	}
	probe := replicas[0].Successor()
	var measured []*Compliance
	var check *fit.Check
	for _, rule := range Of(state, probe, asked) {
		if check == nil {
			check = state.Check(probe)
		}
		s := &Compliance{Rule: rule, Counts: map[string]int{}, check: check, state: state, column: state.Column(rule.Key)}
		s.countReplicas(replicas)
		s.setGoal()
		s.Excess = s.excess(s.Counts, s.empty+s.spare)
		measured = append(measured, s)
	}
	return measured
}

// valueOf gives a node's domain. To an annotation, a node in no zone is like one without the label.
func (s *Compliance) valueOf(node *snapshot.Node) (string, bool) {
	domain, ok := s.column.Value(node)
	return domain, ok && (!s.Annotated() || s.Key.IsDomain(domain))
}

// reachable groups the nodes that the pod could use by their domains.
func (s *Compliance) reachable() map[string][]*snapshot.Node {
	domains := s.check.Reach().Domains(s.Key)
	if domains[topology.NoZone] != nil && s.Annotated() && !s.Key.IsDomain(topology.NoZone) {
		domains = maps.Clone(domains)
		delete(domains, topology.NoZone)
	}
	return domains
}

func (s *Compliance) countReplicas(replicas []*snapshot.Pod) {
	add := func(node *snapshot.Node) {
		domain, ok := s.valueOf(node)
		if ok {
			s.Counts[domain]++
		}
		if ok || s.Annotated() {
			s.Replicas++
		}
	}
	if s.Source == SpreadConstraint {
		for pod, node := range s.check.CountedPods(s.Constraint) {
			if !pod.Detached() {
				add(node)
			}
		}
		return
	}
	for _, pod := range replicas {
		if s.Source != AntiAffinity || s.state.TermMatches(s.term, s.check.Pod, pod) {
			add(s.state.NodeOf(pod))
		}
	}
}

// setGoal decides which domains the rule is measured over. Those that the pod
// cannot use are left out: no move can fill them.
func (s *Compliance) setGoal() {
	reachable := s.reachable()
	s.empty = len(reachable)
	for domain := range s.Counts {
		if reachable[domain] != nil {
			s.empty--
		}
	}
	s.empty += len(slices.DeleteFunc(s.addedDomains(), func(d string) bool { return s.Counts[d] > 0 }))
	existing := len(s.Counts) + s.empty

	switch s.Source {
	case MinOnDemand:
		s.Wanted = s.share.Of(s.Replicas)
		s.Available = s.Wanted
		if reachable[topology.OnDemand] == nil && s.Counts[topology.OnDemand] < s.Wanted && !slices.Contains(s.launchable(), topology.OnDemand) {
			s.Available = s.Counts[topology.OnDemand]
		}
		return
	case AntiAffinity:
		s.Wanted = s.Replicas
		if s.Soft {
			s.Wanted = min(s.Replicas, max(2, existing))
		}
		s.Available = s.Wanted
		return
	case SpreadAnnotation:
		s.Wanted = min(s.Replicas, s.annotatedCount(existing))
	case SpreadConstraint:
		if s.fullest() > int(s.Constraint.MaxSkew) {
			s.Wanted = int(ptr.Deref(s.Constraint.MinDomains, 0))
		}
	}
	s.Available = min(s.Wanted, existing)
	if s.Key == topology.SpotPool && (reachable[topology.OnDemand] != nil || s.Counts[topology.OnDemand] >= s.Wanted) {
		s.Available = s.Wanted
	}
	if s.Available < s.Wanted {
		s.spare = s.launchableCount(s.Wanted - existing)
		s.Available += s.spare
	}
	if s.Source == SpreadConstraint && existing+s.spare == 1 && s.fullest() > int(s.Constraint.MaxSkew) {
		// The scheduler sees no skew in a single domain. It is still not what the owner meant.
		s.spare = s.launchableCount(1)
		if s.spare == 0 && s.othersExist() {
			s.spare = 1
		}
	}
}

func (s *Compliance) annotatedCount(existing int) int {
	if s.Key == topology.Zone && s.spread.Count == 0 {
		existing += len(slices.DeleteFunc(s.launchable(), snapshot.IsUnknown))
	}
	return s.spread.Domains(existing)
}

// othersExist reports whether a spread counts a domain, usable or not, other than those with replicas.
func (s *Compliance) othersExist() bool {
	return slices.ContainsFunc(s.state.Nodes(), func(node *snapshot.Node) bool {
		return s.Counts[node.Labels[string(s.Key)]] == 0 && s.check.CountsNode(s.Constraint, node) && !s.state.Snapshot.Starting(node)
	})
}

// addedDomains lists the domains that exist only through nodes that the simulation launched.
func (s *Compliance) addedDomains() []string {
	return s.newDomains(s.check.Passing(s.state.Added(), fit.Taint|fit.NodeAffinity))
}

// launchable lists the domains that exist only on offer.
func (s *Compliance) launchable() []string {
	offers := lists.Filter(s.check.Offers(s.Key), func(node *snapshot.Node) bool {
		return s.state.MayLaunch(node) && s.check.Passes(node, fit.Taint|fit.NodeAffinity|fit.Room)
	})
	added := s.addedDomains()
	return slices.DeleteFunc(s.newDomains(offers), func(d string) bool { return s.Counts[d] > 0 || slices.Contains(added, d) })
}

func (s *Compliance) launchableCount(atMost int) int {
	domains := s.launchable()
	boundless := func(d string) bool {
		return s.Key == topology.Node || s.Key != topology.Zone && snapshot.IsUnknown(d) || s.Key == topology.SpotPool && d == topology.OnDemand
	}
	if slices.ContainsFunc(domains, boundless) {
		return atMost
	}
	return min(atMost, len(domains))
}

func (s *Compliance) newDomains(nodes []*snapshot.Node) []string {
	if len(nodes) == 0 {
		return nil
	}
	reachable, domains := s.reachable(), map[string]bool{}
	for _, node := range nodes {
		if domain, ok := s.valueOf(node); ok && reachable[domain] == nil {
			domains[domain] = true
		}
	}
	return slices.Sorted(maps.Keys(domains))
}

func (s *Compliance) fullest() int {
	most := 0
	for _, count := range s.Counts {
		most = max(most, count)
	}
	return most
}

// AllInOne reports whether two or more replicas stand in a single domain.
func (s *Compliance) AllInOne() bool { return len(s.Counts) == 1 && s.Replicas > 1 }

// MayBuy reports whether the rule is worth a new node: a soft one only when all replicas stand in one domain.
func (s *Compliance) MayBuy() bool { return s.Excess > 0 && (!s.Soft || s.AllInOne()) }

// Cap is the most replicas that one domain may hold under an annotation or an anti-affinity.
func (s *Compliance) Cap() int {
	if s.Source == AntiAffinity && !s.Soft {
		return 1
	}
	return Cap(s.Replicas, s.Available)
}

// Cap is the most replicas that one of so many domains may hold. The tenth is slack, so that large workloads are not moved about for one pod.
func Cap(replicas, domains int) int {
	domains = max(domains, 1)
	return (replicas+domains-1)/domains + replicas/10
}

func (s *Compliance) excess(counts map[string]int, empty int) int {
	switch s.Source {
	case MinOnDemand:
		return max(0, s.Wanted-counts[topology.OnDemand])
	case SpreadConstraint:
		return skewExcess(counts, empty, int(s.Constraint.MaxSkew))
	}
	distinct, over := 0, 0
	for domain, count := range counts {
		if s.Key == topology.SpotPool && domain == topology.OnDemand {
			// No reclaim takes two on-demand replicas at once, so each is a pool of its own.
			distinct += count
		} else if count > 0 {
			distinct++
			over += max(0, count-s.Cap())
		}
	}
	return max(over, s.Available-distinct)
}

// skewExcess tries each floor for the emptiest domain, and takes the one that needs the fewest moves.
func skewExcess(counts map[string]int, empty, maxSkew int) int {
	total, domains := 0, len(counts)+empty
	for _, count := range counts {
		total += count
	}
	if total == 0 {
		return 0
	}
	fewest := math.MaxInt
	for floor := total / domains; floor >= 0 && (floor+maxSkew)*domains >= total; floor-- {
		over, under := 0, floor*empty
		for _, count := range counts {
			over += max(0, count-floor-maxSkew)
			under += max(0, floor-count)
		}
		fewest = min(fewest, max(over, under))
	}
	return fewest
}

// shift is all that the outcome of a move depends on.
type shift struct {
	from, to   string
	toCount    int
	toIsNew    bool
	leaves, ok bool
}

// After gives the excess once a replica has moved from one node to another.
func (s *Compliance) After(from, to *snapshot.Node) int {
	source, leaves := s.domainOf(from)
	target, arrives := s.domainOf(to)
	if leaves && arrives && source == target {
		return s.Excess
	}
	key := shift{from: source, toCount: s.Counts[target], leaves: leaves, ok: arrives}
	key.toIsNew = key.toCount == 0 && s.reachable()[target] == nil && !slices.Contains(s.addedDomains(), target)
	if target == topology.OnDemand {
		key.to = target
	}
	if excess, known := s.memo[key]; known {
		return excess
	}
	counts, empty := maps.Clone(s.Counts), s.empty+s.spare
	if leaves {
		counts[source]--
	}
	if arrives {
		counts[target]++
		if key.toCount == 0 && (!key.toIsNew || s.spare > 0) {
			empty--
		}
	}
	if s.memo == nil {
		s.memo = map[shift]int{}
	}
	s.memo[key] = s.excess(counts, empty)
	return s.memo[key]
}

// Crowd gives how many replicas share the node's domain.
func (s *Compliance) Crowd(node *snapshot.Node) int {
	if domain, ok := s.domainOf(node); ok {
		return s.Counts[domain]
	}
	return 0
}

func (s *Compliance) domainOf(node *snapshot.Node) (string, bool) {
	domain, ok := s.valueOf(node)
	return domain, ok && (s.Source != SpreadConstraint || s.check.CountsNode(s.Constraint, node))
}

// Check judges the pod whose rule this is.
func (s *Compliance) Check() *fit.Check { return s.check }

// HasEmpty reports whether a domain that the rule is measured over has no replica.
func (s *Compliance) HasEmpty() bool { return s.empty+s.spare > 0 }

// Relieves reports whether taking a replica off the node could help the rule.
func (s *Compliance) Relieves(node *snapshot.Node) bool {
	domain, counted := s.domainOf(node)
	if s.Source == MinOnDemand {
		return domain != topology.OnDemand
	}
	return !counted || s.Counts[domain] > 1
}

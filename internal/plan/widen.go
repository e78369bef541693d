package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/scheduling"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/providers/instancetype"
)

// Widening is the least that a NodePool must also be allowed to launch for a problem to end.
type Widening struct {
	Pool   *snapshot.Pool
	Values []string
	// Requirements are all of the pool's, afterwards.
	Requirements []snapshot.Requirement

	// companion is set where the values go into a pool beside this one.
	companion bool
	nodes     []*snapshot.Node
}

// Scope says which values a widening may use.
type Scope int

const (
	// Configured takes only instance types from capacity.instanceTypes, and allows no type beyond those that it names.
	Configured Scope = iota
	// Suggested also takes zones, capacity types and types akin to the pool's, for a patch that a person reviews.
	Suggested
)

// Widen looks for the NodePool that ends a problem with the fewest values added, or gives nil.
func Widen(c *diagnose.Cluster, problem *diagnose.Problem, scope Scope) *Widening {
	var best *Widening
	if len(c.Snapshot.Pools) == 0 {
		return nil
	}
	lack := newShortage(c, problem)
	untolerated := func(taint corev1.Taint) bool { return !c.Soon.Check(lack.unplaced()[0]).Tolerates(taint) }
	for _, pool := range c.Snapshot.Pools {
		catalogue, ok := pool.Catalogue.(snapshot.Widener)
		if !ok || pool.Unavailable != "" || slices.ContainsFunc(pool.Taints, untolerated) {
			continue
		}
		if best != nil && len(best.Values) == 1 && !best.companion {
			break
		}
		for _, key := range keysToWiden(problem, scope) {
			s := &widener{shortage: lack, pool: pool, key: key, scope: scope}
			found := s.inPlace(catalogue)
			if found == nil && scope == Configured {
				found = s.beside(catalogue)
			}
			if found != nil && (best == nil || len(found.Values) < len(best.Values) || len(found.Values) == len(best.Values) && best.companion && !found.companion) {
				best = found
			}
		}
	}
	return best
}

func keysToWiden(problem *diagnose.Problem, scope Scope) []string {
	keys := problem.Key.Labels()
	switch problem.Reason {
	case v1alpha1.ReasonPodTooLarge:
		keys = []string{corev1.LabelInstanceTypeStable}
	case v1alpha1.ReasonVolumeZoneConflict:
		keys = []string{corev1.LabelTopologyZone}
	}
	return lists.Without(keys, func(key string) bool { return scope == Configured && key != corev1.LabelInstanceTypeStable })
}

type widener struct {
	*shortage
	pool  *snapshot.Pool
	key   string
	scope Scope
}

// inPlace widens the pool itself. The controller does that only by adding to a list of types: adding
// a family and a size would also allow each of them with all the others, which nobody configured.
func (s *widener) inPlace(catalogue snapshot.Widener) *Widening {
	if s.scope == Configured && notEdited(s.Cluster, s.pool) != "" {
		return nil
	}
	found := s.widen(catalogue)
	others := func(all []snapshot.Requirement) []snapshot.Requirement {
		return slices.DeleteFunc(all, func(r snapshot.Requirement) bool { return strings.HasSuffix(r.Key, "/instance-type") })
	}
	if found != nil && s.scope == Configured && !equality.Semantic.DeepEqual(others(slices.Clone(found.Requirements)), others(catalogue.Requirements())) {
		return nil
	}
	return found
}

// beside fills a companion pool, which keeps to its source's limits.
func (s *widener) beside(catalogue snapshot.Widener) *Widening {
	companion, ok := catalogue.Companion()
	if !ok || s.Snapshot.Added >= int(s.Policy.Capacity.MaxAddedPools) {
		return nil
	}
	found := s.widen(companion)
	if found != nil {
		found.companion = true
	}
	return found
}

// widen adds one value at a time, for as long as a pod has no node that helps.
func (s *widener) widen(catalogue snapshot.Widener) *Widening {
	result := &Widening{Pool: s.pool}
	candidates, usual := s.candidates(catalogue), s.usualSize()
	state, pool := s.Soon.Fork(), withCompanion(s.Snapshot, s.pool)
	for _, pod := range s.unplaced() {
		if len(s.problem.Pods) > 0 && scheduling.Schedule(state, pod, false) != nil {
			continue
		}
		node := s.best(s.helpful(state, pod, pool, catalogue))
		if node == nil {
			wider := map[*snapshot.Node]string{}
			var offers []*snapshot.Node
			for _, value := range s.promising(state, pod, catalogue, candidates) {
				if widened, ok := catalogue.Widen(s.key, value); ok {
					if offer := s.best(s.helpful(state, pod, pool, widened)); offer != nil && s.sameArchitecture(offer) && !oversized(offer, pod, usual) {
						wider[offer], offers = value, append(offers, offer)
					}
				}
			}
			if node = s.best(offers); node == nil {
				return nil
			}
			catalogue, _ = catalogue.Widen(s.key, wider[node])
			result.Values = append(result.Values, wider[node])
		}
		result.nodes = append(result.nodes, node)
		state.Bind(pod, node)
	}
	if len(result.Values) == 0 {
		return nil
	}
	result.Requirements = catalogue.Requirements()
	return result
}

// promising cuts hundreds of types down to the few that a pool of all of them would offer the pod.
func (s *widener) promising(state *fit.State, pod *snapshot.Pod, catalogue snapshot.Widener, candidates []string) []string {
	if s.key != corev1.LabelInstanceTypeStable {
		return candidates
	}
	all, offered := *s.pool, map[string]bool{}
	all.Catalogue, _ = catalogue.Companion(candidates...)
	check := state.Check(pod)
	for _, node := range check.Passing(check.OffersOf(&all, topology.InstanceType), fit.Fixed|fit.Room) {
		offered[node.Labels[s.key]] = true
	}
	return lists.Filter(candidates, func(name string) bool { return offered[name] })
}

// sameArchitecture keeps out types that the pool's images may not run on, where its requirements do not.
func (s *widener) sameArchitecture(node *snapshot.Node) bool {
	architecture := node.Labels[corev1.LabelArchStable]
	if len(s.pool.Nodes) > 0 {
		return slices.ContainsFunc(s.pool.Nodes, func(name string) bool { return s.Snapshot.Node(name).Labels[corev1.LabelArchStable] == architecture })
	}
	return slices.ContainsFunc(s.pool.Catalogue.Offers(snapshot.NodeRequest{}), func(offer snapshot.Offer) bool {
		return offer.Labels[corev1.LabelArchStable] == architecture
	})
}

// candidates lists the values to try, the preferred first.
func (s *widener) candidates(catalogue snapshot.Widener) []string {
	known := catalogue.Known(s.key)
	if s.key != corev1.LabelInstanceTypeStable {
		for _, pod := range s.problem.Pods {
			for _, label := range s.Soon.Check(pod).NamedLabels() {
				if s.key == corev1.LabelTopologyZone && strings.HasSuffix(label.Key, "/zone") {
					known = append(known, label.Value)
				}
			}
		}
		return known
	}
	restricted := len(s.Policy.Capacity.InstanceTypes) > 0 || s.scope == Configured
	names := lists.Without(s.Policy.Capacity.InstanceTypes, func(pattern string) bool { return strings.ContainsAny(pattern, "*?[") })
	if !restricted {
		known = s.familiar(known)
	}
	names = slices.Concat(names, known, slices.Sorted(maps.Keys(s.Snapshot.Prices)))
	seen := map[string]bool{}
	return slices.DeleteFunc(names, func(name string) bool {
		repeated := seen[name]
		seen[name] = true
		_, sold := s.Snapshot.Prices[name]
		return repeated || s.Snapshot.Catalogued && !sold || restricted && !s.Policy.AllowsType(name) || !s.affords(catalogue, name) || s.rests(name)
	})
}

// familiar keeps the types that are likely sold here: those that a node has, and those akin to one that the pool offers.
func (s *widener) familiar(names []string) []string {
	offers := s.Soon.Check(s.unplaced()[0]).OffersOf(s.pool)
	own := slices.Compact(lists.Map(offers, func(node *snapshot.Node) string { return node.Labels[s.key] }))
	akin := instancetype.AkinTo(own)
	running := lists.Map(s.Now.Column(topology.InstanceType).Firsts, func(node *snapshot.Node) string { return node.Labels[s.key] })
	return lists.Filter(names, func(name string) bool {
		return slices.Contains(running, name) || akin(name)
	})
}

// affords holds a type to the price cap. A person who reviews a patch can look up a price that is not known.
func (s *widener) affords(catalogue snapshot.Widener, name string) bool {
	if s.Policy.Affords(0) {
		return true
	}
	price := s.Snapshot.Prices[name]
	// A spot price says nothing of what the pool pays when it falls back on an on-demand node.
	sold, _ := s.pool.Catalogue.Domains("karpenter.sh/capacity-type")
	if s.scope == Configured && slices.Contains(sold, topology.OnDemand) && !s.Snapshot.PricedOnDemand[name] {
		price = 0
	}
	price = cmp.Or(price, catalogue.OnDemandPrice(name))
	return s.Policy.Affords(price) || s.scope == Suggested && price == 0
}

// rests reports whether a type has just failed to launch in this pool, its source or its companion.
func (s *widener) rests(name string) bool {
	return slices.ContainsFunc(s.Snapshot.Pools, func(pool *snapshot.Pool) bool {
		related := pool == s.pool || pool.Source == s.pool.Ref.Name || pool.Ref.Name == s.pool.Source
		return related && slices.Contains(s.Policy.Setbacks.Resting, policy.Rest{Pool: pool.Ref.Name, InstanceType: name})
	})
}

// usualSize gives the size of the smallest node that the pool's owner has allowed, where that is known. Only types are held to it.
func (s *widener) usualSize() int64 {
	if s.key != corev1.LabelInstanceTypeStable {
		return instancetype.MostCPUs * 1000
	}
	source := lists.Find(s.Snapshot.Pools, func(pool *snapshot.Pool) bool { return pool.Ref.Name == s.pool.Source })
	var sizes []int64
	for _, offer := range cmp.Or(source, s.pool).Catalogue.Offers(snapshot.NodeRequest{}) {
		if offer.Certainty != snapshot.Assumed {
			sizes = append(sizes, size(offer.Capacity))
		}
	}
	return smallest(sizes)
}

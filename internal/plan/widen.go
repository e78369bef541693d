package plan

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// Widening is the least that a pool must also be allowed to launch for a problem to end.
type Widening struct {
	Pool *snapshot.Pool
	// Key is the label that Values are added for.
	Key    string
	Values []string
	// Requirements are all of the pool's, afterwards.
	Requirements []snapshot.Requirement
}

// Scope says which values a widening may use.
type Scope int

const (
	// Configured takes only instance types from capacity.instanceTypes.
	Configured Scope = iota
	// Suggested also takes zones, capacity types and types akin to the pool's, for a patch that a person reviews.
	Suggested
)

// Widen looks for the pool that ends a problem with the fewest values added, or gives nil.
func Widen(c *diagnose.Cluster, w *snapshot.Workload, problem *diagnose.Problem, scope Scope) *Widening {
	var best *Widening
	for _, pool := range c.Snapshot.Pools {
		catalogue, ok := pool.Catalogue.(snapshot.Widener)
		if !ok || pool.Unavailable != "" {
			continue
		}
		for _, key := range keysToWiden(problem, scope) {
			s := &widener{Cluster: c, workload: w, problem: problem, pool: pool, key: key}
			if found := s.widen(catalogue, s.candidates(catalogue, scope)); found != nil && (best == nil || len(found.Values) < len(best.Values)) {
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
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return scope == Configured && key != corev1.LabelInstanceTypeStable })
}

type widener struct {
	*diagnose.Cluster
	workload *snapshot.Workload
	problem  *diagnose.Problem
	pool     *snapshot.Pool
	key      string
}

// widen adds one value at a time, always the one that gives the smallest node which helps.
func (s *widener) widen(catalogue snapshot.Widener, candidates []string) *Widening {
	result := &Widening{Pool: s.pool, Key: s.key}
	state := s.Soon.Fork()
	for _, pod := range s.unplaced() {
		if len(s.problem.Pods) > 0 && state.Land(pod, false) != nil {
			continue
		}
		node := s.helpfulOffer(state, pod, catalogue)
		var added string
		widest := catalogue
		for _, value := range candidates {
			if node != nil && added == "" {
				break
			}
			wider, ok := catalogue.Widen(s.key, value)
			if !ok {
				continue
			}
			if offer := s.helpfulOffer(state, pod, wider); offer != nil && (node == nil || fit.Likeliest([]*snapshot.Node{node, offer}) == offer) {
				node, added, widest = offer, value, wider
			}
		}
		if node == nil {
			return nil
		}
		if catalogue = widest; added != "" {
			result.Values = append(result.Values, added)
		}
		state.Bind(pod, node)
	}
	if len(result.Values) == 0 {
		return nil
	}
	result.Requirements = catalogue.Requirements()
	return result
}

// unplaced lists the Pending pods, or else a replica for each domain that is missing.
func (s *widener) unplaced() []*snapshot.Pod {
	if len(s.problem.Pods) > 0 {
		return s.problem.Pods
	}
	standing := s.problem.Standings[0]
	pods := make([]*snapshot.Pod, standing.Wanted-standing.Available)
	for i := range pods {
		pods[i] = standing.Check().Pod.Variant(func(pod *corev1.Pod) { pod.Name = fmt.Sprintf("%s-%d", pod.Name, i) })
	}
	return pods
}

// helpfulOffer gives the node of a catalogue that the pod would get, in a new domain if that is what is missing.
func (s *widener) helpfulOffer(state *fit.State, pod *snapshot.Pod, catalogue snapshot.Catalogue) *snapshot.Node {
	pool := *s.pool
	pool.Catalogue = catalogue
	check, key := state.Check(pod), s.problem.Key
	had := map[string]bool{}
	if len(s.problem.Pods) == 0 && s.problem.Standings[0].NeedsDistinct() {
		for _, node := range check.Passing(slices.Concat(state.Nodes(), check.Offers(key)), fit.Fixed) {
			domain, _ := key.Value(node.Labels)
			had[domain] = true
		}
	}
	return fit.Likeliest(slices.DeleteFunc(check.Passing(check.OffersOf(&pool, key), fit.Every), func(node *snapshot.Node) bool {
		domain, _ := key.Value(node.Labels)
		wrongCapacity := len(s.problem.Pods) == 0 && !s.problem.Standings[0].NeedsDistinct() && domain != topology.OnDemand
		return node.Offer.Certainty == snapshot.Assumed || had[domain] || wrongCapacity || state.OverLimit(node) != nil || !s.sameArchitecture(node)
	}))
}

// sameArchitecture keeps out types that the pool's images may not run on, where its requirements do not.
func (s *widener) sameArchitecture(node *snapshot.Node) bool {
	return slices.ContainsFunc(s.pool.Catalogue.Offers(snapshot.Wish{}), func(offer snapshot.Offer) bool {
		return offer.Labels[corev1.LabelArchStable] == node.Labels[corev1.LabelArchStable]
	})
}

// candidates lists the values to try, the preferred first.
func (s *widener) candidates(catalogue snapshot.Widener, scope Scope) []string {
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
	for _, offer := range catalogue.Offers(snapshot.Wish{}) {
		known = append(known, akin(offer.Labels[s.key])...)
	}
	named := slices.DeleteFunc(slices.Clone(s.Policy.Capacity.InstanceTypes), func(name string) bool { return strings.ContainsAny(name, "*?[") })
	for _, pattern := range s.Policy.Capacity.InstanceTypes {
		if family, ok := strings.CutSuffix(pattern, ".*"); ok && !strings.ContainsAny(family, "*?[") {
			known = append(known, sizesOf(family)...)
		}
	}
	candidates := slices.Concat(named, known)
	if len(s.Policy.Capacity.InstanceTypes) > 0 || scope == Configured {
		candidates = slices.DeleteFunc(candidates, func(name string) bool { return !s.Policy.AllowsType(name) })
	}
	seen := map[string]bool{}
	return slices.DeleteFunc(candidates, func(name string) bool {
		defer func() { seen[name] = true }()
		return seen[name]
	})
}

// akin lists AWS types that are sold wherever this one is: its larger sizes, and its size in the sister families.
func akin(instanceType string) []string {
	family, size, ok := strings.Cut(instanceType, ".")
	if !ok || snapshot.IsUnknown(instanceType) || len(family) < 2 || !strings.Contains("cmr", family[:1]) {
		return nil
	}
	types := sizesOf(family)
	for _, class := range []string{"m", "r", "c"} {
		types = append(types, class+family[1:]+"."+size)
	}
	return types
}

// sizesOf lists the sizes that nearly every AWS family has.
func sizesOf(family string) []string {
	var types []string
	for _, size := range []string{"large", "xlarge", "2xlarge", "4xlarge", "12xlarge"} {
		types = append(types, family+"."+size)
	}
	return types
}

package fit

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// KarpenterSpread is a hard spread as Karpenter counts it. The scheduler counts the domains of nodes
// that exist. Karpenter adds those of every working NodePool, whether the pod could use that pool
// or not: only a requirement on the topology key itself, or nodeTaintsPolicy: Honor, leaves one out.
type KarpenterSpread struct {
	*SpreadCount
	// Offered holds the pools on whose account each domain is counted.
	Offered map[string][]*snapshot.Pool
	// Unbounded are pools that may add domains which are not known here.
	Unbounded []*snapshot.Pool
	// Least is what Karpenter measures skew from.
	Least int
}

// BlockedByKarpenter gives the spread for whose sake Karpenter would not launch an offer, or nil.
func (c *Check) BlockedByKarpenter(node *snapshot.Node) *KarpenterSpread {
	if node.Pool.Autoscaler != snapshot.Karpenter {
		return nil
	}
	return lists.Find(c.KarpenterSpreads(), func(view *KarpenterSpread) bool { return !view.Admits(node.Labels[view.TopologyKey], view.Least) })
}

// IgnoredBy reports whether a pool's autoscaler passes the pod over without a word. Karpenter takes a pod's heaviest
// preference for a requirement, and so takes one for nodes that are not its own as a request to be left alone.
func (c *Check) IgnoredBy(pool *snapshot.Pool) bool {
	return pool.Autoscaler == snapshot.Karpenter && slices.ContainsFunc(snapshot.HeaviestPreference(&c.Pod.Spec).Preference.MatchExpressions,
		func(r corev1.NodeSelectorRequirement) bool {
			return r.Key == "karpenter.sh/nodepool" && r.Operator == corev1.NodeSelectorOpDoesNotExist
		})
}

// KarpenterSpreads gives Karpenter's view of the pod's hard spreads. It leaves out those by host, which a new node always satisfies.
func (c *Check) KarpenterSpreads() []*KarpenterSpread {
	if c.karpenter == nil {
		c.karpenter = []*KarpenterSpread{}
		for _, spread := range c.Spreads() {
			if spread.Key != topology.Node {
				c.karpenter = append(c.karpenter, c.karpenterSpread(spread))
			}
		}
	}
	return c.karpenter
}

func (c *Check) karpenterSpread(spread *SpreadCount) *KarpenterSpread {
	view := &KarpenterSpread{SpreadCount: spread, Offered: map[string][]*snapshot.Pool{}}
	counts := maps.Clone(spread.Counts)
	for _, pool := range c.state.Snapshot.Pools {
		untolerated := slices.ContainsFunc(pool.Taints, func(taint corev1.Taint) bool { return !c.Tolerates(taint) })
		if pool.Autoscaler != snapshot.Karpenter || pool.Unavailable != "" || untolerated && HonorsTaints(spread.TopologySpreadConstraint) {
			continue
		}
		values, more := pool.Catalogue.Domains(spread.TopologyKey)
		for _, value := range values {
			if c.allowsValue(spread.TopologyKey, value) {
				view.Offered[value] = append(view.Offered[value], pool)
				counts[value] += 0
			}
		}
		if more && c.allowsValue(spread.TopologyKey, "any-other") {
			view.Unbounded = append(view.Unbounded, pool)
		}
	}
	if len(counts) >= int(ptr.Deref(spread.MinDomains, 1)) && len(counts) > 0 {
		view.Least = slices.Min(slices.Collect(maps.Values(counts)))
	}
	return view
}

// allowsValue reports whether what the pod requires of this one label lets it have the value.
func (c *Check) allowsValue(key, value string) bool {
	if want, ok := c.Pod.Spec.NodeSelector[key]; ok && want != value {
		return false
	}
	terms := snapshot.RequiredNodeTerms(&c.Pod.Spec)
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{key: value}}}
	return len(terms) == 0 || slices.ContainsFunc(terms, func(term corev1.NodeSelectorTerm) bool {
		onKey := lists.Filter(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool { return r.Key == key })
		selector := &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: onKey}}}
		matches, _ := nodeaffinity.NewLazyErrorNodeSelector(selector).Match(node)
		return matches || len(onKey) == 0
	})
}

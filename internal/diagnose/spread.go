package diagnose

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/rules"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/internal/words"
)

// conflict is the cause where two hard spreads leave no place for all replicas.
func (b *blocked) conflict() *Problem {
	conflict := rules.ConflictOf(b.state, b.check)
	if conflict == nil || len(b.check.Passing(b.nodes, fit.Every&^fit.Spread)) == 0 {
		return nil
	}
	p := problem(v1alpha1.ReasonNotEnoughDomains, "%s", conflict)
	p.Conflict, p.Key, p.Distribution = conflict, conflict.Coarse.Key, b.picture(b.state, b.check, conflict.Coarse.Key, nil)
	return p
}

// spread is the cause where a hard spread is all that keeps the pod off some node.
func (b *blocked) spread() *Problem {
	labelled := func(node *snapshot.Node) bool { return b.check.Passes(node, fit.SpreadLabel) }
	if len(b.eligible) > 0 && !slices.ContainsFunc(b.eligible, labelled) {
		key := b.check.Obstacles(b.eligible[0], fit.SpreadLabel)[0].Key
		p := problem(v1alpha1.ReasonNotEnoughDomains, "its hard spread divides by %s, a label that no node it could use has", key)
		p.Key = key
		return p
	}
	for _, node := range b.check.Passing(b.nodes, fit.Every&^fit.Spread) {
		for _, spread := range b.check.Spreads() {
			if !spread.Admits(node.Labels[spread.TopologyKey], spread.Least) {
				if p := b.schedulersSpread(spread); p != nil {
					return p
				}
			}
		}
		if node.Offer != nil {
			if view := b.blockedByKarpenter(b.check, node); view != nil {
				return b.karpentersSpread(view)
			}
		}
	}
	return nil
}

func (b *blocked) schedulersSpread(spread *fit.SpreadCount) *Problem {
	if spread.LacksDomains() {
		return b.tooFewDomains(spread, len(spread.Counts))
	}
	usable := b.usableDomains(spread)
	var unreachable []string
	for _, domain := range slices.Sorted(maps.Keys(spread.Counts)) {
		if spread.Counts[domain] > spread.Least {
			continue
		}
		if usable[domain] {
			// The emptiest domain would take the pod if it had room, which is another cause.
			return nil
		}
		unreachable = append(unreachable, domain)
	}
	if len(usable) < int(ptr.Deref(spread.MinDomains, 0)) {
		return b.tooFewDomains(spread, len(usable))
	}
	p := b.unreachable(spread, unreachable, spread.Least, "")
	for _, domain := range p.Distribution.Domains {
		if domain.Note != "" {
			p.because(fmt.Sprintf("%s is counted, but is %s", domain.Name, domain.Note))
		}
	}
	return p
}

func (b *blocked) karpentersSpread(view *fit.KarpenterSpread) *Problem {
	usable := b.usableDomains(view.SpreadCount)
	if len(usable) < int(ptr.Deref(view.MinDomains, 0)) {
		return b.tooFewDomains(view.SpreadCount, len(usable))
	}
	var unreachable, evidence []string
	for _, domain := range slices.Sorted(maps.Keys(view.Offered)) {
		if !usable[domain] {
			unreachable = append(unreachable, domain)
			evidence = append(evidence, fmt.Sprintf("%s is counted for %s, which has no node there that the pod can use", domain, poolNames(view.Offered[domain])))
			if pool := lists.Find(view.Offered[domain], func(pool *snapshot.Pool) bool { return pool.Barren != "" }); pool != nil {
				evidence = append(evidence, describeBarren(pool))
			}
		}
	}
	if len(unreachable) == 0 && len(view.Unbounded) == 0 {
		return nil
	}
	named := unreachable
	if len(named) == 0 {
		named = []string{"another " + view.Key.Noun()}
		evidence = []string{fmt.Sprintf("%s may launch in any %s, and Karpenter has launched nothing for the pod; no object names the one it counts",
			poolNames(view.Unbounded), view.Key.Noun())}
	}
	return b.unreachable(view.SpreadCount, named, 0, "as Karpenter sees it, ").because(evidence...).
		because("Karpenter counts the domains of every NodePool, even of those that the pod's nodeSelector rules out")
}

func (b *blocked) unreachable(spread *fit.SpreadCount, domains []string, least int, whose string) *Problem {
	if spread.Key == topology.Node {
		domains = b.nodeNames(domains)
	}
	p := problem(v1alpha1.ReasonUnreachableDomain, "%sits hard spread over %ss counts %s, which the pod can never use, so no %s may hold more than %s",
		whose, spread.Key.Noun(), words.List(domains), spread.Key.Noun(), words.Count(least+int(spread.MaxSkew), "pod"))
	p.Key, p.Spread, p.Distribution = spread.Key, spread, b.picture(b.state, b.check, spread.Key, b.offers)
	return p
}

func (b *blocked) tooFewDomains(spread *fit.SpreadCount, domains int) *Problem {
	p := problem(v1alpha1.ReasonNotEnoughDomains, "its hard spread has minDomains %d but can use only %s, so no %s may hold more than %s",
		ptr.Deref(spread.MinDomains, 1), words.Count(domains, spread.Key.Noun()), spread.Key.Noun(), words.Count(int(spread.MaxSkew), "pod"))
	p.Key, p.Spread, p.Distribution = spread.Key, spread, b.picture(b.state, b.check, spread.Key, b.offers)
	return p
}

// usableDomains are those with a node, real or on offer, that the pod could have if it were empty.
func (b *blocked) usableDomains(spread *fit.SpreadCount) map[string]bool {
	usable := map[string]bool{}
	for _, node := range b.check.Passing(b.eligible, fit.SpreadLabel) {
		if b.largeEnough(node) {
			usable[node.Labels[spread.TopologyKey]] = true
		}
	}
	return usable
}

func poolNames(pools []*snapshot.Pool) string {
	return words.List(lists.Map(pools, func(pool *snapshot.Pool) string { return pool.Ref.String() }))
}

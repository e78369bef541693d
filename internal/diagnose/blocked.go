package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/scheduling"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/internal/words"
)

// blocked is a pod that fits no node that exists, with the nodes that it was judged against.
// Each method is one possible cause, and gives nil if that is not it.
type blocked struct {
	*Cluster
	state *fit.State
	check *fit.Check
	// nodes exist or are among offers; eligible ones would do if they were empty and large enough.
	nodes, offers, eligible []*snapshot.Node
}

// hindered is the cause where the pod fits a node on offer that will not be launched.
func (b *blocked) hindered() *Problem {
	offers := lists.Filter(b.check.Passing(b.offers, fit.Every), func(node *snapshot.Node) bool {
		return b.blockedByKarpenter(b.check, node) == nil
	})
	node := scheduling.Choose(b.state, offers)
	if node == nil {
		return nil
	}
	p := b.hindrance(b.check, node)
	if p == nil {
		// The pods before this one have used up what the limit leaves.
		p = overLimit(b.state, node)
	}
	if cause := b.check.Unmodelled(); p == nil && cause != "" {
		return unexplained(b.check, node)
	}
	if p == nil && b.promisedInVain(b.check.Pod) {
		p = problem(v1alpha1.ReasonCapacityUnavailable, "it fits %s, but none of the nodes that Karpenter has launched for it in over %.0f minutes has taken it",
			node.Name, promiseTime.Minutes()).because(joinAdvice)
	}
	if p == nil {
		p = problem(v1alpha1.ReasonCapacityUnavailable, "it fits %s, but no node has come for it in over %.0f minutes", node.Name, launchTime.Minutes())
	}
	if node.Offer.Certainty == snapshot.Assumed {
		p.because("that the pool has such a node is an assumption, as none has been seen")
	}
	return p.because(b.check.Tally(b.Snapshot.Nodes, fit.Every)...)
}

// static is the cause where the pod fits another node of a pool that does not grow.
func (b *blocked) static() *Problem {
	for _, pool := range b.Snapshot.Static {
		if node := scheduling.Choose(b.state, b.check.Passing(b.check.OffersOf(pool), fit.Every)); node != nil && node.Offer.Certainty != snapshot.Assumed {
			p := problem(v1alpha1.ReasonCapacityLimitReached, "it fits %s, but that pool is static: it keeps %s, whatever is Pending",
				node.Name, words.Count(int(*pool.Replicas), "node"))
			if why := cmp.Or(pool.Unavailable, pool.NotJoining, pool.Failing); why != "" {
				p = problem(v1alpha1.ReasonCapacityUnavailable, "it fits %s, but that static pool gets no nodes", node.Name).because(why)
			}
			if has := len(pool.Nodes) + len(pool.Coming); int64(has) < *pool.Replicas {
				p.because(fmt.Sprintf("it has only %d: check its limit on nodes, and that Karpenter's feature gate StaticCapacity is on", has))
			}
			p.Offer = node
			return p.because(b.tally()...)
		}
	}
	return nil
}

// barren is the cause where the pod would fit a pool for which Karpenter has no type, unless that pool only upsets its spread.
func (b *blocked) barren() *Problem {
	for _, pool := range b.Snapshot.Pools {
		if pool.Barren == "" {
			continue
		}
		if node := scheduling.Choose(b.state, b.check.Passing(b.check.OffersOf(pool), fit.Every)); node != nil {
			return cmp.Or(b.spread(), problem(v1alpha1.ReasonCapacityUnavailable, "it would fit %s, but there is no such node to be had", node.Name).because(describeBarren(pool)))
		}
	}
	return nil
}

func describeBarren(pool *snapshot.Pool) string {
	return fmt.Sprintf("Karpenter says of %s: %s; check the zones and types that it lists", pool.Ref, pool.Barren)
}

// partner is the cause where the pod's affinity leaves it no node, and it would have one without that.
func (b *blocked) partner() *Problem {
	terms := snapshot.RequiredAffinity(&b.check.Pod.Spec)
	if len(terms) == 0 || len(b.check.Passing(b.nodes, fit.Every&^fit.Affinity)) == 0 {
		return nil
	}
	partners := b.check.Partners()
	if len(partners) == 0 {
		return problem(v1alpha1.ReasonUnschedulable, "its affinity asks for a place beside a pod with %s, and none runs", metav1.FormatLabelSelector(terms[0].LabelSelector))
	}
	places := lists.Map(partners, func(pod *snapshot.Pod) string {
		return fmt.Sprintf("%s/%s on %s", pod.Namespace, pod.Name, b.state.NodeOf(pod).Name)
	})
	return problem(v1alpha1.ReasonUnschedulable, "its affinity ties it to the %s of %s, where it has no place", topology.Key(terms[0].TopologyKey).Noun(), words.List(places)).
		because(b.check.Tally(b.check.Passing(b.nodes, fit.Affinity), fit.Every)...)
}

func (b *blocked) volume() *Problem {
	if block := b.check.VolumeBlock(); block != "" {
		return problem(v1alpha1.ReasonUnschedulable, "%s", block)
	}
	pins := b.check.VolumePins()
	if len(pins) == 0 {
		return nil
	}
	elsewhere := b.check.Passing(b.nodes, fit.Every&^fit.Volume)
	noneThere := len(b.eligible) == 0 && len(b.check.Passing(b.nodes, fit.Fixed&^fit.Volume)) > 0
	if len(elsewhere) == 0 && !noneThere {
		return nil
	}
	places := lists.Map(pins, fit.VolumePin.String)
	there := b.check.Passing(b.Snapshot.Nodes, fit.Volume)
	p := problem(v1alpha1.ReasonVolumeZoneConflict, "%s, where no node that it can use exists or may be launched", words.List(slices.Compact(places)))
	if len(elsewhere) > 0 {
		p.because("but for the volume it would fit " + elsewhere[0].Name)
	}
	return p.because(b.check.Tally(there, fit.Every)...)
}

func (b *blocked) hostPort() *Problem {
	held := func(node *snapshot.Node) bool { return !b.check.Passes(node, fit.HostPort) }
	decisive := b.check.Passing(b.eligible, fit.Every&^fit.HostPort)
	if len(decisive) == 0 && !slices.ContainsFunc(b.eligible, func(n *snapshot.Node) bool { return !held(n) }) {
		decisive = b.eligible
	}
	for _, node := range decisive {
		for _, o := range b.check.Obstacles(node, fit.HostPort) {
			if o.Pod.Workload != b.check.Pod.Workload {
				p := problem(v1alpha1.ReasonHostPortConflict, "%s holds host port %s on the nodes that it could use", o.Pod.Workload, o.Detail)
				p.addNew(append([]string{o.On(node)}, b.tally()...)...)
				return p
			}
		}
	}
	return nil
}

// tally counts the nodes by what keeps the pod off them, and adds a line for each pool.
func (b *blocked) tally() []string {
	lines := b.check.Tally(b.Snapshot.Nodes, fit.Every)
	for _, pool := range b.Snapshot.Pools {
		offers := lists.Filter(b.offers, func(n *snapshot.Node) bool { return n.Pool == pool })
		if near := b.check.Passing(offers, fit.Fixed); len(near) > 0 {
			offers = near
		}
		if node := scheduling.Choose(b.state, offers); node != nil {
			lines = append(lines, b.check.Tally([]*snapshot.Node{node}, fit.Every)...)
		}
	}
	return lines
}

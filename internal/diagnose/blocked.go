package diagnose

import (
	"slices"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/scheduling"
	"github.com/elbowroom/elbowroom/internal/snapshot"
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
	if p == nil {
		p = problem(v1alpha1.ReasonCapacityUnavailable, "it fits %s, but no node has come for it in over %.0f minutes", node.Name, launchTime.Minutes())
	}
	if node.Offer.Certainty == snapshot.Assumed {
		p.because("that the pool has such a node is an assumption, as none has been seen")
	}
	return p.because(b.check.Tally(b.Snapshot.Nodes, fit.Every)...)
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
				return problem(v1alpha1.ReasonHostPortConflict, "%s holds host port %s on the nodes that it could use", o.Pod.Workload, o.Detail).because(b.tally()...)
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

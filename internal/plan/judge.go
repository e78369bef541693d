package plan

import (
	"cmp"
	"slices"

	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/rules"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// change is what a relocation does to the number of replicas that are out of place. Negative is better.
type change struct {
	// strict is under hard rules and annotations, which go before soft rules.
	strict, soft int
}

func (c change) compare(o change) int { return cmp.Or(c.strict-o.strict, c.soft-o.soft) }

func (c change) improves() bool { return c.compare(change{}) < 0 }

// judge says, of any node, whether the cluster would be sound with one pod relocated there.
type judge struct {
	planner   *planner
	pod       *snapshot.Pod
	from      *snapshot.Node
	successor *snapshot.Pod
	standings []*rules.Standing
	// after is the cluster without the pod, and final is its successor there under no rule but its own.
	after      *fit.State
	final      *fit.Check
	dependents []*snapshot.Pod
}

func (p *planner) judge(state *fit.State, pod *snapshot.Pod, standings []*rules.Standing) *judge {
	j := &judge{planner: p, pod: pod, from: state.NodeOf(pod), successor: p.successor(pod), standings: standings, after: state.Without(pod)}
	j.final = j.after.Check(j.successor)
	j.dependents = slices.DeleteFunc(state.Dependents(pod), func(other *snapshot.Pod) bool { return !affinityHolds(state, other) })
	return j
}

// change gives what relocating to the node does to the workload's rules, and false if it is worse for a strict one.
func (j *judge) change(to *snapshot.Node) (change, bool) {
	var c change
	for _, s := range j.standings {
		delta := s.After(j.from, to) - s.Excess
		switch {
		case s.Soft:
			c.soft += delta
		case delta > 0:
			return c, false
		default:
			c.strict += delta
		}
	}
	return c, true
}

// admits reports whether the node is one that the pod's own rules, and everyone else's, allow in the end.
func (j *judge) admits(to *snapshot.Node) bool {
	if to == j.from || !fit.Usable(to) || !j.final.Fits(to) {
		return false
	}
	if owed := j.planner.owedOn(to); !owed.FitsIn(j.after.Free(to).Minus(j.successor.Requests)) {
		return false
	}
	if len(j.dependents) == 0 {
		return true
	}
	end := j.after.Fork()
	end.Bind(j.successor, to)
	return !slices.ContainsFunc(j.dependents, func(other *snapshot.Pod) bool { return !affinityHolds(end, other) })
}

func affinityHolds(state *fit.State, pod *snapshot.Pod) bool {
	return state.Without(pod).Check(pod).Passes(state.NodeOf(pod), fit.Affinity)
}

// keys lists what the workload's rules divide nodes by.
func (j *judge) keys() []topology.Key {
	var keys []topology.Key
	for _, s := range j.standings {
		keys = append(keys, s.Key)
	}
	for _, constraint := range j.successor.Spec.TopologySpreadConstraints {
		keys = append(keys, topology.Key(constraint.TopologyKey))
	}
	for _, term := range slices.Concat(snapshot.RequiredAffinity(&j.successor.Spec), snapshot.RequiredAntiAffinity(&j.successor.Spec)) {
		keys = append(keys, topology.Key(term.TopologyKey))
	}
	return keys
}

// owedOn gives the room that DaemonSets have yet to take on a node: for pods that are
// Pending, and for those that a rollout will make larger. A pod sent there would have to move again.
func (p *planner) owedOn(node *snapshot.Node) snapshot.Resources {
	if p.owed == nil {
		p.owed = map[*snapshot.Node]snapshot.Resources{}
		for _, w := range p.Snapshot.Daemons {
			next := fit.DaemonPod(w).Requests
			for _, pod := range w.Pods {
				if on := p.Now.NodeOf(pod); on != nil {
					p.owed[on] = p.owed[on].Plus(next.Beyond(pod.Requests))
				} else if on := p.Snapshot.Node(pod.PinnedTo()); on != nil && p.Now.Check(pod).Passes(on, fit.Every&^fit.Room) {
					p.owed[on] = p.owed[on].Plus(pod.Requests)
				}
			}
		}
	}
	return p.owed[node]
}

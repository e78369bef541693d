package plan

import (
	"cmp"
	"slices"

	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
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

// moveEvaluator says, of any node, whether the cluster would be sound with one pod relocated there.
type moveEvaluator struct {
	planner   *Planner
	pod       *snapshot.Pod
	from      *snapshot.Node
	successor *snapshot.Pod
	measured  []*rules.Compliance
	// after is the cluster without the pod, and final is its successor there under no rule but its own.
	after      *fit.State
	final      *fit.Check
	dependents []*snapshot.Pod
	// lasting is set where it must keep off the nodes that are to be replaced.
	lasting bool
}

func (p *Planner) evaluator(state *fit.State, pod *snapshot.Pod, measured []*rules.Compliance) *moveEvaluator {
	e := &moveEvaluator{planner: p, pod: pod, from: state.NodeOf(pod), successor: p.successor(pod), measured: measured, after: state.Without(pod)}
	e.final = e.after.Check(e.successor)
	e.dependents = lists.Filter(state.Dependents(pod), func(other *snapshot.Pod) bool { return affinityHolds(state, other) })
	return e
}

// change gives what relocating to the node does to the workload's rules, and false if it is worse for a strict one.
func (e *moveEvaluator) change(to *snapshot.Node) (change, bool) {
	var c change
	for _, s := range e.measured {
		delta := s.After(e.from, to) - s.Excess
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
func (e *moveEvaluator) admits(to *snapshot.Node) bool {
	if to == e.from || !fit.Usable(to) || !e.final.Fits(to) {
		return false
	}
	if owed := e.planner.owedOn(to); !owed.FitsIn(e.after.Free(to).Minus(e.successor.Requests)) {
		return false
	}
	if len(e.dependents) == 0 {
		return true
	}
	end := e.after.Fork()
	end.Bind(e.successor, to)
	return !slices.ContainsFunc(e.dependents, func(other *snapshot.Pod) bool { return !affinityHolds(end, other) })
}

func affinityHolds(state *fit.State, pod *snapshot.Pod) bool {
	return state.Without(pod).Check(pod).Passes(state.NodeOf(pod), fit.Affinity)
}

// keys lists what the workload's rules divide nodes by.
func (e *moveEvaluator) keys() []topology.Key {
	keys := lists.Map(e.measured, func(s *rules.Compliance) topology.Key { return s.Key })
	if e.lasting {
		keys = slices.Insert(keys, 0, topology.Key(marks.Retiring))
	}
	for _, constraint := range e.successor.Spec.TopologySpreadConstraints {
		keys = append(keys, topology.Key(constraint.TopologyKey))
	}
	for _, term := range snapshot.RequiredPodTerms(&e.successor.Spec) {
		keys = append(keys, topology.Key(term.TopologyKey))
	}
	return keys
}

// owedOn gives the room that DaemonSets have yet to take on a node: for pods that are
// Pending, and for those that a rollout will make larger. A pod sent there would have to move again.
func (p *Planner) owedOn(node *snapshot.Node) snapshot.Resources {
	if p.owed == nil {
		p.owed = map[*snapshot.Node]snapshot.Resources{}
		for _, w := range p.Snapshot.Daemons {
			next := p.Now.DaemonPod(w).Requests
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

// Package diagnose finds the pods that are stuck or badly placed, and the cause of each.
package diagnose

import (
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/rules"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/internal/words"
)

// Problem is a finding with what the planner and the patches need to know about its cause.
type Problem struct {
	finding.Finding
	// Pods are the Pending pods that it is about.
	Pods []*snapshot.Pod
	// Key is the topology key that it is about, if one.
	Key topology.Key
	// Violations are the rules that running replicas break.
	Violations []*rules.Compliance
	// Spread is the hard constraint that keeps pods Pending.
	Spread *fit.SpreadCount
	// Conflict is set where two rules cannot both hold, so that no move helps.
	Conflict *rules.Conflict
	// Offer is the node that a limit forbids.
	Offer *snapshot.Node
	// Largest is the most room that a node could have for a pod that is too large. It is zero where that is not certain.
	Largest snapshot.Resources
	// Outranker is the highest of the pods that can preempt a DaemonSet's.
	Outranker *snapshot.Pod
}

// Rehearsal is what admission makes of a workload's next pod: the pod as it would be stored, or a refusal.
type Rehearsal struct {
	Pod     *corev1.Pod
	Refusal string
	// Modelled says why the API server gave neither.
	Modelled string
}

// Cluster diagnoses the workloads of one snapshot.
type Cluster struct {
	Snapshot *snapshot.Snapshot
	Policy   policy.Policy
	// Now is the cluster with the Pending pods bound that are about to be. Plans start from it.
	Now *fit.State
	// Soon is Now once terminating pods have gone and the nodes that autoscalers will bring have come.
	Soon *fit.State

	// Rehearsals are the API server's answers about workloads' next pods. They outrank the model of admission.
	Rehearsals map[*snapshot.Workload]Rehearsal

	// Stuck are the Pending pods that get no node by themselves.
	Stuck []*snapshot.Pod
	// waits says what each Pending pod that will get a node is waiting for.
	waits map[*snapshot.Pod]string
	// lingering are the pods that are stuck terminating on a node, which Soon still holds.
	lingering []*snapshot.Pod
	// stalled are the nodes that Karpenter counts on, and that will not finish starting.
	stalled     []*snapshot.Node
	poolsUnread bool
	// emptying are the nodes whose drain has been asked about.
	emptying map[*snapshot.Node]bool
	// unseen is set where no one is shown the findings, so that they need no picture.
	unseen  bool
	limited func() map[v1alpha1.Reference][]*Problem
}

// New plays out what will happen to the Pending pods by itself, which every diagnosis rests on.
func New(s *snapshot.Snapshot, p policy.Policy) *Cluster { return From(fit.New(s), p) }

// From is New for a snapshot whose pods have been indexed. It changes the state.
func From(state *fit.State, p policy.Policy) *Cluster {
	c := &Cluster{Snapshot: state.Snapshot, Policy: p, Now: state, Rehearsals: map[*snapshot.Workload]Rehearsal{}, waits: map[*snapshot.Pod]string{}, poolsUnread: lacksPools(state.Snapshot)}
	c.playOut()
	c.limited = sync.OnceValue(c.findLimited)
	return c
}

// After gives a diagnosis of a state that a simulation has brought to rest, so that no pod in it waits for anything.
func (c *Cluster) After(state *fit.State) *Cluster {
	after := *c
	after.Snapshot, after.Now, after.Soon, after.waits, after.unseen = state.Snapshot, state, state, nil, true
	return &after
}

// GetsANode reports whether a Pending pod will have a node without help.
func (c *Cluster) GetsANode(pod *snapshot.Pod) bool { return c.waits[pod] != "" }

// PolicyOf gives what a workload's annotations ask for.
func (c *Cluster) PolicyOf(w *snapshot.Workload) policy.WorkloadPolicy {
	return c.Policy.ForWorkload(w, c.Snapshot.Namespace(w.Namespace))
}

// Problems lists what is wrong with a workload, at most one problem for each reason.
func (c *Cluster) Problems(w *snapshot.Workload) []*Problem {
	if len(w.Pods) == 0 && w.Template == nil || w.Kind == snapshot.KindPod && isPlaceholder(w.Pods[0]) {
		return nil
	}
	asked := c.PolicyOf(w)
	var problems []*Problem
	for _, p := range slices.Concat(c.pending(w), c.unattached(w), c.outranked(w), c.placement(w, asked), c.drainBlocked(w), c.ineffective(w), c.mistakes(w, asked)) {
		if slices.Contains(asked.Ignore, p.Reason) {
			continue
		}
		p.Subject = w.Reference
		if i := slices.IndexFunc(problems, func(q *Problem) bool { return q.Reason == p.Reason }); i >= 0 {
			problems[i].absorb(p)
		} else {
			problems = append(problems, p)
		}
	}
	return problems
}

// absorb folds in a second problem of the same reason.
func (p *Problem) absorb(other *Problem) {
	if other.Severity.Rank() > p.Severity.Rank() {
		*p, *other = *other, *p
	}
	p.Pods = append(p.Pods, other.Pods...)
	p.Violations = append(p.Violations, other.Violations...)
	p.addNew(append([]string{other.Message}, other.Evidence...)...)
}

// addNew adds the evidence that the problem does not state yet.
func (p *Problem) addNew(lines ...string) {
	for _, line := range lines {
		if line != p.Message && !slices.Contains(p.Evidence, line) {
			p.Evidence = append(p.Evidence, line)
		}
	}
}

func problem(reason v1alpha1.Reason, format string, args ...any) *Problem {
	return &Problem{Finding: finding.Finding{Reason: reason, Severity: finding.Warning, Message: fmt.Sprintf(format, args...)}}
}

func (p *Problem) because(lines ...string) *Problem {
	p.Evidence = append(p.Evidence, lines...)
	return p
}

func (p *Problem) rated(severity finding.Severity) *Problem {
	p.Severity = severity
	return p
}

func (c *Cluster) mistakes(w *snapshot.Workload, asked policy.WorkloadPolicy) []*Problem {
	if w.Kind != snapshot.KindDeployment && w.Kind != snapshot.KindStatefulSet && w.Kind != snapshot.KindDaemonSet {
		return nil
	}
	mistakes := slices.Concat(asked.Mistakes, policy.PodMistakes(w), asked.BeyondCap(w.Desired()))
	// A key may be a label of what could not be read.
	if !c.Snapshot.Unread("nodes", "") && !c.Snapshot.Unread("nodepools", "") {
		mistakes = slices.Concat(mistakes, asked.UnknownKeys(c.Snapshot))
	}
	if len(mistakes) == 0 {
		return nil
	}
	return []*Problem{problem(v1alpha1.ReasonInvalidAnnotation, "%s", mistakes[0]).because(words.Lines(mistakes[1:])...)}
}

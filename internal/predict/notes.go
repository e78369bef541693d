package predict

import (
	"fmt"
	"maps"
	"slices"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/words"
)

// notes adds to findings what happened on the way, and left no trace in the end state.
type notes struct {
	*change
	findings []finding.Finding
}

func (n *notes) add(subject v1alpha1.Reference, reason v1alpha1.Reason, severity finding.Severity, format string, args ...any) {
	if w := n.applied.Workload(subject); w != nil {
		if subject = w.Reference; slices.Contains(n.policy.ForWorkload(w, n.applied.Namespace(w.Namespace)).Ignore, reason) {
			return
		}
	}
	f := finding.Finding{
		Reason: reason, Severity: severity, Subject: subject, Message: fmt.Sprintf(format, args...),
		Evidence: []string{}, Steps: []v1alpha1.Step{}, Patches: []finding.Patch{},
	}
	switch i := indexOf(n.findings, f); {
	case i < 0:
		n.findings = append(n.findings, f)
	case severity.Rank() > n.findings[i].Severity.Rank():
		f.Evidence = append(f.Evidence, n.findings[i].Message)
		n.findings[i] = f
	default:
		n.findings[i].Evidence = append(n.findings[i].Evidence, f.Message)
	}
}

// aboveInfo gives a subject's first warning or worse, or nil.
func (n *notes) aboveInfo(subject v1alpha1.Reference) *finding.Finding {
	return lists.Find(lists.Pointers(n.findings), func(f *finding.Finding) bool { return keyOf(f.Subject) == subject && f.Severity != finding.Info })
}

func (s *simulation) addNotes(findings []finding.Finding) []finding.Finding {
	n := &notes{change: s.change, findings: findings}
	refused := maps.Clone(s.refused)
	maps.Copy(refused, s.refusals)
	for subject, refusal := range refused {
		if s.named[subject] {
			n.add(subject, v1alpha1.ReasonUnschedulable, finding.Warning, "%s", refusal)
		}
	}
	for subject, count := range s.cut {
		n.add(subject, v1alpha1.ReasonUnschedulable, finding.Warning, "it asks for %d pods, and no more than %d new ones are played out", count, mostAdded)
	}
	for w := range s.members {
		if refusal := s.quotaRefusal(w); refusal != "" {
			n.add(keyOf(w.Reference), v1alpha1.ReasonUnschedulable, finding.Warning, "the API server would refuse some of its pods: %s", refusal)
		}
		if member := s.holdsUpUpdate(w); member != nil && !s.madeUp[member] {
			n.add(w.Reference, v1alpha1.ReasonRolloutDeadlock, finding.Warning,
				"its update would not finish: %s is not Ready, and the StatefulSet replaces no pod until it is; delete that pod once the manifest is applied", member.Name)
		}
	}
	for subject, cause := range s.unmodelled {
		n.add(subject, v1alpha1.ReasonUnschedulable, finding.Info, "its pods would fit, but %s, which is not modelled", cause)
	}
	for subject, nodes := range s.onNewNodes {
		if s.named[subject] || s.displaced[subject] == "" {
			n.add(subject, v1alpha1.ReasonWaitingForCapacity, finding.Info, "%s", describeLaunches(nodes))
		}
	}
	for subject, all := range s.preempted {
		switch text, stuck := describePreemptions(all), n.aboveInfo(subject); {
		case stuck != nil:
			stuck.Evidence = append(stuck.Evidence, text)
		case subject.Kind == snapshot.KindPod:
			n.add(subject, v1alpha1.ReasonUnschedulable, finding.Warning, "%s, and no controller would create it again", text)
		default:
			n.add(subject, v1alpha1.ReasonWaitingForCapacity, finding.Info, "%s, and start again elsewhere", text)
		}
	}
	s.noteDrift(n)
	return n.findings
}

// describeLaunches takes the node of each pod that got a new one.
func describeLaunches(nodes []*snapshot.Node) string {
	distinct, pools := map[*snapshot.Node]bool{}, map[string]bool{}
	for _, node := range nodes {
		distinct[node], pools[node.Pool.Ref.String()] = true, true
	}
	return fmt.Sprintf("%s would run on about %s of %s", words.Count(len(nodes), "pod"),
		words.Count(len(distinct), "new node"), words.List(slices.Sorted(maps.Keys(pools))))
}

func describePreemptions(all []preemption) string {
	nodes, by := map[string]bool{}, map[string]bool{}
	for _, p := range all {
		nodes[p.node], by[p.by.String()] = true, true
	}
	return fmt.Sprintf("%s on %s would be preempted by %s", words.Count(len(all), "pod"),
		words.List(slices.Sorted(maps.Keys(nodes))), words.List(slices.Sorted(maps.Keys(by))))
}

package predict

import (
	"fmt"
	"maps"
	"slices"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/words"
)

// addNotes tells what happened on the way, and left no trace in the end state.
func (s *simulation) addNotes(findings []finding.Finding) []finding.Finding {
	note := func(subject v1alpha1.Reference, reason v1alpha1.Reason, severity finding.Severity, format string, args ...any) {
		if w := s.applied.Workload(subject); w != nil {
			if subject = w.Reference; slices.Contains(s.policy.ForWorkload(w, s.applied.Namespace(w.Namespace)).Ignore, reason) {
				return
			}
		}
		f := finding.Finding{
			Reason: reason, Severity: severity, Subject: subject, Message: fmt.Sprintf(format, args...),
			Evidence: []string{}, Steps: []v1alpha1.Step{}, Patches: []finding.Patch{},
		}
		switch i := indexOf(findings, f); {
		case i < 0:
			findings = append(findings, f)
		case severity.Rank() > findings[i].Severity.Rank():
			f.Evidence = append(f.Evidence, findings[i].Message)
			findings[i] = f
		default:
			findings[i].Evidence = append(findings[i].Evidence, f.Message)
		}
	}
	for subject, class := range s.missingClass {
		if s.named[subject] {
			note(subject, v1alpha1.ReasonUnschedulable, finding.Warning,
				"the API server would refuse its pods: PriorityClass %s is neither in the cluster nor in the manifest", class)
		}
	}
	for subject, count := range s.cut {
		note(subject, v1alpha1.ReasonUnschedulable, finding.Warning, "it asks for %d pods, and no more than %d new ones are played out", count, mostAdded)
	}
	for subject, cause := range s.unmodelled {
		note(subject, v1alpha1.ReasonUnschedulable, finding.Info, "its pods would fit, but %s, which is not modelled", cause)
	}
	for subject, nodes := range s.onNewNodes {
		note(subject, v1alpha1.ReasonWaitingForCapacity, finding.Info, "%s", describeLaunches(nodes))
	}
	for subject, all := range s.preempted {
		text := describePreemptions(all)
		stuck := slices.IndexFunc(findings, func(f finding.Finding) bool { return keyOf(f.Subject) == subject && f.Severity != finding.Info })
		switch {
		case stuck >= 0:
			findings[stuck].Evidence = append(findings[stuck].Evidence, text)
		case subject.Kind == snapshot.KindPod:
			note(subject, v1alpha1.ReasonUnschedulable, finding.Warning, "%s, and no controller would create it again", text)
		default:
			note(subject, v1alpha1.ReasonWaitingForCapacity, finding.Info, "%s, and start again elsewhere", text)
		}
	}
	return findings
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

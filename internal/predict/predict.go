// Package predict says what would go wrong if a manifest were applied. It plays
// out what Kubernetes would do, and diagnoses the cluster that this leaves.
package predict

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/analysis"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/rules"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// Findings reports what would be wrong with the manifest's workloads, and what
// it would newly do to others, worst first. It changes neither of its inputs.
func Findings(s *snapshot.Snapshot, manifest snapshot.Manifest, p policy.Policy, prove analysis.Prover) []finding.Finding {
	if s.Unread("nodes", "") {
		// Every pod would seem to fit nowhere.
		return []finding.Finding{}
	}
	c := apply(s, scaled(s, manifest, withinBounds), p)
	best := play(c, favourable)
	findings := best.findings(prove)
	findings = best.addNotes(append(findings, risks(c, best, findings, prove)...))
	findings = atMaximum(c, manifest, findings)
	analysis.Sort(findings)
	return findings
}

// findings diagnoses the end state, and leaves out what the manifest has nothing to do with.
func (s *simulation) findings(prove analysis.Prover) []finding.Finding {
	end := diagnose.New(s.end(), s.policy)
	predicted := analysis.Findings(end, nil, nil)
	anyway := findingsWithoutChange(s.live, s.policy, predicted)
	isNew := func(f finding.Finding) bool {
		subject := keyOf(f.Subject)
		return s.touched[subject] || !slices.ContainsFunc(anyway[subject], func(old finding.Finding) bool { return covers(old, f) })
	}
	told := subjectsOf(lists.Filter(predicted, func(f finding.Finding) bool { return isNew(f) || s.named[keyOf(f.Subject)] }))
	findings := []finding.Finding{}
	// Only these are worth playing patches out for.
	for _, f := range analysis.Findings(end, told, prove) {
		switch {
		case isNew(f):
			if s.restsOnNewNodes(f) {
				f.Severity = finding.Info
				f.Evidence = append(f.Evidence, "this depends on which nodes the autoscaler launches")
			}
			findings = append(findings, s.asPrediction(f))
		case s.named[keyOf(f.Subject)]:
			findings = append(findings, s.asUnchanged(f))
		}
	}
	return findings
}

func subjectsOf(findings []finding.Finding) func(v1alpha1.Reference) bool {
	subjects := sets.New(lists.Map(findings, func(f finding.Finding) v1alpha1.Reference { return keyOf(f.Subject) })...)
	return func(ref v1alpha1.Reference) bool { return subjects.Has(keyOf(ref)) }
}

// keyOf leaves out the UID, which a manifest's objects lack.
func keyOf(ref v1alpha1.Reference) v1alpha1.Reference {
	ref.UID = ""
	return ref
}

// findingsWithoutChange plays out no change at all, so that what is under way anyhow is not blamed on the manifest.
func findingsWithoutChange(s *snapshot.Snapshot, p policy.Policy, predicted []finding.Finding) map[v1alpha1.Reference][]finding.Finding {
	bySubject := map[v1alpha1.Reference][]finding.Finding{}
	if len(predicted) == 0 {
		return bySubject
	}
	end := play(apply(s, snapshot.Manifest{}, p), favourable).end()
	for _, f := range analysis.Findings(diagnose.New(end, p), subjectsOf(predicted), nil) {
		bySubject[keyOf(f.Subject)] = append(bySubject[keyOf(f.Subject)], f)
	}
	return bySubject
}

// covers reports whether a finding tells nothing that an older one of its subject does not.
func covers(old, f finding.Finding) bool {
	return old.Reason == f.Reason && old.Severity.Rank() >= f.Severity.Rank() &&
		(f.Reason != v1alpha1.ReasonInvalidAnnotation || old.Message == f.Message)
}

// risks gives the clumps and deadlocks that come about only when ties fall badly.
func risks(c *change, best *simulation, certain []finding.Finding, prove analysis.Prover) []finding.Finding {
	sharesAVolume := func(w *snapshot.Workload) bool {
		return w.Deployment != nil && len(c.start.SingleNodeClaims(&w.Template.Spec, w.Namespace)) > 0
	}
	atRisk := func(ref v1alpha1.Reference) bool {
		w := c.applied.Workload(ref)
		return w != nil && c.named[keyOf(ref)] && best.touched[keyOf(ref)] && w.Replicated() && (w.Desired() > 1 || sharesAVolume(w))
	}
	if !slices.ContainsFunc(c.applied.Workloads, func(w *snapshot.Workload) bool { return atRisk(w.Reference) }) {
		return nil
	}
	worst := play(c, unfavourable)
	end := worst.end()
	var found []finding.Finding
	cluster := diagnose.New(end, c.policy)
	for _, f := range analysis.Findings(cluster, atRisk, prove) {
		unattached := f.Reason == v1alpha1.ReasonUnschedulable && sharesAVolume(end.Workload(f.Subject))
		if f.Reason != v1alpha1.ReasonReplicasClumped && f.Reason != v1alpha1.ReasonRolloutDeadlock && !unattached || indexOf(certain, f) >= 0 {
			continue
		}
		f.Severity = finding.Warning
		if f.Reason == v1alpha1.ReasonReplicasClumped {
			unguarded, guarded := hardRulesBroken(cluster, end.Workload(f.Subject))
			if !unguarded || worst.restsOnNewNodes(f) {
				f.Severity = finding.Info
			}
			if guarded {
				f.Evidence = append(f.Evidence, "the controller, if it runs, gives the new pods matchLabelKeys, which keeps a rollout even")
			}
		}
		found = append(found, worst.asRisk(f))
	}
	return found
}

// hardRulesBroken reports whether replicas break a hard rule that the controller would not
// guard with matchLabelKeys, and one that it would. An annotation is the controller's to hold.
func hardRulesBroken(c *diagnose.Cluster, w *snapshot.Workload) (unguarded, guarded bool) {
	var injected []string
	if c.Policy.DeniedBy(w, c.PolicyOf(w), false) == "" {
		if adjustment := plan.Adjustment(c, w); adjustment != nil {
			injected = adjustment.SpreadPerRevision
		}
	}
	for _, s := range rules.Measure(c.Now, w, c.PolicyOf(w)) {
		switch {
		case s.Excess == 0 || s.Soft || s.Annotated():
		case s.Source == rules.SpreadConstraint && slices.Contains(injected, string(s.Key)):
			guarded = true
		default:
			unguarded = true
		}
	}
	return unguarded, guarded
}

// indexOf finds the finding with the same subject and reason.
func indexOf(findings []finding.Finding, f finding.Finding) int {
	return slices.IndexFunc(findings, func(other finding.Finding) bool {
		return other.Reason == f.Reason && keyOf(other.Subject) == keyOf(f.Subject)
	})
}

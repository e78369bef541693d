package state

import (
	"fmt"
	"slices"
	"time"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/words"
)

const (
	// Retention is how long a finished Remediation is kept, and so how long an undoing is remembered.
	Retention = 72 * time.Hour

	firstBackoff = time.Minute
	mostBackoff  = time.Hour
	// cooldown follows a repair that came to nothing, so that whatever stopped it cannot make a loop.
	cooldown = 10 * time.Second
	// mostUndoings is how often a repair may be undone before Elbowroom gives way.
	mostUndoings = 2
)

// LabelOrigin is on the Remediations that the controller opened. The others are users' requests.
const LabelOrigin = "elbowroom.dev/origin"

// The values of LabelOrigin.
const (
	OriginController = "controller"
	OriginSurge      = "surge"
)

// IsSurge reports whether a Remediation replaces the pods that someone else wants. The label grants nothing: only a signed stamp has a pod moved.
func IsSurge(r *v1alpha1.Remediation) bool { return r.Labels[LabelOrigin] == OriginSurge }

// History is all Remediations, the newest first. The limits on repairs are drawn from it, so that they survive a restart.
type History []*v1alpha1.Remediation

// SubjectOf names what a Remediation repairs.
func SubjectOf(r *v1alpha1.Remediation) v1alpha1.Reference {
	return v1alpha1.Reference{Kind: r.Spec.Subject.Kind, Namespace: r.Namespace, Name: r.Spec.Subject.Name}
}

// SameObject reports whether two references name one object, whatever its UID.
func SameObject(a, b v1alpha1.Reference) bool {
	return a.Kind == b.Kind && a.Namespace == b.Namespace && a.Name == b.Name
}

// IsOpen reports whether a step has begun and not ended.
func IsOpen(step v1alpha1.StepStatus) bool {
	return step.State != v1alpha1.StepPlanned && step.State != v1alpha1.StepDone && step.State != v1alpha1.StepUndone
}

// HasBegun reports whether a repair has begun a step.
func HasBegun(r *v1alpha1.Remediation) bool {
	return slices.ContainsFunc(r.Status.Steps, func(step v1alpha1.StepStatus) bool { return step.StartedAt != nil })
}

// Disrupts reports whether a step stops a running pod.
func Disrupts(step v1alpha1.Step) bool {
	return step.Action == v1alpha1.ActionMovePod || step.Action == v1alpha1.ActionEvictPod
}

// Where keeps the Remediations that pass a test.
func (h History) Where(keep func(*v1alpha1.Remediation) bool) History {
	return lists.Filter(h, keep)
}

// Open keeps those that have not finished.
func (h History) Open() History {
	return h.Where(func(r *v1alpha1.Remediation) bool { return !r.Status.Phase.Finished() })
}

// Repairs leaves out the surges, to which no limit and no back-off applies.
func (h History) Repairs() History { return lists.Without(h, IsSurge) }

// For keeps those of one subject.
func (h History) For(subject v1alpha1.Reference) History {
	return h.Where(func(r *v1alpha1.Remediation) bool { return SameObject(SubjectOf(r), subject) })
}

// Busy keeps those that are changing the cluster right now.
func (h History) Busy() History {
	return h.Open().Where(func(r *v1alpha1.Remediation) bool {
		return r.Status.Phase == v1alpha1.PhaseUndoing || slices.ContainsFunc(r.Status.Steps, IsOpen)
	})
}

// Touching keeps those with an open step on a workload's pods.
func (h History) Touching(workload v1alpha1.Reference) History {
	return h.Open().Where(func(r *v1alpha1.Remediation) bool {
		return slices.ContainsFunc(r.Status.Steps, func(step v1alpha1.StepStatus) bool {
			return IsOpen(step) && step.Workload != nil && SameObject(*step.Workload, workload)
		})
	})
}

// MovesSince counts the moves and evictions begun after a time, those that were undone too.
func (h History) MovesSince(since time.Time) int {
	moves := 0
	for _, r := range h {
		moves += lists.Count(r.Status.Steps, func(step v1alpha1.StepStatus) bool {
			return Disrupts(step.Step) && step.StartedAt != nil && step.StartedAt.After(since)
		})
	}
	return moves
}

// Backoff says why the controller should not open another repair of a subject now. It is empty if it may.
// A rollout or a scaling gives the subject another incarnation, and a fresh start.
func (h History) Backoff(subject v1alpha1.Reference, incarnation string, now time.Time) (why string, lasting bool) {
	past := h.For(subject).Repairs().Where(func(r *v1alpha1.Remediation) bool { return r.Status.FinishedAt != nil })
	if len(past) == 0 {
		return "", false
	}
	last := past[0].Status
	past = past.Where(func(r *v1alpha1.Remediation) bool {
		// One that was refused did nothing, and so forgives nothing.
		return r.Status.Revision == incarnation && r.Status.Phase != v1alpha1.PhaseRefused
	})
	if wasted := past.Where(evictedInVain); len(wasted) >= mostUndoings && subject.Kind != snapshot.KindDaemonSet {
		return fmt.Sprintf("two evictions did not repair it, so it is left as it is; delete its Remediations to have it tried again; the last: %s",
			wasted[0].Status.Message), true
	}
	if failures := leading(past, func(s v1alpha1.RemediationStatus) bool { return s.Phase == v1alpha1.PhaseFailed }); failures > 0 {
		until := past[0].Status.FinishedAt.Add(min(firstBackoff<<min(failures-1, 10), mostBackoff))
		if past[0].Status.Blocked {
			until = past[0].Status.FinishedAt.Add(mostBackoff)
		}
		if now.Before(until) {
			return fmt.Sprintf("after %s, the next waits until %s; the last: %s",
				words.Count(failures, "failed repair"), until.UTC().Format(time.RFC3339), past[0].Status.Message), true
		}
	}
	succeeded := past.Where(func(r *v1alpha1.Remediation) bool { return r.Status.Phase == v1alpha1.PhaseSucceeded })
	if leading(succeeded, func(s v1alpha1.RemediationStatus) bool { return s.EvictedBy != "" }) >= mostUndoings {
		return fmt.Sprintf("its repair was undone twice, last by %s, so it is left as it is; delete its Remediations to have it tried again",
			succeeded[0].Status.EvictedBy), true
	}
	if last.Phase != v1alpha1.PhaseSucceeded && now.Sub(last.FinishedAt.Time) < cooldown {
		return "its last repair has only just ended", false
	}
	return "", false
}

// evictedInVain reports whether a repair cost a replica for a while, and failed all the same.
func evictedInVain(r *v1alpha1.Remediation) bool {
	return r.Status.Phase == v1alpha1.PhaseFailed && slices.ContainsFunc(r.Status.Steps, func(step v1alpha1.StepStatus) bool {
		return step.Action == v1alpha1.ActionEvictPod && step.State == v1alpha1.StepDone
	})
}

// FailedNodes lists the nodes on which a subject's steps have been undone.
func (h History) FailedNodes(subject v1alpha1.Reference) []string {
	var nodes []string
	for _, r := range slices.Backward(h.For(subject)) {
		for _, step := range r.Status.Steps {
			if step.State == v1alpha1.StepUndone && step.Node != "" {
				nodes = append(nodes, step.Node)
			}
		}
	}
	return nodes
}

func leading(h History, is func(v1alpha1.RemediationStatus) bool) int {
	if i := slices.IndexFunc(h, func(r *v1alpha1.Remediation) bool { return !is(r.Status) }); i >= 0 {
		return i
	}
	return len(h)
}

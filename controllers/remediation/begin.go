package remediation

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/analysis"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/metrics"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
	"github.com/elbowroom/elbowroom/internal/surge"
	"github.com/elbowroom/elbowroom/internal/words"
)

const (
	// roundsShown is how far ahead the status lists steps.
	roundsShown = 5
	// mostSteps keeps a Remediation small. A repair that needs more goes on in another.
	mostSteps = 200
	// catchUpTime is how long to wait for the cluster to settle after a round.
	catchUpTime = 30 * time.Second
)

// beginRound plans afresh, and either opens the plan's first round, waits, or ends the repair.
func (r *run) beginRound(ctx context.Context) error {
	if err := r.checkEdits(ctx); err != nil {
		return err
	}
	past, err := state.ReadHistory(ctx, r.View)
	if err != nil {
		return err
	}
	c := r.Snapshot().Diagnose(past.Inform(r.Policy, r.now))
	w := c.Snapshot.Workload(r.subject())
	if why := r.refusal(c, w, past); why != "" {
		if !state.HasBegun(r.remediation) {
			r.finish(v1alpha1.PhaseRefused, why)
			return nil
		}
		return cancelled("%s", why)
	}
	r.status.Phase, r.status.SubjectUID = v1alpha1.PhaseRunning, w.UID
	r.status.Steps = slices.DeleteFunc(r.status.Steps, func(step v1alpha1.StepStatus) bool { return step.State == v1alpha1.StepPlanned })
	if len(r.status.Steps) == 0 {
		r.status.Revision = w.Incarnation()
	}
	if r.catchingUp(c) {
		r.again = poll / 4
		return nil
	}
	if err := r.earlierOnesHold(ctx); err != nil {
		return err
	}
	if r.surges() {
		return r.beginSurge(ctx, c, w, past)
	}
	if len(surge.Waiting(c.Snapshot, r.Policy, w, r.Secret())) > 0 {
		return cancelled("one of its pods has to leave its node, which comes first")
	}
	problems := c.Problems(w)
	tryFailedNodesLast(problems, past.FailedNodes(r.subject()))
	unplanned, err := r.openNext(ctx, c, w, past, func() *plan.Plan { return analysis.Plan(c, w, problems, roundsShown) })
	if unplanned == nil {
		return err
	}
	return r.conclude(ctx, c, w, problems, unplanned)
}

// openNext opens a plan's first round, or waits for its turn. It gives the plan back if that has no step left.
func (r *run) openNext(ctx context.Context, c *diagnose.Cluster, w *snapshot.Workload, past state.History, planned func() *plan.Plan) (*plan.Plan, error) {
	// Each answer of the API server may change the plan, and so whose successor there is to ask about.
	for taken := len(r.status.Steps); ; r.status.Steps = r.status.Steps[:taken] {
		p := planned()
		steps := r.withoutRepeats(p.Steps)
		switch active := slices.ContainsFunc(steps, plan.Active); {
		case !active && len(c.Rehearsals) > 0:
			// The model would ask for this repair again at once, so it has to back off.
			return nil, failed("no pod was stopped: %s", strings.Join(words.Lines(p.Obstacles), "; "))
		case !active || taken >= mostSteps:
			return p, nil
		}
		round := r.appendPlanned(steps)
		if why := r.mustWait(c, round, past); why != "" {
			return nil, r.idle(ctx, w, "waiting: "+why)
		}
		i := slices.IndexFunc(round, func(step *v1alpha1.StepStatus) bool {
			return state.Disrupts(step.Step) && c.Rehearsals[c.Snapshot.Workload(*step.Workload)] == diagnose.Rehearsal{}
		})
		if i < 0 {
			return nil, r.openInTurn(ctx, c, w, round)
		}
		waiting, err := r.rehearse(ctx, c, round[i])
		if err != nil {
			return nil, err
		}
		if waiting.pending() {
			r.again = r.unansweredPoll()
			return nil, r.idle(ctx, w, "waiting for "+waiting.What)
		}
	}
}

func (r *run) openInTurn(ctx context.Context, c *diagnose.Cluster, w *snapshot.Workload, round []*v1alpha1.StepStatus) error {
	// What others have begun must be known for certain, and the cache may lag.
	past, err := state.ReadHistory(ctx, r.Live)
	if err != nil {
		return err
	}
	if why := r.mustWait(c, round, past); why != "" {
		return r.idle(ctx, w, "waiting: "+why)
	}
	r.open(c, round)
	return nil
}

func (r *run) refusal(c *diagnose.Cluster, w *snapshot.Workload, past state.History) string {
	if w == nil || w.Meta == nil || r.status.SubjectUID != "" && w.UID != r.status.SubjectUID {
		return fmt.Sprintf("%s does not exist", r.subject())
	}
	if setting := r.deniedBy(w, c.PolicyOf(w)); setting != "" {
		return "not allowed: to allow it, " + setting
	}
	if state.HasBegun(r.remediation) || r.surges() {
		return ""
	}
	if why, lasting := past.Backoff(w.Reference, w.Incarnation(), r.now); lasting {
		return why
	}
	// Two that were opened at once may both have been taken up. The history has the newer first.
	older := false
	for _, other := range past.For(r.subject()).Open() {
		if other.UID == r.remediation.UID {
			older = true
		} else if state.HasBegun(other) || other.Status.Phase != "" && (older || r.status.Phase == "") {
			return fmt.Sprintf("Remediation %s is repairing it already", other.Name)
		}
	}
	return ""
}

// catchingUp reports whether the snapshot still lacks the results of the last round.
func (r *run) catchingUp(c *diagnose.Cluster) bool {
	for _, step := range r.status.Steps {
		if plan.AddsCapacity(step.Step) && step.MakesRoomFor != nil && r.now.Sub(step.Since.Time) < catchUpTime {
			if pod := c.Snapshot.Pod(*step.MakesRoomFor); pod != nil && pod.Unscheduled() {
				return true
			}
		}
		if step.Workload == nil || r.now.Sub(step.Since.Time) > catchUpTime {
			continue
		}
		if old := c.Snapshot.Pod(step.Target); old != nil && !old.Terminating() && (old.Node == nil || step.Action != v1alpha1.ActionRecreatePod) {
			return true
		}
		if node := c.Snapshot.Node(step.Node); node != nil && node.Labels[marks.HeldBy] == string(r.id) {
			return true
		}
		w := c.Snapshot.Workload(*step.Workload)
		if w != nil && w.Meta != nil && len(w.Replicas()) < max(step.Replicas, 1) && w.Desired() >= step.Replicas {
			return true
		}
		if step.Replacement != nil && step.Action != v1alpha1.ActionReserveCapacity && step.Reason != v1alpha1.ReasonRolloutDeadlock {
			if successor := c.Snapshot.Pod(*step.Replacement); successor == nil || !snapshot.IsReady(successor.Pod) {
				return r.now.Sub(step.Since.Time) < idlePoll
			}
		}
	}
	return false
}

// tryFailedNodesLast keeps one node that always fails from holding up the rest of a fleet.
func tryFailedNodesLast(problems []*diagnose.Problem, failedInOrder []string) {
	rank := map[string]int{}
	for i, name := range failedInOrder {
		rank[name] = i + 1
	}
	for _, p := range problems {
		slices.SortStableFunc(p.Pods, func(a, b *snapshot.Pod) int { return rank[a.PinnedTo()] - rank[b.PinnedTo()] })
	}
}

// withoutRepeats drops the steps that are taken once in a repair. Pods that were created again
// and still lack what admission should have added would not get it a second time either.
func (r *run) withoutRepeats(steps []v1alpha1.Step) []v1alpha1.Step {
	return lists.Without(steps, func(step v1alpha1.Step) bool {
		if plan.AddsCapacity(step) && step.Reason == v1alpha1.ReasonReplicasClumped {
			// This is one more try after a launch that failed, not a need that the next plan would show met.
			return r.lastStep(plan.AddsCapacity) >= 0
		}
		return (!plan.Active(step) || step.Action == v1alpha1.ActionRecreatePod) && r.lastStep(func(taken v1alpha1.Step) bool { return taken.Action == step.Action }) >= 0
	})
}

// appendPlanned adds steps to the status, and gives those of the first round.
func (r *run) appendPlanned(steps []v1alpha1.Step) []*v1alpha1.StepStatus {
	steps = steps[:min(len(steps), mostSteps)]
	offset, first := -steps[0].Round+1, len(r.status.Steps)
	if first > 0 {
		offset += r.status.Steps[first-1].Round
	}
	for _, step := range steps {
		step.Round += offset
		r.status.Steps = append(r.status.Steps, v1alpha1.StepStatus{Step: step, State: v1alpha1.StepPlanned})
	}
	return lists.Filter(lists.Pointers(r.status.Steps[first:]), func(step *v1alpha1.StepStatus) bool { return step.Round == r.status.Steps[first].Round })
}

// idle waits without holding the subject's pods, which the last round may have left held for this one.
func (r *run) idle(ctx context.Context, w *snapshot.Workload, message string) error {
	r.status.Message = message
	if r.again == poll && !r.surges() {
		r.again = idlePoll
	}
	if slices.ContainsFunc(w.Replicas(), func(pod *snapshot.Pod) bool { return pod.Labels[marks.HeldBy] == string(r.id) }) {
		_, err := r.Pods().Release(ctx, r.id)
		return err
	}
	return nil
}

// open records that a round has begun. The writes follow in the next pass.
func (r *run) open(c *diagnose.Cluster, round []*v1alpha1.StepStatus) {
	for _, step := range round {
		enter(step, v1alpha1.StepPreparing, r.now)
		step.StartedAt = step.Since
		if step.Workload != nil {
			w := c.Snapshot.Workload(*step.Workload)
			step.Revision, step.Replicas, step.Unrehearsed = w.Revision(), w.Desired(), c.Rehearsals[w].Modelled
		}
		if pod := c.Snapshot.Pod(step.Target); pod != nil {
			if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
				step.Controller = &v1alpha1.Reference{Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name, UID: owner.UID}
			}
		}
		began := step.Step
		if step.Unrehearsed != "" {
			began.Description += " (its successor was modelled, not rehearsed: " + step.Unrehearsed + ")"
		}
		r.status.Message = began.Description
		r.announcements = append(r.announcements, func() { metrics.ObserveStep(began.Action) }, func() { r.Events.Began(r.subject(), &began) })
	}
}

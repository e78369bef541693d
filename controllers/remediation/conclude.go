package remediation

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/analysis"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
	"github.com/elbowroom/elbowroom/internal/words"
)

// conclude ends a repair for which no further step is planned, once the result can be judged.
func (r *run) conclude(ctx context.Context, c *diagnose.Cluster, w *snapshot.Workload, problems []*diagnose.Problem, p *plan.Plan) error {
	problems = slices.DeleteFunc(problems, func(problem *diagnose.Problem) bool {
		// A DaemonSet's running pods are outranked until they are next created, and none is restarted for that.
		return !analysis.Serves(problem) && problem.Conflict == nil || problem.Reason == v1alpha1.ReasonDaemonSetOutranked && len(r.status.Steps) > 0
	})
	remains := ""
	if len(problems) > 0 {
		remains = fmt.Sprintf("%s: %s", problems[0].Reason, strings.Join(append([]string{problems[0].Message}, words.Lines(p.Obstacles)...), "; "))
	}
	if len(r.status.Steps) == 0 {
		switch {
		case len(p.Steps) > 0:
			r.finish(v1alpha1.PhaseSucceeded, "nothing to do but what admission does: "+p.Steps[0].Description)
		case remains == "":
			r.finish(v1alpha1.PhaseRefused, "there is nothing that a step could repair")
		default:
			r.finish(v1alpha1.PhaseRefused, "no step is possible for "+remains)
		}
		return nil
	}
	last := r.status.Steps[len(r.status.Steps)-1]
	waited, timeout := r.now.Sub(last.Since.Time), r.Policy.Limits.MoveTimeout.Duration
	switch unfinished := w.Deployment != nil && w.RollingOut() && last.Reason == v1alpha1.ReasonRolloutDeadlock; {
	case unfinished && w.Incarnation() != r.status.Revision:
		return cancelled("%s was changed or scaled", w)
	case unfinished && waited < timeout && (remains == "" || waited < catchUpTime) && len(r.status.Steps) < mostSteps:
		// One settle time serves the whole rollout, so stay for its next deadlock.
		r.status.Message = "waiting for the rollout to go on"
		return nil
	case unfinished && remains == "":
		return failed("the rollout has not ended, and it is not deadlocked")
	case remains != "" && waited < idlePoll:
		return nil
	case remains != "" && r.lastStep(state.Disrupts) < 0 && last.MakesRoomFor == nil:
		return failed("the steps did not end %s", remains)
	}
	pins := plan.Pins(c, w)
	for _, pod := range lists.Filter(w.Pods, func(pod *snapshot.Pod) bool { return pins[pod] != "" }) {
		if err := r.Pods().HoldToPin(ctx, pod.Ref(), r.id, pins[pod]); err != nil {
			return err
		}
	}
	if done, err := r.Pods().Release(ctx, r.id); !done {
		return err
	}
	message := fmt.Sprintf("repaired %s in %s", last.Reason, words.Count(len(r.status.Steps), "step"))
	if remains != "" {
		message = fmt.Sprintf("took %s, and there remains %s", words.Count(len(r.status.Steps), "step"), remains)
	}
	r.finish(v1alpha1.PhaseSucceeded, message)
	return nil
}

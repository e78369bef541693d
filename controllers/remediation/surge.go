package remediation

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
	"github.com/elbowroom/elbowroom/internal/surge"
	"github.com/elbowroom/elbowroom/internal/words"
)

func (r *run) surges() bool { return state.IsSurge(r.remediation) }

func (s *LiveStep) surges() bool { return s.Reason == v1alpha1.ReasonDrainBlocked }

// beginSurge moves the next of the pods that someone else wants, or ends the Remediation.
func (r *run) beginSurge(ctx context.Context, c *diagnose.Cluster, w *snapshot.Workload, past state.History) error {
	if r.Secret() == "" {
		return r.idle(ctx, w, "waiting for the webhook's registration to be read")
	}
	waiting := surge.Waiting(c.Snapshot, r.Policy, w, r.Secret())
	if len(waiting) == 0 || len(r.status.Steps) >= mostSteps {
		return r.endSurge(ctx)
	}
	if why := plan.NotNow(w); why != "" {
		return r.idle(ctx, w, "waiting: "+why)
	}
	unplanned, err := r.openNext(ctx, c, w, past, func() *plan.Plan { return plan.Surge(c, waiting) })
	if unplanned == nil {
		return err
	}
	// Room may be on its way: a drainer often brings a node, and pods that have been evicted take a while to stop.
	why, since := strings.Join(words.Lines(unplanned.Obstacles), "; "), r.remediation.CreationTimestamp.Time
	if taken := r.status.Steps; len(taken) > 0 {
		since = taken[len(taken)-1].Since.Time
	}
	for _, pod := range waiting {
		if want, _ := marks.WantOf(pod); want.At.After(since) {
			since = want.At
		}
	}
	if r.now.Sub(since) < placingTime || nodeIsComing(c.Snapshot) {
		return r.idle(ctx, w, "waiting for a place: "+why)
	}
	return failed("no pod was stopped: %s", why)
}

func nodeIsComing(s *snapshot.Snapshot) bool {
	return len(s.Uninitialized) > 0 || slices.ContainsFunc(slices.Concat(s.Pools, s.Static), func(pool *snapshot.Pool) bool { return pool.Requested+len(pool.Coming) > 0 })
}

func (r *run) endSurge(ctx context.Context) error {
	if len(r.status.Steps) == 0 {
		// What it has been waiting for is why the wait came to nothing.
		r.finish(v1alpha1.PhaseRefused, strings.TrimSuffix("no eviction waits for a replacement; "+r.status.Message, "; "))
		return nil
	}
	done, err := r.Pods().Release(ctx, r.id)
	if done {
		r.finish(v1alpha1.PhaseSucceeded, fmt.Sprintf("moved %s that had to leave, replacement first", words.Count(len(r.status.Steps), "pod")))
	}
	return err
}

// unwanted says why no eviction waits for a step any more, or is empty.
func (r *run) unwanted(s *LiveStep) string {
	cluster := r.Recent(poll).Snapshot
	switch want, stamped := marks.WantOf(s.target); {
	case !stamped || surge.Withdrawn(cluster, s.node, want):
		return fmt.Sprintf("node %s is no longer wanted", s.Node)
	case !surge.Lasts(cluster, r.Policy, s.target, want):
		return fmt.Sprintf("the eviction of %s waits no longer", s.Target.Name)
	default:
		return ""
	}
}

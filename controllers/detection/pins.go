package detection

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/elbowroom/elbowroom/internal/apply"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
)

// keepPins pins the replicas that need it, renews their leases, and unpins all others, also while paused: a pin must never outlast its reason.
func (l *Loop) keepPins(ctx context.Context, c *diagnose.Cluster, workloads []*snapshot.Workload) error {
	writer, lease, writes := apply.New(l.Live), l.View.PinLease(l.Policy), 0
	// From a random one on, so that pods which cannot be patched do not use up the writes of every pass.
	first := rand.IntN(len(workloads) + 1) //nolint:gosec // no secret depends on it
	return l.guardEach(ctx, "keeping the pins", slices.Concat(workloads[first:], workloads[:first]), func(w *snapshot.Workload) (err error) {
		pins := plan.Pins(c, w)
		for _, pod := range w.Pods {
			want := pins[pod]
			if want != "" && marks.OwnersAnnotation(pod, want) != "" {
				want = ""
			}
			right := want == pod.Annotations[marks.Pinned] && (want != marks.DoNotDisrupt || !lease.Due(pod.Pod))
			// A repair holds its pods itself, and restores their annotations when it ends.
			if pod.Labels[marks.HeldBy] != "" || pod.Terminating() || l.probe.keeps(pod, want) || right {
				continue
			}
			if writes++; writes > writesPerPass {
				l.changes.again(w)
				break
			}
			err = errors.Join(err, writer.PinUnder(ctx, pod.Ref(), want, lease))
		}
		return err
	})
}

// renewHolds keeps the leases of open repairs from running out. A placeholder needs none renewed: it lasts one step.
func (l *Loop) renewHolds(ctx context.Context, s *snapshot.Snapshot, past state.History) (err error) {
	open := map[marks.ID]bool{}
	for _, remediation := range past.Open() {
		open[marks.IDOf(remediation.UID)] = true
	}
	if len(open) == 0 {
		return nil
	}
	writer, lease, writes := apply.New(l.Live), l.View.MoveLease(l.Policy), 0
	for _, pod := range s.Pods {
		if id := marks.ID(pod.Labels[marks.HeldBy]); open[id] && !pod.Terminating() && lease.Due(pod.Pod) && writes < writesPerPass {
			writes++
			err = errors.Join(err, writer.RenewHold(ctx, pod.Ref(), id, lease))
		}
	}
	return err
}

// Package podmarks keeps the marks on pods that outlast a step: pins, the leases of holds, and deletion costs.
package podmarks

import (
	"context"
	"errors"

	"github.com/elbowroom/elbowroom/internal/events"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
)

// Controller keeps them, in the leader.
type Controller struct {
	*state.Cluster
	Events *events.Recorder

	probe probe
}

// KeepPins pins the replicas that need it, renews their leases, and unpins all others, also while paused: a pin must never outlast its reason.
func (m *Controller) KeepPins(ctx context.Context, pass *state.Pass) error {
	writer, lease, writes := m.Pods(), m.PinLease(), 0
	return state.GuardEach(state.Rotated(pass, pass.Changed), func(w *snapshot.Workload) (err error) {
		pins := plan.Pins(pass.Cluster, w)
		for _, pod := range w.Pods {
			want := pins[pod]
			if want != "" && marks.OwnersAnnotation(pod, want) != "" {
				want = ""
			}
			right := want == pod.Annotations[marks.Pinned] && (want != marks.DoNotDisrupt || !lease.Due(pod.Pod))
			// A repair holds its pods itself, and restores their annotations when it ends.
			if pod.Labels[marks.HeldBy] != "" || pod.Terminating() || m.probe.keeps(pod, want) || right {
				continue
			}
			if writes++; writes > state.WritesPerPass {
				pass.Again = append(pass.Again, w)
				break
			}
			err = errors.Join(err, writer.Pin(ctx, pod.Ref(), want, lease))
		}
		return err
	})
}

// RenewHolds keeps the leases of open repairs from running out, but on a node that is being deleted. A placeholder needs none renewed: it lasts one step.
func (m *Controller) RenewHolds(ctx context.Context, pass *state.Pass) (err error) {
	open := map[marks.ID]bool{}
	for _, remediation := range pass.History.Open() {
		open[marks.IDOf(remediation.UID)] = true
	}
	if len(open) == 0 {
		return nil
	}
	writer, lease, writes := m.Pods(), m.MoveLease(), 0
	for _, pod := range pass.Snapshot.Pods {
		id := marks.ID(pod.Labels[marks.HeldBy])
		if !open[id] || pod.Terminating() || writes >= state.WritesPerPass {
			continue
		}
		switch want, wanted := marks.SignedWantOf(pod, m.Secret()); {
		case wanted && want.Over || !wanted && pod.Node != nil && pass.Snapshot.Deleted[pod.Node.Name] && !pod.Detached():
			// After a spot notice the machine has two minutes, and a drain evicts no pod that is held. A surge keeps to that by itself.
			if marks.Blocks(pod.Pod) {
				writes, err = writes+1, errors.Join(err, writer.LetGo(ctx, pod.Ref()))
			}
		case lease.Due(pod.Pod):
			writes, err = writes+1, errors.Join(err, writer.RenewHold(ctx, pod.Ref(), id, lease))
		}
	}
	return err
}

package findings

import (
	"context"
	"errors"

	"github.com/elbowroom/elbowroom/internal/apply"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// keepPins pins the replicas that need it, and unpins all others, also while paused: a pin must never outlast its reason.
func (l *Loop) keepPins(ctx context.Context, c *diagnose.Cluster, workloads []*snapshot.Workload) (err error) {
	writer := apply.New(l.Live)
	for _, w := range workloads {
		pins := plan.Pins(c, w)
		for _, pod := range w.Pods {
			want := pins[pod]
			if want != "" && marks.OwnersAnnotation(pod, want) != "" {
				want = ""
			}
			// A repair holds its pods itself, and restores their annotations when it ends.
			if want != pod.Annotations[marks.Pinned] && pod.Labels[marks.HeldBy] == "" && !pod.Terminating() {
				err = errors.Join(err, writer.Pin(ctx, pod.Ref(), want))
			}
		}
	}
	return err
}

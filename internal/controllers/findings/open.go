package findings

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/elbowroom/elbowroom/internal/apply"
	"github.com/elbowroom/elbowroom/internal/controllers/history"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// open creates a Remediation for each workload that is due one, within the limits.
func (l *Loop) open(ctx context.Context, c *diagnose.Cluster, due, judged []*snapshot.Workload, past history.History) error {
	due = slices.DeleteFunc(l.startable(c, due, past), func(w *snapshot.Workload) bool {
		// The room that an earlier pass planned on may be gone.
		l.changes.again(w)
		return !slices.Contains(judged, w)
	})
	if len(due) == 0 {
		return nil
	}
	// The cache may lack the one that the last pass created.
	past, err := history.Read(ctx, l.Live)
	if err != nil {
		return err
	}
	for _, w := range l.startable(c, due, past) {
		remediation := apply.NewRemediation(w.Reference)
		remediation.Labels = map[string]string{history.LabelOrigin: "controller"}
		if createErr := l.Live.Create(ctx, remediation); createErr != nil {
			err = errors.Join(err, fmt.Errorf("opening a repair of %s in %s: %w", w, w.Namespace, createErr))
		}
	}
	return err
}

func (l *Loop) startable(c *diagnose.Cluster, due []*snapshot.Workload, past history.History) []*snapshot.Workload {
	if len(due) == 0 {
		return nil
	}
	open, outage := past.Open(), diagnose.Outage(c.Snapshot)
	var startable []*snapshot.Workload
	for _, w := range due {
		if len(open.For(w.Reference)) > 0 {
			continue
		}
		why, lasting := past.Restraint(w.Reference, w.Incarnation(), c.Snapshot.Now)
		if outage != "" {
			why, lasting = "repairs are paused while "+outage, true
		}
		if lasting {
			l.tracker.holdBack(w.Reference, why)
		}
		if why == "" && len(open)+len(startable) < int(l.Policy.Limits.ConcurrentRepairs) {
			startable = append(startable, w)
		}
	}
	return startable
}

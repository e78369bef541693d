package detection

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/apply"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
)

// These keep housekeeping from holding up a pass. The writes bring the next one.
const (
	writesPerPass = 50
	sweptPerPass  = 5
)

// sweep undoes what belongs to no open Remediation: one that was deleted, or
// one that ended while the webhook was still marking a pod for it. It reports whether there was any.
func (l *Loop) sweep(ctx context.Context, s *snapshot.Snapshot, past state.History) (found bool, err error) {
	stray := map[marks.ID]bool{}
	for _, pod := range s.Objects.Pods {
		for _, id := range marks.On(pod) {
			stray[id] = stray[id] || pod.DeletionTimestamp == nil
		}
	}
	for _, node := range s.Nodes {
		for _, id := range marks.On(node) {
			stray[id] = true
		}
	}
	spare := func(h state.History) {
		maps.DeleteFunc(stray, func(_ marks.ID, alive bool) bool { return !alive })
		for _, remediation := range h.Open() {
			delete(stray, marks.IDOf(remediation.UID))
		}
	}
	if spare(past); len(stray) == 0 {
		return false, nil
	}
	// Marks are written after their Remediation is, so the API server knows of it even if the cache does not.
	if past, err = state.ReadHistory(ctx, l.Live); err != nil {
		return true, err
	}
	spare(past)
	// In the map's own order, so that some which cannot be released do not always stand before the rest.
	ids := slices.Collect(maps.Keys(stray))
	for _, id := range ids[:min(len(ids), sweptPerPass)] {
		_, releaseErr := apply.New(l.Live).Release(ctx, id)
		err = errors.Join(err, releaseErr)
	}
	return true, err
}

func isHeld(w *snapshot.Workload) bool {
	return slices.ContainsFunc(w.Pods, func(pod *snapshot.Pod) bool { return pod.Labels[marks.HeldBy] != "" && !pod.Terminating() })
}

// keepCosts keeps deletion costs on the Deployments that consent, and takes them off those that no longer do.
func (l *Loop) keepCosts(ctx context.Context, c *diagnose.Cluster, workloads []*snapshot.Workload) error {
	if l.Policy.Paused {
		return nil
	}
	writer, writes := apply.New(l.Live), 0
	return l.guardEach(ctx, "keeping the deletion costs", workloads, func(w *snapshot.Workload) (err error) {
		if w.Deployment == nil {
			return nil
		}
		if writes >= writesPerPass {
			l.changes.again(w)
			return nil
		}
		if l.Policy.Withheld(w, c.Wishes(w), false) != "" {
			for _, pod := range w.Replicas() {
				if pod.Annotations[marks.CostSet] != "" && pod.Labels[marks.HeldBy] == "" {
					writes++
					err = errors.Join(err, writer.ClearCost(ctx, pod.Ref()))
				}
			}
			return err
		}
		for pod, cost := range plan.DeletionCosts(c, w) {
			if cost != plan.DeletionCost(pod.Pod) {
				writes++
				err = errors.Join(err, writer.SetCost(ctx, pod.Ref(), cost))
			}
		}
		return err
	})
}

func (l *Loop) prune(ctx context.Context, past state.History, now time.Time) (err error) {
	old := past.Where(func(r *v1alpha1.Remediation) bool {
		return r.Status.FinishedAt != nil && r.DeletionTimestamp == nil && now.Sub(r.Status.FinishedAt.Time) > state.Retention
	})
	for _, remediation := range old[:min(len(old), writesPerPass)] {
		err = errors.Join(err, client.IgnoreNotFound(l.Live.Delete(ctx, remediation.DeepCopy())))
	}
	return err
}

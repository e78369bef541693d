package evictions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/internal/apply"
	"github.com/elbowroom/elbowroom/internal/events"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/metrics"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
	"github.com/elbowroom/elbowroom/internal/surge"
)

const (
	// cacheLag is how long after a stamp the cache may still lack the cordon that it was written for.
	cacheLag = 5 * time.Second
	// retryTime follows a surge that was called off, as when another pod took its room.
	retryTime = 2 * time.Second
)

// Controller has the stages of the leader's passes, and is the webhook on every replica.
type Controller struct {
	*state.Cluster
	Events *events.Recorder

	// begun holds, for each drifted node whose pods are being moved, when the last of them was seen there.
	begun map[string]time.Time
}

// Tend opens a surge for each workload with a pod that waits, ends the waits that lead nowhere, and takes off the stamps that say nothing any more.
func (c *Controller) Tend(ctx context.Context, pass *state.Pass) error {
	if c.Secret() == "" {
		return nil
	}
	var due []*snapshot.Workload
	err := state.GuardEach(pass.Changed, func(w *snapshot.Workload) (err error) {
		stamped := false
		for _, pod := range w.Pods {
			if pod.Annotations[marks.Wanted] != "" && !pod.Terminating() {
				stamped, err = true, errors.Join(err, c.tendStamp(ctx, pass, pod))
			}
		}
		if stamped && c.isDue(pass, pass.History, w) {
			due = append(due, w)
		}
		return err
	})
	return errors.Join(err, c.stampHeld(ctx, pass), c.labelNodes(ctx, pass, len(due) > 0), c.open(ctx, pass, due))
}

// stampHeld gives a wait, and so an end, to a pod in mid-move whose node Karpenter drains. That asks for no pod which is held.
func (c *Controller) stampHeld(ctx context.Context, pass *state.Pass) error {
	s := pass.Snapshot
	var held []*snapshot.Pod
	for _, remediation := range pass.History.Open() {
		for _, step := range remediation.Status.Steps {
			pod := s.Pod(step.Target)
			if pod != nil && s.Deleted[step.Node] && pod.Detached() && pod.Annotations[marks.Wanted] == "" && surge.Applies(pass.Now, c.Policy, pod) {
				held = append(held, pod)
			}
		}
	}
	return c.stampAll(ctx, s, held, marks.Drain)
}

func (c *Controller) tendStamp(ctx context.Context, pass *state.Pass, pod *snapshot.Pod) error {
	s, w := pass.Snapshot, pod.Workload
	want, signed := marks.SignedWantOf(pod, c.Secret())
	withdrawn := surge.Withdrawn(s, pod.Node, want) && s.Now.Sub(want.At) > cacheLag
	if !signed || withdrawn || surge.Forgotten(c.Policy, want, s.Now) || surge.Scope(s, c.Policy, w) == "" {
		// Elbowroom writes nothing on a pod that has opted out, but for taking back its own.
		if signed || !pass.PolicyOf(w).OptedOut && !c.Policy.Excludes(w.Namespace) {
			return c.Pods().Unwant(ctx, pod.Pod)
		}
		return nil
	}
	// An uncordon does not change the workload.
	if pass.Again = append(pass.Again, w); want.Over {
		// Under such a budget no eviction passes anyway, so only another wait can end the drain.
		if !pod.Detached() && slices.ContainsFunc(pass.Now.Budgets(pod), pass.Now.NeverAllows) && s.Now.After(backoffEnds(surgesOf(pass.History, w), want)) {
			return c.Pods().Unwant(ctx, pod.Pod)
		}
		return nil
	}
	pass.Busy = true
	surges := surgesOf(pass.History, w)
	if why := cmp.Or(failureOf(surges, pod), c.timeIsUp(s, surges, pod, want), surge.Obstacle(pass.Now, pod)); why != "" {
		return c.giveUp(ctx, pod, why)
	}
	return nil
}

func (c *Controller) giveUp(ctx context.Context, pod *snapshot.Pod, why string) error {
	ended, err := c.Pods().EndWait(ctx, pod.Ref(), c.Secret())
	if ended {
		metrics.ObserveWait(metrics.WaitGaveUp)
		c.Events.SurgeGaveUp(pod.Workload.Reference, fmt.Sprintf("an eviction of %s no longer waits for a replacement: %s", pod.Name, why))
	}
	return err
}

// timeIsUp says which limit a wait has reached, or is empty.
func (c *Controller) timeIsUp(s *snapshot.Snapshot, surges state.History, pod *snapshot.Pod, want marks.Want) string {
	switch until := surge.Until(s, c.Policy, pod, want); {
	case s.Now.Before(until):
		return ""
	case until.Before(want.At.Add(c.Policy.Surge.MaxWait.Duration)):
		return fmt.Sprintf("node %s is about to be shut down, and the pod needs its grace period", pod.Spec.NodeName)
	case len(surges) == 0:
		return fmt.Sprintf("surge.maxWait (%s) is up", c.Policy.Surge.MaxWait.Duration)
	default:
		return fmt.Sprintf("surge.maxWait (%s) is up; the last: %s", c.Policy.Surge.MaxWait.Duration, surges[0].Status.Message)
	}
}

// isDue reports whether a workload has a pod that waits, no surge, and no reason to have none.
func (c *Controller) isDue(pass *state.Pass, past state.History, w *snapshot.Workload) bool {
	waiting := surge.Waiting(pass.Snapshot, c.Policy, w, c.Secret())
	if len(waiting) == 0 || surge.Scope(pass.Snapshot, c.Policy, w) == "" {
		return false
	}
	surges := surgesOf(past, w)
	if len(surges.Open()) > 0 || len(surges) > 0 && pass.Snapshot.Now.Sub(surges[0].Status.FinishedAt.Time) < retryTime {
		return false
	}
	return slices.ContainsFunc(waiting, func(pod *snapshot.Pod) bool { return failureOf(surges, pod) == "" })
}

func (c *Controller) open(ctx context.Context, pass *state.Pass, due []*snapshot.Workload) error {
	if len(due) == 0 {
		return nil
	}
	// The cache may lack the one that the last pass created.
	past, err := state.ReadHistory(ctx, c.Live, client.MatchingLabels{state.LabelOrigin: state.OriginSurge})
	if err != nil {
		return err
	}
	return state.GuardEach(due, func(w *snapshot.Workload) error {
		if !c.isDue(pass, past, w) {
			return nil
		}
		remediation := apply.NewRemediation(w.Reference)
		remediation.Labels = map[string]string{state.LabelOrigin: state.OriginSurge}
		return c.Live.Create(ctx, remediation)
	})
}

// labelNodes marks the drifted nodes once a surge needs to tell them apart, and unmarks those that no longer are.
func (c *Controller) labelNodes(ctx context.Context, pass *state.Pass, needed bool) (err error) {
	if !pass.Whole && len(pass.Snapshot.Retiring) == 0 {
		return nil
	}
	labelled := func(node *snapshot.Node) bool { return node.Labels[marks.Retiring] != "" }
	needed = !c.Policy.Paused && (needed || slices.ContainsFunc(pass.Snapshot.Nodes, labelled))
	wrong := lists.Filter(pass.Snapshot.Nodes, func(node *snapshot.Node) bool { return labelled(node) != (needed && pass.Snapshot.Retiring[node.Name]) })
	for _, node := range state.Rotated(pass, wrong)[:min(len(wrong), state.WritesPerPass)] {
		err = errors.Join(err, c.Pods().SetRetiring(ctx, node.Name, !labelled(node)))
	}
	return err
}

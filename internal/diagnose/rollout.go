package diagnose

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/scheduling"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/words"
)

// explainRollout gives the cause for a Pending pod of a Deployment that is between revisions, or nil if that is beside the point.
func (c *Cluster) explainRollout(check *fit.Check) *Problem {
	pod := check.Pod
	w := pod.Workload
	if w.Deployment == nil || !w.RollingOut() {
		return nil
	}
	if w.Outdated(pod) {
		if w.Deployment.Spec.Paused {
			return nil
		}
		return problem(v1alpha1.ReasonWaitingForCapacity, "it is of an old revision, which the rollout will remove").rated(finding.Info)
	}
	old := lists.Filter(c.Soon.Replicas(w), w.Outdated)
	if len(old) == 0 {
		return nil
	}
	// A rule that the whole new revision cannot meet is the cause, whatever the old one does.
	after := c.Soon.Without(old...)
	batch := scheduling.NewBatch(after)
	for i := len(after.Replicas(w)); i < w.Desired(); i++ {
		next := pod.Variant(func(p *corev1.Pod) { p.Name = fmt.Sprintf("%s-%d", pod.Name, i) })
		if batch.Schedule(next, c.believablyLaunchable) == nil {
			return c.explainIn(after, after.Check(next))
		}
	}
	place := c.Soon.Without(old...).Check(pod).Passing(c.Snapshot.Nodes, fit.Every)
	if len(place) == 0 {
		return nil
	}
	if wait := c.rolloutWait(w); wait != "" {
		return problem(v1alpha1.ReasonWaitingForCapacity, "%s", wait).rated(finding.Info)
	}
	surge, unavailable := w.Surge()
	p := problem(v1alpha1.ReasonRolloutDeadlock, "the new revision could run but for the old one's pods, and the strategy lets none of them go").
		because(c.inTheWay(check, place, old)...).
		because(fmt.Sprintf("%s with maxSurge %d and maxUnavailable %d: %d must stay available, and %d %s",
			words.Count(w.Desired(), "replica"), surge, unavailable, w.Desired()-unavailable, c.Available(w), words.Verb(c.Available(w), "is", "are")))
	if offer := c.explainIn(c.Soon, check); offer.Reason == v1alpha1.ReasonCapacityLimitReached || offer.Reason == v1alpha1.ReasonCapacityUnavailable {
		p.Offer = offer.Offer
		p.because("no new node will end it: " + offer.Message)
	}
	return p
}

// believablyLaunchable leaves out the nodes that the pod's autoscaler has said it will not launch.
func (c *Cluster) believablyLaunchable(check *fit.Check) []*snapshot.Node {
	return lists.Filter(check.Launchable(), func(node *snapshot.Node) bool { return c.believable(check, node) && c.hindrance(check, node) == nil })
}

// rolloutWait says why the Deployment controller will still take an old pod away, or is empty.
func (c *Cluster) rolloutWait(w *snapshot.Workload) string {
	_, unavailable := w.Surge()
	if w.Deployment.Status.ObservedGeneration < w.Deployment.Generation || c.Available(w) > w.Desired()-unavailable {
		return "the rollout is about to remove an old pod"
	}
	for _, pod := range c.Soon.Replicas(w) {
		if !w.Outdated(pod) && !snapshot.IsAvailable(pod.Pod, w.MinReady(), c.Snapshot.Now) {
			return fmt.Sprintf("the rollout goes on once %s is available", pod.Name)
		}
	}
	return ""
}

// Available counts a workload's available replicas.
func (c *Cluster) Available(w *snapshot.Workload) int {
	return lists.Count(w.Replicas(), func(p *snapshot.Pod) bool { return snapshot.IsAvailable(p.Pod, w.MinReady(), c.Snapshot.Now) })
}

func (c *Cluster) inTheWay(check *fit.Check, nodes []*snapshot.Node, old []*snapshot.Pod) []string {
	var lines []string
	oldOn := map[*snapshot.Node]*snapshot.Pod{}
	for _, pod := range slices.Backward(old) {
		oldOn[pod.Node] = pod
	}
	for _, node := range nodes {
		o := check.Obstacles(node, fit.Every)[0]
		line := o.On(node)
		if pod := oldOn[node]; o.Rule == fit.Room && pod != nil {
			line += fmt.Sprintf("; the old pod %s holds %s", pod.Name, fit.Figure(o.Resource, pod.Requests.Get(o.Resource)))
		} else if o.Rule&(fit.AntiAffinity|fit.Repelled) != 0 {
			line += fmt.Sprintf(" (the old pod %s)", o.Pod.Name)
		}
		lines = append(lines, line)
	}
	return words.Lines(lines)
}

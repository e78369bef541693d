package surge

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

const (
	// memory is how long evictions pass after a wait has ended. A descheduler that asks again within it gets its way.
	memory = time.Hour
	// margin is for the end of a wait to be noticed, and for the drainer's next try.
	margin = 15 * time.Second

	// What the clouds give, at best, before they take a machine.
	awsNotice   = 2 * time.Minute
	azureNotice = 30 * time.Second
)

// Until gives when the wait for a pod ends: after surge.maxWait, or early enough for its grace period where its node has a deadline.
func Until(s *snapshot.Snapshot, p policy.Policy, pod *snapshot.Pod, want marks.Want) time.Time {
	until := want.At.Add(p.Surge.MaxWait.Duration)
	if pod.Node == nil {
		return until
	}
	grace := time.Duration(ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)) * time.Second
	for _, deadline := range deadlines(s, pod.Node, want.At) {
		if last := deadline.Add(-grace - margin); last.Before(until) {
			until = last
		}
	}
	return until
}

func deadlines(s *snapshot.Snapshot, node *snapshot.Node, asked time.Time) (all []time.Time) {
	if at, set := s.Deadlines[node.Name]; set {
		all = append(all, at)
	}
	// aws-node-termination-handler drains as soon as it has tainted, and gives up after as long as a spot notice lasts.
	if slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return strings.HasPrefix(taint.Key, "aws-node-termination-handler/") }) {
		all = append(all, asked.Add(awsNotice))
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == "VMEventScheduled" && condition.Status == corev1.ConditionTrue && topology.IsSpot(node.Labels) {
			all = append(all, condition.LastTransitionTime.Add(azureNotice))
		}
	}
	return all
}

// Lasts reports whether evictions of a pod still wait.
func Lasts(s *snapshot.Snapshot, p policy.Policy, pod *snapshot.Pod, want marks.Want) bool {
	return !want.Over && s.Now.Before(Until(s, p, pod, want))
}

// Forgotten reports whether a want is so old that the next request begins another wait.
func Forgotten(p policy.Policy, want marks.Want, now time.Time) bool {
	return now.Sub(want.At) > p.Surge.MaxWait.Duration+memory
}

// Withdrawn reports whether nobody wants a pod's node any more.
func Withdrawn(s *snapshot.Snapshot, node *snapshot.Node, want marks.Want) bool {
	return node != nil && !node.Draining() && (want.Cause == marks.Drain || want.Cause == marks.Drift && !s.Retiring[node.Name])
}

// Waiting lists a workload's pods that are to be replaced now, by their stamps.
func Waiting(s *snapshot.Snapshot, p policy.Policy, w *snapshot.Workload, secret string) []*snapshot.Pod {
	return lists.Filter(w.Replicas(), func(pod *snapshot.Pod) bool {
		want, signed := marks.SignedWantOf(pod, secret)
		return signed && Lasts(s, p, pod, want) && !Withdrawn(s, pod.Node, want)
	})
}

package remediation

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// LiveStep is a step with the workload and the node that it is about, as the API server has them this moment.
type LiveStep struct {
	*v1alpha1.StepStatus
	executor Executor
	now      time.Time
	// The rest is set only for a step that takes a pod to another place, and round has all such steps.
	round []*LiveStep
	// workload is nil if it has been deleted, and target and node if they are gone.
	workload  *snapshot.Workload
	target    *snapshot.Pod
	node      *snapshot.Node
	namespace *corev1.Namespace
	// unwanted says why nobody waits for a surge any more.
	unwanted string
}

func (s *LiveStep) enter(next v1alpha1.StepState) { enter(s.StepStatus, next, s.now) }

// earlier lists the steps that come before this one in its round.
func (s *LiveStep) earlier() []*LiveStep { return s.round[:slices.Index(s.round, s)] }

// reservation gives the placeholder that an earlier step has created for this one's successor, or nil.
func (s *LiveStep) reservation() *v1alpha1.Reference {
	if first := s.round[0]; first != s && first.Action == v1alpha1.ActionReserveCapacity {
		return first.Replacement
	}
	return nil
}

// evicted reports whether the step is past its eviction. A step that makes none never is.
func (s *LiveStep) evicted() bool {
	_, evicts := s.executor.(evictor)
	return evicts && s.State == v1alpha1.StepEvicting && !s.targetRuns()
}

// owesAPlace reports whether the step has evicted a pod whose successor is still to be bound. Its reserved place must outlast any change of mind.
func (s *LiveStep) owesAPlace() bool {
	bound := lists.Count(s.workload.Replicas(), func(pod *snapshot.Pod) bool { return !pod.Unscheduled() })
	return s.reservation() != nil && s.evicted() && bound < s.workload.Desired() && s.workload.Meta.DeletionTimestamp == nil
}

// waitsSince is when the step's time-out begins. After an eviction it begins anew, and the pod may take its whole grace period.
func (s *LiveStep) waitsSince() time.Time {
	switch {
	case s.workload == nil:
		return s.StartedAt.Time
	case !s.evicted():
		return s.StartedAt.Add(s.workload.MinReady())
	case s.target != nil:
		return s.target.DeletionTimestamp.Add(s.workload.MinReady())
	default:
		return cmp.Or(s.StoppedAt, s.Since).Add(s.workload.MinReady())
	}
}

// targetRuns reports whether the step's pod is still there and has not been told to stop.
func (s *LiveStep) targetRuns() bool { return s.target != nil && !s.target.Terminating() }

// siblings lists the replicas of the target's own controller.
func (s *LiveStep) siblings() []*snapshot.Pod {
	return slices.DeleteFunc(s.workload.Replicas(), func(pod *snapshot.Pod) bool {
		owner := metav1.GetControllerOfNoCopy(pod)
		return owner == nil || owner.UID != s.Controller.UID
	})
}

// successors lists the pods that were made in the target's place, the oldest first. If admission
// was skipped, they are known by not being held like the pods that were there before.
func (s *LiveStep) successors() []*snapshot.Pod {
	if s.workload.StatefulSet != nil {
		return lists.Filter(s.siblings(), func(pod *snapshot.Pod) bool { return pod.Name == s.Target.Name && pod.UID != s.Target.UID })
	}
	marked := lists.Filter(s.siblings(), func(pod *snapshot.Pod) bool { return pod.Annotations[marks.Replaces] == string(s.Target.UID) })
	if len(marked) == 0 {
		marked = lists.Filter(s.siblings(), func(pod *snapshot.Pod) bool { return pod.Labels[marks.HeldBy] == "" && pod.UID != s.Target.UID })
	}
	slices.SortStableFunc(marked, func(a, b *snapshot.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return marked
}

// replacement gives the recorded successor, or nil.
func (s *LiveStep) replacement() *snapshot.Pod {
	return lists.Find(s.siblings(), func(pod *snapshot.Pod) bool { return s.Replacement != nil && pod.UID == s.Replacement.UID })
}

func (s *LiveStep) available(pod *snapshot.Pod) bool {
	return pod != nil && snapshot.IsAvailable(pod.Pod, s.workload.MinReady(), s.now)
}

func (s *LiveStep) replicaSet() *appsv1.ReplicaSet {
	return lists.Find(s.workload.ReplicaSets, func(set *appsv1.ReplicaSet) bool { return set.UID == s.Controller.UID })
}

// staleReason says what has happened since the step began that makes it pointless or unsafe, or is empty.
func (s *LiveStep) staleReason() string {
	switch w := s.workload; {
	case w.Meta.DeletionTimestamp != nil:
		return fmt.Sprintf("%s is being deleted", w)
	case w.Revision() != s.Revision:
		return fmt.Sprintf("the template of %s was changed", w)
	case w.Desired() < s.Replicas:
		return fmt.Sprintf("%s was scaled down", w)
	case s.surges() && s.replacementIsBound():
		// It is finished even if the drainer has given up, as it will most likely come back.
		return ""
	case s.surges():
		return s.unwanted
	case s.Reason != v1alpha1.ReasonRolloutDeadlock && s.targetRuns() && s.nodeIsGoing():
		return fmt.Sprintf("node %s is being drained, or is lost", s.Node)
	default:
		return ""
	}
}

func (s *LiveStep) nodeIsGoing() bool { return s.node == nil || !fit.Usable(s.node) }

// fleeing reports whether the step is a move off a node that will take the old pod down anyway.
func (s *LiveStep) fleeing() bool { return s.Action == v1alpha1.ActionMovePod && s.nodeIsGoing() }

func (s *LiveStep) replacementIsBound() bool {
	replacement := s.replacement()
	return replacement != nil && !replacement.Unscheduled()
}

// staleRound gives the staleReason of any step of the round.
func (s *LiveStep) staleRound() string { return cmp.Or(lists.Map(s.round, (*LiveStep).staleReason)...) }

// stillWanted stops a step that has become pointless, unless it is past the point of return, one whose pod has gone
// or been marked, and one that would trade a pod that can stay for one that cannot.
func (s *LiveStep) stillWanted(pastReturn bool) error {
	if why := s.staleRound(); why != "" && !pastReturn {
		return cancelled("%s", why)
	}
	if !s.targetRuns() {
		return cancelled("%s has gone", s.Target)
	}
	if mark := policy.Protection(s.target.Pod, s.now); mark != "" {
		return cancelled("%s has been marked %s", s.Target.Name, mark)
	}
	if pod := s.replacement(); s.replacementIsBound() && !s.fleeing() && (pod.Node == nil || !fit.Usable(pod.Node)) {
		return cancelled("node %s, which has the replacement, is being drained, or is lost", pod.Spec.NodeName)
	}
	return nil
}

func (s *LiveStep) scaled() bool { return s.workload.Desired() != s.Replicas }

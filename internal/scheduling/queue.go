package scheduling

import (
	"cmp"
	"slices"

	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// Serve offers each Pending pod to place, in the scheduler's order, and gives those that are left.
// It skips the pods that have a scheduling gate, and after a refusal those that are just like that one.
func Serve(s *snapshot.Snapshot, queue []*snapshot.Pod, place func(*snapshot.Pod) bool) (left []*snapshot.Pod) {
	refused := map[Likeness]bool{}
	for _, pod := range slices.SortedStableFunc(slices.Values(queue), byImportance) {
		like := LikenessOf(s, pod)
		if refused[like] = refused[like] || len(pod.Spec.SchedulingGates) > 0 || !place(pod); refused[like] {
			left = append(left, pod)
		}
	}
	return left
}

func byImportance(a, b *snapshot.Pod) int {
	return cmp.Or(cmp.Compare(b.Priority(), a.Priority()), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
}

// Likeness is equal for pods that the scheduler treats alike.
type Likeness struct {
	workload    *snapshot.Workload
	hash        string
	cpu, memory int64
	simulated   bool
	// pod is set for one with a node, volumes or terms of its own.
	pod *snapshot.Pod
}

// LikenessOf tells a pod of the snapshot from one that a simulation made up.
func LikenessOf(s *snapshot.Snapshot, pod *snapshot.Pod) Likeness {
	if pod.Workload.Template == nil || pod.Workload.Kind == snapshot.KindStatefulSet || pod.IsDaemon() ||
		pod.Annotations[marks.Adjusted] != "" || pod.Status.NominatedNodeName != "" || len(pod.Spec.SchedulingGates) > 0 {
		return Likeness{pod: pod}
	}
	return Likeness{workload: pod.Workload, hash: pod.Hash(), cpu: pod.Requests.CPU, memory: pod.Requests.Memory, simulated: s.Pod(pod.Ref()) != pod}
}

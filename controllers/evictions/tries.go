package evictions

import (
	"time"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
)

const (
	// mostTries is how many surges one wait gets.
	mostTries = 5
	// firstBackoff, doubled for each surge in vain, is how long a pod that its budget keeps stays without another wait.
	firstBackoff = 30 * time.Second
)

// surgesOf has the newest first.
func surgesOf(past state.History, w *snapshot.Workload) state.History {
	return past.For(w.Reference).Where(state.IsSurge)
}

// failureOf says why no further surge is tried in a pod's wait, or is empty.
func failureOf(surges state.History, pod *snapshot.Pod) string {
	want, _ := marks.WantOf(pod)
	tries := 0
	for _, r := range surges {
		// One that failed in a step says nothing about the other pods.
		undone := lists.Find(r.Status.Steps, func(step v1alpha1.StepStatus) bool { return step.State == v1alpha1.StepUndone })
		if !inVain(r) || r.Status.FinishedAt.Time.Before(want.At) || undone.State != "" && undone.Target.UID != pod.UID {
			continue
		}
		if tries++; r.Status.Phase == v1alpha1.PhaseFailed || tries == mostTries {
			return r.Status.Message
		}
	}
	return ""
}

func inVain(r *v1alpha1.Remediation) bool {
	return r.Status.Phase.Finished() && r.Status.Phase != v1alpha1.PhaseSucceeded
}

// backoffEnds gives when a wait that is over may be followed by another.
func backoffEnds(surges state.History, want marks.Want) time.Time {
	since, failures := want.At, 0
	for _, r := range surges {
		if r.Status.Phase == v1alpha1.PhaseSucceeded {
			break
		}
		if inVain(r) {
			if failures++; r.Status.FinishedAt.After(since) {
				since = r.Status.FinishedAt.Time
			}
		}
	}
	return since.Add(firstBackoff << min(failures, 7))
}

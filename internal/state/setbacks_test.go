package state_test

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/state"
)

func TestWhatATypeThatDidNotLaunchTeaches(t *testing.T) {
	ended := time.Date(2026, time.March, 2, 12, 0, 0, 0, time.UTC)
	past := state.History{{Status: v1alpha1.RemediationStatus{
		Phase: v1alpha1.PhaseFailed, SubjectUID: "web", FinishedAt: &metav1.Time{Time: ended},
		Steps: []v1alpha1.StepStatus{{State: v1alpha1.StepUndone, Step: v1alpha1.Step{
			Target: v1alpha1.Reference{Name: "default"}, Capacity: &v1alpha1.Capacity{InstanceTypes: []string{"c5.large"}},
		}}},
	}}}
	for after, want := range map[time.Duration]string{time.Minute: "[{default c5.large }] [web]", 61 * time.Minute: "[] [web]", 3 * time.Hour: "[] []"} {
		setbacks := past.Inform(policy.Policy{}, ended.Add(after)).Setbacks
		if got := fmt.Sprint(setbacks.Resting, setbacks.Denied); got != want {
			t.Errorf("after %s: got %s, want %s", after, got, want)
		}
	}
}

func TestAMoveThatFailsAfterItsNodeCameBlamesNoType(t *testing.T) {
	now := metav1.Now()
	for reserved, want := range map[string]int{"": 1, "new-node": 0} {
		past := state.History{{Status: v1alpha1.RemediationStatus{Phase: v1alpha1.PhaseFailed, FinishedAt: &now, Steps: []v1alpha1.StepStatus{
			{State: v1alpha1.StepDone, Step: v1alpha1.Step{Capacity: &v1alpha1.Capacity{InstanceTypes: []string{"c5.large"}}}},
			{State: v1alpha1.StepUndone, ReservedNode: reserved, Step: v1alpha1.Step{Placement: &v1alpha1.Placement{MayLaunch: true}}},
		}}}}
		if got := past.Inform(policy.Policy{}, now.Time).Setbacks.Resting; len(got) != want {
			t.Errorf("with the node %q: got the rests %v, want %d", reserved, got, want)
		}
	}
}

package plan_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/policy"
	f "github.com/elbowroom/elbowroom/test/fixture"
)

func TestAPlanGrantsOnlyWhatTheWebhookWould(t *testing.T) {
	for priority, want := range map[int32][]v1alpha1.Action{
		0:    {v1alpha1.ActionGrantPriority, v1alpha1.ActionRecreatePod, v1alpha1.ActionMovePod},
		1000: {v1alpha1.ActionMovePod},
	} {
		c := f.New()
		c.Nodes("a", "b")
		c.Raw.PriorityClasses = []*schedulingv1.PriorityClass{
			{ObjectMeta: metav1.ObjectMeta{Name: policy.DaemonSetClass}, Value: policy.DaemonSetPriority, PreemptionPolicy: new(corev1.PreemptNever)},
		}
		c.Deployment("api", f.CPU("1900m"), f.Priority(2000)).On("a", "a")
		c.DaemonSet("logs", f.CPU("500m"), f.Priority(priority)).On("b").PendingOn("a")
		s := c.Snapshot()
		var got []v1alpha1.Action
		for _, step := range planFor(s, "logs").Steps {
			got = append(got, step.Action)
		}
		explained := slices.ContainsFunc(diagnosed(s).Problems(named(s, "logs")), func(p *diagnose.Problem) bool {
			return p.Reason == v1alpha1.ReasonDaemonSetOutranked && strings.Contains(strings.Join(p.Evidence, " "), "daemonSets.preempt")
		})
		if !slices.Equal(got, want) || explained != (priority > 0) {
			t.Errorf("priority %d: got %v, want %v; the finding says why there is no grant: %t", priority, got, want, explained)
		}
	}
}

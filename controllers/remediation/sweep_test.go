package remediation

import (
	"context"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/state"
	"github.com/elbowroom/elbowroom/test/fixture"
)

func TestAPassPrunesOnlySoManyRemediations(t *testing.T) {
	var past state.History
	for i := range 3 * state.WritesPerPass {
		past = append(past, &v1alpha1.Remediation{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i)}, Status: v1alpha1.RemediationStatus{FinishedAt: new(fixture.Ago(2 * state.Retention))},
		})
	}
	deleted := 0
	c := Controller{Cluster: &state.Cluster{Live: fake.NewClientBuilder().WithInterceptorFuncs(interceptor.Funcs{
		Delete: func(context.Context, client.WithWatch, client.Object, ...client.DeleteOption) error {
			deleted++
			return nil
		},
	}).Build()}}
	pass := &state.Pass{Cluster: &diagnose.Cluster{Snapshot: fixture.New().Snapshot()}, History: past}
	if err := c.Prune(t.Context(), pass); err != nil || deleted != state.WritesPerPass {
		t.Errorf("%d were deleted, with the error %v", deleted, err)
	}
}

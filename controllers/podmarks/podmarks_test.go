package podmarks

import (
	"context"
	"strings"
	"testing"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/state"
	"github.com/elbowroom/elbowroom/test/fixture"
)

// withStalePins gives a cluster whose pods all have a pin that nothing calls for, and a controller whose patches pass through a function.
func withStalePins(replicas map[string]int, patch func(client.Object)) (*Controller, *state.Pass) {
	cluster, builder := fixture.New(), fake.NewClientBuilder()
	cluster.Nodes("a")
	for name, count := range replicas {
		for _, pod := range cluster.Deployment(name).On(strings.Fields(strings.Repeat("a ", count))...).Pods {
			marks.Lease{}.Pin(pod, marks.DoNotDisrupt)
			builder.WithObjects(pod)
		}
	}
	m := &Controller{Cluster: &state.Cluster{Policy: policy.New(config.Default()), Clock: clock.RealClock{}, Live: builder.WithInterceptorFuncs(interceptor.Funcs{
		Patch: func(_ context.Context, _ client.WithWatch, object client.Object, _ client.Patch, _ ...client.PatchOption) error {
			patch(object)
			return nil
		},
	}).Build()}}
	c := diagnose.New(cluster.Snapshot(), m.Policy)
	return m, &state.Pass{Cluster: c, Changed: c.Snapshot.Workloads}
}

func TestOneWorkloadsPanicDoesNotKeepThePinsOfTheOthers(t *testing.T) {
	lifted := 0
	m, pass := withStalePins(map[string]int{"api": 1, "odd": 1, "web": 1}, func(pod client.Object) {
		if strings.HasPrefix(pod.GetName(), "odd") {
			panic("a bug")
		}
		lifted++
	})
	if err := m.KeepPins(t.Context(), pass); err == nil || lifted != 2 {
		t.Errorf("%d pins were lifted, with the error %v", lifted, err)
	}
}

func TestAPassLiftsOnlySoManyPinsAndComesBackForTheRest(t *testing.T) {
	lifted := 0
	m, pass := withStalePins(map[string]int{"api": 60, "web": 60}, func(client.Object) { lifted++ })
	if err := m.KeepPins(t.Context(), pass); err != nil || lifted != state.WritesPerPass {
		t.Errorf("%d pins were lifted, with the error %v", lifted, err)
	}
	if len(pass.Again) != 2 {
		t.Errorf("the next pass is over %v", pass.Again)
	}
}

package podmarks

import (
	"context"
	"slices"
	"strings"
	"testing"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/state"
	"github.com/elbowroom/elbowroom/test/fixture"
)

// withStalePins gives a cluster whose pods all have a pin that nothing calls for.
func withStalePins(replicas map[string]int, patch func(client.Object)) (*Controller, *state.Pass) {
	cluster := fixture.New()
	cluster.Nodes("a")
	for name, count := range replicas {
		for _, pod := range cluster.Deployment(name).On(strings.Fields(strings.Repeat("a ", count))...).Pods {
			marks.Lease{}.Pin(pod, marks.DoNotDisrupt)
		}
	}
	return controllerOf(cluster, patch)
}

// controllerOf gives a controller whose patches pass through a function, and a pass over the whole cluster.
func controllerOf(cluster *fixture.Cluster, patch func(client.Object)) (*Controller, *state.Pass) {
	builder := fake.NewClientBuilder()
	for _, pod := range cluster.Raw.Pods {
		pod.Finalizers = []string{"the fake client takes no terminating pod without one"}
		builder.WithObjects(pod)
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

func TestWhenARolloutsGuardsAreLifted(t *testing.T) {
	for name, test := range map[string]struct {
		happen func(*fixture.Cluster, *fixture.Deployment)
		want   int
	}{
		"not while it goes on": {func(*fixture.Cluster, *fixture.Deployment) {}, 0},
		"when a pod waits in vain, from a terminating pod too": {func(_ *fixture.Cluster, web *fixture.Deployment) {
			fixture.Terminate(web.Pods[2])
			web.On(fixture.Pending).Pods[3].Spec.NodeSelector = map[string]string{"no": "node"}
		}, 1},
		"when it has stalled": {func(_ *fixture.Cluster, web *fixture.Deployment) {
			web.Pods[2].CreationTimestamp = fixture.Ago(stallTime)
		}, 1},
		"when the annotation is gone": {func(_ *fixture.Cluster, web *fixture.Deployment) { delete(web.Annotations, v1alpha1.AnnotationSpread) }, 1},
		"when it has ended": {func(c *fixture.Cluster, web *fixture.Deployment) {
			c.Remove(web.Pods[0])
			c.Remove(web.Pods[1])
			*web.ReplicaSets[0].Spec.Replicas = 0
		}, 1},
	} {
		c, lifted := fixture.New(), 0
		c.Nodes("a", "b")
		web := c.Deployment("web").On("a", "b").Annotate(v1alpha1.AnnotationSpread, "node").Rollout().On("a")
		web.Pods[2].CreationTimestamp = fixture.Ago(0)
		marks.Label(web.Pods[2], marks.GuardLabel(0), "0")
		test.happen(c, web)
		m, pass := controllerOf(c, func(pod client.Object) {
			if !marks.IsGuarded(pod) {
				lifted++
			}
		})
		if err := m.LiftGuards(t.Context(), pass); err != nil || lifted != test.want {
			t.Errorf("%s: %d were lifted, with the error %v", name, lifted, err)
		}
	}
}

func TestAHoldLetsGoOfASiblingWhoseNodeIsBeingDeleted(t *testing.T) {
	c, repair := fixture.New(), &v1alpha1.Remediation{ObjectMeta: fixture.Meta("Remediation", "default", "web")}
	c.Nodes("a", "b")
	c.Capacity.Deleted = map[string]bool{"b": true}
	for _, pod := range c.Deployment("web").On("a", "b").Pods {
		marks.HoldPod(pod, marks.IDOf(repair.UID), marks.Lease{})
	}
	var freed []string
	m, pass := controllerOf(c, func(pod client.Object) {
		if pod.GetAnnotations()[marks.DoNotDisrupt] == "" {
			freed = append(freed, pod.GetName())
		}
	})
	repair.Status.Phase = v1alpha1.PhaseRunning
	pass.History = state.History{repair}
	if err := m.RenewHolds(t.Context(), pass); err != nil || !slices.Equal(freed, []string{"web-1"}) {
		t.Errorf("it freed %v, with the error %v", freed, err)
	}
}

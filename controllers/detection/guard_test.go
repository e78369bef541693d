package detection

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/controllers/admission"
	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/state"
	"github.com/elbowroom/elbowroom/test/fixture"
)

func TestAPanicInAPassIsAnErrorWhoseStackIsLoggedOnce(t *testing.T) {
	var logged string
	ctx := log.IntoContext(t.Context(), funcr.New(func(_, line string) { logged += line }, funcr.Options{}))
	// It has no client to read with.
	l := Loop{Policy: policy.New(config.Default())}
	for range 2 {
		if _, err := l.guardedPass(ctx); err == nil || !strings.Contains(err.Error(), "panic") {
			t.Errorf("got %v", err)
		}
	}
	if strings.Count(logged, `"stack"=`) != 1 {
		t.Errorf("the log is %s", logged)
	}
}

func TestOneWorkloadsPanicDoesNotKeepAdmissionFromTheOthers(t *testing.T) {
	cluster := fixture.New()
	cluster.Nodes("a")
	cluster.Deployment("odd", fixture.HardSpread(corev1.LabelHostname)).On("a", "a")
	cluster.Deployment("web", fixture.HardSpread(corev1.LabelHostname)).On("a", "a")
	l := Loop{Policy: policy.New(config.Default()), Standing: &admission.Standing{}}
	l.Policy.Mode = v1alpha1.ModeAll
	c := diagnose.New(cluster.Snapshot(), l.Policy)
	c.Snapshot.Workloads[0].Pods[0] = nil
	err := l.updateStanding(t.Context(), c, c.Snapshot.Workloads)
	if err == nil || !strings.Contains(err.Error(), "Deployment/odd") || strings.Count(err.Error(), "panic") != 1 {
		t.Errorf("got %v, want one panic, of Deployment/odd", err)
	}
}

// withStalePins gives a cluster whose pods all have a pin that nothing calls for, and a loop whose patches pass through a function.
func withStalePins(replicas map[string]int, patch func(client.Object)) (*Loop, *diagnose.Cluster) {
	cluster, builder := fixture.New(), fake.NewClientBuilder()
	cluster.Nodes("a")
	for name, count := range replicas {
		for _, pod := range cluster.Deployment(name).On(strings.Fields(strings.Repeat("a ", count))...).Pods {
			marks.Lease{}.Pin(pod, marks.DoNotDisrupt)
			builder.WithObjects(pod)
		}
	}
	l := &Loop{Policy: policy.New(config.Default()), View: &state.View{}, Live: builder.WithInterceptorFuncs(interceptor.Funcs{
		Patch: func(_ context.Context, _ client.WithWatch, object client.Object, _ client.Patch, _ ...client.PatchOption) error {
			patch(object)
			return nil
		},
	}).Build()}
	return l, diagnose.New(cluster.Snapshot(), l.Policy)
}

func TestOneWorkloadsPanicDoesNotKeepThePinsOfTheOthers(t *testing.T) {
	lifted := 0
	l, c := withStalePins(map[string]int{"api": 1, "odd": 1, "web": 1}, func(pod client.Object) {
		if strings.HasPrefix(pod.GetName(), "odd") {
			panic("a bug")
		}
		lifted++
	})
	if err := l.keepPins(t.Context(), c, c.Snapshot.Workloads); err == nil || lifted != 2 {
		t.Errorf("%d pins were lifted, with the error %v", lifted, err)
	}
}

func TestAPassLiftsOnlySoManyPinsAndComesBackForTheRest(t *testing.T) {
	lifted := 0
	l, c := withStalePins(map[string]int{"api": 60, "web": 60}, func(client.Object) { lifted++ })
	changed, _ := l.changes.in(c.Snapshot)
	l.changes.judgedAll(c.Snapshot.Now, time.Minute)
	if err := l.keepPins(t.Context(), c, changed); err != nil || lifted != writesPerPass {
		t.Errorf("%d pins were lifted, with the error %v", lifted, err)
	}
	if again, _ := l.changes.in(c.Snapshot); len(again) != 2 {
		t.Errorf("the next pass is over %v", again)
	}
}

func TestAPassPrunesOnlySoManyRemediations(t *testing.T) {
	var past state.History
	for i := range 3 * writesPerPass {
		past = append(past, &v1alpha1.Remediation{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i)}, Status: v1alpha1.RemediationStatus{FinishedAt: new(fixture.Ago(2 * state.Retention))},
		})
	}
	deleted := 0
	l := Loop{Live: fake.NewClientBuilder().WithInterceptorFuncs(interceptor.Funcs{
		Delete: func(context.Context, client.WithWatch, client.Object, ...client.DeleteOption) error {
			deleted++
			return nil
		},
	}).Build()}
	if err := l.prune(t.Context(), past, fixture.Now); err != nil || deleted != writesPerPass {
		t.Errorf("%d were deleted, with the error %v", deleted, err)
	}
}

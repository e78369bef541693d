package admission

import (
	"context"
	"errors"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
	"github.com/elbowroom/elbowroom/test/fixture"
)

// cached is a View that can only be read.
type cached struct {
	client.Reader
	// Its own reading is one level further down, and so is not chosen.
	unreadable
}

type unreadable struct{ state.View }

func (cached) Synced() <-chan struct{} {
	synced := make(chan struct{})
	close(synced)
	return synced
}

func newHandler(tb testing.TB, configuration v1alpha1.Configuration, objects ...client.Object) *Handler {
	tb.Helper()
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		tb.Fatal(err)
	}
	none := func(client.Object) []string { return nil }
	reader := fake.NewClientBuilder().WithScheme(scheme).WithObjects(objects...).
		WithIndex(&corev1.Pod{}, indexController, none).WithIndex(&appsv1.ReplicaSet{}, indexController, none).
		WithIndex(&v1alpha1.Remediation{}, state.IndexOpen, none).Build()
	return &Handler{Cluster: &state.Cluster{View: cached{Reader: reader}, Clock: clock.RealClock{}, Policy: policy.New(configuration)}, Adjustments: &AdjustmentCache{}}
}

func (h *Handler) observe(c *diagnose.Cluster) error {
	return h.Adjustments.Update(context.Background(), &state.Pass{Cluster: c, Changed: c.Snapshot.Workloads})
}

func TestOneWorkloadsPanicDoesNotKeepAdmissionFromTheOthers(t *testing.T) {
	cluster := fixture.New()
	cluster.Nodes("a")
	cluster.Deployment("odd", fixture.HardSpread(corev1.LabelHostname)).On("a", "a")
	web := cluster.Deployment("web", fixture.HardSpread(corev1.LabelHostname)).On("a", "a")
	h := newHandler(t, config.Default())
	h.Policy.Mode = v1alpha1.ModeAll
	c := diagnose.New(cluster.Snapshot(), h.Policy)
	c.Snapshot.Workloads[0].Pods = []*snapshot.Pod{nil}
	if err := h.observe(c); err == nil || !strings.Contains(err.Error(), "Deployment/odd") || strings.Count(err.Error(), "panic") != 1 {
		t.Errorf("got %v, want one panic, of Deployment/odd", err)
	}
	if h.Adjustments.adjustmentFor(v1alpha1.Reference{Kind: "Deployment", Namespace: "default", Name: "web"}, web.Pods[0]) == nil {
		t.Error("web's pods get no adjustment")
	}
}

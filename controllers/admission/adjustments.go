package admission

import (
	"context"
	"maps"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/controllers/admission/scope"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
)

// AdjustmentCache is what admission does to each consenting workload's pods outside any repair.
// It is worked out ahead, with each pass over the cluster, so that admitting a pod is a look-up.
type AdjustmentCache struct {
	// Scope has the API server send those pods. It is nil where all are sent.
	Scope *scope.Keeper

	orders atomic.Pointer[map[v1alpha1.Reference]order]
	// last is the cluster of the last pass, and is only read.
	last atomic.Pointer[fit.State]
}

type order struct {
	adjustment *v1alpha1.Adjustment
	// judged is the template that the adjustment was worked out for.
	judged *corev1.PodSpec
}

// Update works out the orders of the workloads that have changed, and keeps those of the others that still exist.
func (a *AdjustmentCache) Update(_ context.Context, pass *state.Pass) error {
	orders := map[v1alpha1.Reference]order{}
	if last := a.orders.Load(); last != nil {
		maps.Copy(orders, *last)
		maps.DeleteFunc(orders, func(ref v1alpha1.Reference, _ order) bool { return pass.Snapshot.Workload(ref) == nil })
	}
	byName := func(w *snapshot.Workload) v1alpha1.Reference {
		return v1alpha1.Reference{Kind: w.Kind, Namespace: w.Namespace, Name: w.Name}
	}
	var sound []*snapshot.Workload
	err := state.GuardEach(pass.Changed, func(w *snapshot.Workload) error {
		if delete(orders, byName(w)); w.Template != nil && len(w.Template.Spec.TopologySpreadConstraints) > 0 && pass.Policy.DeniedBy(w, pass.PolicyOf(w), false) == "" {
			if adjustment := plan.Adjustment(pass.Cluster, w); adjustment != nil {
				orders[byName(w)] = order{adjustment: adjustment, judged: &w.Template.Spec}
			}
		}
		sound = append(sound, w)
		return nil
	})
	a.orders.Store(&orders)
	if a.last.Store(pass.Now); a.Scope != nil {
		a.Scope.Observe(pass.Cluster, sound, func(w *snapshot.Workload) bool { return orders[byName(w)].adjustment != nil })
	}
	return err
}

// adjustmentFor gives nil for a pod whose rules are not those that were judged, as when its template has just changed.
func (a *AdjustmentCache) adjustmentFor(workload v1alpha1.Reference, pod *corev1.Pod) *v1alpha1.Adjustment {
	orders := a.orders.Load()
	if orders == nil {
		return nil
	}
	o, ok := (*orders)[workload]
	same := equality.Semantic.DeepEqual
	if !ok || !same(o.judged.TopologySpreadConstraints, pod.Spec.TopologySpreadConstraints) {
		return nil
	}
	if len(o.adjustment.Requirements) > 0 &&
		(!same(o.judged.NodeSelector, pod.Spec.NodeSelector) || !same(snapshot.RequiredNodeTerms(o.judged), snapshot.RequiredNodeTerms(&pod.Spec))) {
		return nil
	}
	return o.adjustment
}

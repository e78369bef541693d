package admission

import (
	"maps"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/controllers/admission/scope"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// Standing is what admission does to each consenting workload's pods outside any repair.
// It is worked out ahead, with each pass over the cluster, so that admitting a pod is a look-up.
type Standing struct {
	// Scope has the API server send those pods. It is nil where there is no webhook.
	Scope *scope.Keeper

	orders atomic.Pointer[map[v1alpha1.Reference]order]
	// state is the last pass's, and is only read.
	state atomic.Pointer[fit.State]
}

type order struct {
	adjustment *v1alpha1.Adjustment
	// judged is the template that the adjustment was worked out for.
	judged *corev1.PodSpec
}

// Update works out the orders of the workloads that have changed, and keeps those of the others that still exist.
func (s *Standing) Update(c *diagnose.Cluster, changed []*snapshot.Workload) {
	orders := map[v1alpha1.Reference]order{}
	if last := s.orders.Load(); last != nil {
		maps.Copy(orders, *last)
		maps.DeleteFunc(orders, func(ref v1alpha1.Reference, _ order) bool { return c.Snapshot.Workload(ref) == nil })
	}
	for _, w := range changed {
		if w.Template == nil {
			continue
		}
		ref := w.Reference
		ref.UID = ""
		if delete(orders, ref); len(w.Template.Spec.TopologySpreadConstraints) == 0 || c.Policy.Withheld(w, c.Wishes(w), false) != "" {
			continue
		}
		if adjustment := plan.Adjustment(c, w); adjustment != nil {
			orders[ref] = order{adjustment: adjustment, judged: &w.Template.Spec}
		}
	}
	s.orders.Store(&orders)
	s.state.Store(c.Now)
	if s.Scope != nil {
		s.Scope.Observe(c, changed, func(w *snapshot.Workload) bool {
			return orders[v1alpha1.Reference{Kind: w.Kind, Namespace: w.Namespace, Name: w.Name}].adjustment != nil
		})
	}
}

// adjustmentFor gives nil for a pod whose rules are not those that were judged, as when its template has just changed.
func (s *Standing) adjustmentFor(workload v1alpha1.Reference, pod *corev1.Pod) *v1alpha1.Adjustment {
	orders := s.orders.Load()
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

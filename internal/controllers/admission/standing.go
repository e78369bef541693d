package admission

import (
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// Standing is what admission does to each consenting workload's pods outside any repair.
// It is worked out ahead, with each pass over the cluster, so that admitting a pod is a look-up.
type Standing struct {
	orders atomic.Pointer[map[v1alpha1.Reference]order]
	// state is the last pass's, and is only read.
	state atomic.Pointer[fit.State]
}

type order struct {
	adjustment *v1alpha1.Adjustment
	// judged is the template that the adjustment was worked out for.
	judged *corev1.PodSpec
}

// Update replaces all orders.
func (s *Standing) Update(c *diagnose.Cluster) {
	orders := map[v1alpha1.Reference]order{}
	for _, w := range c.Snapshot.Workloads {
		if w.Template == nil || len(w.Template.Spec.TopologySpreadConstraints) == 0 || c.Policy.Withheld(w, c.Wishes(w), false) != "" {
			continue
		}
		if adjustment := plan.Adjustment(c, w); adjustment != nil {
			ref := w.Reference
			ref.UID = ""
			orders[ref] = order{adjustment: adjustment, judged: &w.Template.Spec}
		}
	}
	s.orders.Store(&orders)
	s.state.Store(c.Now)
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

package advice

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/words"
)

type poolPatch struct {
	Spec struct {
		Replicas *int64              `json:"replicas,omitempty"`
		Limits   corev1.ResourceList `json:"limits,omitempty"`
		Template struct {
			Spec struct {
				Requirements []snapshot.Requirement `json:"requirements"`
			} `json:"spec"`
		} `json:"template,omitzero"`
	} `json:"spec"`
}

// WidenPool lets a NodePool launch the node that is lacking.
func (a *Adviser) WidenPool() *finding.Patch {
	if a.problem.Conflict != nil {
		return nil
	}
	widening := plan.Widen(a.Cluster, a.problem, plan.Suggested)
	if widening == nil {
		return nil
	}
	var patch poolPatch
	patch.Spec.Template.Spec.Requirements = widening.Requirements
	return mergePatch(widening.Pool.Ref, patch, fmt.Sprintf("let %s launch %s; this drifts no node%s",
		widening.Pool.Ref, words.List(widening.Values), inGit(widening.Pool)))
}

// RaiseLimit allows a node for each pod that lacks one, which is enough however Karpenter packs them.
func (a *Adviser) RaiseLimit() *finding.Patch {
	offer := a.problem.Offer
	if offer == nil || offer.Pool.Autoscaler != snapshot.Karpenter {
		return nil
	}
	pool, nodes, why := offer.Pool, a.nodesLacking(), inGit(offer.Pool)
	added := fit.Charge(offer).Times(nodes)
	// Other workloads' pods would take the new room as readily.
	for _, other := range a.HeldByLimitOf(pool) {
		if lacking := int64(len(other.Pods)); other.Subject != a.workload.Reference {
			nodes, added, why = nodes+lacking, added.Plus(fit.Charge(other.Offer).Times(lacking)), ", since other workloads wait for it too"+inGit(pool)
		}
	}
	var patch poolPatch
	patch.Spec.Limits = corev1.ResourceList{}
	if pool.Replicas != nil {
		patch.Spec.Replicas = new(*pool.Replicas + nodes)
		if limit, limited := pool.Limits[snapshot.ResourceNodes]; limited && limit.Value() < *patch.Spec.Replicas {
			patch.Spec.Limits[snapshot.ResourceNodes] = snapshot.Quantity(snapshot.ResourceNodes, *patch.Spec.Replicas)
		}
		return mergePatch(pool.Ref, patch, fmt.Sprintf("give %s %s%s", pool.Ref, words.Count(int(nodes), "more node"), why))
	}
	for name, limit := range pool.Limits {
		needed := a.Soon.Usage(pool).Get(name) + added.Get(name)
		if needed > snapshot.ResourcesOf(corev1.ResourceList{name: limit}).Get(name) {
			patch.Spec.Limits[name] = snapshot.Quantity(name, needed)
		}
	}
	if len(patch.Spec.Limits) == 0 {
		return nil
	}
	return mergePatch(pool.Ref, patch, fmt.Sprintf("raise the limit of %s by enough for %s%s", pool.Ref, words.Count(int(nodes), "more node"), why))
}

// nodesLacking also counts the pods that are only created once the Pending ones run. A deadlocked rollout reuses its old pods' nodes.
func (a *Adviser) nodesLacking() int64 {
	w, lacking := a.workload, max(1, len(a.problem.Pods))
	if a.problem.Reason == v1alpha1.ReasonCapacityLimitReached && (w.Deployment != nil || w.StatefulSet != nil) {
		lacking = max(lacking, w.Desired()-len(lists.Without(a.Soon.Replicas(w), w.Outdated)))
	}
	return int64(lacking)
}

func inGit(pool *snapshot.Pool) string {
	switch {
	case pool.ManagedBy != "":
		return fmt.Sprintf("; make the change at its source, since %s owns the pool", pool.ManagedBy)
	case pool.NotEdited != "":
		return "; make the change at the source of the pool, " + pool.NotEdited
	default:
		return ""
	}
}

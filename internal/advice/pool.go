package advice

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/words"
)

type poolPatch struct {
	Spec struct {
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
	widening := plan.Widen(a.Cluster, a.problem, plan.Suggested)
	if widening == nil {
		return nil
	}
	var patch poolPatch
	patch.Spec.Template.Spec.Requirements = widening.Requirements
	return mergePatch(widening.Pool.Ref, patch, fmt.Sprintf("let %s launch %s; this drifts no node%s",
		widening.Pool.Ref, words.List(widening.Values), inGit(widening.Pool)))
}

// RaiseLimit allows a node for each Pending pod, which is enough however Karpenter packs them.
func (a *Adviser) RaiseLimit() *finding.Patch {
	offer := a.problem.Offer
	if offer == nil || offer.Pool.Autoscaler != snapshot.Karpenter {
		return nil
	}
	pool, nodes := offer.Pool, int64(max(1, len(a.problem.Pods)))
	var patch poolPatch
	patch.Spec.Limits = corev1.ResourceList{}
	for name, limit := range pool.Limits {
		needed := pool.Usage.Get(name) + nodes*fit.Charge(offer).Get(name)
		if needed > snapshot.ResourcesOf(corev1.ResourceList{name: limit}).Get(name) {
			patch.Spec.Limits[name] = snapshot.Quantity(name, needed)
		}
	}
	if len(patch.Spec.Limits) == 0 {
		return nil
	}
	return mergePatch(pool.Ref, patch, fmt.Sprintf("raise the limit of %s by enough for %s%s", pool.Ref, words.Count(int(nodes), "more node"), inGit(pool)))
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

package collect

import (
	"slices"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/providers/clusterautoscaler"
	"github.com/elbowroom/elbowroom/providers/karpenter"
)

// Snapshot links the objects up, with what the autoscalers' providers make of them.
func (inv *Inventory) Snapshot() *snapshot.Snapshot {
	capacity := karpenter.Describe(&inv.Objects, karpenter.Input{Pools: inv.NodePools, Claims: inv.NodeClaims, Classes: inv.NodeClasses, Cloud: inv.Cloud}).
		Merge(clusterautoscaler.Describe(&inv.Objects, inv.AutoscalerStatus))
	clusterautoscaler.Annotate(&capacity, inv.Cloud, inv.Nodes)
	return snapshot.New(inv.Objects, capacity)
}

// WithPools gives a copy in which a manifest's NodePools have been applied.
func (inv *Inventory) WithPools(manifest *Inventory) *Inventory {
	applied := *inv
	applied.NodePools = slices.Clone(inv.NodePools)
	for _, pool := range manifest.NodePools {
		i := slices.IndexFunc(applied.NodePools, func(p *karpv1.NodePool) bool { return p.Name == pool.Name })
		if i < 0 {
			applied.NodePools = append(applied.NodePools, pool)
			continue
		}
		changed := *applied.NodePools[i]
		changed.Spec = pool.Spec
		applied.NodePools[i] = &changed
	}
	return &applied
}

package collect

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/providers/clusterautoscaler"
	"github.com/elbowroom/elbowroom/providers/karpenter"
)

// Snapshot links the objects up, with what the autoscalers' providers make of them.
func (inv *Inventory) Snapshot() *snapshot.Snapshot {
	return snapshot.New(inv.Objects, inv.Capacity())
}

// Capacity gives what the autoscalers' providers make of the objects.
func (inv *Inventory) Capacity() snapshot.Capacity { return inv.capacity(inv.karpenter()) }

func (inv *Inventory) karpenter() karpenter.Input {
	return karpenter.Input{Pools: inv.NodePools, Claims: inv.NodeClaims, Classes: inv.NodeClasses, Cloud: inv.Cloud}
}

func (inv *Inventory) capacity(pools karpenter.Input) snapshot.Capacity {
	capacity := karpenter.Describe(&inv.Objects, pools).Merge(clusterautoscaler.Describe(&inv.Objects, inv.AutoscalerStatus))
	clusterautoscaler.Annotate(&capacity, inv.Cloud, inv.Nodes)
	return capacity
}

// Against gives the manifest with what its NodePools and node classes would do to a cluster.
func (m *Manifest) Against(live *Inventory) snapshot.Manifest {
	manifest := snapshot.Manifest{Objects: m.Objects, Scalers: m.Scalers, Holders: m.Holders}
	applied, changed := live.karpenter().With(m.karpenter())
	if !changed {
		return manifest
	}
	for _, name := range karpenter.Unverified(live.karpenter(), applied) {
		manifest.Gaps = append(slices.Clip(manifest.Gaps), snapshot.Gap{
			Resource: "nodepools", Object: karpenter.Kind + "/" + name, Cause: "its node class was not read, and it launches nothing if that does not exist",
		})
	}
	capacity := live.capacity(applied)
	// What Karpenter has said was about the pools as they were.
	maps.DeleteFunc(capacity.Signals, func(_ types.UID, signal snapshot.Signal) bool { return signal.From == snapshot.Karpenter })
	for _, pool := range capacity.Pools {
		if slices.ContainsFunc(m.NodePools, func(written *karpv1.NodePool) bool { return written.Name == pool.Ref.Name }) {
			pool.Barren = ""
		}
	}
	manifest.Capacity, manifest.Drifting = &capacity, karpenter.Drifting(live.Nodes, live.karpenter(), applied)
	return manifest
}

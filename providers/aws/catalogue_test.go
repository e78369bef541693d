package aws

import (
	"testing"

	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/test/standin/awsfake"
)

func (w *world) sold() map[string]cloud.InstanceType {
	w.t.Helper()
	list, err := w.provider.InstanceTypes(w.t.Context())
	must(w.t, err)
	types := map[string]cloud.InstanceType{}
	for _, t := range list {
		types[t.Name] = t
	}
	return types
}

func TestTheCatalogueIsReadToItsLastPage(t *testing.T) {
	w := newWorld(t, managed())
	w.SetPageSize(2)
	types := w.sold()
	equal(t, "types, without the Mac", len(types), 12)
	m5, gpus := types["m5.large"], types["g4dn.12xlarge"].Capacity["nvidia.com/gpu"]
	equal(t, "offerings", m5.Spot, []cloud.Offering{{Zone: zoneA, Price: 0.04}, {Zone: zoneB, Price: 0.03}, {Zone: zoneC, Price: 0.05}})
	equal(t, "shape", []string{m5.Architecture, m5.Capacity.Cpu().String(), m5.Capacity.Memory().String()}, []string{"amd64", "2", "8Gi"})
	equal(t, "pods", []int64{m5.Pods, types["r5.large"].Pods}, []int64{29, 110})
	equal(t, "GPUs", gpus.Value(), 4)
	equal(t, "architecture", types["m6g.large"].Architecture, "arm64")
	equal(t, "a pool without a price", types["r5.large"].Spot, []cloud.Offering{{Zone: zoneA}})
	equal(t, "a type not sold as spot", types["u1.large"].Spot, nil)
}

func TestTheCatalogueIsCachedAndOutlivesAFailure(t *testing.T) {
	w := newWorld(t, managed())
	w.sold()
	w.AddInstanceTypes(awsfake.InstanceType{Name: "new.large"})
	equal(t, "types while cached", len(w.sold()), 12)
	equal(t, "calls while cached", len(w.Calls()), 3)

	w.skew += catalogueLife
	w.Throttle("ec2:DescribeSpotPriceHistory", 1)
	equal(t, "types after a failure", len(w.sold()), 12)
	w.sold()
	equal(t, "calls after a failure", len(w.Calls()), 6)

	w.skew += catalogueRetry
	equal(t, "types in the end", len(w.sold()), 13)
}

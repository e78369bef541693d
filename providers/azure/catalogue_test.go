package azure

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/test/standin/azurefake"
)

func TestInstanceTypes(t *testing.T) {
	w := newWorld(t)
	partly, closed, zoneless := sku("Partly"), sku("Closed"), sku("Zoneless")
	partly.Zones, partly.RestrictedZones = []string{azurefake.Zone3, azurefake.Zone2, azurefake.Zone1}, []string{azurefake.Zone2}
	closed.Restricted, zoneless.Zones = true, nil
	w.azure.AddSKUs(partly, closed, zoneless, sku("Garbled", "MemoryGB=lots"), sku("NoSpot", "LowPriorityCapable=False"),
		sku("Arm", "CpuArchitectureType=Arm64", "MemoryGB=3.5"), sku("Constrained", "vCPUsAvailable=2"),
		sku("Standard_NC4as_T4_v3", "GPUs=1"), sku("Standard_NV4as_v4", "GPUs=1"))
	types, err := w.InstanceTypes(t.Context())
	w.must(err)
	got := map[string]string{}
	for _, it := range types {
		got[it.Name] = fmt.Sprint(it.Architecture, " ", it.Capacity.Cpu(), " ", it.Capacity.Memory())
		for name, amount := range it.Capacity {
			if strings.HasSuffix(string(name), "/gpu") {
				got[it.Name] += fmt.Sprintf(" %s=%s", name, &amount)
			}
		}
		for _, offering := range it.Spot {
			got[it.Name] += " " + offering.Zone
		}
	}
	const plain, everywhere = "amd64 4 16Gi", " eastus-1 eastus-2 eastus-3 0"
	equal(w, "types", got, map[string]string{
		d4: plain + everywhere, e4: plain + everywhere, f4: plain + everywhere,
		"Partly":               plain + " eastus-1 eastus-3 0",
		"Zoneless":             plain + " 0",
		"NoSpot":               plain,
		"Arm":                  "arm64 4 3584Mi" + everywhere,
		"Constrained":          "amd64 2 16Gi" + everywhere,
		"Standard_NC4as_T4_v3": plain + " nvidia.com/gpu=1" + everywhere,
		"Standard_NV4as_v4":    plain + " amd.com/gpu=1" + everywhere,
	})
}

func TestCatalogueIsCached(t *testing.T) {
	w := newWorld(t)
	count := func() int {
		types, err := w.InstanceTypes(t.Context())
		w.must(err)
		return len(types)
	}
	count()
	w.azure.AddSKUs(sku("Newer"))
	calls := len(w.azure.Calls())
	w.pass(59 * time.Minute)
	equal(w, "types within the hour", count(), 3)
	equal(w, "calls", len(w.azure.Calls()), calls)

	w.pass(2 * time.Minute)
	w.azure.Fail(azurefake.ReadSKUs, azurefake.Throttled(time.Minute))
	equal(w, "types while throttled", count(), 3)
	equal(w, "types just after", count(), 3)
	w.pass(6 * time.Minute)
	equal(w, "types later", count(), 4)

	w.pass(2 * time.Hour)
	w.azure.Deny(azurefake.ReadSKUs)
	_, err := w.InstanceTypes(t.Context())
	w.fails(err, cloud.Permission, azurefake.ReadSKUs)
}

func TestHalfReadCatalogueIsNotKept(t *testing.T) {
	w := newWorld(t)
	w.azure.Before(azurefake.ReadSKUs, func() {
		w.azure.Before(azurefake.ReadSKUs, func() { w.azure.Fail(azurefake.ReadSKUs, azurefake.Throttled(0)) })
	})
	_, err := w.InstanceTypes(t.Context())
	w.fails(err, cloud.Transient, "Throttled")
	equal(w, "types", w.template().InstanceTypes, []string{d4, e4, f4})
}

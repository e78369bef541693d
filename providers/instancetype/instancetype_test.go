package instancetype_test

import (
	"cmp"
	"testing"
	"time"

	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/providers/instancetype"
)

const mebibyte, gibibyte = 1 << 20, 1 << 30

func TestSizes(t *testing.T) {
	for _, want := range []struct {
		name         string
		cpus         int64
		gibibytes    float64
		architecture string
	}{
		{"m5.large", 2, 8, "amd64"},
		{"m5.metal", 96, 384, "amd64"},
		{"c7gd.4xlarge", 16, 32, "arm64"},
		// No rule gives these from their names.
		{"c5n.18xlarge", 72, 192, "amd64"},
		{"c4.8xlarge", 36, 60, "amd64"},
		{"t2.micro", 1, 1, "amd64"},
		{"g5.xlarge", 4, 16, "amd64"},
		{"Standard_D4s_v5", 4, 16, "amd64"},
		{"standard_e8ds_v5", 8, 64, "amd64"},
		{"STANDARD_D4PLS_V5", 4, 8, "arm64"},
		{"Standard_F8s_v2", 8, 16, "amd64"},
		{"Standard_F8als_v6", 8, 16, "amd64"},
		{"Standard_F8as_v6", 8, 32, "amd64"},
		{"Standard_F8ams_v6", 8, 64, "amd64"},
		{"e2-standard-4", 4, 16, "amd64"},
		{"n2d-highmem-8", 8, 64, "amd64"},
		{"n2-highcpu-16", 16, 16, "amd64"},
		{"c3-highcpu-8", 8, 16, "amd64"},
		{"t2a-standard-2", 2, 8, "arm64"},
	} {
		got := cmp.Or(instancetype.EC2().Get(want.name), instancetype.Estimate(want.name))
		if got == nil || got.CPUs != want.cpus || float64(got.Memory) != want.gibibytes*gibibyte || got.Architecture != want.architecture {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestANameThatTellsNoSizeStaysUnknown(t *testing.T) {
	for _, name := range []string{
		"", "large", "m5.small", "m5.3xlarge", "c5.8xlarge", "Standard_NC6s_v3", "Standard_DC8s_v3", "Standard_M8ls_v2", "Standard_DS3_v2", "Standard_B2ts_v2",
		"Standard_FX4mds_v2", "Standard_E8-4ds_v5", "Standard_D0s_v5", "a2-highgpu-1g", "e2-medium", "n2-custom-4-8192", "n2-standard-99999999",
	} {
		if got := cmp.Or(instancetype.EC2().Get(name), instancetype.Estimate(name)); got != nil {
			t.Errorf("%q: got %+v", name, got)
		}
	}
}

func TestTheCatalogueIsWhole(t *testing.T) {
	catalogue := instancetype.EC2()
	if _, err := time.Parse(time.DateOnly, catalogue.PriceDate); err != nil || catalogue.PriceRegion == "" || len(catalogue.Types) < 1000 {
		t.Errorf("%d types, priced in %q on %q", len(catalogue.Types), catalogue.PriceRegion, catalogue.PriceDate)
	}
	for _, machine := range catalogue.Types {
		if machine.CPUs == 0 || machine.Memory == 0 || machine.Slots == 0 || machine.Architecture == "" {
			t.Errorf("incomplete: %+v", machine)
		}
	}
	if g5 := catalogue.Get("g5.xlarge"); g5.Devices.Get("nvidia.com/gpu") != 1 || g5.Devices.Get("vpc.amazonaws.com/pod-eni") != 4 || g5.LocalDisk != 250e9 || g5.Price != 1.006 {
		t.Errorf("got %+v", g5)
	}
}

// The figures are those that the providers publish, or put on their NodeClaims.
func TestAllocatable(t *testing.T) {
	eks := instancetype.EKS{Disk: 20 * gibibyte}
	for name, test := range map[string]struct {
		size              func(*instancetype.Type) (capacity, allocatable snapshot.Resources)
		cpu, memory, pods int64
	}{
		"m6i.large":       {eks.Size, 1930, 6903, 29},
		"a1.medium":       {eks.Size, 940, 1392, 8},
		"u-6tb1.56xlarge": {eks.Size, 223370, 5811134, 737},
		"Standard_D4s_v5": {instancetype.AKS{MaxPods: 250}.Size, 3860, 11743, 250},
	} {
		_, got := test.size(cmp.Or(instancetype.EC2().Get(name), instancetype.Estimate(name)))
		if got.CPU != test.cpu || got.Memory/mebibyte != test.memory || got.Pods != test.pods {
			t.Errorf("%s: got %dm, %dMi and %d pods", name, got.CPU, got.Memory/mebibyte, got.Pods)
		}
	}
}

func TestASettingThatIsNoQuantityLeavesTheDefault(t *testing.T) {
	machine := instancetype.EC2().Get("m6i.large")
	_, want := instancetype.EKS{}.Size(machine)
	for _, setting := range []string{"lots", "1e-999999999", "x%"} {
		_, got := instancetype.EKS{KubeReserved: map[string]string{"memory": setting}, EvictionHard: map[string]string{"memory.available": setting}}.Size(machine)
		if got.Memory != want.Memory {
			t.Errorf("%s: got %d, want %d", setting, got.Memory, want.Memory)
		}
	}
}

func TestAkin(t *testing.T) {
	for other, want := range map[string]bool{"m6i.metal": true, "r6i.large": true, "r6i.xlarge": false, "m6a.large": false, "x2i.large": false} {
		if got := instancetype.AkinTo([]string{"m6i.large"})(other); got != want {
			t.Errorf("%s: got %t", other, got)
		}
	}
}

func TestAssume(t *testing.T) {
	const anyCPUs, anyMemory = instancetype.MostCPUs, instancetype.MostMemory
	for name, c := range map[string]struct {
		requests           snapshot.Resources
		maxCPUs, maxMemory int64
		cpus               int64
		fits               bool
	}{
		"small":              {snapshot.Resources{CPU: 100}, anyCPUs, anyMemory, 2, true},
		"room to spare":      {snapshot.Resources{CPU: 4000}, anyCPUs, anyMemory, 8, true},
		"much memory":        {snapshot.Resources{CPU: 100, Memory: 200 * gibibyte}, anyCPUs, anyMemory, 2, true},
		"a device":           {snapshot.Resources{CPU: 100}.With("example.com/gpu", 2), anyCPUs, anyMemory, 2, true},
		"just under the cap": {snapshot.Resources{CPU: 5500}, 6, anyMemory, 6, true},
		"over the CPU cap":   {snapshot.Resources{CPU: 8000}, 8, anyMemory, 8, false},
		"over the memory's":  {snapshot.Resources{Memory: 16 * gibibyte}, anyCPUs, 16 * gibibyte, 2, false},
		"beyond any machine": {snapshot.Resources{CPU: 2_000_000}, anyCPUs, anyMemory, anyCPUs, false},
	} {
		if got := instancetype.Assume(c.requests, c.maxCPUs, c.maxMemory); got.CPUs != c.cpus || c.requests.FitsIn(got.Roomiest()) != c.fits {
			t.Errorf("%s: got %+v, want %d CPUs and a fit of %t", name, got, c.cpus, c.fits)
		}
	}
}

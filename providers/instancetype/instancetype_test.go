package instancetype_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/providers/instancetype"
)

const gibibyte = 1 << 30

func TestParse(t *testing.T) {
	for _, want := range []struct {
		name         string
		cpus         int64
		gibibytes    float64
		architecture string
	}{
		{"m5.large", 2, 8, "amd64"},
		{"c6i.xlarge", 4, 8, "amd64"},
		{"r5.12xlarge", 48, 384, "amd64"},
		{"m7i-flex.2xlarge", 8, 32, "amd64"},
		{"m6g.medium", 1, 4, "arm64"},
		{"c7gd.4xlarge", 16, 32, "arm64"},
		{"c5n.large", 2, 5.25, "amd64"},
		{"c5n.18xlarge", 72, 192, "amd64"},
		{"c4.8xlarge", 36, 60, "amd64"},
		{"r4.xlarge", 4, 30.5, "amd64"},
		{"x1e.xlarge", 4, 122, "amd64"},
		{"t2.micro", 1, 1, "amd64"},
		{"t3.nano", 2, 0.5, "amd64"},
		{"t4g.medium", 2, 4, "arm64"},
		{"t3.large", 2, 8, "amd64"},
		{"x2idn.16xlarge", 64, 1024, "amd64"},
		{"x2iedn.xlarge", 4, 128, "amd64"},
		{"Standard_D4s_v5", 4, 16, "amd64"},
		{"standard_e8ds_v5", 8, 64, "amd64"},
		{"Standard_D4pls_v5", 4, 8, "arm64"},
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
		got, ok := instancetype.Parse(want.name)
		if !ok || got.CPUs != want.cpus || float64(got.Memory) != want.gibibytes*gibibyte || got.Architecture != want.architecture {
			t.Errorf("got %+v, %t; want %+v", got, ok, want)
		}
	}
	if got, _ := instancetype.Parse("c7gd.4xlarge"); got.Category != "c" || got.Generation != "7" || got.Size != "4xlarge" {
		t.Errorf("the parts of c7gd.4xlarge: got %+v", got)
	}
}

func TestANameThatTellsNoSizeStaysUnknown(t *testing.T) {
	for _, name := range []string{
		"", "large", "m5.metal", "m5.small", "m2.xlarge", "g5.xlarge", "inf2.xlarge", "m5.0xlarge", "m5.99999999999999999999xlarge",
		"Standard_NC6s_v3", "Standard_M8ls_v2", "Standard_DS3_v2", "Standard_FX4mds_v2", "Standard_E8-4ds_v5", "Standard_D0s_v5",
		"a2-highgpu-1g", "e2-medium", "n2-custom-4-8192", "n2-standard-99999999",
	} {
		if got, ok := instancetype.Parse(name); ok {
			t.Errorf("%q: got %+v", name, got)
		}
	}
}

func TestAllocatableErrsOnTheLargeSide(t *testing.T) {
	shape, _ := instancetype.Parse("m5.large")
	// A node of this type with EKS's default reservations has a little less.
	usual := snapshot.Resources{CPU: 1930, Memory: 7 * gibibyte, Pods: 29}.With(corev1.ResourceEphemeralStorage, 500*gibibyte)
	if got := shape.Allocatable(usual); !usual.FitsIn(got) || got.CPU >= 2000 || got.Memory >= shape.Memory {
		t.Errorf("got %+v, want at least %+v and less than the machine", got, usual)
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
		capacity, allocatable := instancetype.Assume(c.requests, c.maxCPUs, c.maxMemory)
		if capacity.CPU != c.cpus*1000 || c.requests.FitsIn(allocatable) != c.fits {
			t.Errorf("%s: got %+v with %+v allocatable, want %d CPUs and a fit of %t", name, capacity, allocatable, c.cpus, c.fits)
		}
	}
}

func TestACategoryHasTheMemoryOfItsMostLopsidedFamily(t *testing.T) {
	for name, want := range map[string]float64{"c": 192.0 / 72, "c5n": 192.0 / 72, "c6i": 2, "m": 4, "x": 32, "g": 0, "g5": 0} {
		if got := float64(instancetype.MostMemoryPerCPU(name)) / gibibyte; got < want || got > want+0.001 {
			t.Errorf("%s: got %g GiB a vCPU, want %g", name, got, want)
		}
	}
}

package instancetype

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// The largest machines that the clouds sell as nodes, give or take.
const (
	MostCPUs   int64 = 896
	MostMemory int64 = 32 * 1024 * gibibyte
)

var (
	// azureName has the family, the subfamily, the number, the vCPUs that are left on, the features and the version.
	azureName = regexp.MustCompile(`(?i)^standard_([a-z])([a-z]*)(\d+)(-\d+)?([a-z]*)(?:_.*?)??(?:_v(\d+))?$`)
	gcpName   = regexp.MustCompile(`^([a-z]\d[a-z]?)-(standard|highmem|highcpu)-(\d+)$`)

	// Memory per vCPU, in GiB. Families with accelerators or odd ratios are left out, and stay unknown.
	azureMemory = map[string]int64{"f": 2, "b": 4, "d": 4, "e": 8, "l": 8}
	gcpMemory   = map[string]int64{"highcpu": 2, "standard": 4, "highmem": 8}
)

// Estimate reads the names of Azure's and Google Cloud's general-purpose, compute and memory types. It gives nil for any other.
func Estimate(name string) *Type {
	t := &Type{Name: name}
	if m := azureName.FindStringSubmatch(strings.ToLower(name)); m != nil && m[4] == "" {
		t.CPUs, t.Architecture = number(m[3]), architecture(strings.Contains(m[5], "p"))
		t.Memory = t.CPUs * azureRatio(m[1], m[2], m[5], number(m[6])) * gibibyte
		t.Traits = AzureTraits(t)
	} else if m := gcpName.FindStringSubmatch(name); m != nil {
		t.CPUs, t.Architecture = number(m[3]), architecture(strings.HasSuffix(m[1], "a"))
		t.Memory = t.CPUs * gcpRatio(m[1], m[2]) * gibibyte
	}
	if t.Memory <= 0 || t.CPUs > MostCPUs {
		return nil
	}
	return t
}

func azureRatio(family, subfamily, features string, version int64) int64 {
	switch {
	case subfamily != "", version < 2, family == "d" && version == 2, strings.ContainsAny(features, "it"):
		// The number in D3_v2 is no count of vCPUs. DC, FX, the isolated and the tiny sizes have ratios of their own.
		return 0
	case azureMemory[family] > 0 && strings.Contains(features, "l"):
		return 2
	case family == "f" && strings.Contains(features, "m"):
		return 8
	case family == "f" && strings.Contains(features, "a"):
		return 4
	default:
		return azureMemory[family]
	}
}

func gcpRatio(series, class string) int64 {
	if class == "highcpu" && slices.Contains([]string{"e2", "n1", "n2", "n2d"}, series) {
		return 1
	}
	return gcpMemory[class]
}

// AzureTraits gives the labels that follow from the name of an Azure size, and from its figures where it has those.
func AzureTraits(t *Type) map[string]string {
	m := azureName.FindStringSubmatch(t.Name)
	if m == nil {
		return nil
	}
	traits := map[string]string{"sku-name": t.Name, "sku-family": strings.ToUpper(m[1]), "sku-version": cmp.Or(m[6], "1")}
	if traits["sku-family"] == "N" {
		// A GPU size's number is its vCPUs, though its memory follows no rule.
		traits["sku-cpu"] = m[3]
	} else {
		traits["sku-series"], traits["sku-gpu-count"] = topology.Family(t.Name), "0"
	}
	if t.Memory > 0 {
		gpus := t.Devices.Get("nvidia.com/gpu") + t.Devices.Get("amd.com/gpu")
		traits["sku-cpu"], traits["sku-memory"], traits["sku-gpu-count"] = itoa(t.CPUs), itoa(t.Memory/mebibyte), itoa(gpus)
	}
	return traits
}

// Assume gives a machine for a pool whose types are not known: of the usual sizes, the smallest with room to spare
// for the requests, up to so many vCPUs and bytes. It has whatever devices they ask for.
func Assume(requests snapshot.Resources, maxCPUs, maxMemory int64) *Type {
	t := &Type{CPUs: 2, Devices: requests.With(corev1.ResourceEphemeralStorage, 0)}
	t.Devices.CPU, t.Devices.Memory, t.Devices.Pods = 0, 0, 0
	for t.CPUs*1000 < requests.CPU+1500 && t.CPUs < maxCPUs {
		t.CPUs *= 2
	}
	t.CPUs = min(t.CPUs, maxCPUs)
	t.Memory = min(max(4*gibibyte*t.CPUs, requests.Memory+requests.Memory/8+4*gibibyte), maxMemory)
	return t
}

// WithEnoughDisk is for a node whose disk is not known. It has as much as the pod asks for, and some for the DaemonSets.
func WithEnoughDisk(allocatable, requests snapshot.Resources) snapshot.Resources {
	return allocatable.With(corev1.ResourceEphemeralStorage, requests.Get(corev1.ResourceEphemeralStorage)+20*gibibyte)
}

func architecture(arm bool) string {
	if arm {
		return "arm64"
	}
	return "amd64"
}

func itoa(n int64) string { return strconv.FormatInt(n, 10) }

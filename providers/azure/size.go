package azure

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	mebibyte = 1 << 20
	gibibyte = 1 << 30
)

// amdGPU goes by the name, since a SKU counts its GPUs but does not say whose they are.
var amdGPU = regexp.MustCompile(`(?i)^standard_nv\d+ah?s_v4$|_(v620|v710|mi\d+x?)_`)

// vmSize is a resource SKU of a virtual machine, in one region.
type vmSize struct {
	name         string
	capabilities map[string]string
	// restricted sizes are not sold to this subscription anywhere in the region.
	restricted bool
	// zones are those open to this subscription, and ultraZones those where it takes Ultra disks.
	zones, ultraZones []string
}

func vmSizeOf(sku armcompute.ResourceSKU, region string) (size vmSize, ok bool) {
	here := func(location string) bool { return strings.EqualFold(location, region) }
	if value(sku.ResourceType) != "virtualMachines" || !slices.ContainsFunc(values(sku.Locations), here) {
		return size, false
	}
	size = vmSize{name: value(sku.Name), capabilities: capabilitiesOf(sku.Capabilities)}
	for _, info := range values(sku.LocationInfo) {
		if !here(value(info.Location)) || len(info.ExtendedLocations) > 0 {
			continue
		}
		size.zones = append(size.zones, values(info.Zones)...)
		for _, details := range values(info.ZoneDetails) {
			if strings.EqualFold(capabilitiesOf(details.Capabilities)["UltraSSDAvailable"], "true") {
				size.ultraZones = append(size.ultraZones, values(details.Name)...)
			}
		}
	}
	if size.has("UltraSSDAvailable") {
		size.ultraZones = append(size.ultraZones, noZone)
	}
	for _, restriction := range values(sku.Restrictions) {
		info := value(restriction.RestrictionInfo)
		if locations := append(values(restriction.Values), values(info.Locations)...); len(locations) > 0 && !slices.ContainsFunc(locations, here) {
			continue
		}
		if value(restriction.Type) == armcompute.ResourceSKURestrictionsTypeZone {
			size.zones = slices.DeleteFunc(size.zones, func(zone string) bool { return slices.Contains(values(info.Zones), zone) })
		} else {
			size.restricted = true
		}
	}
	slices.Sort(size.zones)
	size.zones = slices.Compact(size.zones)
	return size, size.name != "" && size.cpus() > 0 && size.memory() > 0
}

func capabilitiesOf(list []*armcompute.ResourceSKUCapabilities) map[string]string {
	capabilities := make(map[string]string, len(list))
	for _, capability := range values(list) {
		capabilities[value(capability.Name)] = value(capability.Value)
	}
	return capabilities
}

func (s vmSize) has(capability string) bool {
	return strings.EqualFold(s.capabilities[capability], "true")
}

// lists reports whether a capability such as "V1,V2" has an item.
func (s vmSize) lists(capability, item string) bool {
	return slices.ContainsFunc(strings.Split(s.capabilities[capability], ","), func(listed string) bool {
		return strings.EqualFold(strings.TrimSpace(listed), item)
	})
}

// number is zero for a capability that is absent or malformed.
func (s vmSize) number(capability string) float64 {
	n, err := strconv.ParseFloat(s.capabilities[capability], 64)
	if err != nil {
		return 0
	}
	return n
}

// cpus are those that a node shows. A constrained size such as Standard_E8-4s_v5 has fewer than its quota counts.
func (s vmSize) cpus() int64 { return int64(cmp.Or(s.number("vCPUsAvailable"), s.number("vCPUs"))) }

func (s vmSize) quotaCPUs() int64 { return max(int64(s.number("vCPUs")), s.cpus()) }

func (s vmSize) memory() int64 { return int64(s.number("MemoryGB")*1024) * mebibyte }

func (s vmSize) architecture() string {
	if strings.EqualFold(s.capabilities["CpuArchitectureType"], "arm64") {
		return "arm64"
	}
	return "amd64"
}

// generation is that of the image that AKS boots on this size: the newer, where there is a choice.
func (s vmSize) generation() string {
	if s.lists("HyperVGenerations", "V2") {
		return "V2"
	}
	return "V1"
}

// accelerator is the resource that its GPUs appear as, or empty.
func (s vmSize) accelerator() corev1.ResourceName {
	switch {
	case s.number("GPUs") < 1:
		return ""
	case amdGPU.MatchString(s.name):
		return "amd.com/gpu"
	default:
		return "nvidia.com/gpu"
	}
}

func (s vmSize) capacity() corev1.ResourceList {
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewQuantity(s.cpus(), resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(s.memory(), resource.BinarySI),
	}
	if name := s.accelerator(); name != "" {
		capacity[name] = *resource.NewQuantity(int64(s.number("GPUs")), resource.DecimalSI)
	}
	return capacity
}

// spotZones ends with noZone, since a size that is sold in the region can also be had without a zone.
func (s vmSize) spotZones() []string {
	if s.restricted || !s.has("LowPriorityCapable") {
		return nil
	}
	return append(slices.Clone(s.zones), noZone)
}

// ephemeralBytes is the largest ephemeral OS disk that it can hold.
func (s vmSize) ephemeralBytes() int64 {
	if !s.has("EphemeralOSDiskSupported") {
		return 0
	}
	const placements = "SupportedEphemeralOSDiskPlacements"
	unstated := s.capabilities[placements] == ""
	var most float64
	if unstated || s.lists(placements, "CacheDisk") {
		most = s.number("CachedDiskBytes")
	}
	if unstated || s.lists(placements, "ResourceDisk") {
		most = max(most, s.number("MaxResourceVolumeMB")*mebibyte)
	}
	if s.lists(placements, "NvmeDisk") {
		most = max(most, s.number("NvmeDiskSizeInMiB")*mebibyte)
	}
	return int64(most)
}

package awsfake

import (
	"cmp"
	"encoding/base64"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

func (s *Server) pageEC2(f form, set string, items []element, limits paging) (reply, *refusal) {
	items, next, refused := page(s, items, limits, f.Get("MaxResults"), f.Get("NextToken"))
	return replyEC2(f, nest(set, items...), optional("nextToken", next)), refused
}

func ec2Architecture(name string) string {
	if name == "" || name == "amd64" {
		return "x86_64"
	}
	return name
}

func (s *Server) describeInstanceTypes(f form) (reply, *refusal) {
	var items []element
	for _, t := range sorted(s.types) {
		interfaces := text("maximumNetworkInterfaces", cmp.Or(t.Interfaces, 3))
		items = append(items, nest("item",
			text("instanceType", t.Name), text("bareMetal", t.Metal), text("instanceStorageSupported", t.LocalDisks),
			when(!t.Metal, text("hypervisor", map[bool]string{true: "xen", false: "nitro"}[t.Xen])),
			nest("supportedUsageClasses", text("item", "on-demand"), when(!t.OnDemandOnly, text("item", "spot"))),
			nest("supportedBootModes", when(t.Architecture != "arm64", text("item", "legacy-bios")), when(!t.BIOSOnly, text("item", "uefi"))),
			nest("processorInfo", texts("supportedArchitectures", "item", ec2Architecture(t.Architecture))),
			nest("vCpuInfo", text("defaultVCpus", t.CPUs)), nest("memoryInfo", text("sizeInMiB", t.MemoryMiB)),
			nest("networkInfo", interfaces, text("ipv4AddressesPerInterface", 10), text("enaSupport", "required"),
				text("defaultNetworkCardIndex", 0), nest("networkCards", nest("item", text("networkCardIndex", 0), interfaces))),
			when(t.GPUs > 0, nest("gpuInfo", nest("gpus", nest("item", text("manufacturer", "NVIDIA"), text("name", t.GPUModel), text("count", t.GPUs))))),
		))
	}
	return s.pageEC2(f, "instanceTypeSet", items, paging{5, 100, 100})
}

func (s *Server) describeOfferings(f form) (reply, *refusal) {
	var items []element
	for _, t := range sorted(s.types) {
		locations := []string{s.region}
		if f.Get("LocationType") == "availability-zone" {
			locations = slices.Sorted(maps.Keys(t.Prices))
		}
		for _, location := range locations {
			items = append(items, nest("item", text("instanceType", t.Name), text("location", location)))
		}
	}
	return s.pageEC2(f, "instanceTypeOfferingSet", items, paging{5, 1000, 1000})
}

// describePrices puts rows that must not count around each current price: older ones, and those for Windows.
func (s *Server) describePrices(f form) (reply, *refusal) {
	products := f.list("ProductDescription.%d")
	var items []element
	for _, t := range sorted(s.types) {
		for _, zone := range slices.Sorted(maps.Keys(t.Prices)) {
			row := func(product string, factor float64, age time.Duration) {
				if t.Prices[zone] > 0 && !t.OnDemandOnly && (products == nil || slices.Contains(products, product)) {
					items = append(items, nest("item", text("instanceType", t.Name), text("availabilityZone", zone), text("productDescription", product),
						text("spotPrice", strconv.FormatFloat(factor*t.Prices[zone], 'f', 6, 64)), text("timestamp", timestamp(time.Now().Add(-age)))))
				}
			}
			row("Linux/UNIX", 2, 48*time.Hour)
			row("Linux/UNIX", 1, time.Hour)
			row("Linux/UNIX", 3, 72*time.Hour)
			row("Windows", 4, time.Minute)
		}
	}
	return s.pageEC2(f, "spotPriceHistorySet", items, paging{1, 1000, 1000})
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

func (s *Server) describeSubnets(f form) (reply, *refusal) {
	ids := f.list("SubnetId.%d")
	if ids == nil {
		ids = slices.Sorted(maps.Keys(s.subnets))
	}
	var items []element
	for _, id := range ids {
		if s.subnets[id] == "" {
			return nil, bad("InvalidSubnetID.NotFound", "The subnet ID '%s' does not exist", id)
		}
		items = append(items, nest("item", text("subnetId", id), text("availabilityZone", s.subnets[id])))
	}
	return replyEC2(f, nest("subnetSet", items...)), nil
}

func (s *Server) describeTemplateVersions(f form) (reply, *refusal) {
	id := f.Get("LaunchTemplateId")
	t := s.templates[id]
	switch {
	case id != "" && f.Has("LaunchTemplateName"):
		return nil, bad("InvalidParameterCombination", "Specify the launch template's ID or its name, but not both.")
	case t == nil:
		return nil, bad("InvalidLaunchTemplateId.NotFound", "The specified launch template, with template ID %s, does not exist.", id)
	case !slices.Contains([]string{"", "$Latest", "$Default", templateVersion}, f.Get("LaunchTemplateVersion.1")):
		return nil, bad("InvalidLaunchTemplateId.VersionNotFound", "Could not find the specified version.")
	}
	data := nest("launchTemplateData",
		when(t.Image != nil, text("imageId", imageID(id))), optional("instanceType", t.InstanceType),
		optional("userData", base64.StdEncoding.EncodeToString([]byte(t.UserData))),
		when(t.Spot, nest("instanceMarketOptions", text("marketType", "spot"))),
		when(t.CPUCores > 0, nest("cpuOptions", text("coreCount", t.CPUCores))),
		when(t.PlacementGroup != "", nest("placement", text("groupName", t.PlacementGroup))),
		when(t.Subnet != "", nest("networkInterfaceSet", nest("item", text("subnetId", t.Subnet)))),
		when(t.DiskGiB > 0, nest("blockDeviceMappingSet", nest("item", nest("ebs", text("volumeSize", t.DiskGiB))))),
	)
	return replyEC2(f, nest("launchTemplateVersionSet", nest("item", text("launchTemplateId", id), text("versionNumber", templateVersion), data))), nil
}

func (s *Server) describeImages(f form) (reply, *refusal) {
	id := f.Get("ImageId.1")
	t := s.templates[strings.Replace(id, "ami-", "lt-", 1)]
	if t == nil || t.Image == nil {
		return nil, bad("InvalidAMIID.NotFound", "The image id '[%s]' does not exist", id)
	}
	var unsupported []element
	for _, pattern := range t.Image.UnsupportedTypes {
		unsupported = append(unsupported, nest("item", text("instanceType", pattern)))
	}
	return replyEC2(f, nest("imagesSet", nest("item",
		text("imageId", id), text("architecture", ec2Architecture(t.Image.Architecture)), optional("bootMode", t.Image.BootMode), text("enaSupport", true),
		when(unsupported != nil, nest("instanceTypeSpecification", nest("unsupportedInstanceTypeSet", unsupported...))),
	))), nil
}

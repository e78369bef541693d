package karpenter

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/providers/instancetype"
	"github.com/elbowroom/elbowroom/providers/karpenter/nodeclass"
)

const (
	amazon = "AWS"
	azure  = "Azure"

	labelZoneID = "topology.k8s.aws/zone-id"
	gibibyte    = 1 << 30
	aksDiskGB   = 128
)

// provider is one of Karpenter's cloud providers.
type provider struct {
	// cloud is empty for a provider of which nothing is known.
	cloud string
	// domains are those of the labels that follow from a type, and familyLabel is the one that names its family.
	domains     []string
	familyLabel string
	// wellKnown are the other labels that a pod may select without a pool naming them. One that ends in a dash is a prefix.
	wellKnown []string
	// configure reads a class's own object.
	configure func(*class)
}

func providerOf(ref karpv1.NodeClassReference) *provider {
	switch domain := ref.Group + "/"; ref.Group {
	case nodeclass.EC2Version.Group:
		return &provider{amazon, []string{domain}, domain + "instance-family",
			[]string{labelZoneID, domain + "instance-tenancy", domain + "capacity-reservation-", domain + "placement-group-"}, configureEC2}
	case nodeclass.AutoModeVersion.Group:
		return &provider{amazon, []string{domain}, domain + "instance-family",
			[]string{labelZoneID, domain + "instance-tenancy", domain + "capacity-reservation-", domain + "compute-type"}, configureAutoMode}
	case nodeclass.AKSVersion.Group:
		const aks = "kubernetes.azure.com/"
		return &provider{azure, []string{domain, aks}, domain + "sku-series", []string{
			domain + "placement-scope", domain + "sku-storage-ultra-ssd",
			aks + "cluster", aks + "mode", aks + "priority", aks + "scalesetpriority", aks + "os-sku", aks + "fips_enabled",
		}, configureAKS}
	default:
		return &provider{domains: []string{""}, wellKnown: []string{domain}, configure: configureOther}
	}
}

func configureOther(c *class) {
	c.size = func(t *instancetype.Type) (capacity, allocatable snapshot.Resources, ok bool) {
		return t.Capacity(), t.Roomiest(), true
	}
}

func configureEC2(c *class) {
	object := lists.Find(c.known.nodeClasses.EC2, func(o *nodeclass.EC2NodeClass) bool { return o.Name == c.ref.Name })
	if c.read = object != nil; !c.read {
		object = &nodeclass.EC2NodeClass{}
	}
	spec, family := &object.Spec, imageFamily(&object.Spec)
	c.subnets = zonesOf(object.Status)
	windows, kubelet := strings.HasPrefix(family, "windows"), spec.Kubelet
	node := instancetype.EKS{
		MaxPods: kubelet.MaxPods, PodsPerCore: kubelet.PodsPerCore, ReserveByPods: windows || family == "bottlerocket", Disk: podDisk(spec, family),
		KubeReserved: kubelet.KubeReserved, SystemReserved: kubelet.SystemReserved, EvictionHard: kubelet.EvictionHard,
		LostInterfaces: int64(lists.Count(spec.NetworkInterfaces, func(n nodeclass.NetworkInterface) bool {
			return n.NetworkCardIndex == 0 && n.InterfaceType == "efa-only"
		})),
	}
	if family == "bottlerocket" {
		node.PodsPerCore = 0
	}
	if windows {
		if c.os = "windows"; node.MaxPods == 0 {
			node.MaxPods = 110
		}
	}
	c.size = func(t *instancetype.Type) (capacity, allocatable snapshot.Resources, ok bool) {
		node := node
		if spec.InstanceStorePolicy == "RAID0" && t.LocalDisk > 0 {
			node.Disk = t.LocalDisk
		}
		if capacity, allocatable = node.Size(t); windows {
			const addresses corev1.ResourceName = "vpc.amazonaws.com/PrivateIPv4Address"
			capacity, allocatable = capacity.With(addresses, t.Addresses-1), allocatable.With(addresses, t.Addresses-1)
		}
		// Windows has no image for Graviton, nor Amazon Linux 2023 for its first generation.
		return capacity, allocatable, (!windows || t.Architecture == "amd64") && (family != "al2023" || !strings.HasPrefix(t.Name, "a1."))
	}
}

// imageFamily is in lower case, as in an alias.
func imageFamily(spec *nodeclass.EC2Spec) string {
	if spec.AMIFamily != "" {
		return strings.ToLower(spec.AMIFamily)
	}
	family, _, _ := strings.Cut(lists.Find(spec.AMISelectorTerms, func(term nodeclass.AMISelectorTerm) bool { return term.Alias != "" }).Alias, "@")
	return family
}

// podDisk gives the bytes of the volume that holds pods' ephemeral storage.
func podDisk(spec *nodeclass.EC2Spec, family string) int64 {
	device, usual, devices := "/dev/xvda", int64(20*gibibyte), spec.BlockDeviceMappings
	switch {
	case family == "bottlerocket":
		device = "/dev/xvdb"
	case strings.HasPrefix(family, "windows"):
		device, usual = "/dev/sda1", 50*gibibyte
	case family == "custom" && len(devices) > 0:
		device = devices[len(devices)-1].DeviceName
	}
	for _, is := range []func(nodeclass.BlockDevice) bool{
		func(d nodeclass.BlockDevice) bool { return d.RootVolume },
		func(d nodeclass.BlockDevice) bool { return d.DeviceName == device },
	} {
		if size := lists.Find(devices, is).EBS.VolumeSize; size != nil {
			return size.Value()
		}
	}
	return usual
}

func zonesOf(status nodeclass.AWSStatus) map[string]string {
	if len(status.Subnets) == 0 {
		return nil
	}
	zones := map[string]string{}
	for _, subnet := range status.Subnets {
		zones[subnet.Zone] = subnet.ZoneID
	}
	return zones
}

// configureAutoMode goes by the EKS user guide, since this provider's source is not public.
func configureAutoMode(c *class) {
	object := lists.Find(c.known.nodeClasses.AutoMode, func(o *nodeclass.NodeClass) bool { return o.Name == c.ref.Name })
	if c.read = object != nil; c.read {
		c.subnets = zonesOf(object.Status)
	}
	disk := autoModeDisk(object)
	c.size = func(t *instancetype.Type) (capacity, allocatable snapshot.Resources, ok bool) {
		capacity, allocatable = instancetype.EKS{MostPods: 110, ReserveByPods: true, Disk: max(disk, t.LocalDisk)}.Size(t)
		return capacity, allocatable, t.CPUs > 1 && !slices.Contains([]string{"nano", "micro", "small"}, t.Traits["instance-size"])
	}
}

func autoModeDisk(class *nodeclass.NodeClass) int64 {
	if class == nil || class.Spec.EphemeralStorage.Size == nil {
		return 80 * gibibyte
	}
	return class.Spec.EphemeralStorage.Size.Value()
}

func configureAKS(c *class) {
	object := lists.Find(c.known.nodeClasses.AKS, func(o *nodeclass.AKSNodeClass) bool { return o.Name == c.ref.Name })
	node := instancetype.AKS{Disk: aksDiskGB * 1e9}
	if c.read = object != nil; c.read {
		if node.MaxPods = object.Spec.MaxPods; object.Spec.OSDiskSizeGB > 0 {
			node.Disk = object.Spec.OSDiskSizeGB * 1e9
		}
	}
	c.size = func(t *instancetype.Type) (capacity, allocatable snapshot.Resources, ok bool) {
		node := node
		// The default goes by the cluster's network, which only its nodes show. An overlay allows the most.
		if node.MaxPods == 0 {
			for _, seen := range c.seen {
				node.MaxPods = max(node.MaxPods, seen.allocatable.Pods)
			}
		}
		if node.MaxPods == 0 {
			node.MaxPods = 250
		}
		capacity, allocatable = node.Size(t)
		// AKS takes no smaller size.
		return capacity, allocatable, t.CPUs >= 2 && t.Memory >= 7*gibibyte/2
	}
}

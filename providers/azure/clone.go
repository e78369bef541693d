package azure

import (
	"slices"
	"strings"
	"time"

	aks "github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v9"
)

const (
	// aksPrefix begins the labels and taints that AKS adds. It shows them on a pool, but refuses them in a request.
	aksPrefix = "kubernetes.azure.com/"
	spotKey   = aksPrefix + "scalesetpriority"
	// mostTags is Azure's limit for a resource, and ownTags how many of them a clone adds.
	mostTags = 50
	ownTags  = 3
)

// clone copies from a list, because some fields act when they are written: nodeImageVersion asks for a rollback.
// What it copies was read under the same API version, so that version knows it.
func (p *provider) clone(s source, size, zone string) agentPool {
	clone := agentPool{name: cloneName(s.name, size, zone), properties: properties{
		VMSize:                 &size,
		Type:                   new(aks.AgentPoolTypeVirtualMachineScaleSets),
		Mode:                   new(aks.AgentPoolModeUser),
		ScaleSetPriority:       new(aks.ScaleSetPrioritySpot),
		ScaleSetEvictionPolicy: new(aks.ScaleSetEvictionPolicyDelete), // A deallocated machine would hold quota.
		ScaleDownMode:          new(aks.ScaleDownModeDelete),
		SpotMaxPrice:           new(float32(-1)), // Up to the on-demand price, so never evicted for price.
		EnableAutoScaling:      new(true),
		Count:                  new(int32(0)), // The default is one.
		MinCount:               new(int32(0)),
		MaxCount:               new(p.maxNodes),

		OrchestratorVersion:      s.OrchestratorVersion,
		OSType:                   s.OSType,
		OSSKU:                    s.OSSKU,
		OSDiskType:               s.OSDiskType,
		OSDiskSizeGB:             s.OSDiskSizeGB,
		KubeletDiskType:          s.KubeletDiskType,
		KubeletConfig:            s.KubeletConfig,
		LinuxOSConfig:            s.LinuxOSConfig,
		MessageOfTheDay:          s.MessageOfTheDay,
		MaxPods:                  s.MaxPods,
		WorkloadRuntime:          s.WorkloadRuntime,
		ArtifactStreamingProfile: s.ArtifactStreamingProfile,
		GpuProfile:               s.GpuProfile,
		EnableUltraSSD:           s.EnableUltraSSD,
		EnableFIPS:               s.EnableFIPS,
		EnableEncryptionAtHost:   s.EnableEncryptionAtHost,
		SecurityProfile:          s.SecurityProfile,
		VnetSubnetID:             s.VnetSubnetID,
		PodSubnetID:              s.PodSubnetID,
		PodIPAllocationMode:      s.PodIPAllocationMode,
		NetworkProfile:           s.NetworkProfile,
		LocalDNSProfile:          s.LocalDNSProfile,
		EnableNodePublicIP:       s.EnableNodePublicIP,
		NodePublicIPPrefixID:     s.NodePublicIPPrefixID,

		NodeLabels: map[string]*string{},
		Tags:       s.userTags(),
	}}
	if zone != noZone {
		clone.AvailabilityZones = []*string{&zone}
	}
	for key, label := range s.userLabels() {
		clone.NodeLabels[key] = &label
	}
	for _, taint := range s.userTaints() {
		clone.NodeTaints = append(clone.NodeTaints, &taint)
	}
	clone.Tags[ownerTag] = new(p.owner)
	clone.Tags[sourceTag] = new(s.name)
	clone.Tags[createdTag] = new(p.now().UTC().Format(time.RFC3339))
	return clone
}

func isReserved(key string) bool {
	return strings.HasPrefix(key, aksPrefix) || strings.HasPrefix(key, "kubernetes.io/")
}

func (a agentPool) userLabels() map[string]string {
	labels := map[string]string{}
	for key, label := range a.NodeLabels {
		if !isReserved(key) {
			labels[key] = value(label)
		}
	}
	return labels
}

func (a agentPool) userTaints() []string {
	return slices.DeleteFunc(values(a.NodeTaints), func(taint string) bool { return strings.HasPrefix(taint, aksPrefix) })
}

func (a agentPool) userTags() map[string]*string {
	tags := map[string]*string{}
	for key, tag := range a.Tags {
		if name := strings.ToLower(key); !strings.HasPrefix(name, "aks-managed-") && !strings.HasPrefix(name, tagPrefix) {
			tags[key] = new(value(tag))
		}
	}
	return tags
}

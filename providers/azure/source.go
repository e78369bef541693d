package azure

import (
	"context"
	"slices"
	"strings"

	aks "github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v9"
	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/internal/lists"
)

// source is one of the user's pools that can be cloned.
type source struct {
	agentPool
	size vmSize
}

// Template implements cloud.Provider.
func (p *provider) Template(ctx context.Context, name string) (cloud.Template, error) {
	c, pools, err := p.read(ctx)
	if err != nil {
		return cloud.Template{}, err
	}
	s, err := p.findSource(c, pools, name)
	if err != nil {
		return cloud.Template{}, err
	}
	template := cloud.Template{Labels: s.userLabels(), Pods: int64(value(s.MaxPods))}
	template.Labels[corev1.LabelOSStable] = "linux"
	template.Labels[corev1.LabelTopologyRegion] = c.region
	template.Labels[aksPrefix+"mode"] = "user"
	template.Labels[aksPrefix+"priority"] = "spot"
	template.Labels[spotKey] = "spot"
	template.Taints = append(lists.Map(s.userTaints(), parseTaint), corev1.Taint{Key: spotKey, Value: "spot", Effect: corev1.TaintEffectNoSchedule})
	template.Zones = lists.Map(slices.Sorted(slices.Values(s.zones())), c.zoneLabel)
	for _, t := range c.types {
		if size, _ := c.size(t.Name); len(s.zonesFor(size)) > 0 && s.lack(size) == "" {
			template.InstanceTypes = append(template.InstanceTypes, t.Name)
		}
	}
	return template, nil
}

// parseTaint reads key=value:Effect, where the value is optional.
func parseTaint(text string) corev1.Taint {
	pair, effect, _ := strings.Cut(text, ":")
	key, taintValue, _ := strings.Cut(pair, "=")
	return corev1.Taint{Key: key, Value: taintValue, Effect: corev1.TaintEffect(effect)}
}

func (p *provider) findSource(c *catalogue, pools []agentPool, name string) (source, error) {
	refuse := func(why string) (source, error) {
		return source{}, failure(cloud.Unsupported, "agent pool %s cannot be cloned: %s", name, why)
	}
	if !slices.Contains(p.sources, name) {
		return refuse("it is not in capacity.sourceGroups")
	}
	i := slices.IndexFunc(pools, func(pool agentPool) bool { return pool.name == name })
	if i < 0 {
		return refuse("the cluster has no such pool")
	}
	pool := pools[i]
	size, known := c.size(value(pool.VMSize))
	switch {
	case p.owns(pool):
		return refuse("it is a clone itself")
	case pool.state() == cloud.Deleting:
		return refuse("it is being deleted")
	case !absentOr(pool.OSType, aks.OSTypeLinux):
		return refuse("only Linux pools are supported")
	case !absentOr(pool.Type, aks.AgentPoolTypeVirtualMachineScaleSets):
		return refuse("it is not a scale set, as a spot pool has to be")
	case !absentOr(pool.Mode, aks.AgentPoolModeUser, aks.AgentPoolModeSystem):
		return refuse("its mode is " + string(*pool.Mode))
	case !absentOr(pool.WorkloadRuntime, aks.WorkloadRuntimeOCIContainer):
		return refuse("Azure does not list which sizes run its workload runtime " + string(*pool.WorkloadRuntime))
	case value(pool.GpuInstanceProfile) != "":
		return refuse("Azure does not list which sizes take its GPU instance profile")
	case value(pool.HostGroupID) != "":
		return refuse("it runs on dedicated hosts, which spot nodes would leave")
	case len(pool.userTags())+ownTags > mostTags:
		return refuse("its tags leave no room for Elbowroom's three")
	case !known:
		return refuse("its size " + value(pool.VMSize) + " is not among the SKUs of " + c.region)
	}
	return source{agentPool: pool, size: size}, nil
}

// absentOr reports whether a setting is left to its default or is one of those allowed.
func absentOr[T ~string](setting *T, allowed ...T) bool {
	return value(setting) == "" || slices.Contains(allowed, *setting)
}

// zonesFor gives those of the source's zones where a size is sold as spot.
// A clone keeps to them, as the user's network and disks may reach no other.
func (s source) zonesFor(size vmSize) []string {
	return lists.Filter(size.spotZones(), func(zone string) bool { return slices.Contains(s.zones(), zone) })
}

// lack names what the source's nodes rely on and a size does not have. It is empty if the size will do.
func (s source) lack(size vmSize) string {
	const confidential = "ConfidentialComputingType"
	security := value(s.SecurityProfile)
	trustedLaunch := value(security.EnableSecureBoot) || value(security.EnableVTPM)
	noUltra := func(zone string) bool { return !slices.Contains(size.ultraZones, zone) }
	switch {
	case size.cpus() < 2 || size.memory() < 2*gibibyte:
		return "the 2 vCPUs and 2 GiB that AKS asks for"
	case size.architecture() != s.size.architecture():
		return "the same architecture"
	case size.accelerator() != s.size.accelerator():
		return "the same kind of GPU, or none"
	case size.generation() != s.size.generation() && !size.lists("HyperVGenerations", s.size.generation()):
		return "Hyper-V generation " + s.size.generation()
	case size.capabilities[confidential] != s.size.capabilities[confidential]:
		return "the same kind of confidential computing, or none"
	case s.size.has("PremiumIO") && !size.has("PremiumIO"):
		return "premium storage"
	case value(s.OSDiskType) == aks.OSDiskTypeEphemeral && size.ephemeralBytes() < max(1, int64(value(s.OSDiskSizeGB)))*gibibyte:
		return "room for the ephemeral OS disk"
	case value(s.KubeletDiskType) == aks.KubeletDiskTypeTemporary && size.number("MaxResourceVolumeMB") == 0:
		return "a temporary disk for the kubelet"
	case value(s.EnableEncryptionAtHost) && !size.has("EncryptionAtHostSupported"):
		return "encryption at host"
	case trustedLaunch && size.has("TrustedLaunchDisabled"):
		return "trusted launch"
	case value(s.EnableUltraSSD) && slices.ContainsFunc(s.zonesFor(size), noUltra):
		return "Ultra disks in each zone"
	}
	return ""
}

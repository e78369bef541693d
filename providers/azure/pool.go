package azure

import (
	"crypto/sha256"
	"encoding/base32"
	"strings"
	"time"

	aks "github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v9"

	"github.com/elbowroom/elbowroom/internal/cloud"
)

// The tags of an owned pool. Azure allows no slash in a tag's name.
const (
	tagPrefix  = "elbowroom-"
	ownerTag   = tagPrefix + "owner"
	sourceTag  = tagPrefix + "source"
	createdTag = tagPrefix + "created"
)

type properties = aks.ManagedClusterAgentPoolProfileProperties

// agentPool is the user's or Elbowroom's.
type agentPool struct {
	name string
	properties
}

func agentPoolOf(pool aks.AgentPool) agentPool {
	return agentPool{name: value(pool.Name), properties: value(pool.Properties)}
}

// cloneName has the 12 lower-case letters and digits that AKS allows. The zone is the API's.
// A change here would orphan the pools that exist.
func cloneName(source, size, zone string) string {
	sum := sha256.Sum256([]byte(strings.ToLower(source + "/" + size + "/" + zone)))
	return "er" + strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:10])
}

func (a agentPool) tag(name string) string {
	for key, tag := range a.Tags {
		if strings.EqualFold(key, name) {
			return value(tag)
		}
	}
	return ""
}

// zones are the API's, or noZone alone.
func (a agentPool) zones() []string {
	if zones := values(a.AvailabilityZones); len(zones) > 0 {
		return zones
	}
	return []string{noZone}
}

// owns asks for the name as well as the tag, so that a pool which someone made by copying a clone's tags stays theirs.
func (p *provider) owns(a agentPool) bool {
	return a.tag(ownerTag) == p.owner && a.name == cloneName(a.tag(sourceTag), value(a.VMSize), strings.Join(a.zones(), ","))
}

func (a agentPool) state() cloud.State {
	switch strings.ToLower(value(a.ProvisioningState)) {
	case "", "accepted", "creating":
		return cloud.Creating
	case "deleting":
		return cloud.Deleting
	}
	// A pool with nodes was created, and it is a later operation that has failed.
	if a.failed() && value(a.Count) == 0 {
		return cloud.Failed
	}
	return cloud.Ready
}

// group describes an owned pool.
func (a agentPool) group(c *catalogue) cloud.Group {
	group := cloud.Group{
		Pool:  cloud.Pool{Source: a.tag(sourceTag), InstanceType: value(a.VMSize), Zone: c.zoneLabel(a.zones()[0])},
		Name:  a.name,
		State: a.state(),
		// The scale set is aks-<pool>-<digits>-vmss, and the agent pool API does not tell the digits.
		AutoscalerName: "aks-" + a.name + "-",
		Size:           int(value(a.Count)),
	}
	if size, ok := c.size(group.InstanceType); ok {
		group.InstanceType = size.name
	}
	if created, err := time.Parse(time.RFC3339, a.tag(createdTag)); err == nil {
		group.Created = created
	}
	// AKS puts no time on the error, so it counts only until another operation begins.
	if detail := value(a.Status).ProvisioningError; detail != nil && a.failed() {
		group.Failure = classifyProvisioning(a.name, *detail)
	}
	return group
}

func (a agentPool) failed() bool {
	state := value(a.ProvisioningState)
	return strings.EqualFold(state, "Failed") || strings.EqualFold(state, "Canceled")
}

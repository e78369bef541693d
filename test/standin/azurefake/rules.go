package azurefake

import (
	"bytes"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

const (
	mostPools = 100
	mostNodes = 1000
	mostTags  = 50
)

var (
	linuxName = regexp.MustCompile(`^[a-z][a-z0-9]{0,11}$`)
	// immutable properties are fixed when a pool is created.
	immutable = []string{"vmSize", "availabilityZones", "osType", "osDiskType", "maxPods", "vnetSubnetID", "scaleSetPriority", "scaleSetEvictionPolicy", "spotMaxPrice"}
)

func broken(code, format string, args ...any) *errorDetail {
	return &errorDetail{Code: code, Message: fmt.Sprintf(format, args...)}
}

// brokenRule gives the reason to refuse a PUT, or nil. existing is nil for a new pool.
func (s *Server) brokenRule(name string, existing *agentPool, wanted settings, sent fields) *errorDetail {
	switch {
	case !linuxName.MatchString(name) || wanted.OSType == "Windows" && len(name) > 6:
		return broken("InvalidParameter", "The agent pool name %q must be lower-case letters and digits, begin with a letter, and have at most 12, or 6 on Windows.", name)
	case existing == nil && len(s.pools) >= mostPools:
		return broken("InvalidParameter", "A cluster has at most %d agent pools.", mostPools)
	case existing == nil && sent["nodeImageVersion"] != nil:
		return broken("InvalidParameter", "nodeImageVersion asks for a rollback, and a new pool has nothing to go back to.")
	case wanted.isSpot() && (wanted.Mode != "User" || wanted.Type != scaleSets || sent["upgradeSettings"] != nil):
		return broken("InvalidParameter", "A spot pool is a scale set in User mode, with no upgrade settings.")
	case wanted.AutoScaling && (wanted.MinCount == nil || wanted.MaxCount < 1 || wanted.MaxCount > mostNodes || wanted.Count < *wanted.MinCount || wanted.Count > wanted.MaxCount):
		return broken("InvalidParameter", "An autoscaled pool needs minCount <= count <= maxCount <= %d.", mostNodes)
	case len(wanted.Tags) > mostTags:
		return broken("InvalidTag", "A resource has at most %d tags.", mostTags)
	}
	for key := range wanted.Tags {
		if strings.ContainsAny(key, `<>%&\?/`) || strings.HasPrefix(key, "aks-managed-") {
			return broken("InvalidTagNameCharacters", "The tag name %q is not allowed.", key)
		}
	}
	for _, key := range append(slices.Collect(maps.Keys(wanted.Labels)), wanted.Taints...) {
		if strings.HasPrefix(key, aksPrefix) || strings.HasPrefix(key, "kubernetes.io/") {
			return broken("InvalidParameter", "%q has a reserved prefix.", key)
		}
	}
	if existing != nil {
		return changedImmutable(existing, sent)
	}
	return s.unfitSize(wanted)
}

func changedImmutable(existing *agentPool, sent fields) *errorDetail {
	current := existing.resource().Properties
	for _, key := range immutable {
		if sent[key] != nil && !bytes.Equal(encode(sent[key]), encode(current[key])) {
			return broken("PropertyChangeNotAllowed", "Changing property 'properties.%s' is not allowed.", key)
		}
	}
	return nil
}

func (s *Server) unfitSize(wanted settings) *errorDetail {
	sku, known := s.sku(wanted.VMSize)
	lacks := func(capability string) bool { return sku.capabilities()[capability] != "True" }
	switch {
	case !known || sku.Restricted || wanted.isSpot() && lacks("LowPriorityCapable"):
		return broken("VMSizeNotSupported", "The VM size of %s is not allowed in your subscription in location '%s'.", wanted.VMSize, Region)
	case slices.ContainsFunc(wanted.zoneLabels(), func(zone string) bool { return !sku.sells(zone) }):
		return broken("AvailabilityZoneNotSupported", "The zones %q are not supported for %s.", wanted.Zones, wanted.VMSize)
	case wanted.OSDiskType == "Ephemeral" && lacks("EphemeralOSDiskSupported"):
		return broken("VMSizeDoesNotSupportEphemeralOS", "The size %s does not support ephemeral OS disks.", wanted.VMSize)
	case wanted.HostEncryption && lacks("EncryptionAtHostSupported"):
		return broken("VMSizeDoesNotSupportEncryptionAtHost", "The size %s does not support encryption at host.", wanted.VMSize)
	}
	return nil
}

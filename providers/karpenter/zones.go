package karpenter

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// usualZones is how many zones a region is taken to have when fewer have been seen.
const usualZones = 3

// zones lists those that the pool's class is known to launch in, and says whether there may be more.
func (c *catalogue) zones() (zones []string, more bool) {
	if c.subnets != nil {
		return slices.Sorted(maps.Keys(c.subnets)), false
	}
	if listed, closed := c.listed(corev1.LabelTopologyZone); closed {
		return listed, false
	}
	zones = sets.List(c.known.zones)
	more = len(zones) < usualZones
	if c.cloud == azure {
		zones = append(zones, topology.NoZone)
	}
	return zones, more
}

// zonesFor lists the zones that a node of a type could be in, the likeliest first. Named are those that the pod asks for.
func (c *catalogue) zonesFor(s *shape, named []string) []string {
	zones, more := c.zones()
	if sold := c.soldIn(s.Name); sold != nil && more {
		return sold
	} else if sold != nil {
		return lists.Filter(zones, func(zone string) bool { return slices.Contains(sold, zone) })
	}
	if !more {
		return zones
	}
	// A zone-redundant disk on Azure names four zones, whichever exist.
	others := sets.List(sets.New(named...).Delete(zones...).Delete(""))
	return slices.Concat(zones, []string{snapshot.Unknown + "zone"}, others[:min(len(others), usualZones-c.known.zones.Len())])
}

// soldIn gives the zones in which the cloud says that it sells a type, or nil.
func (c *class) soldIn(name string) []string {
	sold, asked := c.sold(name)
	if !asked || sold == nil || len(sold.Spot) == 0 {
		return nil
	}
	return lists.Map(sold.Spot, func(offering cloud.Offering) string { return offering.Zone })
}

// knowsZone is false for a zone that is only assumed beside those that are known.
func (c *class) knowsZone(zone string) bool {
	_, asked := c.sold("")
	return c.subnets != nil || c.known.zones.Len() == 0 || c.known.zones.Has(zone) || zone == topology.NoZone || asked && !snapshot.IsUnknown(zone)
}

package azurefake

import (
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// SKU is a size of virtual machine. Unless Capabilities says otherwise it is x64, sold as spot,
// of both Hyper-V generations, and takes premium disks.
type SKU struct {
	Name            string
	CPUs, MemoryGiB int
	// Zones are where it is listed, and RestrictedZones those of them that are closed to the subscription.
	Zones, RestrictedZones []string
	// UltraZones are where it takes Ultra disks.
	UltraZones []string
	// Restricted closes the whole region.
	Restricted bool
	// Capabilities are by Azure's names, such as LowPriorityCapable: False.
	Capabilities map[string]string
}

// AddSKUs puts sizes on sale.
func (s *Server) AddSKUs(skus ...SKU) { s.locked(func() { s.skus = append(s.skus, skus...) }) }

// SetQuota sets the region's limit of spot vCPUs. The nodes of spot pools count against it.
func (s *Server) SetQuota(cpus int) { s.locked(func() { s.quota = cpus }) }

func (s *Server) sku(name string) (SKU, bool) {
	for _, sku := range s.skus {
		if strings.EqualFold(sku.Name, name) {
			return sku, true
		}
	}
	return SKU{}, false
}

func (s SKU) capabilities() map[string]string {
	capabilities := map[string]string{
		"vCPUs": strconv.Itoa(s.CPUs), "vCPUsAvailable": strconv.Itoa(s.CPUs), "MemoryGB": strconv.Itoa(s.MemoryGiB),
		"CpuArchitectureType": "x64", "LowPriorityCapable": "True", "HyperVGenerations": "V1,V2", "PremiumIO": "True",
	}
	maps.Copy(capabilities, s.Capabilities)
	return capabilities
}

func (s SKU) sells(zone string) bool {
	return !s.Restricted && (zone == NoZone || slices.Contains(s.Zones, zone) && !slices.Contains(s.RestrictedZones, zone))
}

// apiZones turns eastus-1 into 1.
func apiZones(labels []string) []string {
	var zones []string
	for _, label := range labels {
		if label != NoZone {
			zones = append(zones, strings.TrimPrefix(label, Region+"-"))
		}
	}
	return zones
}

type (
	resourceSKU struct {
		ResourceType string         `json:"resourceType"`
		Name         string         `json:"name"`
		Locations    []string       `json:"locations"`
		LocationInfo []locationInfo `json:"locationInfo"`
		Capabilities []capability   `json:"capabilities"`
		Restrictions []restriction  `json:"restrictions"`
	}
	locationInfo struct {
		Location    string        `json:"location"`
		Zones       []string      `json:"zones"`
		ZoneDetails []zoneDetails `json:"zoneDetails"`
	}
	zoneDetails struct {
		Zones        []string     `json:"Name"` // Azure capitalizes this one key.
		Capabilities []capability `json:"capabilities"`
	}
	capability struct {
		Name  string `json:"name"`
		Value string `json:"value"`
	}
	restriction struct {
		Type   string              `json:"type"`
		Values []string            `json:"values"`
		Info   map[string][]string `json:"restrictionInfo"`
		Reason string              `json:"reasonCode"`
	}
	usage struct {
		Name    map[string]string `json:"name"`
		Current int               `json:"currentValue"`
		Limit   int               `json:"limit"`
		Unit    string            `json:"unit"`
	}
)

func (s SKU) resource() resourceSKU {
	// Azure does not keep to one spelling of a region.
	here := []string{"EastUS"}
	info := locationInfo{Location: here[0], Zones: apiZones(s.Zones)}
	if len(s.UltraZones) > 0 {
		info.ZoneDetails = []zoneDetails{{apiZones(s.UltraZones), []capability{{"UltraSSDAvailable", "True"}}}}
	}
	resource := resourceSKU{ResourceType: "virtualMachines", Name: s.Name, Locations: here, LocationInfo: []locationInfo{info}}
	for name, value := range s.capabilities() {
		resource.Capabilities = append(resource.Capabilities, capability{name, value})
	}
	const reason = "NotAvailableForSubscription"
	if s.Restricted {
		resource.Restrictions = append(resource.Restrictions, restriction{"Location", here, map[string][]string{"locations": here}, reason})
	}
	if len(s.RestrictedZones) > 0 {
		resource.Restrictions = append(resource.Restrictions,
			restriction{"Zone", here, map[string][]string{"locations": here, "zones": apiZones(s.RestrictedZones)}, reason})
	}
	return resource
}

func (s *Server) listSKUs(r request) reply {
	if filter := r.URL.Query().Get("$filter"); filter != "location eq '"+Region+"'" {
		// Azure would send every region's, which takes minutes.
		return refusal(http.StatusBadRequest, "InvalidParameter", "The stand-in wants a filter on its location, not %q.", filter)
	}
	host := SKU{Name: "DSv3-Type3", CPUs: 80, MemoryGiB: 504}.resource()
	host.ResourceType = "hostGroups/hosts"
	resources := []resourceSKU{host}
	for _, sku := range s.skus {
		resources = append(resources, sku.resource())
	}
	return page(r, resources)
}

func (s *Server) listUsages(r request) reply {
	named := func(name string, current, limit int) usage {
		return usage{Name: map[string]string{"value": name}, Current: current, Limit: limit, Unit: "Count"}
	}
	// The quotas for regular machines are full, which does not bear on spot.
	return page(r, []usage{named("cores", 10, 10), named("standardDSv5Family", 10, 10), named("lowPriorityCores", s.spotCPUs(), s.quota)})
}

func (s *Server) spotCPUs() (cpus int) {
	for _, pool := range s.pools {
		if sku, _ := s.sku(pool.VMSize); pool.isSpot() {
			cpus += pool.machines * sku.CPUs
		}
	}
	return cpus
}

// overQuota is the failure of a launch of more spot nodes than the quota has room for, or nil.
func (s *Server) overQuota(settings settings, nodes int) *errorDetail {
	if sku, _ := s.sku(settings.VMSize); !settings.isSpot() || nodes <= 0 || s.spotCPUs()+nodes*sku.CPUs <= s.quota {
		return nil
	}
	return &errorDetail{Code: "OperationNotAllowed", Message: "Operation could not be completed as it results in exceeding approved LowPriorityCores quota."}
}

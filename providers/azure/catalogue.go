package azure

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/elbowroom/elbowroom/internal/cloud"
)

// noZone is the zone label of a node in a pool without availability zones.
const noZone = "0"

// The list of SKUs runs to megabytes and seldom changes.
var catalogueFreshness = freshness{life: time.Hour, grace: 5 * time.Minute}

// catalogue is what one region sells.
type catalogue struct {
	region string
	// sizes are by name in lower case, since AKS repeats a size in the case that its user typed.
	// They include restricted ones, which a source may still have.
	sizes map[string]vmSize
	types []cloud.InstanceType
}

// InstanceTypes implements cloud.Provider.
func (p *provider) InstanceTypes(ctx context.Context) ([]cloud.InstanceType, error) {
	c, err := p.readCatalogue(ctx)
	if err != nil {
		return nil, err
	}
	return slices.Clone(c.types), nil
}

func (p *provider) readCatalogue(ctx context.Context) (*catalogue, error) {
	return p.catalogue.get(p.now, catalogueFreshness, func() (*catalogue, error) {
		region, err := p.api.region(ctx)
		if err != nil {
			return nil, err
		}
		skus, err := p.api.listSKUs(ctx, region)
		if err != nil {
			return nil, err
		}
		c := &catalogue{region: region, sizes: map[string]vmSize{}}
		for _, sku := range values(skus) {
			if size, ok := vmSizeOf(sku, region); ok {
				c.sizes[strings.ToLower(size.name)] = size
			}
		}
		for _, key := range slices.Sorted(maps.Keys(c.sizes)) {
			if size := c.sizes[key]; !size.restricted {
				c.types = append(c.types, c.instanceType(size))
			}
		}
		return c, nil
	})
}

func (c *catalogue) size(name string) (vmSize, bool) {
	size, ok := c.sizes[strings.ToLower(name)]
	return size, ok
}

func (c *catalogue) instanceType(size vmSize) cloud.InstanceType {
	t := cloud.InstanceType{Name: size.name, Architecture: size.architecture(), Capacity: size.capacity()}
	for _, zone := range size.spotZones() {
		t.Spot = append(t.Spot, cloud.Offering{Zone: c.zoneLabel(zone)})
	}
	return t
}

// zoneLabel turns the API's 1 into the node label's eastus-1.
func (c *catalogue) zoneLabel(zone string) string {
	if zone == noZone {
		return noZone
	}
	return c.region + "-" + zone
}

// zoneOf undoes zoneLabel.
func (c *catalogue) zoneOf(label string) string {
	return strings.TrimPrefix(label, c.region+"-")
}

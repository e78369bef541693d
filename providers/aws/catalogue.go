package aws

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/elbowroom/elbowroom/internal/cloud"
)

const (
	// catalogueLife is short enough for spot prices, which move over hours.
	catalogueLife = time.Hour
	// catalogueRetry is how long an old catalogue serves after a failure to read a new one.
	catalogueRetry = 5 * time.Minute
)

// catalogue is what the region sells. It is not changed once it has been read.
type catalogue struct {
	// sold is sorted by name.
	sold   []cloud.InstanceType
	shapes map[string]shape
}

type catalogueCache struct {
	mu      sync.Mutex
	last    *catalogue
	expires time.Time
}

type spotPool struct {
	instanceType ec2types.InstanceType
	zone         string
}

// InstanceTypes implements cloud.Provider.
func (p *provider) InstanceTypes(ctx context.Context) ([]cloud.InstanceType, error) {
	c, err := p.catalogue(ctx)
	if err != nil {
		return nil, classify(err)
	}
	return slices.Clone(c.sold), nil
}

func (p *provider) catalogue(ctx context.Context) (*catalogue, error) {
	p.cache.mu.Lock()
	defer p.cache.mu.Unlock()
	if p.now().Before(p.cache.expires) {
		return p.cache.last, nil
	}
	fresh, err := p.readCatalogue(ctx)
	switch {
	case err == nil:
		p.cache.last, p.cache.expires = fresh, p.now().Add(catalogueLife)
	case p.cache.last == nil:
		return nil, err
	default:
		// Old prices do less harm than a controller that cannot see its groups. The observer has the failure.
		p.cache.expires = p.now().Add(catalogueRetry)
	}
	return p.cache.last, nil
}

func (p *provider) readCatalogue(ctx context.Context) (*catalogue, error) {
	shapes, err := p.readShapes(ctx)
	if err != nil {
		return nil, err
	}
	zones, err := p.readOfferings(ctx)
	if err != nil {
		return nil, err
	}
	prices, err := p.readPrices(ctx)
	if err != nil {
		return nil, err
	}
	c := &catalogue{shapes: shapes}
	for _, name := range slices.Sorted(maps.Keys(shapes)) {
		s := shapes[name]
		sold := cloud.InstanceType{Name: name, Architecture: s.architecture, Capacity: s.capacity, Pods: s.pods}
		if s.spot {
			for _, zone := range slices.Sorted(slices.Values(zones[name])) {
				sold.Spot = append(sold.Spot, cloud.Offering{Zone: zone, Price: prices[spotPool{ec2types.InstanceType(name), zone}]})
			}
		}
		c.sold = append(c.sold, sold)
	}
	return c, nil
}

func (p *provider) readShapes(ctx context.Context) (map[string]shape, error) {
	shapes := map[string]shape{}
	for pages := ec2.NewDescribeInstanceTypesPaginator(p.ec2, &ec2.DescribeInstanceTypesInput{MaxResults: sdk.Int32(100)}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, info := range page.InstanceTypes {
			if s, ok := shapeOf(info); ok {
				shapes[s.name] = s
			}
		}
	}
	return shapes, nil
}

// readOfferings gives the zones of each type.
func (p *provider) readOfferings(ctx context.Context) (map[string][]string, error) {
	zones := map[string][]string{}
	input := &ec2.DescribeInstanceTypeOfferingsInput{LocationType: ec2types.LocationTypeAvailabilityZone, MaxResults: sdk.Int32(1000)}
	for pages := ec2.NewDescribeInstanceTypeOfferingsPaginator(p.ec2, input); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, offering := range page.InstanceTypeOfferings {
			name := string(offering.InstanceType)
			zones[name] = append(zones[name], sdk.ToString(offering.Location))
		}
	}
	return zones, nil
}

func (p *provider) readPrices(ctx context.Context) (map[spotPool]float64, error) {
	prices, dates := map[spotPool]float64{}, map[spotPool]time.Time{}
	// A history that starts now holds the price that is in force in each pool.
	input := &ec2.DescribeSpotPriceHistoryInput{StartTime: sdk.Time(p.now()), ProductDescriptions: []string{"Linux/UNIX", "Linux/UNIX (Amazon VPC)"}}
	for pages := ec2.NewDescribeSpotPriceHistoryPaginator(p.ec2, input); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, row := range page.SpotPriceHistory {
			pool, date := spotPool{row.InstanceType, sdk.ToString(row.AvailabilityZone)}, sdk.ToTime(row.Timestamp)
			if price, err := strconv.ParseFloat(sdk.ToString(row.SpotPrice), 64); err == nil && !date.Before(dates[pool]) {
				prices[pool], dates[pool] = price, date
			}
		}
	}
	return prices, nil
}

func (c *catalogue) sellsAsSpot(instanceType, zone string) bool {
	return slices.ContainsFunc(c.sold, func(t cloud.InstanceType) bool {
		return t.Name == instanceType && slices.ContainsFunc(t.Spot, func(o cloud.Offering) bool { return o.Zone == zone })
	})
}

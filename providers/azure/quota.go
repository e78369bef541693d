package azure

import (
	"context"
	"strings"

	"github.com/elbowroom/elbowroom/internal/cloud"
)

// spotQuota is one figure for a region, which all families share.
const spotQuota = "lowPriorityCores"

// checkQuota refuses a pool that could not get one node. AKS may well create it, empty, and only its launches would fail.
func (p *provider) checkQuota(ctx context.Context, region string, size vmSize) error {
	usages, err := p.api.listUsages(ctx, region)
	if err != nil {
		return err
	}
	for _, usage := range values(usages) {
		if !strings.EqualFold(value(value(usage.Name).Value), spotQuota) || usage.Limit == nil {
			continue
		}
		if used, limit := int64(value(usage.CurrentValue)), *usage.Limit; used+size.quotaCPUs() > limit {
			return failure(cloud.Quota, "the spot quota %s in %s has %d of %d vCPUs in use, and a %s needs %d",
				spotQuota, region, used, limit, size.name, size.quotaCPUs())
		}
	}
	return nil
}

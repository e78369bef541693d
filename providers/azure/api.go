package azure

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	aks "github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v9"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/internal/lists"
)

// action is what a role must allow for a call.
type action string

const (
	readCluster  action = "Microsoft.ContainerService/managedClusters/read"
	readPools    action = "Microsoft.ContainerService/managedClusters/agentPools/read"
	writePool    action = "Microsoft.ContainerService/managedClusters/agentPools/write"
	deletePool   action = "Microsoft.ContainerService/managedClusters/agentPools/delete"
	readMachines action = "Microsoft.ContainerService/managedClusters/agentPools/machines/read"
	readSKUs     action = "Microsoft.Compute/skus/read"
	readUsages   action = "Microsoft.Compute/locations/usages/read"
)

// operation is the action's last two parts, such as agentPools/write.
func (a action) operation() string {
	parts := strings.Split(string(a), "/")
	return strings.Join(parts[len(parts)-2:], "/")
}

// api makes every call to Azure. Each is observed, and each failure is a *cloud.Error.
type api struct {
	resourceGroup, cluster string
	observe                func(operation string, err error)

	clusters *aks.ManagedClustersClient
	pools    *aks.AgentPoolsClient
	machines *aks.MachinesClient
	skus     *armcompute.ResourceSKUsClient
	usage    *armcompute.UsageClient
}

func newAPI(config v1alpha1.AzureConfiguration, credential azcore.TokenCredential, options arm.ClientOptions, aksVersion string, observe func(string, error)) (*api, error) {
	compute, err := armcompute.NewClientFactory(config.SubscriptionID, credential, &options)
	if err != nil {
		return nil, err
	}
	aksOptions := options
	aksOptions.APIVersion = aksVersion
	service, err := aks.NewClientFactory(config.SubscriptionID, credential, &aksOptions)
	if err != nil {
		return nil, err
	}
	if observe == nil {
		observe = func(string, error) {}
	}
	return &api{
		resourceGroup: config.ResourceGroup, cluster: config.Cluster, observe: observe,
		clusters: service.NewManagedClustersClient(), pools: service.NewAgentPoolsClient(), machines: service.NewMachinesClient(),
		skus: compute.NewResourceSKUsClient(), usage: compute.NewUsageClient(),
	}, nil
}

// done observes a call and classifies its failure.
func (a *api) done(call action, err error) error {
	if err != nil {
		err = classify(call, err)
	}
	a.observe(call.operation(), err)
	return err
}

// hasStatus reports whether an error of the SDK is an answer with this status.
func hasStatus(err error, status int) bool {
	response, ok := errors.AsType[*azcore.ResponseError](err)
	return ok && response.StatusCode == status
}

// region is the cluster's, as in a node's labels.
func (a *api) region(ctx context.Context) (string, error) {
	cluster, err := a.clusters.Get(ctx, a.resourceGroup, a.cluster, nil)
	if err := a.done(readCluster, err); err != nil {
		return "", err
	}
	region := strings.ToLower(strings.ReplaceAll(value(cluster.Location), " ", ""))
	if region == "" {
		return "", failure(cloud.Transient, "Azure gave no location for the cluster %s", a.cluster)
	}
	return region, nil
}

func (a *api) listSKUs(ctx context.Context, region string) ([]*armcompute.ResourceSKU, error) {
	var skus []*armcompute.ResourceSKU
	pager := a.skus.NewListPager(&armcompute.ResourceSKUsClientListOptions{Filter: new("location eq '" + region + "'")})
	err := eachPage(ctx, a, readSKUs, pager, func(page armcompute.ResourceSKUsClientListResponse) { skus = append(skus, page.Value...) })
	return skus, err
}

func (a *api) listUsages(ctx context.Context, region string) ([]*armcompute.Usage, error) {
	var usages []*armcompute.Usage
	err := eachPage(ctx, a, readUsages, a.usage.NewListPager(region, nil), func(page armcompute.UsageClientListResponse) { usages = append(usages, page.Value...) })
	return usages, err
}

func (a *api) listPools(ctx context.Context) ([]agentPool, error) {
	var pools []agentPool
	err := eachPage(ctx, a, readPools, a.pools.NewListPager(a.resourceGroup, a.cluster, nil), func(page aks.AgentPoolsClientListResponse) {
		for _, pool := range page.Value {
			pools = append(pools, agentPoolOf(value(pool)))
		}
	})
	return pools, err
}

func eachPage[Page any](ctx context.Context, a *api, call action, pager *runtime.Pager[Page], visit func(Page)) error {
	for pager.More() {
		page, err := pager.NextPage(ctx)
		if err := a.done(call, err); err != nil {
			return err
		}
		visit(page)
	}
	return nil
}

func (a *api) getPool(ctx context.Context, name string) (pool agentPool, found bool, err error) {
	response, err := a.pools.Get(ctx, a.resourceGroup, a.cluster, name, nil)
	if hasStatus(err, http.StatusNotFound) {
		return agentPool{}, false, a.done(readPools, nil)
	}
	return agentPoolOf(response.AgentPool), err == nil, a.done(readPools, err)
}

func (a *api) hasMachines(ctx context.Context, name string) (bool, error) {
	for pager := a.machines.NewListPager(a.resourceGroup, a.cluster, name, nil); pager.More(); {
		page, err := pager.NextPage(ctx)
		if hasStatus(err, http.StatusNotFound) {
			// A pool whose creation failed may have no scale set.
			return false, a.done(readMachines, nil)
		}
		if err := a.done(readMachines, err); err != nil || len(page.Value) > 0 {
			return true, err
		}
	}
	return false, nil
}

// startCreate drops the poller: progress is read from the pool itself, which also works after a restart.
func (a *api) startCreate(ctx context.Context, pool agentPool) (taken bool, err error) {
	// A PUT also updates. The precondition keeps it from ever doing so.
	options := &aks.AgentPoolsClientBeginCreateOrUpdateOptions{IfNoneMatch: new("*")}
	_, err = a.pools.BeginCreateOrUpdate(ctx, a.resourceGroup, a.cluster, pool.name, aks.AgentPool{Properties: &pool.properties}, options)
	return hasStatus(err, http.StatusPreconditionFailed), a.done(writePool, err)
}

// startDelete deletes the pool only if it is still as it was read.
func (a *api) startDelete(ctx context.Context, pool agentPool) error {
	_, err := a.pools.BeginDelete(ctx, a.resourceGroup, a.cluster, pool.name, &aks.AgentPoolsClientBeginDeleteOptions{IfMatch: pool.ETag})
	if hasStatus(err, http.StatusNotFound) {
		err = nil
	}
	return a.done(deletePool, err)
}

// value reads a field of the SDK's models, any of which may be absent.
func value[T any](field *T) (v T) {
	if field != nil {
		v = *field
	}
	return v
}

// values reads a list of the SDK's models.
func values[T any](fields []*T) []T {
	return lists.Map(lists.Without(fields, func(field *T) bool { return field == nil }), value[T])
}

// Package azure implements cloud.Provider for AKS: the catalogue comes from resource SKUs,
// and the owned groups are spot agent pools. See docs/azure.md.
package azure

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	azcloud "github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/cloud"
)

const (
	// stableAPIVersion replaces the SDK's default, a preview that AKS will turn off.
	stableAPIVersion = "2025-09-01"
	// mostNodes is AKS's limit for one agent pool.
	mostNodes = 1000
)

type provider struct {
	api *api
	// owner is the value of the owner tag.
	owner    string
	sources  []string
	maxNodes int32
	now      func() time.Time

	catalogue cached[*catalogue]
	pools     cached[[]agentPool]
}

// New gives the provider for the cluster that capacity.Azure names. It makes no call, so the
// controller starts while Azure is out of reach. observe, which may be nil, hears of each API call:
// one of a fixed set of names, and the *cloud.Error or nil.
func New(_ context.Context, capacity v1alpha1.CapacityConfiguration, observe func(operation string, err error)) (cloud.Provider, error) {
	config := capacity.Azure
	if config == nil || config.SubscriptionID == "" || config.ResourceGroup == "" || config.Cluster == "" {
		return nil, errors.New("capacity.azure needs subscriptionID, resourceGroup and cluster")
	}
	if len(capacity.SourceGroups) > 0 && (capacity.MaxNodesPerPool < 1 || capacity.MaxNodesPerPool > mostNodes) {
		return nil, fmt.Errorf("capacity.maxNodesPerPool must be from 1 to %d on AKS", mostNodes)
	}
	version, err := apiVersion(config.APIVersion)
	if err != nil {
		return nil, err
	}
	options, err := clientOptions(config.Endpoint)
	if err != nil {
		return nil, err
	}
	credential, err := workloadIdentity()
	if err != nil {
		return nil, err
	}
	clients, err := newAPI(*config, credential, options, version, observe)
	if err != nil {
		return nil, fmt.Errorf("setting up the Azure clients: %w", err)
	}
	return &provider{
		api:      clients,
		owner:    strings.ToLower(config.ResourceGroup + "/" + config.Cluster),
		sources:  capacity.SourceGroups,
		maxNodes: capacity.MaxNodesPerPool,
		now:      time.Now,
	}, nil
}

// apiVersion refuses previews, where a PUT may do more than it says, and older versions, which may ignore ETags.
func apiVersion(configured string) (string, error) {
	if configured == "" {
		return stableAPIVersion, nil
	}
	if _, err := time.Parse(time.DateOnly, configured); err != nil || configured < stableAPIVersion {
		return "", fmt.Errorf("capacity.azure.apiVersion must be a stable version, %s or later, not %q", stableAPIVersion, configured)
	}
	return configured, nil
}

// noRetries leaves all waiting to the caller. The SDK would sleep through a Retry-After.
var noRetries = policy.RetryOptions{MaxRetries: -1}

func clientOptions(endpoint string) (arm.ClientOptions, error) {
	options := arm.ClientOptions{
		ClientOptions: policy.ClientOptions{Retry: noRetries, Telemetry: policy.TelemetryOptions{ApplicationID: "elbowroom"}},
		// The SDK would otherwise register resource providers, which is a write to the subscription.
		DisableRPRegistration: true,
	}
	if endpoint == "" {
		return options, nil
	}
	if u, err := url.Parse(endpoint); err != nil || u.Scheme != "https" || u.Host == "" {
		return options, fmt.Errorf("capacity.azure.endpoint must be an https URL, not %q", endpoint)
	}
	endpoint = strings.TrimSuffix(endpoint, "/")
	options.Cloud.Services = map[azcloud.ServiceName]azcloud.ServiceConfiguration{
		azcloud.ResourceManager: {Endpoint: endpoint, Audience: endpoint},
	}
	return options, nil
}

// workloadIdentity is the only credential: the SDK's default chain would fall through to the node's identity.
func workloadIdentity() (azcore.TokenCredential, error) {
	for _, name := range []string{"AZURE_CLIENT_ID", "AZURE_TENANT_ID", "AZURE_FEDERATED_TOKEN_FILE"} {
		if os.Getenv(name) == "" {
			return nil, fmt.Errorf("%s is not set: workload identity needs the pod label azure.workload.identity/use "+
				"and the service account annotation azure.workload.identity/client-id", name)
		}
	}
	for _, name := range []string{"AZURE_REGIONAL_AUTHORITY_NAME", "MSAL_FORCE_REGION"} {
		if os.Getenv(name) != "" {
			return nil, fmt.Errorf("%s must not be set: it can make the SDK ask the instance metadata service", name)
		}
	}
	credential, err := azidentity.NewWorkloadIdentityCredential(&azidentity.WorkloadIdentityCredentialOptions{
		ClientOptions: policy.ClientOptions{Retry: noRetries},
		// AKS's webhook names the authority. Discovery would ask the public cloud about it, even from another cloud.
		DisableInstanceDiscovery: true,
	})
	if err != nil {
		return nil, fmt.Errorf("setting up workload identity: %w", err)
	}
	return credential, nil
}

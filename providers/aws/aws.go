// Package aws implements cloud.Provider for an EKS cluster; see docs/aws.md.
package aws

import (
	"context"
	"fmt"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/cloud"
)

// requestTimeout leaves time to try again after a connection that hangs.
const requestTimeout = 20 * time.Second

type provider struct {
	ec2         *ec2.Client
	eks         *eks.Client
	autoscaling *autoscaling.Client

	region, cluster string
	sources         []string
	selfManaged     bool
	maxNodes        int32

	now   func() time.Time
	cache catalogueCache
}

// New gives the provider of the cluster that capacity.AWS names. It calls nothing yet, so missing
// credentials show as a Permission failure of each call, and do not stop the controller.
//
// observe may be nil. It is told of each API call once, after the SDK's retries, with
// a name such as "eks:CreateNodegroup" and a *cloud.Error or nil.
func New(ctx context.Context, capacity v1alpha1.CapacityConfiguration, observe func(operation string, err error)) (cloud.Provider, error) {
	if capacity.AWS == nil || capacity.AWS.Region == "" || capacity.AWS.Cluster == "" {
		return nil, unsupported("capacity.aws needs region and cluster")
	}
	cfg, err := config.LoadDefaultConfig(ctx,
		config.WithRegion(capacity.AWS.Region),
		config.WithAppID("elbowroom"),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(requestTimeout)),
		// The node's role belongs to every pod on the node, and is not the one that was granted.
		config.WithEC2IMDSClientEnableState(imds.ClientDisabled))
	if err != nil {
		return nil, fmt.Errorf("loading the AWS configuration: %w", err)
	}
	if sdk.IsCredentialsProvider(cfg.Credentials, &ec2rolecreds.Provider{}) {
		cfg.Credentials = sdk.CredentialsProviderFunc(noCredentials)
	}
	if observe != nil {
		cfg.APIOptions = append(cfg.APIOptions, observer(observe))
	}
	return &provider{
		ec2:         ec2.NewFromConfig(cfg),
		eks:         eks.NewFromConfig(cfg),
		autoscaling: autoscaling.NewFromConfig(cfg),
		region:      capacity.AWS.Region,
		cluster:     capacity.AWS.Cluster,
		sources:     capacity.SourceGroups,
		selfManaged: capacity.AWS.SelfManagedGroups,
		maxNodes:    capacity.MaxNodesPerPool,
		now:         time.Now,
	}, nil
}

func noCredentials(context.Context) (sdk.Credentials, error) {
	return sdk.Credentials{}, &cloud.Error{
		Cause:   cloud.Permission,
		Message: "no AWS credentials: give the service account a role by Pod Identity or IRSA, and restart the pod; the node's role is never used",
	}
}

// observer sits at the first step of a call, outside the loop that retries it.
func observer(observe func(string, error)) func(*middleware.Stack) error {
	handle := func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
		out, metadata, err := next.HandleInitialize(ctx, in)
		call := &smithy.OperationError{ServiceID: middleware.GetServiceID(ctx), OperationName: middleware.GetOperationName(ctx), Err: err}
		if err == nil {
			observe(action(call), nil)
		} else {
			observe(action(call), classify(call))
		}
		return out, metadata, err
	}
	return func(stack *middleware.Stack) error {
		return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("Observe", handle), middleware.Before)
	}
}

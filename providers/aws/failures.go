package aws

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/elbowroom/elbowroom/internal/cloud"
)

const (
	// failureLife is how long a failed launch counts against a group. It is cluster-autoscaler's first back-off.
	failureLife = 5 * time.Minute
	// recentActivities is how far back the last launch is looked for.
	recentActivities = 20
)

// signs tell the cause of a failure that AWS reports only as text. The first match holds.
var signs = []struct {
	cause   cloud.Cause
	preface string
	words   []string
}{
	{cloud.Quota, `the EC2 quota "Spot Instance Requests" of this instance family is reached: `, []string{"MaxSpotInstanceCountExceeded", "Max spot instance count exceeded"}},
	{cloud.Quota, "the EC2 vCPU quota of this instance family is reached: ", []string{"VcpuLimitExceeded", "InstanceLimitExceeded", "vCPU limit"}},
	{cloud.Transient, "", []string{"RateLimitExceeded", "RequestLimitExceeded", "Throttling", "InternalFailure"}},
	{cloud.Quota, "a quota is reached: ", []string{"LimitExceeded"}},
	{cloud.Permission, "", []string{"AccessDenied", "UnauthorizedOperation", "not authorized", "OptInRequired"}},
	{cloud.NoCapacity, "", []string{
		"InsufficientInstanceCapacity", "UnfulfillableCapacity", "no Spot capacity", "do not have sufficient", "SpotMaxPriceTooLow",
		"InsufficientFreeAddresses", "InvalidFleetConfiguration", "not supported in your requested Availability Zone", "Ec2InstanceTypeDoesNotExist",
	}},
}

func explain(message string, otherwise cloud.Cause) *cloud.Error {
	message = brief(message)
	for _, sign := range signs {
		if slices.ContainsFunc(sign.words, func(word string) bool { return strings.Contains(message, word) }) {
			return &cloud.Error{Cause: sign.cause, Message: sign.preface + message}
		}
	}
	return &cloud.Error{Cause: otherwise, Message: message}
}

// launchFailure tells why a group's last launch failed, if it did and was recent. A node group's
// health is no guide here, as it can stay DEGRADED long after the shortage has passed.
func (p *provider) launchFailure(ctx context.Context, scalingGroup string) (*cloud.Error, error) {
	out, err := p.autoscaling.DescribeScalingActivities(ctx, &autoscaling.DescribeScalingActivitiesInput{
		AutoScalingGroupName: &scalingGroup, MaxRecords: sdk.Int32(recentActivities),
	})
	if err != nil {
		return nil, err
	}
	var last asgtypes.Activity
	for _, activity := range out.Activities {
		if strings.HasPrefix(sdk.ToString(activity.Description), "Launching") && sdk.ToTime(activity.StartTime).After(sdk.ToTime(last.StartTime)) {
			last = activity
		}
	}
	if last.StatusCode != asgtypes.ScalingActivityStatusCodeFailed || p.now().Sub(sdk.ToTime(last.StartTime)) > failureLife {
		return nil, nil
	}
	return explain(cmp.Or(sdk.ToString(last.StatusMessage), "a launch failed"), cloud.Transient), nil
}

// healthFailure tells why EKS could not create or delete a node group.
func healthFailure(nodegroup *ekstypes.Nodegroup) *cloud.Error {
	parts := []string{"the node group is " + string(nodegroup.Status)}
	if nodegroup.Health != nil {
		for _, issue := range nodegroup.Health.Issues {
			parts = append(parts, string(issue.Code)+": "+brief(sdk.ToString(issue.Message)))
		}
	}
	return explain(strings.Join(parts, "; "), cloud.Unsupported)
}

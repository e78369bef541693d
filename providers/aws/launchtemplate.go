package aws

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

type networkInterface = ec2types.LaunchTemplateInstanceNetworkInterfaceSpecification

// launchTemplate is one version of the user's template, which clones share and never edit.
type launchTemplate struct {
	// version is a number, so that a clone goes on launching what was checked.
	id, version string
	data        ec2types.ResponseLaunchTemplateData
	userData    userData
}

func (p *provider) readLaunchTemplate(ctx context.Context, id, name, version *string) (launchTemplate, error) {
	input := &ec2.DescribeLaunchTemplateVersionsInput{LaunchTemplateId: id, Versions: []string{cmp.Or(sdk.ToString(version), "$Default")}, ResolveAlias: sdk.Bool(true)}
	// A group's description has both, and EC2 takes only one.
	if id == nil {
		input.LaunchTemplateName = name
	}
	out, err := p.ec2.DescribeLaunchTemplateVersions(ctx, input)
	if err != nil {
		return launchTemplate{}, err
	}
	if len(out.LaunchTemplateVersions) == 0 || out.LaunchTemplateVersions[0].LaunchTemplateData == nil {
		return launchTemplate{}, unsupported("launch template %s has no version %s", sdk.ToString(cmp.Or(id, name)), input.Versions[0])
	}
	found := out.LaunchTemplateVersions[0]
	return launchTemplate{
		id:       sdk.ToString(found.LaunchTemplateId),
		version:  strconv.FormatInt(sdk.ToInt64(found.VersionNumber), 10),
		data:     *found.LaunchTemplateData,
		userData: decodeUserData(sdk.ToString(found.LaunchTemplateData.UserData)),
	}, nil
}

// obstacle says what keeps the template from serving a spot pool of Elbowroom's choice, or is empty.
func (t *launchTemplate) obstacle() string {
	placement, reservation := t.data.Placement, t.data.CapacityReservationSpecification
	switch {
	case t.data.InstanceMarketOptions != nil:
		return "sets a purchase option"
	case t.data.InstanceRequirements != nil:
		return "selects instance types by their attributes"
	case reservation != nil && (reservation.CapacityReservationTarget != nil || reservation.CapacityReservationPreference == ec2types.CapacityReservationPreferenceCapacityReservationsOnly):
		return "is tied to a capacity reservation"
	case placement != nil && (sdk.ToString(placement.GroupName)+sdk.ToString(placement.GroupId) != "" || placement.Tenancy == ec2types.TenancyHost):
		return "is tied to a placement group or a dedicated host"
	case slices.ContainsFunc(t.data.NetworkInterfaces, func(n networkInterface) bool { return n.SubnetId != nil || n.NetworkInterfaceId != nil }):
		return "is tied to a subnet or a network interface"
	default:
		return ""
	}
}

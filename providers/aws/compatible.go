package aws

import (
	"context"
	"path"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// runnableTypes gives the spot types that a source's image and settings can run on. In doubt a type is
// left out: a node that does not boot costs a repair its whole time-out, and there are hundreds of others.
func (p *provider) runnableTypes(ctx context.Context, s *source) ([]string, error) {
	boots, err := p.imageRule(ctx, s)
	if err != nil {
		return nil, err
	}
	var own []shape
	for _, name := range s.ownTypes {
		if known, ok := s.catalogue.shapes[name]; ok {
			own = append(own, known)
		}
	}
	var names []string
	for _, sold := range s.catalogue.sold {
		t := s.catalogue.shapes[sold.Name]
		if len(sold.Spot) > 0 && (slices.Contains(s.ownTypes, t.name) || boots(t) && resembles(t, own) && s.settingsAllow(t)) {
			names = append(names, sold.Name)
		}
	}
	if len(names) == 0 {
		return nil, s.refuse("its image and settings run on no type that is sold as spot")
	}
	return names, nil
}

func (p *provider) imageRule(ctx context.Context, s *source) (func(shape) bool, error) {
	id := sdk.ToString(s.launch.data.ImageId)
	if id == "" {
		return s.amiTypeRule()
	}
	out, err := p.ec2.DescribeImages(ctx, &ec2.DescribeImagesInput{ImageIds: []string{id}})
	switch {
	case err != nil:
		return nil, err
	case len(out.Images) == 0:
		return nil, s.refuse("its image " + id + " is no longer available")
	case strings.EqualFold(string(out.Images[0].Platform), "windows"):
		return nil, s.refuse("it runs Windows")
	default:
		return func(t shape) bool { return imageBoots(&out.Images[0], t) }, nil
	}
}

func (s *source) amiTypeRule() (func(shape) bool, error) {
	if s.nodegroup == nil {
		return nil, s.refuse("its launch template names no image")
	}
	amiType := string(s.nodegroup.AmiType)
	switch {
	case strings.Contains(amiType, "_x86_64"):
		return func(t shape) bool { return t.architecture == amd64 }, nil
	case strings.Contains(amiType, "_ARM_64"):
		// The first Graviton is too old for Amazon Linux 2023.
		return func(t shape) bool { return t.architecture == arm64 && !strings.HasPrefix(t.name, "a1.") }, nil
	default:
		return nil, s.refuse("its AMI type " + amiType + " is not known")
	}
}

func imageBoots(image *ec2types.Image, t shape) bool {
	mode := ec2types.BootModeType(image.BootMode)
	if mode == "" && t.architecture == amd64 {
		mode = ec2types.BootModeTypeLegacyBios
	}
	fixedMode := mode == ec2types.BootModeTypeLegacyBios || mode == ec2types.BootModeTypeUefi
	if t.architecture != architecture(string(image.Architecture)) || t.needsENA && !sdk.ToBool(image.EnaSupport) ||
		fixedMode && len(t.bootModes) > 0 && !slices.Contains(t.bootModes, mode) {
		return false
	}
	spec := image.InstanceTypeSpecification
	matches := func(item ec2types.InstanceTypeItem) bool {
		matched, _ := path.Match(sdk.ToString(item.InstanceType), t.name)
		return matched
	}
	return spec == nil || !slices.ContainsFunc(spec.UnsupportedInstanceTypes, matches) &&
		(len(spec.SupportedInstanceTypes) == 0 || slices.ContainsFunc(spec.SupportedInstanceTypes, matches))
}

// resembles covers what no API tells: which drivers an image has, and what its user data takes for granted.
func resembles(t shape, own []shape) bool {
	if len(own) == 0 {
		own = []shape{{}}
	}
	return slices.ContainsFunc(own, func(o shape) bool {
		return t.accelerator == o.accelerator && (t.localDisks || !o.localDisks) && (o.metal || !t.metal) && (o.xen || !t.xen)
	})
}

func (s *source) settingsAllow(t shape) bool {
	data := &s.launch.data
	efa := slices.ContainsFunc(data.NetworkInterfaces, func(n networkInterface) bool { return strings.HasPrefix(sdk.ToString(n.InterfaceType), "efa") })
	cards := slices.ContainsFunc(data.NetworkInterfaces, func(n networkInterface) bool { return sdk.ToInt32(n.NetworkCardIndex) > 0 })
	cpu := data.CpuOptions != nil && (data.CpuOptions.CoreCount != nil || data.CpuOptions.ThreadsPerCore != nil ||
		data.CpuOptions.AmdSevSnp == "enabled" || data.CpuOptions.NestedVirtualization == "enabled")
	switch {
	case cpu, cards,
		efa && !t.efa,
		data.CreditSpecification != nil && data.CreditSpecification.CpuCredits != nil && !t.burstable,
		sdk.ToBool(data.EbsOptimized) && !t.ebsOptimized,
		data.EnclaveOptions != nil && sdk.ToBool(data.EnclaveOptions.Enabled) && !t.enclaves,
		data.HibernationOptions != nil && sdk.ToBool(data.HibernationOptions.Configured) && !t.hibernation:
		return false
	default:
		return true
	}
}

package aws

import (
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	amd64 = "amd64"
	arm64 = "arm64"

	neuronDevice corev1.ResourceName = "aws.amazon.com/neuron"
	neuronCore   corev1.ResourceName = "aws.amazon.com/neuroncore"
)

var gpuResources = map[string]corev1.ResourceName{"NVIDIA": "nvidia.com/gpu", "AMD": "amd.com/gpu", "Habana": "habana.ai/gaudi"}

// shape is what is kept of EC2's description of an instance type.
type shape struct {
	name, architecture string
	capacity           corev1.ResourceList
	pods               int64
	// accelerator is the model, or empty.
	accelerator string
	bootModes   []ec2types.BootModeType

	spot, metal, xen, burstable, localDisks, needsENA bool
	efa, enclaves, hibernation, ebsOptimized          bool
}

// shapeOf is false for what cannot be a Linux node, such as a Mac.
func shapeOf(info ec2types.InstanceTypeInfo) (shape, bool) {
	if info.ProcessorInfo == nil || info.VCpuInfo == nil || info.MemoryInfo == nil {
		return shape{}, false
	}
	cpus := int64(sdk.ToInt32(info.VCpuInfo.DefaultVCpus))
	s := shape{
		name: string(info.InstanceType),
		capacity: corev1.ResourceList{
			corev1.ResourceCPU:    *resource.NewQuantity(cpus, resource.DecimalSI),
			corev1.ResourceMemory: *resource.NewQuantity(sdk.ToInt64(info.MemoryInfo.SizeInMiB)<<20, resource.BinarySI),
		},
		bootModes:    info.SupportedBootModes,
		spot:         slices.Contains(info.SupportedUsageClasses, ec2types.UsageClassTypeSpot),
		metal:        sdk.ToBool(info.BareMetal),
		xen:          info.Hypervisor == ec2types.InstanceTypeHypervisorXen,
		burstable:    sdk.ToBool(info.BurstablePerformanceSupported),
		localDisks:   sdk.ToBool(info.InstanceStorageSupported),
		enclaves:     info.NitroEnclavesSupport == ec2types.NitroEnclavesSupportSupported,
		hibernation:  sdk.ToBool(info.HibernationSupported),
		ebsOptimized: info.EbsInfo == nil || info.EbsInfo.EbsOptimizedSupport != ec2types.EbsOptimizedSupportUnsupported,
	}
	if network := info.NetworkInfo; network != nil {
		s.pods, s.efa, s.needsENA = maxPods(network, cpus), sdk.ToBool(network.EfaSupported), network.EnaSupport == ec2types.EnaSupportRequired
	}
	for _, name := range info.ProcessorInfo.SupportedArchitectures {
		if known := architecture(string(name)); known != "" {
			s.architecture = known
		}
	}
	s.addAccelerators(info)
	return s, s.architecture != ""
}

// architecture turns EC2's name into that of Kubernetes, or gives an empty one.
func architecture(name string) string {
	return map[string]string{"x86_64": amd64, "arm64": arm64}[name]
}

// maxPods is the VPC CNI's limit without prefix delegation, under the cap that managed node groups put on it.
func maxPods(network *ec2types.NetworkInfo, cpus int64) int64 {
	interfaces := sdk.ToInt32(network.MaximumNetworkInterfaces)
	for _, card := range network.NetworkCards {
		if sdk.ToInt32(card.NetworkCardIndex) == sdk.ToInt32(network.DefaultNetworkCardIndex) {
			interfaces = sdk.ToInt32(card.MaximumNetworkInterfaces)
		}
	}
	addresses := sdk.ToInt32(network.Ipv4AddressesPerInterface)
	if interfaces == 0 || addresses == 0 {
		return 0
	}
	pods := int64(interfaces*(addresses-1) + 2)
	if cpus > 30 {
		return min(pods, 250)
	}
	return min(pods, 110)
}

func (s *shape) addAccelerators(info ec2types.InstanceTypeInfo) {
	add := func(name corev1.ResourceName, count int32) {
		if name != "" && count > 0 {
			sum := s.capacity[name]
			s.capacity[name] = *resource.NewQuantity(sum.Value()+int64(count), resource.DecimalSI)
		}
	}
	// Some have no resource here, but must not pass for plain machines.
	switch {
	case info.GpuInfo != nil:
		for _, gpu := range info.GpuInfo.Gpus {
			s.accelerator = sdk.ToString(gpu.Manufacturer) + " " + sdk.ToString(gpu.Name)
			add(gpuResources[sdk.ToString(gpu.Manufacturer)], sdk.ToInt32(gpu.Count))
		}
	case info.NeuronInfo != nil:
		for _, device := range info.NeuronInfo.NeuronDevices {
			s.accelerator = "AWS " + sdk.ToString(device.Name)
			add(neuronDevice, sdk.ToInt32(device.Count))
			if device.CoreInfo != nil {
				add(neuronCore, sdk.ToInt32(device.Count)*sdk.ToInt32(device.CoreInfo.Count))
			}
		}
	case info.InferenceAcceleratorInfo != nil:
		s.accelerator = "inference"
	case info.FpgaInfo != nil:
		s.accelerator = "FPGA"
	case info.MediaAcceleratorInfo != nil:
		s.accelerator = "media"
	}
}

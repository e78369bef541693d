package aws

import (
	"encoding/base64"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/test/standin/awsfake"
)

func startMoto(t *testing.T) {
	program, err := exec.LookPath("moto_server")
	if err != nil {
		const message = "SKIPPED: moto_server is not on PATH, so the AWS wire format is checked only against this project's own stand-in"
		fmt.Fprintln(os.Stderr, message)
		t.Skip(message)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	address := listener.Addr().String()
	must(t, listener.Close())
	host, port, _ := net.SplitHostPort(address)
	setEnv(t, awsfake.Env("http://"+address, region)...)
	server := exec.CommandContext(t.Context(), program, "-H", host, "-p", port)
	// Python's SDK takes an empty AWS_PROFILE for the name of a profile.
	server.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasSuffix(pair, "=") })
	server.Stderr = t.Output()
	must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		if connection, err := net.Dial("tcp", address); err == nil {
			must(t, connection.Close())
			return
		}
	}
	t.Fatal("moto_server did not start")
}

// seedMoto makes the node group "workers" and the Auto Scaling group "legacy".
func seedMoto(t *testing.T, p *provider) {
	ctx, role := t.Context(), sdk.String("arn:aws:iam::123456789012:role/node")
	subnets, err := p.ec2.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{Filters: []ec2types.Filter{{Name: sdk.String("availability-zone"), Values: []string{zoneB}}}})
	must(t, err)
	subnet := subnets.Subnets[0].SubnetId
	_, err = p.eks.CreateCluster(ctx, &eks.CreateClusterInput{Name: &p.cluster, RoleArn: role, ResourcesVpcConfig: &ekstypes.VpcConfigRequest{}})
	must(t, err)
	_, err = p.eks.CreateNodegroup(ctx, &eks.CreateNodegroupInput{
		ClusterName: &p.cluster, NodegroupName: sdk.String("workers"), NodeRole: role, Subnets: []string{*subnet}, InstanceTypes: []string{"m5.large"},
		AmiType: ekstypes.AMITypesAl2023X8664Standard, Labels: map[string]string{"team": "web"},
		Taints: []ekstypes.Taint{{Key: sdk.String("dedicated"), Effect: ekstypes.TaintEffectNoSchedule}},
	})
	must(t, err)

	images, err := p.ec2.DescribeImages(ctx, &ec2.DescribeImagesInput{Owners: []string{"amazon"}})
	must(t, err)
	i := slices.IndexFunc(images.Images, func(image ec2types.Image) bool { return image.Architecture == "x86_64" && image.Platform != "windows" })
	template, err := p.ec2.CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{LaunchTemplateName: sdk.String("legacy"), LaunchTemplateData: &ec2types.RequestLaunchTemplateData{
		ImageId: images.Images[i].ImageId, InstanceType: "m4.large", UserData: sdk.String(base64.StdEncoding.EncodeToString([]byte(labelsItself))),
	}})
	must(t, err)
	_, err = p.autoscaling.CreateAutoScalingGroup(ctx, &autoscaling.CreateAutoScalingGroupInput{
		AutoScalingGroupName: sdk.String("legacy"), MinSize: sdk.Int32(0), MaxSize: sdk.Int32(3), VPCZoneIdentifier: subnet,
		LaunchTemplate: &asgtypes.LaunchTemplateSpecification{LaunchTemplateId: template.LaunchTemplate.LaunchTemplateId, Version: sdk.String("$Latest")},
		Tags:           []asgtypes.Tag{{Key: sdk.String(clusterTagPrefix + cluster), Value: sdk.String("owned")}},
	})
	must(t, err)
}

// The stand-in and the provider could share a misreading of the API. moto was written by others.
func TestAgainstMoto(t *testing.T) {
	startMoto(t)
	w := &world{t: t, capacity: v1alpha1.CapacityConfiguration{
		MaxNodesPerPool: 7, SourceGroups: []string{"workers", "legacy"}, AWS: &v1alpha1.AWSConfiguration{Region: region, Cluster: cluster, SelfManagedGroups: true},
	}}
	w.restart()
	p, ctx := w.provider, t.Context()
	seedMoto(t, p)

	types := w.sold()
	m5, gpus := types["m5.large"], types["g4dn.12xlarge"].Capacity["nvidia.com/gpu"]
	equal(t, "CPUs, memory, pods and GPUs", []int64{m5.Capacity.Cpu().Value(), m5.Capacity.Memory().Value(), m5.Pods, gpus.Value()}, []int64{2, 8 << 30, 29, 4})
	equal(t, "m5.large has a price", len(m5.Spot) > 0 && m5.Spot[0].Price > 0, true)
	template := w.template()
	equal(t, "template", []string{template.Labels["team"], template.Taints[0].ToString(), template.Zones[0]}, []string{"web", "dedicated:NoSchedule", zoneB})
	t.Logf("%d types, of which the node group can run on %d", len(types), len(template.InstanceTypes))

	// moto names a node group's Auto Scaling group, but leaves it to the test to make it.
	group := w.ensure(wanted, cloud.Creating)
	_, err := p.autoscaling.CreateAutoScalingGroup(ctx, &autoscaling.CreateAutoScalingGroupInput{
		AutoScalingGroupName: &group.AutoscalerName, MinSize: sdk.Int32(0), MaxSize: sdk.Int32(7), AvailabilityZones: []string{zoneB},
		LaunchTemplate: &asgtypes.LaunchTemplateSpecification{LaunchTemplateName: sdk.String("legacy")},
	})
	must(t, err)
	w.ensure(wanted, cloud.Ready)
	// By their descriptions moto's images boot on no type, so the clone has the source's own.
	w.ensure(cloud.Pool{Source: "legacy", InstanceType: "m4.large", Zone: zoneB}, cloud.Ready)

	groups := w.groups()
	equal(t, "groups", len(groups), 2)
	for _, group := range groups {
		equal(t, "state", group.State, cloud.Ready)
		must(t, p.Delete(ctx, group.Name))
	}
	equal(t, "groups left", len(w.groups()), 0)
}

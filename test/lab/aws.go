package lab

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net"
	"path"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpenterv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/lists"
)

// AWSRegion is the one that moto plays.
const AWSRegion = "us-east-1"

// AWSZones are those that a node class has subnets in, unless it says otherwise.
var AWSZones = []string{"us-east-1a", "us-east-1b", "us-east-1c"}

// awsName is that of the EKS cluster and of the instance profile.
const awsName = "lab"

// images replace the thousands that moto would load.
const images = `[{"ami_id": "ami-0000000000000amd6", "name": "amd64", "architecture": "x86_64", %[1]s}, {"ami_id": "ami-0000000000000a64", "name": "arm64", "architecture": "arm64", %[1]s}]`

func (c *Cluster) installAWSCRDs(ctx context.Context) error {
	crds := filepath.Join(c.opts.AWS, "crds") + "/"
	if _, err := c.Kubectl(ctx, "", "create", "-f", crds); err != nil {
		return err
	}
	_, err := c.Kubectl(ctx, "", "wait", "--for=condition=Established", "--timeout="+patience.String(), "-f", crds)
	return err
}

func (c *Cluster) startAWS(ctx context.Context) error {
	const imageFields = `"description": "", "owner_id": "123456789012", "public": true, "state": "available", "virtualization_type": "hvm", "image_type": "machine",
		"hypervisor": "xen", "root_device_name": "/dev/xvda", "root_device_type": "ebs", "platform": null, "sriov": "simple"`
	motoPort, motoErr := freePort()
	healthPort, healthErr := freePort()
	kubeconfig, err := c.KubeconfigFor(karpenter, superusers)
	if err := errors.Join(err, motoErr, healthErr, c.writeFile("images.json", fmt.Appendf(nil, images, imageFields))); err != nil {
		return err
	}
	moto, err := c.RunWithEnv("moto", filepath.Join(c.opts.AWS, "moto", "bin", "moto_server"), []string{"MOTO_AMIS_PATH=" + c.path("images.json")}, "-H", loopback, "-p", motoPort)
	if err != nil {
		return err
	}
	c.setVital(moto, true)
	if c.EC2, err = newEC2(c.running, net.JoinHostPort(loopback, motoPort)); err != nil {
		return err
	}
	if err := errors.Join(c.await(ctx, "moto to answer", c.EC2.readNetwork), c.EC2.createCluster(ctx)); err != nil {
		return err
	}
	controller, err := c.RunWithEnv(karpenterAWS, filepath.Join(c.opts.AWS, "karpenter"), append(c.EC2.Env(),
		"KUBECONFIG="+kubeconfig, "CLUSTER_NAME="+awsName, "CLUSTER_ENDPOINT="+c.server, "CLUSTER_CA_BUNDLE="+base64.StdEncoding.EncodeToString(c.Config.CAData),
		"ISOLATED_VPC=true", "DISABLE_DRY_RUN=true", "FEATURE_GATES=ReservedCapacity=false,SpotToSpotConsolidation=true",
	), "--health-probe-port="+healthPort, "--metrics-port=0", "--disable-leader-election=true", "--disable-cluster-state-observability=true",
		"--batch-idle-duration=300ms", "--batch-max-duration=2s")
	if err != nil {
		return err
	}
	if c.setVital(controller, true); !c.opts.NoBoot {
		go c.bootMachines()
	}
	return c.await(ctx, "AWS's Karpenter to be ready", func(ctx context.Context) error {
		return c.get(ctx, "http://"+net.JoinHostPort(loopback, healthPort)+"/readyz")
	})
}

// EC2NodeClass describes one.
type EC2NodeClass struct {
	Name string
	// Zones default to AWSZones, and Family to AL2023.
	Zones  []string
	Family string
	// Spec holds more of its fields, as YAML in flow style with no braces around them.
	Spec string
}

// AddEC2NodeClass creates a class, and gives the reference to it.
func (c *Cluster) AddEC2NodeClass(ctx context.Context, class EC2NodeClass) (*karpenterv1.NodeClassReference, error) {
	if class.Zones == nil {
		class.Zones = AWSZones
	}
	subnets := lists.Map(class.Zones, func(zone string) string { return "{id: " + c.EC2.subnets[zone] + "}" })
	ref := &karpenterv1.NodeClassReference{Group: "karpenter.k8s.aws", Kind: "EC2NodeClass", Name: class.Name}
	return ref, c.Apply(ctx, fmt.Sprintf(`apiVersion: %s/v1
kind: %s
metadata: {name: %s}
spec: {amiFamily: %s, instanceProfile: %s, amiSelectorTerms: [{id: ami-0000000000000amd6}, {id: ami-0000000000000a64}],
  securityGroupSelectorTerms: [{id: %s}], subnetSelectorTerms: [%s], %s}`,
		ref.Group, ref.Kind, ref.Name, cmp.Or(class.Family, "AL2023"), awsName, c.EC2.securityGroup, strings.Join(subnets, ", "), class.Spec))
}

// bootMachines does what a kubelet would, since nothing runs on moto: it registers a Node for each instance, once.
func (c *Cluster) bootMachines() {
	booted := map[string]bool{}
	for ticker := time.NewTicker(300 * time.Millisecond); c.running.Err() == nil; <-ticker.C {
		var claims karpenterv1.NodeClaimList
		if c.Client.List(c.running, &claims) != nil {
			continue
		}
		for _, claim := range claims.Items {
			id := claim.Status.ProviderID
			if id == "" || booted[id] || claim.DeletionTimestamp != nil || len(claim.Status.Allocatable) == 0 {
				continue
			}
			node := &corev1.Node{
				ObjectMeta: metav1.ObjectMeta{Name: path.Base(id), Labels: maps.Clone(claim.Labels)},
				Spec:       corev1.NodeSpec{ProviderID: id, Taints: append(claim.Spec.Taints, karpenterv1.UnregisteredNoExecuteTaint)},
				Status:     corev1.NodeStatus{Capacity: claim.Status.Capacity, Allocatable: claim.Status.Allocatable},
			}
			node.Labels[corev1.LabelHostname] = node.Name
			booted[id] = c.Client.Create(c.running, node) == nil
		}
	}
}

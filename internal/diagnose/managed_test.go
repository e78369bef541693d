package diagnose_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/providers/karpenter/nodeclass"
	"github.com/elbowroom/elbowroom/test/fixture"
)

var (
	ec2Class  = karpv1.NodeClassReference{Group: "karpenter.k8s.aws", Kind: "EC2NodeClass", Name: "default"}
	autoClass = karpv1.NodeClassReference{Group: "eks.amazonaws.com", Kind: "NodeClass", Name: "default"}
	aksClass  = karpv1.NodeClassReference{Group: "karpenter.azure.com", Kind: "AKSNodeClass", Name: "default"}
)

// managed gives a cluster with one pool of a provider's, and a pod that has just come.
func managed(ref karpv1.NodeClassReference, pod fixture.Option, requirements []requirement, more ...func(*cluster)) func(*cluster) {
	return func(c *cluster) {
		meta := fixture.Meta(ref.Kind, "", ref.Name)
		subnets := nodeclass.AWSStatus{Subnets: []nodeclass.Subnet{{Zone: "zone-a", ZoneID: "id-1"}, {Zone: "zone-b", ZoneID: "id-2"}}}
		c.classes = nodeclass.All{
			EC2: []*nodeclass.EC2NodeClass{{ObjectMeta: meta, Status: subnets}}, AutoMode: []*nodeclass.NodeClass{{ObjectMeta: meta, Status: subnets}},
			AKS: []*nodeclass.AKSNodeClass{{ObjectMeta: meta}},
		}
		c.pool("default", requirements...).Spec.Template.Spec.NodeClassRef = &ref
		c.Job("web", pod).On(pending)
		c.waited(time.Second)
		for _, change := range more {
			change(c)
		}
	}
}

func only(requirements ...requirement) []requirement { return requirements }

func TestEKS(t *testing.T) {
	open, large := only(aws("category", "c", "m", "r")), only(types("m6i.large"))
	scratch, gpu := fixture.Request(corev1.ResourceEphemeralStorage, "200Gi"), fixture.Request("nvidia.com/gpu", "1")
	tooSmall := func(c *cluster) { c.karpenterDeclines("no instance type has enough resources, requirements=") }
	soldOut := func(source string) func(*cluster) {
		return func(c *cluster) {
			c.waited(time.Minute)
			c.event(source, "InsufficientCapacityError", "UnfulfillableCapacity", corev1.ObjectReference{Kind: "NodeClaim", Name: "default-abcde"})
		}
	}
	gpuNode := func(age time.Duration) func(*cluster) {
		return func(c *cluster) {
			c.Node(node{Name: "gpu", Type: "g5.xlarge", Created: fixture.Now.Add(-age), Labels: map[string]string{karpv1.NodePoolLabelKey: "default"}})
			claim, one := c.claim(), snapshot.Resources{CPU: 4000}.With("nvidia.com/gpu", 1).List()
			claim.Spec.Resources.Requests, claim.Status = one, karpv1.NodeClaimStatus{NodeName: "gpu", ProviderID: "i-1", Allocatable: one}
		}
	}
	run(t, []scenario{
		{"what Karpenter counts fits", managed(ec2Class, memory("6903Mi"), large), waiting, "m6i.large"},
		{"and no more", managed(ec2Class, memory("6904Mi"), large), tooLarge, "6903Mi allocatable"},
		{"an open pool reaches 384 vCPUs", managed(ec2Class, fixture.CPU("380"), open), waiting, "96xlarge"},
		{"and has an end", managed(ec2Class, memory("900Gi"), only(aws("category", "c"))), tooLarge, "96xlarge"},
		{"a type that does not exist", managed(ec2Class, fixture.CPU("1"), only(types("m6i.3xlarge"))), unschedulable, ""},
		{"a family newer than the catalogue", managed(ec2Class, fixture.CPU("1"), only(aws("family", "m99z"))), waiting, "a new node of"},
		{"a type that the region does not sell", managed(ec2Class, fixture.CPU("3"), only(types("m6i.large", "m6i.xlarge")), func(c *cluster) {
			c.cloud = &cloud.View{InstanceTypes: []cloud.InstanceType{{Name: "m6i.large"}}}
		}), tooLarge, "the cloud's list of types"},
		{"a branch interface", managed(ec2Class, fixture.Request("vpc.amazonaws.com/pod-eni", "1"), large), waiting, ""},
		{"which a burstable type lacks", managed(ec2Class, fixture.Request("vpc.amazonaws.com/pod-eni", "1"), only(aws("family", "t3"))), tooLarge, "pod-eni"},
		{"a rare kind in a long list", managed(ec2Class, fixture.NodeSelector("karpenter.k8s.aws/instance-gpu-name", "h100"), nil), waiting, "p5."},
		{"the default disk", managed(ec2Class, scratch, large), tooLarge, "17Gi allocatable"},
		{"the class's disk", managed(ec2Class, scratch, large, func(c *cluster) {
			c.classes.EC2[0].Spec.BlockDeviceMappings = []nodeclass.BlockDevice{{DeviceName: "/dev/xvda", EBS: nodeclass.EBS{VolumeSize: new(resource.MustParse("500Gi"))}}}
		}), waiting, ""},
		{"a class that was not read", managed(ec2Class, scratch, large, func(c *cluster) { c.classes.EC2 = nil }), waiting, ""},
		{"a zone with a subnet, by its ID", managed(ec2Class, fixture.NodeSelector("topology.k8s.aws/zone-id", "id-2"), open), waiting, ""},
		{"a zone without one", managed(ec2Class, fixture.NodeSelector(zone, "zone-c"), open), unschedulable, "not selected"},
		{"a node group's label", managed(ec2Class, fixture.NodeSelector("eks.amazonaws.com/nodegroup", "core"), open), unschedulable, "not selected"},
		{"a shortage reads as too large", managed(ec2Class, fixture.CPU("1"), large, tooSmall, soldOut("karpenter")), unavailable, "UnfulfillableCapacity"},
		{"a refusal outranks the catalogue", managed(ec2Class, fixture.CPU("3"), only(types("m6i.large", "m6i.xlarge")), tooSmall), tooLarge, "not fully known"},
		{"a GPU that has yet to show", managed(ec2Class, gpu, only(types("g5.xlarge")), gpuNode(time.Minute)), waiting, "gpu is starting"},
		{"or never does", managed(ec2Class, gpu, only(types("g5.xlarge")), gpuNode(time.Hour)), unavailable, "device plugin"},
		{"a preference for other nodes", managed(ec2Class, func(template *corev1.PodTemplateSpec) {
			template.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{
				Weight: 1, Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: karpv1.NodePoolLabelKey, Operator: corev1.NodeSelectorOpDoesNotExist}}},
			}}}}
		}, open), unschedulable, "passes over"},
		{"Auto Mode has its own source", managed(autoClass, fixture.CPU("1"), large, soldOut("eks-auto-mode/compute")), unavailable, "UnfulfillableCapacity"},
		{"and disk", managed(autoClass, scratch, large), tooLarge, "71Gi allocatable"},
		{"and labels", managed(autoClass, fixture.NodeSelector("eks.amazonaws.com/instance-cpu", "8"), nil), waiting, "2xlarge"},
	})
}

func TestAKS(t *testing.T) {
	sku := func(trait string, values ...string) []requirement {
		return only(in("karpenter.azure.com/sku-"+trait, values...))
	}
	asked := func(c *cluster) {
		c.cloud = &cloud.View{InstanceTypes: []cloud.InstanceType{
			{Name: "Standard_DC8s_v3", Architecture: "amd64", Capacity: snapshot.Resources{CPU: 8000, Memory: 64 << 30}.List()},
			{Name: "Standard_E96s_v5", Architecture: "amd64", Capacity: snapshot.Resources{CPU: 96000, Memory: 672 << 30}.List()},
		}}
	}
	zonal := func(c *cluster) {
		for _, name := range []string{"1", "2", "3"} {
			c.Node(node{Name: name, Zone: "westeurope-" + name, CPU: "0"})
		}
	}
	gpu := fixture.Request("nvidia.com/gpu", "1")
	run(t, []scenario{
		{"an estimate alone is no warning", managed(aksClass, memory("12Gi"), sku("name", "Standard_D4s_v5")), "PodTooLarge/info", "an estimate"},
		{"with Karpenter's word it is", managed(aksClass, memory("12Gi"), sku("name", "Standard_D4s_v5"), func(c *cluster) {
			c.karpenterDeclines("no instance type has enough resources, requirements=")
		}), tooLarge, "11743Mi"},
		{"a name that misleads", managed(aksClass, memory("48Gi"), sku("name", "Standard_DC8s_v3")), waiting, ""},
		{"the cloud's answer", managed(aksClass, memory("48Gi"), sku("family", "D"), asked), waiting, "Standard_DC8s_v3"},
		{"is the whole list", managed(aksClass, memory("64Gi"), sku("family", "D"), asked), tooLarge, "the cloud's list of types and AKSNodeClass/default"},
		{"a GPU size", managed(aksClass, gpu, sku("name", "Standard_NC24ads_A100_v4")), waiting, ""},
		{"has its vCPUs in its name", managed(aksClass, fixture.CPU("30"), sku("name", "Standard_NC24ads_A100_v4")), tooLarge, ""},
		{"no GPU in another family", managed(aksClass, gpu, sku("family", "D")), tooLarge, "nvidia.com/gpu"},
		{"a disk without a zone", managed(aksClass, fixture.NodeSelector("topology.disk.csi.azure.com/zone", ""), nil, zonal), waiting, ""},
		{"no fourth zone", managed(aksClass, fixture.NodeSelector("topology.disk.csi.azure.com/zone", "westeurope-4"), nil, zonal), unschedulable, ""},
		{"spot by AKS's label", managed(aksClass, fixture.NodeSelector("kubernetes.azure.com/scalesetpriority", "spot"), only(in(karpv1.CapacityTypeLabelKey, "on-demand"))), unschedulable, ""},
		{"an agent pool's label", managed(aksClass, fixture.NodeSelector("kubernetes.azure.com/agentpool", "system"), nil), unschedulable, ""},
		{"a node in no zone is no fourth zone", func(c *cluster) {
			c.zones("a", "b", "c")
			c.Node(node{Name: "regional", Zone: topology.NoZone})
			c.Deployment("web").On("a", "a", "b", "c").Annotate(v1alpha1.AnnotationSpread, "zone")
		}, "", ""},
	})
}

// A patch that lowers a request cuts it to this size.
func TestOnlyACertainSizeIsCalledTheLargest(t *testing.T) {
	declined := func(c *cluster) { c.karpenterDeclines("no instance type has enough resources, requirements=") }
	for name, test := range map[string]struct {
		build func(*cluster)
		want  bool
	}{
		"a listed type":                       {managed(ec2Class, memory("900Gi"), only(types("m6i.large"))), true},
		"an estimate":                         {managed(aksClass, memory("900Gi"), only(in("karpenter.azure.com/sku-name", "Standard_D4s_v5")), declined), false},
		"a larger type that is not to be had": {managed(ec2Class, fixture.CPU("3"), only(types("m6i.large", "m6i.xlarge")), declined), false},
	} {
		problems := problemsOf(test.build)
		if len(problems) != 1 || problems[0].Reason != v1alpha1.ReasonPodTooLarge || problems[0].Largest.IsZero() == test.want {
			t.Errorf("%s: got %+v", name, problems)
		}
	}
}

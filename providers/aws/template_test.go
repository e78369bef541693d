package aws

import (
	"bytes"
	"compress/gzip"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/test/standin/awsfake"
)

func TestATemplateTellsWhatACloneTakesOver(t *testing.T) {
	source := managed()
	source.Labels = map[string]string{"team": "workers", "node-lifecycle": "on-demand", "alpha.eksctl.io/nodegroup-name": "workers", "topology.ebs.csi.aws.com/zone": zoneA}
	source.Taints = []corev1.Taint{{Key: "dedicated", Effect: corev1.TaintEffectNoSchedule}}
	source.ScalingTags = map[string]string{labelTagPrefix + "booted": "yes", taintTagPrefix + "dedicated": ":NoSchedule", taintTagPrefix + "bad": "x"}
	source.LaunchTemplate = &awsfake.LaunchTemplate{UserData: "kubelet:\n  config:\n    maxPods: 58\n"}
	equal(t, "template", newWorld(t, source).template(), cloud.Template{
		Labels: map[string]string{
			"team": "workers", "booted": "yes", "node-lifecycle": "spot", "eks.amazonaws.com/capacityType": "SPOT",
			"kubernetes.io/os": "linux", "topology.kubernetes.io/region": region,
		},
		Taints: source.Taints, Zones: []string{zoneA, zoneB}, InstanceTypes: []string{"c5.large", "m5.large", "m5d.large", "r5.large"}, Pods: 58,
	})
}

func TestTypesThatASourceCanRunOn(t *testing.T) {
	image := func(i awsfake.Image) *awsfake.LaunchTemplate { return &awsfake.LaunchTemplate{Image: &i} }
	for name, c := range map[string]struct {
		own, amiType string
		launch       *awsfake.LaunchTemplate
		want         string
	}{
		"arm":         {own: "m6g.large", amiType: "BOTTLEROCKET_ARM_64", want: "m6g.large"},
		"GPU":         {own: "g4dn.xlarge", amiType: "AL2023_x86_64_NVIDIA", want: "g4dn.12xlarge g4dn.xlarge"},
		"local disks": {own: "m5d.large", want: "m5d.large"},
		"Xen":         {own: "m4.large", want: "c5.large m4.large m5.large m5d.large r5.large"},
		"CPU options": {own: "m5.large", launch: &awsfake.LaunchTemplate{CPUCores: 1}, want: "m5.large"},
		"arm image":   {own: "m6g.large", launch: image(awsfake.Image{Architecture: "arm64", UnsupportedTypes: []string{"a1.*"}}), want: "m6g.large"},
		"UEFI image":  {own: "m5.large", launch: image(awsfake.Image{BootMode: "uefi"}), want: "m5.large m5d.large r5.large"},
	} {
		t.Run(name, func(t *testing.T) {
			source := managed()
			source.InstanceTypes, source.AMIType, source.LaunchTemplate = []string{c.own}, c.amiType, c.launch
			equal(t, "types", strings.Join(newWorld(t, source).template().InstanceTypes, " "), c.want)
		})
	}
}

func TestSourcesThatAreRefused(t *testing.T) {
	with := func(source awsfake.Source, change func(*awsfake.Source)) awsfake.Source {
		change(&source)
		return source
	}
	launching := func(l awsfake.LaunchTemplate) awsfake.Source {
		return with(managed(), func(s *awsfake.Source) { s.LaunchTemplate = &l })
	}
	var zipped bytes.Buffer
	zip := gzip.NewWriter(&zipped)
	_, _ = zip.Write([]byte("TOKEN=secret\n--node-labels=node-lifecycle=on-demand"))
	must(t, zip.Close())
	many := map[string]string{}
	for i := range 45 {
		many["label"+strconv.Itoa(i)] = "x"
	}
	for words, source := range map[string]awsfake.Source{
		"sets the instance type":   launching(awsfake.LaunchTemplate{InstanceType: "m5.large"}),
		"purchase option":          launching(awsfake.LaunchTemplate{Spot: true}),
		"tied to a subnet":         launching(awsfake.LaunchTemplate{Subnet: "subnet-1"}),
		"placement group":          launching(awsfake.LaunchTemplate{PlacementGroup: "close"}),
		"capacityType=ON_DEMAND":   launching(awsfake.LaunchTemplate{UserData: "--node-labels=a=b,eks.amazonaws.com/capacityType=ON_DEMAND"}),
		"zone=us-east-1a":          launching(awsfake.LaunchTemplate{UserData: `"topology.kubernetes.io/zone" = "us-east-1a"`}),
		"node-lifecycle=on-demand": launching(awsfake.LaunchTemplate{UserData: zipped.String()}),
		"Windows":                  with(managed(), func(s *awsfake.Source) { s.AMIType = "WINDOWS_CORE_2022_x86_64" }),
		"is not known":             with(managed(), func(s *awsfake.Source) { s.AMIType = "AL2040_RISCV" }),
		"no type": with(managed(), func(s *awsfake.Source) {
			s.InstanceTypes, s.LaunchTemplate = []string{"u1.large"}, &awsfake.LaunchTemplate{CPUCores: 1}
		}),
		"AWS allows 50":        with(managed(), func(s *awsfake.Source) { s.Labels = many }),
		"itself a clone":       with(managed(), func(s *awsfake.Source) { s.Tags = map[string]string{ownerTag: cluster} }),
		"no subnets":           with(selfManaged(), func(s *awsfake.Source) { s.Zones = nil }),
		"launch configuration": with(selfManaged(), func(s *awsfake.Source) { s.LaunchTemplate = nil }),
		"weights":              with(selfManaged(), func(s *awsfake.Source) { s.Weighted = true }),
		"name that instead":    with(selfManaged(), func(s *awsfake.Source) { s.ScalingTags = map[string]string{managedTag: "other"} }),
		"count as on-demand": with(selfManaged(), func(s *awsfake.Source) {
			s.LaunchTemplate.UserData, s.Labels = "", map[string]string{"node-lifecycle": "on-demand"}
		}),
	} {
		t.Run(words, func(t *testing.T) {
			w := newWorld(t, source)
			_, err := w.provider.Template(t.Context(), "workers")
			if failure := fails(t, err, cloud.Unsupported, words); strings.Contains(failure.Message, "secret") {
				t.Errorf("user data leaks into %q", failure.Message)
			}
			fails(t, w.tryEnsure(), cloud.Unsupported, words)
			equal(t, "creations", len(w.requests(w.createAction())), 0)
		})
	}
}

func TestOnlyWhatIsConfiguredIsCloned(t *testing.T) {
	w := newWorld(t, selfManaged())
	w.capacity.AWS.SelfManagedGroups = false
	w.restart()
	fails(t, w.tryEnsure(), cloud.Unsupported, "selfManagedGroups")

	w.capacity.AWS.SelfManagedGroups, w.capacity.SourceGroups = true, []string{"others"}
	w.restart()
	fails(t, w.tryEnsure(), cloud.Unsupported, "sourceGroups")

	w.capacity.AWS.Cluster = "mistyped"
	w.restart()
	fails(t, w.tryEnsure(), cloud.Unsupported, "No cluster found")
	equal(t, "groups made", len(w.made()), 0)
}

func TestMaxPodsIsReadFromUserData(t *testing.T) {
	for script, want := range map[userData]int64{
		"--use-max-pods false --kubelet-extra-args '--max-pods=110'": 110, "max-pods = 40": 40, `{"maxPods": 17}`: 17, "--max-pods=$N": 0, "": 0,
	} {
		equal(t, string(script), script.maxPods(), want)
	}
}

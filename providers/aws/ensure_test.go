package aws

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/test/standin/awsfake"
)

func TestACloneIsOneEmptySpotPoolThatCanGrowFromZero(t *testing.T) {
	for name, source := range map[string]awsfake.Source{"managed": managed(), "self-managed": selfManaged()} {
		t.Run(name, func(t *testing.T) {
			source.InstanceTypes = []string{"g4dn.xlarge"}
			source.Labels, source.Taints = map[string]string{"team": "web"}, []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}
			source.Tags = map[string]string{"cost": "web", "aws:cloudformation:stack-name": "x", "alpha.eksctl.io/nodegroup-name": "workers"}
			source.ScalingTags = map[string]string{
				"discover": "me", "Name": "workers", "aws:cloudformation:stack-name": "x",
				resourceTagPrefix + "nvidia.com/gpu": "1", resourceTagPrefix + "memory": "16Gi", labelTagPrefix + corev1.LabelTopologyZone: zoneA,
			}
			spotLabel, spot := capacityTypeLabel, "SPOT"
			if source.SelfManaged {
				spotLabel, spot, source.LaunchTemplate.DiskGiB = "node.kubernetes.io/lifecycle", "spot", 20
			}
			w := newWorld(t, source)
			pool := cloud.Pool{Source: "workers", InstanceType: "g4dn.12xlarge", Zone: zoneB}
			group := w.ensure(pool, cloud.Ready)
			equal(t, "group", w.group(), group)

			made := w.made()[0]
			equal(t, "pool", []string{made.InstanceType, made.Zone, made.AutoscalerName}, []string{pool.InstanceType, zoneB, group.AutoscalerName})
			equal(t, "min, size and max", []int{made.Min, made.Size, made.Max}, []int{0, 0, 7})
			equal(t, "spot", made.Spot, true)
			equal(t, "taints", made.Taints, source.Taints)
			for key, value := range w.template().Labels {
				equal(t, "label "+key, made.Labels[key], value)
			}
			delete(made.ScalingTags, "eks:cluster-name")
			delete(made.ScalingTags, managedTag)
			equal(t, "tags", made.ScalingTags, map[string]string{
				ownerTag: cluster, sourceTag: "workers", typeTag: pool.InstanceType, zoneTag: zoneB, "discover": "me", "Name": group.Name,
				"k8s.io/cluster-autoscaler/enabled": "true", "k8s.io/cluster-autoscaler/shop": "owned", "kubernetes.io/cluster/shop": "owned",
				"k8s.io/cluster-autoscaler/node-template/label/team":                  "web",
				"k8s.io/cluster-autoscaler/node-template/label/" + spotLabel:          spot,
				"k8s.io/cluster-autoscaler/node-template/taint/gpu":                   ":NoSchedule",
				"k8s.io/cluster-autoscaler/node-template/resources/nvidia.com/gpu":    "4",
				"k8s.io/cluster-autoscaler/node-template/resources/ephemeral-storage": "20G",
			})
			if !source.SelfManaged {
				equal(t, "node group tags", made.Tags, map[string]string{ownerTag: cluster, sourceTag: "workers", typeTag: pool.InstanceType, zoneTag: zoneB, "cost": "web"})
			}
			if request := w.requests(w.createAction())[0]; strings.Contains(request, "subnet-"+zoneA) {
				t.Errorf("the clone has a second zone: %s", request)
			}
		})
	}
}

func TestWhatACreationSends(t *testing.T) {
	for name, c := range map[string]struct {
		change       func(*awsfake.Source)
		sent, unsent []string
	}{
		"no launch template": {func(*awsfake.Source) {}, []string{`"diskSize":20`, "AL2023_x86_64_STANDARD", "1.34.1-20260101"}, []string{"launchTemplate"}},
		"an older source":    {func(s *awsfake.Source) { s.Version = "1.33" }, []string{"amiType"}, []string{"releaseVersion"}},
		"a launch template":  {func(s *awsfake.Source) { s.LaunchTemplate = &awsfake.LaunchTemplate{} }, []string{`"version":"3"`, "amiType"}, []string{"diskSize"}},
		"a custom image":     {func(s *awsfake.Source) { s.LaunchTemplate = selfManaged().LaunchTemplate }, []string{"launchTemplate"}, []string{"amiType", "releaseVersion"}},
		"self-managed": {func(s *awsfake.Source) {
			*s = selfManaged()
			s.Hooks, s.TargetGroups = []string{"drain"}, []string{"ingress"}
		}, []string{"Specification.Version=3", "LifecycleHookName=drain", "TargetGroupARNs.member.1=ingress", "price-capacity-optimized"}, []string{"Latest", "LoadBalancerNames", "SpotMaxPrice"}},
	} {
		t.Run(name, func(t *testing.T) {
			source := managed()
			c.change(&source)
			w := newWorld(t, source)
			w.ensure(wanted, cloud.Ready)
			request := w.requests(w.createAction())[0]
			for _, part := range c.sent {
				equal(t, part+" in "+request, strings.Contains(request, part), true)
			}
			for _, part := range c.unsent {
				equal(t, part+" in "+request, strings.Contains(request, part), false)
			}
		})
	}
}

func TestASlowCreationIsTakenUpAfterACrash(t *testing.T) {
	w := newWorld(t, managed())
	w.SetCreationTime(time.Hour)
	for range 3 {
		w.ensure(wanted, cloud.Creating)
		w.restart()
	}
	w.SetCreationTime(0)
	equal(t, "state before it is tagged", w.group().State, cloud.Creating)
	w.ensure(wanted, cloud.Ready)
	w.ensure(wanted, cloud.Ready)
	equal(t, "state", w.group().State, cloud.Ready)
	equal(t, "writes", len(w.requests("eks:Create", "autoscaling:Create")), 2)
}

func TestALostAnswerMakesNoSecondGroup(t *testing.T) {
	bothKinds(t, func(t *testing.T, w *world) {
		w.LoseAnswer(w.createAction())
		fails(t, w.tryEnsure(), cloud.Transient, "ServiceUnavailable")
		w.restart()
		w.ensure(wanted, cloud.Ready)
		equal(t, "creations", len(w.requests(w.createAction())), 1)
	})
}

func TestLosingARaceMakesNoSecondGroup(t *testing.T) {
	bothKinds(t, func(t *testing.T, w *world) {
		rival, err := New(t.Context(), w.capacity, nil)
		must(t, err)
		w.Before(w.createAction(), func() { _, _ = rival.Ensure(t.Context(), wanted) })
		w.ensure(wanted, cloud.Ready)
		equal(t, "creations and groups", []int{len(w.requests(w.createAction())), len(w.made())}, []int{2, 1})
	})
}

func TestAFailedCreationCanBeDeleted(t *testing.T) {
	w := newWorld(t, managed())
	w.FailNextCreation("Ec2SubnetInvalidConfiguration", "no public addresses")
	group := w.ensure(wanted, cloud.Failed)
	fails(t, w.group().Failure, cloud.Unsupported, "no public addresses")
	must(t, w.provider.Delete(t.Context(), group.Name))
	w.ensure(wanted, cloud.Ready)
}

func TestAGroupThatIsNeverTaggedFails(t *testing.T) {
	w := newWorld(t, managed())
	w.Deny("autoscaling:CreateOrUpdateTags")
	fails(t, w.tryEnsure(), cloud.Permission, "lacks autoscaling:CreateOrUpdateTags")
	w.skew = finishTime
	equal(t, "state", w.group().State, cloud.Failed)
}

func TestPoolsThatAreRefused(t *testing.T) {
	w := newWorld(t, managed())
	for _, c := range []struct {
		instanceType, zone string
		cause              cloud.Cause
		words              string
	}{
		{"c5.large", zoneC, cloud.Unsupported, "no subnet"},
		{"m6g.large", zoneA, cloud.Unsupported, "cannot run on"},
		{"r5.large", zoneB, cloud.NoCapacity, "not sold"},
	} {
		_, err := w.provider.Ensure(t.Context(), cloud.Pool{Source: "workers", InstanceType: c.instanceType, Zone: c.zone})
		fails(t, err, c.cause, c.words)
	}
	equal(t, "creations", len(w.requests(w.createAction())), 0)
}

func TestNames(t *testing.T) {
	// Another name would disown the groups that exist.
	equal(t, "name", (&provider{region: region, cluster: cluster}).name(wanted), "elbowroom-workers-c5-large-b-19a24a68")
	if (&provider{cluster: "a"}).name(wanted) == (&provider{cluster: "b"}).name(wanted) {
		t.Error("two clusters share a name")
	}

	source := managed()
	source.Name = strings.Repeat("long", 15)
	w := newWorld(t, source)
	w.SetPageSize(1)
	for _, zone := range source.Zones {
		w.ensure(cloud.Pool{Source: source.Name, InstanceType: "c5.large", Zone: zone}, cloud.Ready)
	}
	equal(t, "groups of a source with a long name", len(w.groups()), 2)
}

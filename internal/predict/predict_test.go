package predict

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/test/fixture"
)

var (
	apart  = fixture.RequireApart(topology.Node)
	spread = fixture.HardSpread(topology.Node)
	cpu    = fixture.CPU
)

func TestRollouts(t *testing.T) {
	withVolume := func(c, m *fixture.Cluster, nodes ...string) *fixture.Deployment {
		c.Nodes(nodes...)
		c.Claim("default", "data", "zone-a")
		c.Deployment("web", fixture.Mount("data")).On("a")
		return revised(m, "web", 1, fixture.Mount("data"))
	}
	onePerNode := func(c *fixture.Cluster) *fixture.Deployment {
		c.Nodes("a", "b")
		return c.Deployment("web", apart).On("a", "b")
	}
	run(t, []scenario{
		{"anti-affinity with no spare node", func(c, m *fixture.Cluster) {
			onePerNode(c)
			revised(m, "web", 2, apart)
		}, []string{"web RolloutDeadlock warning"}, "1 pod would stay Pending"},
		{"the same template starts no rollout", func(c, m *fixture.Cluster) {
			onePerNode(c)
			m.Deployment("web", apart).Replicas(2)
		}, nil, ""},
		{"a spare node", func(c, m *fixture.Cluster) {
			onePerNode(c)
			c.Nodes("c")
			revised(m, "web", 2, apart)
		}, nil, ""},
		{"a scale-up of the old revision takes the spare room", func(c, m *fixture.Cluster) {
			c.Nodes("a", "b")
			c.Deployment("web", cpu("3")).On("a")
			revised(m, "web", 2, cpu("2"))
		}, []string{"web RolloutDeadlock warning"}, ""},
		{"stopping before starting", func(c, m *fixture.Cluster) {
			onePerNode(c)
			revised(m, "web", 2, apart).Strategy("0", "1")
		}, nil, ""},
		{"Recreate", func(c, m *fixture.Cluster) {
			onePerNode(c)
			revised(m, "web", 2, apart).Recreate()
		}, nil, ""},
		{"paused", func(c, m *fixture.Cluster) {
			onePerNode(c)
			revised(m, "web", 2, apart).Spec.Paused = true
		}, nil, ""},
		{"old pods that are not Ready do not help", func(c, m *fixture.Cluster) {
			fixture.Unready(onePerNode(c).Pods[0])
			revised(m, "web", 2, apart)
		}, []string{"web RolloutDeadlock warning"}, ""},
		{"a strategy that ends a deadlock", func(c, m *fixture.Cluster) {
			onePerNode(c).Rollout().On(fixture.Pending)
			m.Deployment("web", apart).Rollout().Replicas(2).Strategy("0", "1")
		}, nil, ""},
		{"a deadlock that stays as it is", func(c, m *fixture.Cluster) {
			onePerNode(c).Rollout().On(fixture.Pending)
			m.Deployment("web", apart).Rollout().Replicas(2)
		}, []string{"web RolloutDeadlock info"}, "already so"},
		{"more replicas than nodes", func(c, m *fixture.Cluster) {
			onePerNode(c)
			m.Deployment("web", apart).Replicas(3)
		}, []string{"web NotEnoughDomains warning"}, ""},
		{"a count that is left unset stays", func(c, m *fixture.Cluster) {
			onePerNode(c)
			revised(m, "web", 1, apart).Annotate(snapshot.AnnotationReplicasUnset, "true")
		}, []string{"web RolloutDeadlock warning"}, "2 replicas"},
		{"no room for the surge", func(c, m *fixture.Cluster) {
			c.Nodes("a")
			c.Deployment("web", cpu("3")).On("a")
			revised(m, "web", 1, cpu("3"))
		}, []string{"web RolloutDeadlock warning"}, ""},
		{"an injected sidecar counts", func(c, m *fixture.Cluster) {
			c.Nodes("a")
			pod := c.Deployment("web", cpu("1")).On("a").Pods[0]
			proxy := *pod.Spec.Containers[0].DeepCopy()
			proxy.Name = "proxy"
			pod.Spec.Containers = append(pod.Spec.Containers, proxy)
			revised(m, "web", 1, cpu("3500m")).Recreate()
		}, []string{"web PodTooLarge critical"}, "4500m"},
		{"one replica on a volume that one node can have", func(c, m *fixture.Cluster) {
			withVolume(c, m, "a", "b")
		}, []string{"web RolloutDeadlock warning"}, "with bad luck, web-new-1 cannot start on b"},
		{"where there is no other node", func(c, m *fixture.Cluster) { withVolume(c, m, "a") }, nil, ""},
		{"or the old pod goes first", func(c, m *fixture.Cluster) { withVolume(c, m, "a", "b").Recreate() }, nil, ""},
		{"a quota", func(c, m *fixture.Cluster) {
			c.Nodes("a")
			hard := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("2")}
			c.Raw.Quotas = []*corev1.ResourceQuota{{ObjectMeta: fixture.Meta("ResourceQuota", "default", "q"), Spec: corev1.ResourceQuotaSpec{Hard: hard}}}
			revised(m, "web", 3)
		}, []string{"web Unschedulable warning"}, "ResourceQuota q has no room"},
		{"a slip in the count", func(c, m *fixture.Cluster) {
			c.Nodes("a")
			revised(m, "web", 2_000_000_000)
		}, []string{"web Unschedulable warning"}, "asks for 2000000000 pods"},
	})
}

func TestClumping(t *testing.T) {
	even := func(c *fixture.Cluster, option fixture.Option) {
		c.Nodes("a", "b", "c")
		c.Deployment("web", option).On("a", "b", "c")
	}
	perRevision := fixture.HardSpread(topology.Node, func(c *corev1.TopologySpreadConstraint) {
		c.MatchLabelKeys = []string{appsv1.DefaultDeploymentUniqueLabelKey}
	})
	prefer := fixture.PreferApart(topology.Node)
	run(t, []scenario{
		{"a hard spread over both revisions", func(c, m *fixture.Cluster) {
			even(c, spread)
			revised(m, "web", 3, spread)
		}, []string{"web ReplicasClumped warning"}, "can end 2/1/0"},
		{"with matchLabelKeys", func(c, m *fixture.Cluster) {
			even(c, spread)
			revised(m, "web", 3, perRevision)
		}, nil, ""},
		{"where the controller would inject them", func(c, m *fixture.Cluster) {
			even(c, spread)
			revised(m, "web", 3, spread).Annotate(v1alpha1.AnnotationRepair, "true")
		}, []string{"web ReplicasClumped info"}, "gives the new pods matchLabelKeys"},
		{"a soft rule", func(c, m *fixture.Cluster) {
			c.Nodes("a", "b")
			c.Deployment("web", prefer).On("a", "b")
			revised(m, "web", 2, prefer)
		}, []string{"web ReplicasClumped info"}, "can end"},
		{"a first install heeds a soft rule", func(c, m *fixture.Cluster) {
			c.Nodes("a", "b")
			revised(m, "web", 2, prefer)
		}, nil, ""},
		{"a soft rule with room on one node only", func(c, m *fixture.Cluster) {
			c.Nodes("a", "b")
			c.Pod("filler", "b", cpu("4"))
			revised(m, "web", 2, prefer)
		}, []string{"web ReplicasClumped warning"}, "replicas would "},
		{"a scale-down empties the fullest node", func(c, m *fixture.Cluster) {
			c.Nodes("a", "b", "c")
			c.Deployment("web", spread).On("a", "a", "a", "b", "b", "c", "c")
			m.Deployment("web", spread).Replicas(4)
		}, []string{"web ReplicasClumped warning"}, "would stand 2/2/0"},
		{"a namespace's annotation reaches workloads outside the manifest", func(c, m *fixture.Cluster) {
			c.Nodes("a", "b")
			c.Deployment("web").On("a", "a")
			m.Namespace("default", nil).Annotations = map[string]string{v1alpha1.AnnotationSpread: "node"}
		}, []string{"web ReplicasClumped warning"}, "MovePod"},
	})
}

func TestFitting(t *testing.T) {
	run(t, []scenario{
		{"what was wrong elsewhere is left out", func(c, m *fixture.Cluster) {
			c.Nodes("a")
			c.Deployment("huge", cpu("64")).On(fixture.Pending)
			revised(m, "web", 1)
		}, nil, ""},
		{"two workloads that fit only one at a time", func(c, m *fixture.Cluster) {
			c.Nodes("a")
			revised(m, "api", 1, cpu("3"))
			revised(m, "web", 1, cpu("3"))
		}, []string{"web Unschedulable critical"}, ""},
		{"a LimitRange's default request", func(c, m *fixture.Cluster) {
			c.Nodes("a")
			revised(m, "web", 1)
			m.Raw.LimitRanges = []*corev1.LimitRange{{ObjectMeta: fixture.Meta("LimitRange", "default", "defaults"), Spec: corev1.LimitRangeSpec{
				Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypeContainer, DefaultRequest: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("64Gi")}}},
			}}}
		}, []string{"web PodTooLarge critical"}, "64Gi"},
		{"an autoscaler's node", func(c, m *fixture.Cluster) {
			nodePool(c, "100", sizes{4})
			c.DaemonSet("logs", cpu("1"))
			revised(m, "web", 4, cpu("2"))
		}, []string{"web SpotConcentration info", "web WaitingForCapacity info"}, "4 new nodes of NodePool/default"},
		{"a pool's limit", func(c, m *fixture.Cluster) {
			nodePool(c, "4", sizes{4})
			revised(m, "web", 2, cpu("3"))
		}, []string{"web CapacityLimitReached warning", "web WaitingForCapacity info"}, "4000m is in use"},
		{"Karpenter sizes a node for all waiting pods", func(c, m *fixture.Cluster) {
			nodePool(c, "8", sizes{2, 8})
			revised(m, "web", 7, cpu("1100m"))
		}, []string{"web SpotConcentration info", "web WaitingForCapacity info"}, "1 new node"},
		{"a Job's pods take turns", func(c, m *fixture.Cluster) {
			c.Nodes("a")
			job := m.Job("batch", cpu("3"))
			job.Spec.Parallelism, job.Spec.Completions = new(int32(3)), new(int32(3))
			revised(m, "web", 1, cpu("1"))
		}, nil, ""},
		{"a Job and a bare pod that are too large", func(c, m *fixture.Cluster) {
			c.Nodes("a")
			m.Job("batch", cpu("5")).On(fixture.Pending)
			m.Raw.Pods = nil
			m.Pod("probe", fixture.Pending, cpu("5"))
		}, []string{"batch PodTooLarge warning", "probe PodTooLarge warning"}, ""},
		{"another scheduler", func(c, m *fixture.Cluster) {
			c.Nodes("a")
			revised(m, "web", 1, func(t *corev1.PodTemplateSpec) { t.Spec.SchedulerName = "other" })
		}, []string{"web Unschedulable info"}, "not modelled"},
	})
}

func TestPriorities(t *testing.T) {
	urgent := func(c, m *fixture.Cluster) {
		c.Nodes("a")
		priorityClass(m, "high", 1000)
		revised(m, "urgent", 1, cpu("3"), inClass("high"), fixture.NodeSelector(topology.Node, "a"))
	}
	run(t, []scenario{
		{"the victim has nowhere to go", func(c, m *fixture.Cluster) {
			urgent(c, m)
			c.Deployment("web", cpu("3")).On("a")
			c.Deployment("small", cpu("500m")).On("a")
		}, []string{"web Unschedulable critical"}, "preempted by Deployment/urgent"},
		{"the victim starts elsewhere", func(c, m *fixture.Cluster) {
			urgent(c, m)
			c.Nodes("b")
			c.Deployment("web", cpu("3")).On("a")
		}, []string{"web WaitingForCapacity info"}, "start again elsewhere"},
		{"the victim has no controller", func(c, m *fixture.Cluster) {
			urgent(c, m)
			c.Pod("bare", "a", cpu("3"))
		}, []string{"bare Unschedulable warning"}, "no controller"},
		{"a class that never preempts", func(c, m *fixture.Cluster) {
			urgent(c, m)
			m.Raw.PriorityClasses[0].PreemptionPolicy = new(corev1.PreemptNever)
			c.Deployment("web", cpu("3")).On("a")
		}, []string{"urgent Unschedulable critical"}, ""},
		{"a DaemonSet is newly outranked", func(c, m *fixture.Cluster) {
			urgent(c, m)
			c.DaemonSet("logs").On("a")
		}, []string{"logs DaemonSetOutranked warning"}, "once applied"},
		{"a class that does not exist", func(c, m *fixture.Cluster) {
			c.Nodes("a")
			priorityClass(c, "high", 1000)
			revised(m, "web", 1, inClass("hihg"))
		}, []string{"web Unschedulable warning"}, "PriorityClass hihg"},
	})
}

func TestDaemonSets(t *testing.T) {
	surging := func(set *fixture.DaemonSet) {
		set.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{MaxSurge: new(intstr.FromInt32(1))}
	}
	full := func(c *fixture.Cluster) {
		c.Nodes("a", "b")
		c.Deployment("api", cpu("950m")).On("b", "b", "b", "b")
	}
	run(t, []scenario{
		{"a new one misses a full node", func(c, m *fixture.Cluster) {
			full(c)
			m.DaemonSet("logs", cpu("500m"))
		}, []string{"logs DaemonSetNoRoom critical"}, "move api-0"},
		{"one outgrows it", func(c, m *fixture.Cluster) {
			full(c)
			c.DaemonSet("logs").On("a", "b")
			m.DaemonSet("logs", cpu("500m"))
		}, []string{"logs DaemonSetNoRoom critical"}, "would be no room"},
		{"one grows into the room of its old pod", func(c, m *fixture.Cluster) {
			full(c)
			c.DaemonSet("logs").On("a", "b")
			m.DaemonSet("logs", cpu("200m"))
		}, nil, ""},
		{"but not with maxSurge", func(c, m *fixture.Cluster) {
			full(c)
			c.DaemonSet("logs").On("a", "b")
			surging(m.DaemonSet("logs", cpu("200m")))
		}, []string{"logs DaemonSetNoRoom critical", "logs RolloutDeadlock warning"}, ""},
		{"maxSurge with a host port", func(c, m *fixture.Cluster) {
			c.Nodes("a")
			c.DaemonSet("logs", fixture.HostPort(80)).On("a")
			surging(m.DaemonSet("logs", fixture.HostPort(80), cpu("200m")))
		}, []string{"logs RolloutDeadlock warning"}, ""},
		{"a node that it does not tolerate", func(c, m *fixture.Cluster) {
			c.Node(fixture.Node{Name: "a", CPU: "100m", Taints: []corev1.Taint{fixture.Taint("gpu")}})
			m.DaemonSet("logs", cpu("500m"))
		}, nil, ""},
		{"a critical one makes its own room", func(c, m *fixture.Cluster) {
			full(c)
			m.DaemonSet("logs", cpu("500m"), inClass("system-node-critical"))
		}, []string{"api WaitingForCapacity info"}, "1 pod on b would be preempted"},
	})
}

func TestStatefulSets(t *testing.T) {
	withClaims := func(m *fixture.Cluster) { members(m, "db", 2).Claims() }
	run(t, []scenario{
		{"members make way for themselves", func(c, m *fixture.Cluster) {
			c.Nodes("a", "b")
			c.StatefulSet("db", apart).On("a", "b").Claims()
			members(m, "db", 2, apart).Claims().Annotate(snapshot.AnnotationTemplateDigest, "changed")
		}, nil, ""},
		{"an update behind a member that is not Ready", func(c, m *fixture.Cluster) {
			c.Nodes("a", "b")
			fixture.Unready(c.StatefulSet("db").On("a", "b").Pods[0])
			members(m, "db", 2).Annotate(snapshot.AnnotationTemplateDigest, "changed")
		}, []string{"db RolloutDeadlock warning"}, "db-0 is not Ready"},
		{"a fix behind the member that it would mend", func(c, m *fixture.Cluster) {
			c.Nodes("a")
			c.StatefulSet("db", cpu("64")).On(fixture.Pending)
			members(m, "db", 1).Annotate(snapshot.AnnotationTemplateDigest, "changed")
		}, []string{"db RolloutDeadlock warning", "db PodTooLarge info"}, "delete that pod"},
		{"the first that does not fit stops the rest", func(c, m *fixture.Cluster) {
			c.Nodes("a", "b")
			members(m, "db", 5, apart)
		}, []string{"db NotEnoughDomains warning"}, "1 pod would stay"},
		{"unless they start in parallel", func(c, m *fixture.Cluster) {
			c.Nodes("a", "b")
			members(m, "db", 5, apart).Spec.PodManagementPolicy = appsv1.ParallelPodManagement
		}, []string{"db NotEnoughDomains warning"}, "3 pods would stay"},
		{"a member outgrows its volume's zone", func(c, m *fixture.Cluster) {
			c.Nodes("a")
			c.Node(fixture.Node{Name: "big", Zone: "zone-b", CPU: "16"})
			c.StatefulSet("db").On("a", "big").Claims()
			members(m, "db", 2, cpu("8")).Claims().Annotate(snapshot.AnnotationTemplateDigest, "changed")
		}, []string{"db VolumeZoneConflict warning"}, "data-db-0"},
		{"a partition holds that member back", func(c, m *fixture.Cluster) {
			c.Nodes("a")
			c.Node(fixture.Node{Name: "big", Zone: "zone-b", CPU: "16"})
			c.StatefulSet("db").On("a", "big").Claims()
			set := members(m, "db", 2, cpu("8")).Claims().Annotate(snapshot.AnnotationTemplateDigest, "changed")
			set.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(1))}
		}, nil, ""},
		{"new claims that are provisioned at once", func(c, m *fixture.Cluster) {
			c.Nodes("a")
			defaultStorage(c, storagev1.VolumeBindingImmediate, "zone-a")
			withClaims(m)
		}, nil, ""},
		{"new claims of a class for another zone", func(c, m *fixture.Cluster) {
			c.Nodes("a")
			defaultStorage(m, storagev1.VolumeBindingWaitForFirstConsumer, "zone-b")
			withClaims(m)
		}, []string{"db VolumeZoneConflict critical"}, "zone-b"},
	})
}

func TestUnreadNodesPredictNothing(t *testing.T) {
	c, m := fixture.New(), fixture.New()
	c.Raw.Gaps = []snapshot.Gap{{Resource: "nodes"}}
	revised(m, "web", 1)
	if got := Findings(c.Snapshot(), snapshot.Manifest{Objects: m.Objects()}, policy.New(config.Default()), unproven); got == nil || len(got) > 0 {
		t.Errorf("got %v, want an empty list", got)
	}
}

// BenchmarkFindings rolls a Deployment of 100 replicas and a DaemonSet, with 30 other pods on each node.
func BenchmarkFindings(b *testing.B) {
	for _, size := range []int{500, 5000} {
		b.Run(fmt.Sprint(size, "-nodes"), func(b *testing.B) {
			c, m := fixture.New(), fixture.New()
			names := make([]string, size)
			for i := range names {
				names[i] = fmt.Sprint("node-", i)
				c.Node(fixture.Node{Name: names[i], Zone: fmt.Sprint("zone-", i%3), CPU: "8"})
			}
			for i := range size * 3 {
				c.Deployment(fmt.Sprint("app-", i)).On(names[i*10%size:][:10]...)
			}
			c.Deployment("web", spread).On(names[:100]...)
			c.DaemonSet("logs").On(names...)
			revised(m, "web", 100, spread)
			m.DaemonSet("logs", cpu("200m"))
			s := c.Snapshot()
			for b.Loop() {
				Findings(s, snapshot.Manifest{Objects: m.Objects()}, policy.New(config.Default()), unproven)
			}
		})
	}
}

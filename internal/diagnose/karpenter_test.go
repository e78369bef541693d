package diagnose_test

import (
	"strings"
	"testing"
	"time"

	"github.com/awslabs/operatorpkg/status"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/test/fixture"
)

const (
	limited     = "CapacityLimitReached/warning"
	unavailable = "CapacityUnavailable/warning"
)

type requirement = karpv1.NodeSelectorRequirementWithMinValues

func in(key string, values ...string) requirement {
	return requirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
}

func types(names ...string) requirement { return in(string(instanceType), names...) }

func aws(trait string, values ...string) requirement {
	return in("karpenter.k8s.aws/instance-"+trait, values...)
}

func below(trait, bound string) requirement {
	r := aws(trait, bound)
	r.Operator = corev1.NodeSelectorOpLt
	return r
}

func atLeast(values int, r requirement) requirement {
	r.MinValues = &values
	return r
}

func (c *cluster) pool(name string, requirements ...requirement) *karpv1.NodePool {
	pool := &karpv1.NodePool{ObjectMeta: fixture.Meta("NodePool", "", name)}
	pool.Spec.Template.Spec.Requirements = requirements
	c.pools = append(c.pools, pool)
	return pool
}

// limit is in CPUs.
func limit(pool *karpv1.NodePool, most, used int64) {
	pool.Spec.Limits, pool.Status.Resources = karpv1.Limits(snapshot.Resources{CPU: most * 1000}.List()), snapshot.Resources{CPU: used * 1000}.List()
}

// launched adds an m5.xlarge of the pool named default in each zone.
func (c *cluster) launched(letters ...string) {
	for _, letter := range letters {
		c.Node(node{Name: letter, Zone: "zone-" + letter, Labels: map[string]string{karpv1.NodePoolLabelKey: "default"}})
	}
}

// claim adds a new NodeClaim of the pool named default.
func (c *cluster) claim() *karpv1.NodeClaim {
	claim := &karpv1.NodeClaim{ObjectMeta: fixture.Meta("NodeClaim", "", "default-abcde")}
	claim.CreationTimestamp, claim.Labels = fixture.Ago(10*time.Second), map[string]string{karpv1.NodePoolLabelKey: "default"}
	c.claims = append(c.claims, claim)
	return claim
}

func (c *cluster) karpenterDeclines(message string) {
	c.says("karpenter", "FailedScheduling", "Failed to schedule pod, "+message)
}

func barren(c *cluster, pool string) {
	c.event("karpenter", "NoCompatibleInstanceTypes", "NodePool requirements filtered out all compatible available instance types", corev1.ObjectReference{Kind: "NodePool", Name: pool})
}

func TestWhatANodePoolCouldLaunch(t *testing.T) {
	fresh := func(request fixture.Option, requirements ...requirement) func(*cluster) {
		return func(c *cluster) {
			if pool := c.pool("default", requirements...); len(requirements) > 0 {
				pool.Spec.Template.Spec.NodeClassRef = &ec2Class
			}
			c.DaemonSet("agent", fixture.CPU("500m"))
			c.Job("web", request).On(pending)
			c.waited(time.Second)
		}
	}
	gpu := fixture.Request("nvidia.com/gpu", "1")
	run(t, []scenario{
		{"a type that fits", fresh(fixture.CPU("3"), types("m5.large", "m5.xlarge")), waiting, "a new m5.xlarge"},
		{"not beside the DaemonSet", fresh(fixture.CPU("3600m"), types("m5.xlarge")), tooLarge, "from the catalogue of EC2 types and the usual reserves"},
		{"an open pool", fresh(fixture.CPU("60")), waiting, ""},
		{"any size of a family", fresh(fixture.CPU("60"), aws("family", "m5")), waiting, ""},
		{"by family and size", fresh(memory("9Gi"), aws("family", "c5", "m5"), aws("size", "large")), tooLarge, "m5.large"},
		{"by size", fresh(fixture.CPU("5"), aws("size", "large", "xlarge"), aws("generation", "6")), tooLarge, ""},
		{"by CPU", fresh(fixture.CPU("9"), below("cpu", "9")), tooLarge, ""},
		{"within the CPU bound", fresh(fixture.CPU("7"), below("cpu", "9")), waiting, ""},
		{"by memory", fresh(memory("20Gi"), below("memory", "16385")), tooLarge, ""},
		{"within the memory bound", fresh(memory("12Gi"), below("memory", "16385")), waiting, ""},
		{"by category and CPU", fresh(memory("20Gi"), aws("category", "c", "m"), aws("cpu", "2", "4"), aws("generation", "6")), tooLarge, ""},
		{"no GPU in these categories", fresh(gpu, aws("category", "c", "m", "r")), tooLarge, "nvidia.com/gpu"},
		{"a GPU type", fresh(gpu, types("g5.xlarge")), waiting, ""},
		{"a GPU type has a size too", fresh(fixture.CPU("6"), types("g5.xlarge")), tooLarge, ""},
		{"a label that no pool sets", fresh(fixture.NodeSelector("team", "x")), unschedulable, "not selected"},
		{"Karpenter refutes the guess", func(c *cluster) {
			c.launched("a")
			fresh(fixture.CPU("60"))(c)
			c.karpenterDeclines("no instance type has enough resources, requirements=a In [b], resources={}")
		}, tooLarge, "Karpenter says: no instance type has enough resources\n"},
		{"a static pool", func(c *cluster) {
			fresh(fixture.CPU("1"), types("m5.large"))(c)
			c.pools[0].Spec.Replicas = new(int64(0))
		}, limited, "that pool is static"},
		{"one that is being filled", func(c *cluster) {
			fresh(fixture.CPU("1"), types("m5.large"))(c)
			c.pools[0].Spec.Replicas = new(int64(1))
		}, waiting, "is launching"},
		{"a limit that leaves only small types", func(c *cluster) {
			fresh(fixture.CPU("7"), types("m5.large", "m5.2xlarge"))(c)
			limit(c.pools[0], 100, 96)
			c.karpenterDeclines("no instance type has enough resources")
		}, limited, "a new m5.2xlarge"},
		{"fewer types than minValues", fresh(fixture.CPU("3"), atLeast(2, types("m5.large", "m5.xlarge"))), unschedulable, "1 value of node.kubernetes.io/instance-type, and minValues demands 2"},
		{"as many as minValues", fresh(fixture.CPU("1"), atLeast(2, types("m5.large", "m5.xlarge"))), waiting, ""},
		{"one family of an open pool", fresh(fixture.NodeSelector(instanceType, "m5.large"), atLeast(2, aws("family", "c5", "m5", "r5"))), unschedulable, "minValues demands 2"},
		{"a LimitRange that fattens a DaemonSet", func(c *cluster) {
			fresh(memory("6Gi"), types("m5.large"))(c)
			c.Raw.LimitRanges = []*corev1.LimitRange{{ObjectMeta: fixture.Meta("LimitRange", "default", "defaults"), Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{
				{Type: corev1.LimitTypeContainer, DefaultRequest: snapshot.Resources{Memory: 2 << 30}.List()},
			}}}}
			c.claim()
			c.says("karpenter", "Nominated", "Pod should schedule on: nodeclaim/default-abcde")
		}, tooLarge, "LimitRange/defaults gives DaemonSet/agent in default 2Gi memory"},
		{"a volume in a zone that it has", func(c *cluster) {
			c.launched("a")
			c.pool("default", in(string(zone), "zone-a", "zone-b"))
			c.StatefulSet("web").On("a", pending).Claims("zone-a", "zone-b")
			c.waited(time.Second)
		}, waiting, ""},
		{"a volume in a zone that it lacks", func(c *cluster) {
			c.launched("a")
			c.pool("default", in(string(zone), "zone-a"))
			c.StatefulSet("web").On("a", pending).Claims("zone-a", "zone-b")
		}, "VolumeZoneConflict/warning", ""},
	})
}

func TestDomainsUnderKarpenter(t *testing.T) {
	ab := in(string(zone), "zone-a", "zone-b")
	third := func(own requirement, rule fixture.Option, more func(*cluster)) func(*cluster) {
		return func(c *cluster) {
			c.launched("a", "b")
			c.pool("default", own)
			c.Deployment("web", rule, fixture.CPU("3"), fixture.NodeSelector(karpv1.NodePoolLabelKey, "default")).On("a", "b", pending)
			c.waited(time.Minute)
			more(c)
		}
	}
	alone := func(*cluster) {}
	other := func(c *cluster) { c.pool("other", in(string(zone), "zone-c")) }
	otherTainted := func(c *cluster) {
		other(c)
		c.pools[1].Spec.Template.Spec.Taints = []corev1.Taint{fixture.Taint("theirs")}
	}
	honor := func(c *corev1.TopologySpreadConstraint) { c.NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor) }
	run(t, []scenario{
		{"one type", third(types("m5.xlarge"), fixture.RequireApart(instanceType), alone), tooFew, "3 instance types, and only 1 exists"},
		{"a second type", third(types("m5.xlarge", "c5.xlarge"), fixture.RequireApart(instanceType), alone), waiting, "c5.xlarge"},
		{"two zones", third(ab, fixture.RequireApart(zone), alone), tooFew, "only 2 exist"},
		{"a third zone is likely", third(types("m5.xlarge"), fixture.RequireApart(zone), alone), waiting, ""},
		{"minDomains", third(ab, fixture.HardSpread(zone, minDomains(3)), alone), tooFew, "minDomains 3"},
		{"only its own zones", third(ab, fixture.HardSpread(zone), alone), waiting, ""},
		{"another pool's zone", third(ab, fixture.HardSpread(zone), other), unreachable, "zone-c is counted for NodePool/other"},
		{"a zone with no offering", func(c *cluster) {
			third(ab, fixture.HardSpread(zone), other)(c)
			c.Raw.Pods[2].Spec.NodeSelector = nil
			barren(c, "other")
		}, unreachable, "Karpenter says of NodePool/other"},
		{"a static pool's zone is not counted", third(ab, fixture.HardSpread(zone), func(c *cluster) { other(c); c.pools[1].Spec.Replicas = new(int64(0)) }), waiting, ""},
		{"a tainted pool's zone", third(ab, fixture.HardSpread(zone), otherTainted), unreachable, "zone-c"},
		{"a tainted pool, honoured", third(ab, fixture.HardSpread(zone, honor), otherTainted), waiting, ""},
		{"another pool is open to any zone", third(ab, fixture.HardSpread(zone), func(c *cluster) { c.pool("other") }), unreachable, "no object names"},
		{"and an event names the zone", third(ab, fixture.HardSpread(zone), func(c *cluster) {
			c.pool("other")
			c.karpenterDeclines("unsatisfiable topology constraint for topology spread, key=topology.kubernetes.io/zone (counts = zone-a: 1, zone-b: 1, zone-x: 0, podDomains = x")
		}), unreachable, "counts zone-x"},
		{"another pool's capacity type", third(in(karpv1.CapacityTypeLabelKey, "on-demand"), fixture.HardSpread(karpv1.CapacityTypeLabelKey), func(c *cluster) {
			c.pool("other", in(karpv1.CapacityTypeLabelKey, "spot"))
		}), unreachable, "counts spot"},
	})
}

func TestWhyKarpenterLaunchesNothing(t *testing.T) {
	second := func(waited time.Duration, more func(*cluster, *karpv1.NodePool)) func(*cluster) {
		return func(c *cluster) {
			c.launched("a")
			c.Deployment("web", fixture.CPU("3")).On("a", pending)
			c.waited(waited)
			more(c, c.pool("default", types("m5.xlarge")))
		}
	}
	failed := func(message string) func(*cluster, *karpv1.NodePool) {
		return func(c *cluster, _ *karpv1.NodePool) {
			c.event("karpenter", "InsufficientCapacityError", message, corev1.ObjectReference{Kind: "NodeClaim", Name: "default-abcde"})
		}
	}
	launchedAgo := func(c *cluster, age time.Duration) *karpv1.NodeClaim {
		claim := c.claim()
		claim.CreationTimestamp, claim.Status = fixture.Ago(age), karpv1.NodeClaimStatus{ProviderID: "i-1", Allocatable: c.Raw.Nodes[0].Status.Allocatable}
		return claim
	}
	starting := func(age time.Duration, agent ...fixture.Option) func(*cluster, *karpv1.NodePool) {
		return func(c *cluster, pool *karpv1.NodePool) {
			taints := []corev1.Taint{fixture.Taint("example.com/agent")}
			pool.Spec.Template.Spec.StartupTaints, launchedAgo(c, age).Status.NodeName = taints, "new"
			c.Node(node{Name: "new", Taints: taints, Created: fixture.Ago(age).Time, Labels: map[string]string{karpv1.NodePoolLabelKey: "default"}})
			c.DaemonSet("agent", agent...)
		}
	}
	nothing := func(*cluster, *karpv1.NodePool) {}
	run(t, []scenario{
		{"it has had no time", second(time.Minute, nothing), waiting, ""},
		{"it is silent", second(4*time.Minute, nothing), unavailable, "check that Karpenter is running"},
		{"it is slow", second(10*time.Minute, func(c *cluster, _ *karpv1.NodePool) { c.claim() }), waiting, ""},
		{"it refuses for a cause of its own", second(4*time.Minute, func(c *cluster, _ *karpv1.NodePool) {
			c.karpenterDeclines("minValues requirement is not met")
		}), unschedulable, "says: minValues"},
		{"a limit", second(time.Second, func(_ *cluster, p *karpv1.NodePool) { limit(p, 6, 4) }), limited, "limit is 6000m cpu: 4000m is in use, and the node would add 4000m"},
		{"just within a limit", second(time.Second, func(_ *cluster, p *karpv1.NodePool) { limit(p, 8, 4) }), waiting, ""},
		{"a limit that the pod's own node reached", second(time.Minute, func(c *cluster, p *karpv1.NodePool) {
			limit(p, 8, 8)
			c.claim().Status = karpv1.NodeClaimStatus{ProviderID: "i-1", Allocatable: c.Raw.Nodes[0].Status.Allocatable}
		}), waiting, "is launching"},
		{"a limit, and a second pool", second(time.Second, func(c *cluster, p *karpv1.NodePool) { limit(p, 4, 4); c.pool("spare") }), waiting, "NodePool/spare"},
		{"another pool's limit", second(time.Minute, func(c *cluster, _ *karpv1.NodePool) {
			c.karpenterDeclines("all available instance types exceed limits for nodepool (NodePool=gpu)")
		}), unschedulable, "yet Karpenter launches none"},
		{"a refusal that knew of the node under way", second(time.Minute, func(c *cluster, _ *karpv1.NodePool) {
			launchedAgo(c, 10*time.Second)
			c.karpenterDeclines("incompatible requirements, key team")
		}), unschedulable, "Karpenter says"},
		{"a node that has not joined yet", second(9*time.Minute, func(c *cluster, _ *karpv1.NodePool) { launchedAgo(c, 9*time.Minute) }), waiting, "is launching"},
		{"one that does not", second(11*time.Minute, func(c *cluster, _ *karpv1.NodePool) { launchedAgo(c, 11*time.Minute) }), unavailable, "do not join the cluster"},
		{"its successor", second(16*time.Minute, func(c *cluster, _ *karpv1.NodePool) {
			c.says("karpenter", "Nominated", "Pod should schedule on: nodeclaim/default-first")
			c.Raw.Events[0].LastTimestamp = fixture.Ago(16 * time.Minute)
			launchedAgo(c, 10*time.Second)
			c.says("karpenter", "Nominated", "Pod should schedule on: nodeclaim/default-abcde")
		}), unavailable, "none of the nodes that Karpenter has launched"},
		{"a pool whose nodes are known not to", second(time.Second, func(c *cluster, p *karpv1.NodePool) {
			launchedAgo(c, time.Second)
			p.Status.Conditions = []status.Condition{{Type: karpv1.ConditionTypeNodeRegistrationHealthy, Status: metav1.ConditionFalse, Reason: "RegistrationFailed"}}
		}), unavailable, "RegistrationFailed"},
		{"a launch in another pool is no progress", second(4*time.Minute, func(c *cluster, _ *karpv1.NodePool) {
			c.pool("busy").Spec.Template.Spec.Taints = []corev1.Taint{fixture.Taint("theirs")}
			c.claim().Labels[karpv1.NodePoolLabelKey] = "busy"
		}), unavailable, "has asked for none"},
		{"Ready is Unknown", second(time.Second, func(_ *cluster, p *karpv1.NodePool) {
			p.StatusConditions().SetUnknown(karpv1.ConditionTypeNodeClassReady)
		}), unavailable, "not Ready"},
		{"a pool that Karpenter never took up", second(time.Second, func(_ *cluster, p *karpv1.NodePool) { p.Name, p.ResourceVersion = "new", "7" }), unavailable, "has not taken the pool up"},
		{"a pool with a long name", second(time.Minute, func(c *cluster, p *karpv1.NodePool) {
			p.Name = strings.Repeat("long-", 12) + "x"
			c.event("karpenter", "InsufficientCapacityError", "sold out", corev1.ObjectReference{Kind: "NodeClaim", Name: p.Name[:58] + "abcde"})
		}), unavailable, "sold out"},
		{"a pool with no type", second(time.Second, func(c *cluster, _ *karpv1.NodePool) { barren(c, "default") }), unavailable, "filtered out all"},
		{"a startup taint", second(time.Minute, starting(time.Minute)), waiting, "still tainted example.com/agent (which no DaemonSet tolerates"},
		{"that nothing lifts", second(4*time.Minute, starting(4*time.Minute)), unavailable, "has not finished starting, and is still tainted example.com/agent"},
		{"that an agent may yet lift", second(4*time.Minute, starting(4*time.Minute, fixture.Tolerate(""))), waiting, "still tainted example.com/agent\n"},
		{"and does not", second(16*time.Minute, starting(16*time.Minute, fixture.Tolerate(""))), unavailable, "has not finished starting"},
		{"a starting node that its DaemonSets will fill", second(time.Minute, starting(time.Minute, fixture.Tolerate(""), fixture.CPU("2"))), unschedulable, "it fits no node"},
		{"the cloud has none", second(time.Minute, failed("creating instance, insufficient capacity")), unavailable, "insufficient capacity"},
		{"a cloud quota", second(time.Minute, failed("with fleet error(s), VcpuLimitExceeded")), limited, "VcpuLimitExceeded"},
		{"a launch error", second(time.Minute, func(c *cluster, _ *karpv1.NodePool) {
			c.claim().StatusConditions().SetUnknownWithReason(karpv1.ConditionTypeLaunched, "Unauthorized", "no such role")
		}), unavailable, "no such role"},
		{"not Ready", second(time.Second, func(_ *cluster, p *karpv1.NodePool) {
			p.StatusConditions().SetFalse(karpv1.ConditionTypeNodeClassReady, "NotFound", "no class")
		}), unavailable, "the pool is not Ready"},
	})
}

func TestKarpenterIsQuotedOnThePoolThatMatters(t *testing.T) {
	run(t, []scenario{{"another pool comes first", func(c *cluster) {
		limit(c.pool("default", types("m5.large")), 2, 2)
		c.Job("web").On(pending)
		c.karpenterDeclines("incompatible requirements, key team; all available instance types exceed limits for nodepool (NodePool=default)")
	}, limited, "Karpenter says: all available instance types exceed limits for nodepool\n"}})
}

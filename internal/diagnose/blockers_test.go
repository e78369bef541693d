package diagnose_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/test/fixture"
)

func TestWhatIsInTheWayIsNamed(t *testing.T) {
	volumes := func(c *cluster, limit int32) {
		c.Nodes("a")
		c.Raw.CSINodes = []*storagev1.CSINode{{ObjectMeta: fixture.Meta("CSINode", "", "a"), Spec: storagev1.CSINodeSpec{
			Drivers: []storagev1.CSINodeDriver{{Name: "disk.example.com", Allocatable: &storagev1.VolumeNodeResources{Count: &limit}}},
		}}}
		c.StatefulSet("web").On("a", pending).Claims("zone-a", "zone-a")
		for _, volume := range c.Raw.Volumes {
			volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: "disk.example.com"}
		}
		c.waited(time.Second)
	}
	run(t, []scenario{
		{"a pod that is terminating", func(c *cluster) {
			c.Nodes("a")
			fixture.Terminate(c.Pod("slow", "a", fixture.CPU("4")))
			c.Job("web").On(pending)
		}, waiting, "default/slow (grace period 30s)"},
		{"the pod that holds a port", func(c *cluster) {
			c.Nodes("a", "b")
			c.DaemonSet("agent", fixture.HostPort(80)).On("a", "b")
			c.Job("web", fixture.HostPort(80)).On(pending)
		}, "HostPortConflict/warning", "held by default/agent-a"},
		{"a partner on a full node", func(c *cluster) {
			c.Nodes("a", "b")
			c.Pod("cache", "a", fixture.CPU("4"))
			c.Job("web", fixture.Affinity(fixture.Term("cache", host))).On(pending)
		}, unschedulable, "the node of default/cache on a, where it has no place\nneeds 100m cpu, a has 0m free"},
		{"no partner", func(c *cluster) {
			c.Nodes("a")
			c.Job("web", fixture.Affinity(fixture.Term("cache", host))).On(pending)
		}, unschedulable, "a pod with app=cache, and none runs"},
		{"the limit on attached volumes", func(c *cluster) { volumes(c, 1) }, unschedulable, "needs 1 volume of disk.example.com, a can attach 0 more"},
		{"within that limit", func(c *cluster) { volumes(c, 2) }, waiting, ""},
		{"the scheduler's word for a limit that was not read", func(c *cluster) {
			volumes(c, 1)
			c.Raw.CSINodes, c.Raw.Pods[1].Status.Conditions[0].Message = nil, "0/1 nodes are available: 1 node(s) exceed max volume count."
		}, unschedulable, "the scheduler says: 0/1"},
		{"a sibling that has the volume", func(c *cluster) {
			c.Nodes("a", "b")
			c.Claim("default", "data", "zone-a")
			c.Deployment("web", fixture.Mount("data")).On("a").Rollout().On("b").Pods[1].Status = corev1.PodStatus{Phase: corev1.PodPending}
		}, "RolloutDeadlock/warning", "its claim data is ReadWriteOnce, and web-0 has it on a"},
	})
}

func TestRulesThatCannotDoTheirJob(t *testing.T) {
	const ineffective, clumped = "IneffectiveRule/info", "ReplicasClumped/warning"
	selecting := func(selector *metav1.LabelSelector) fixture.Option {
		return fixture.HardSpread(host, func(c *corev1.TopologySpreadConstraint) { c.LabelSelector = selector })
	}
	apart := func(rule fixture.Option) func(*cluster) {
		return func(c *cluster) {
			c.zones("a", "b")
			c.Deployment("api").On("a")
			c.Deployment("web", rule).On("a", "b")
		}
	}
	lopsided := func(nodes ...string) func(*cluster) {
		return func(c *cluster) {
			c.Nodes("a", "a2", "a3", "a4")
			c.zones("b")
			c.Deployment("web", fixture.HardSpread(zone), fixture.HardSpread(host)).On(nodes...)
		}
	}
	run(t, []scenario{
		{"an empty selector", apart(selecting(&metav1.LabelSelector{})), ineffective, "the scheduler counts no pod"},
		{"none", apart(selecting(nil)), ineffective, "the scheduler counts no pod"},
		{"another component's", apart(selecting(fixture.App("api"))), ineffective, "matches the pods of Deployment/api, and not its own"},
		{"an anti-affinity to all", apart(fixture.AntiAffinity(corev1.PodAffinityTerm{TopologyKey: string(host), LabelSelector: &metav1.LabelSelector{}})), ineffective, "every pod of the namespace"},
		{"an anti-affinity to another workload is what it seems", apart(fixture.AntiAffinity(fixture.Term("db", host))), "", ""},
		{"a chart's common label", func(c *cluster) {
			c.Nodes("a", "b")
			shared := fixture.Label("chart", "shop")
			c.Deployment("api", shared).On("b")
			c.Deployment("web", shared, fixture.AntiAffinity(corev1.PodAffinityTerm{
				TopologyKey: string(host), LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"chart": "shop"}},
			})).On("a", pending)
		}, tooFew, "also matches the pods of Deployment/api"},
		{"two spreads that cannot both hold", lopsided("a", "a2", "a3", "b", "b"), clumped, "cannot both hold for 5 replicas, since its zones have 4 and 1 nodes"},
		{"and leave a pod Pending", lopsided("a", "a2", "b", pending), tooFew, "cannot both hold for 4 replicas"},
		{"two that can", lopsided("a", "a", "b"), clumped, "moving 1 replica"},
	})
}

package diagnose_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/test/fixture"
)

const deadlock = "RolloutDeadlock/warning"

func TestRollouts(t *testing.T) {
	rolling := func(c *cluster, options ...fixture.Option) *fixture.Deployment {
		c.zones("a", "b")
		return c.Deployment("web", options...).On("a", "b")
	}
	stuck := func(options ...fixture.Option) func(*cluster) {
		return func(c *cluster) { rolling(c, options...).Rollout().On(pending) }
	}
	apart := fixture.RequireApart(host)
	run(t, []scenario{
		{"anti-affinity by node", stuck(apart), deadlock, "2 must stay available"},
		{"anti-affinity by zone", stuck(fixture.RequireApart(zone)), deadlock, "in the same zone (the old pod web-0)"},
		{"a host port", stuck(fixture.HostPort(80)), deadlock, "host port 80/TCP"},
		{"CPU", stuck(fixture.CPU("3")), deadlock, "the old pod web-0 holds 3000m"},
		{"memory", stuck(memory("9Gi")), deadlock, "holds 9Gi"},
		{"a spread", stuck(fixture.HardSpread(zone, minDomains(3))), deadlock, "maxSkew 1"},
		{"only the old revision repels", func(c *cluster) {
			rolling(c, apart).Rollout(func(t *corev1.PodTemplateSpec) { t.Spec.Affinity = nil }).On(pending)
		}, deadlock, "repelled"},
		{"only the new revision avoids", func(c *cluster) { rolling(c).Rollout(apart).On(pending) }, deadlock, ""},
		{"the strategy lets one go", func(c *cluster) { rolling(c, apart).Strategy("1", "1").Rollout().On(pending) }, waiting, "about to remove"},
		{"an old pod is leaving", func(c *cluster) { fixture.Terminate(rolling(c, apart).Rollout().On(pending).Pods[0]) }, waiting, "terminating"},
		{"a new pod is starting", func(c *cluster) {
			c.zones("c")
			fixture.Unready(rolling(c, apart).Strategy("2", "0").Rollout().On("c", pending).Pods[2])
		}, waiting, "once web-2 is available"},
		{"the new revision is too large anyway", func(c *cluster) { rolling(c, apart).Rollout(fixture.CPU("5")).On(pending) }, tooLarge, ""},
		{"the new revision cannot all run anyway", func(c *cluster) { rolling(c).On("a").Rollout(apart).On(pending) }, tooFew, ""},
		{"Karpenter brings a node", func(c *cluster) { stuck(apart)(c); c.pool("default", types("m5.large")); c.waited(time.Second) }, waiting, "can launch"},
		{"Karpenter is at its limit", func(c *cluster) { stuck(apart)(c); limit(c.pool("default", types("m5.large")), 8, 8) }, deadlock, "no new node will end it"},
		{"the limit covers only part of the new revision", func(c *cluster) {
			rolling(c).Rollout(fixture.CPU("7")).On(pending)
			limit(c.pool("default", types("m5.2xlarge")), 8, 8)
		}, "CapacityLimitReached/warning", "limit"},
	})
}

func TestDaemonSets(t *testing.T) {
	const noRoom, outranked = "DaemonSetNoRoom/critical", "DaemonSetOutranked/warning"
	beside := func(n node, neighbour fixture.Option, own ...fixture.Option) func(*cluster) {
		return func(c *cluster) {
			n.Name = "a"
			c.Node(n)
			c.Pod("app", "a", neighbour)
			c.DaemonSet("web", own...).PendingOn("a")
		}
	}
	surge := func(own fixture.Option) func(*cluster) {
		return func(c *cluster) {
			c.Nodes("a")
			web := c.DaemonSet("web", own).On("a")
			web.Pods[0].Name = "web-old"
			web.PendingOn("a")
		}
	}
	running := func(neighbour ...fixture.Option) func(*cluster) {
		return func(c *cluster) { c.Nodes("a"); c.Pod("app", "a", neighbour...); c.DaemonSet("web").On("a") }
	}
	run(t, []scenario{
		{"CPU", beside(node{}, fixture.CPU("3800m"), fixture.CPU("500m")), noRoom, "needs 500m cpu, a has 200m free"},
		{"memory", beside(node{}, memory("15Gi"), memory("2Gi")), noRoom, "needs 2Gi memory, a has 1Gi free"},
		{"pod slots", beside(node{Pods: 1}, fixture.CPU("1")), noRoom, "needs 1 pod slot"},
		{"a cordoned node", beside(node{Cordoned: true}, fixture.CPU("4")), noRoom, ""},
		{"no autoscaler helps", func(c *cluster) { beside(node{}, fixture.CPU("4"))(c); c.pool("default"); c.waited(time.Second) }, noRoom, ""},
		{"its node is going", beside(tainted("", "karpenter.sh/disrupted"), fixture.CPU("4")), waiting, "going away"},
		{"preempted", beside(node{Pods: 1}, fixture.Priority(1000)), noRoom + " " + outranked, "can be preempted on 1 node"},
		{"a port, on a full node", beside(node{Pods: 1}, fixture.HostPort(80), fixture.HostPort(80)), "HostPortConflict/critical", "no amount of room"},
		{"a port, on one node of two", func(c *cluster) {
			c.Nodes("a", "b")
			c.Pod("app", "a", fixture.HostPort(80))
			c.DaemonSet("web", fixture.HostPort(80)).On("b").PendingOn("a")
		}, "HostPortConflict/warning", "held by default/app"},
		{"surge on its own port", surge(fixture.HostPort(80)), deadlock, "host port 80/TCP"},
		{"surge against its own anti-affinity", surge(fixture.RequireApart(host)), deadlock, "anti-affinity"},
		{"surge without room for two", surge(fixture.CPU("3")), noRoom + " " + deadlock, "maxSurge"},
		{"outranked while it runs", running(fixture.Priority(1)), outranked, "priority 1"},
		{"of equal rank", running(), "", ""},
		{"below a system pod", running(fixture.Priority(2 * policy.DaemonSetPriority)), "", ""},
		{"below a pod that never preempts", running(fixture.Priority(1), func(t *corev1.PodTemplateSpec) { t.Spec.PreemptionPolicy = new(corev1.PreemptNever) }), "", ""},
	})
}

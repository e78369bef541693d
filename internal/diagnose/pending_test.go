package diagnose_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/test/fixture"
)

const (
	waiting       = "WaitingForCapacity/info"
	tooFew        = "NotEnoughDomains/warning"
	unreachable   = "UnreachableDomain/warning"
	unschedulable = "Unschedulable/warning"
	tooLarge      = "PodTooLarge/warning"
)

func TestDomains(t *testing.T) {
	beside := func(third node, options ...fixture.Option) func(*cluster) {
		return func(c *cluster) {
			c.zones("a", "b")
			third.Zone = "zone-c"
			c.Node(third)
			c.Deployment("web", options...).On("a", "b", pending)
			c.waited(time.Minute)
		}
	}
	honor := func(c *corev1.TopologySpreadConstraint) { c.NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor) }
	run(t, []scenario{
		{"a tainted node", beside(tainted("c", "gpu"), fixture.HardSpread(host)), unreachable, "c is counted, but is tainted gpu"},
		{"a tainted zone", beside(tainted("c", "gpu"), fixture.HardSpread(zone)), unreachable, "counts zone-c"},
		{"a cordoned node", beside(node{Name: "c", Cordoned: true}, fixture.HardSpread(host)), unreachable, "cordoned"},
		{"a failed zone", beside(node{Name: "c", NotReady: true}, fixture.HardSpread(zone)), unreachable, "not Ready"},
		{"a node that is too small", beside(node{Name: "c", CPU: "50m"}, fixture.HardSpread(host)), unreachable, "counts c"},
		{"taints honoured", beside(tainted("c", "gpu"), fixture.HardSpread(host, honor)), waiting, "yet to bind"},
		{"a node that is starting", beside(node{Name: "c", NotReady: true, Created: fixture.Now}, fixture.HardSpread(host)), waiting, "c is starting"},
		{"minDomains counts on a tainted zone", beside(tainted("c", "gpu"), fixture.HardSpread(zone, minDomains(3))), tooFew, "only 2 zones"},
		{"anti-affinity and a cordon", beside(node{Name: "c", Cordoned: true}, fixture.RequireApart(host)), tooFew, "3 replicas need 3 nodes, and only 2 exist"},
		{"its own host port", beside(tainted("c", "gpu"), fixture.HostPort(80)), tooFew, "host port 80/TCP allows one replica per node"},
		{"the emptiest domain is only full", func(c *cluster) {
			c.zones("a", "b")
			c.fill("4", "b")
			c.Deployment("web", fixture.HardSpread(zone)).On("a", pending)
		}, unschedulable, "b has 0m free"},
		{"minDomains", func(c *cluster) {
			c.zones("a", "b")
			c.StatefulSet("web", fixture.HardSpread(zone, minDomains(3))).On("a", "b", pending)
		}, tooFew, "minDomains 3"},
		{"a key that no node has", func(c *cluster) { c.Nodes("a"); c.Job("web", fixture.HardSpread("rack")).On(pending) }, tooFew, "rack"},
		{"apart by node and by zone", func(c *cluster) {
			c.Nodes("a", "b", "c")
			c.Deployment("web", fixture.RequireApart(host), fixture.RequireApart(zone)).On("c", pending)
		}, tooFew, "2 replicas need 2 zones"},
		{"a set of several workloads", func(c *cluster) {
			c.Nodes("a")
			inSet := []fixture.Option{fixture.Label("set", "x"), fixture.AntiAffinity(corev1.PodAffinityTerm{
				TopologyKey: string(host), LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"set": "x"}},
			})}
			c.Pod("other", "a", inSet...)
			c.Pod("web", pending, inSet...)
		}, tooFew, "one pod per node"},
		{"repelled by a stranger", func(c *cluster) {
			c.Nodes("a")
			c.Pod("db", "a", fixture.AntiAffinity(fixture.Term("web", host)))
			c.Pod("web", pending)
		}, unschedulable, "repelled by the anti-affinity of Pod/db on the same node"},
		{"a sibling is stuck terminating", func(c *cluster) {
			c.zones("a", "b")
			web := c.Deployment("web", fixture.RequireApart(zone)).On("a", "b", pending).Replicas(2)
			web.Pods[0].DeletionTimestamp = new(fixture.Ago(time.Hour))
		}, unschedulable, "web-0 is stuck terminating"},
	})
}

func TestSizePortsAndVolumes(t *testing.T) {
	run(t, []scenario{
		{"memory, beside a DaemonSet", func(c *cluster) {
			c.Nodes("a")
			c.DaemonSet("agent", memory("2Gi")).On("a")
			c.Deployment("web", memory("15Gi")).On(pending)
		}, "PodTooLarge/critical", "needs 15Gi memory; the nearest is a with 16Gi allocatable, of which DaemonSets take 2Gi and leave 14Gi"},
		{"a GPU behind a taint", func(c *cluster) {
			c.Nodes("a")
			gpu := tainted("g", "gpu")
			gpu.Resources = snapshot.Resources{}.With("nvidia.com/gpu", 1).List()
			c.Node(gpu)
			c.Job("web", fixture.Request("nvidia.com/gpu", "1")).On(pending)
		}, tooLarge, "large enough, but ruled out: g: tainted gpu"},
		{"full is not too small", func(c *cluster) { c.Nodes("a"); c.fill("3", "a"); c.Job("web", fixture.CPU("2")).On(pending) }, unschedulable, "needs 2000m cpu, a has 1000m free"},
		{"a port held from another namespace", func(c *cluster) {
			c.Nodes("a", "b")
			c.DaemonSet("proxy", fixture.In("edge"), fixture.HostPort(80)).On("a", "b")
			c.Job("web", fixture.HostPort(80)).On(pending)
		}, "HostPortConflict/warning", "DaemonSet/proxy holds host port 80/TCP"},
		{"a volume in a zone without nodes", func(c *cluster) {
			c.zones("a")
			c.StatefulSet("web").On("a", pending).Claims("zone-a", "zone-b")
		}, "VolumeZoneConflict/warning", "is in zone-b"},
		{"a volume in a cordoned zone", func(c *cluster) {
			c.zones("a")
			c.Node(node{Name: "b", Zone: "zone-b", Cordoned: true})
			c.StatefulSet("web", fixture.RequireApart(host)).On("a", pending).Claims("zone-a", "zone-b")
		}, "VolumeZoneConflict/warning", "b: cordoned"},
		{"a volume, and too large anywhere", func(c *cluster) {
			c.zones("a", "b")
			c.StatefulSet("web", fixture.CPU("9")).On(pending).Claims("zone-b")
		}, "PodTooLarge/critical", ""},
		{"a claim that is missing", func(c *cluster) {
			c.zones("a")
			c.Claim("default", "other", "zone-a")
			c.Pod("web", pending, fixture.Mount("data"))
		}, unschedulable, "claim data does not exist"},
	})
}

func TestWaitsAndWhatIsNotModelled(t *testing.T) {
	pod := func(change func(*corev1.PodTemplateSpec)) func(*cluster) {
		return func(c *cluster) { c.Nodes("a"); c.Pod("web", pending, change) }
	}
	preempting := func(victim func(*corev1.Pod), nominee string) func(*cluster) {
		return func(c *cluster) {
			c.Nodes("a")
			victim(c.Pod("victim", "a", fixture.CPU("3")))
			for _, name := range []string{"other", "web"} {
				if pod := c.Pod(name, pending, fixture.CPU("3"), fixture.Priority(10)); name == nominee {
					pod.Status.NominatedNodeName = "a"
				}
			}
		}
	}
	run(t, []scenario{
		{"a terminating pod frees the room", func(c *cluster) {
			c.Nodes("a")
			fixture.Terminate(c.Pod("old", "a", fixture.CPU("3")))
			c.Job("web", fixture.CPU("3")).On(pending, pending)
		}, unschedulable + " " + waiting, "once terminating pods have gone"},
		{"nominated, behind an older pod", preempting(fixture.Terminate, "web"), waiting, "nominated a"},
		{"the room is kept for another", preempting(fixture.Terminate, "other"), unschedulable, ""},
		{"nominated, but the victim never goes", preempting(func(p *corev1.Pod) { p.DeletionTimestamp = new(fixture.Ago(time.Hour)) }, "web"), unschedulable, "stuck terminating"},
		{"refused although it fits", pod(func(*corev1.PodTemplateSpec) {}), unschedulable, "yet the scheduler refuses it"},
		{"gated", pod(func(t *corev1.PodTemplateSpec) { t.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "queue"}} }), "Unschedulable/info", "gate queue"},
		{"another scheduler", pod(func(t *corev1.PodTemplateSpec) { t.Spec.SchedulerName = "volcano" }), unschedulable, "volcano, which is not modelled"},
		{"resource claims", pod(func(t *corev1.PodTemplateSpec) { t.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu"}} }), unschedulable, "resource claims"},
		{"an owner of another kind", func(c *cluster) {
			c.Nodes("a")
			c.Pod("web-1", pending, fixture.NodeSelector("disk", "ssd")).OwnerReferences = []metav1.OwnerReference{
				{APIVersion: "example.com/v1", Kind: "Database", Name: "web", Controller: new(true)},
			}
		}, "Unschedulable/critical", "not selected"},
		{"no nodes", func(c *cluster) { c.Pod("web", pending) }, unschedulable, "has no nodes"},
		{"nodes not read", func(c *cluster) {
			c.Raw.Gaps = []snapshot.Gap{{Resource: "nodes"}}
			c.Pod("web", pending)
		}, unschedulable, "could not be read"},
	})
}

package proof_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/analysis"
	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/proof"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/providers/karpenter"
	"github.com/elbowroom/elbowroom/test/fixture"
)

const pending, host = fixture.Pending, topology.Node

// cluster is a fixture with NodePools, which the real provider reads.
type cluster struct {
	*fixture.Cluster
	pools []*karpv1.NodePool
}

// pool adds a pool of m5.xlarge that has launched the nodes, and may launch no more.
func (c *cluster) pool(nodes ...string) *karpv1.NodePool {
	pool := &karpv1.NodePool{ObjectMeta: fixture.Meta("NodePool", "", "default")}
	pool.Spec.Template.Labels = map[string]string{}
	pool.Spec.Template.Spec.Requirements = []karpv1.NodeSelectorRequirementWithMinValues{
		{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpIn, Values: []string{"m5.xlarge"}},
	}
	pool.Status.Resources = snapshot.Resources{CPU: 4000 * int64(len(nodes))}.List()
	pool.Spec.Limits, c.pools = karpv1.Limits(pool.Status.Resources), append(c.pools, pool)
	for _, name := range nodes {
		c.Node(fixture.Node{Name: name, Labels: map[string]string{karpv1.NodePoolLabelKey: pool.Name}})
	}
	return pool
}

func TestOnlyPatchesThatHoldArePrinted(t *testing.T) {
	fullNode := func(c *cluster) {
		c.Nodes("a")
		c.Deployment("api", fixture.CPU("4")).On("a")
		c.DaemonSet("web").PendingOn("a")
	}
	siblings := func(c *cluster) {
		c.Nodes("a")
		c.Node(fixture.Node{Name: "b", CPU: "12"})
		c.Deployment("api", fixture.CPU("4")).On("a", "b")
		c.DaemonSet("web").On("b").PendingOn("a")
	}
	for name, test := range map[string]struct {
		build  func(*cluster)
		reason v1alpha1.Reason
		// want has a part of each patch, in order. Where there is none, why is in the evidence.
		want []string
		why  string
	}{
		"a limit comes before an outage": {build: func(c *cluster) {
			c.pool("a")
			c.Deployment("web", fixture.CPU("3")).On("a").Rollout().On(pending)
		}, reason: v1alpha1.ReasonRolloutDeadlock, want: []string{`0 lost: raise the limit`, "up to 1 of its 1 Ready pod is down"}},
		"a limit for the members that are yet to be created": {build: func(c *cluster) {
			c.pool("a")
			c.StatefulSet("web", fixture.CPU("3")).On("a", pending).Spec.Replicas = new(int32(4))
		}, reason: v1alpha1.ReasonCapacityLimitReached, want: []string{`{"cpu":"16"}`}},
		"a static pool's size": {build: func(c *cluster) {
			pool := c.pool("a")
			pool.Spec.Replicas, pool.Spec.Limits = new(int64(1)), karpv1.Limits{"nodes": resource.MustParse("1")}
			c.Deployment("web", fixture.CPU("3")).On("a", pending)
		}, reason: v1alpha1.ReasonCapacityLimitReached, want: []string{`{"replicas":2,"limits":{"nodes":"2"}}`}},
		"a spread whose rollout cannot finish": {build: func(c *cluster) {
			c.Node(fixture.Node{Name: "a", CPU: "8"})
			c.Node(fixture.Node{Name: "b", CPU: "1"})
			c.Deployment("web", fixture.CPU("1"), fixture.PreferApart(host)).On("a", "a", "a", "a")
		}, reason: v1alpha1.ReasonReplicasClumped, why: "it would stall with 3 of 4 replicas Ready"},
		"a freed place that another pod would take": {build: func(c *cluster) {
			c.Nodes("a")
			c.Deployment("web", fixture.CPU("3")).On("a").Rollout().On(pending)
			c.Pod("rival", pending, fixture.CPU("3")).CreationTimestamp = fixture.Ago(2 * fixture.Age)
		}, reason: v1alpha1.ReasonRolloutDeadlock, why: "it would stall with 0 of 1"},
		"a priority whose victim has no place": {build: fullNode, reason: v1alpha1.ReasonDaemonSetNoRoom, why: "preempt a pod of Deployment/api in default, which has no other place"},
		"one whose victim is the last replica": {build: func(c *cluster) { fullNode(c); c.Node(fixture.Node{Name: "b", CPU: "8"}) },
			reason: v1alpha1.ReasonDaemonSetNoRoom, why: "no Ready replica meanwhile"},
		"one whose victim has a sibling": {build: siblings, reason: v1alpha1.ReasonDaemonSetNoRoom, want: []string{"1 pod of Deployment/api would be preempted"}},
		"one whose victim has a budget":  {build: func(c *cluster) { siblings(c); c.Budget("api", 2) }, reason: v1alpha1.ReasonDaemonSetNoRoom, why: "against PodDisruptionBudget"},
		"one whose victim is a Job": {build: func(c *cluster) {
			c.Nodes("a")
			c.Node(fixture.Node{Name: "b", CPU: "12"})
			c.Job("batch", fixture.CPU("4")).On("a", "b")
			c.DaemonSet("web").On("b").PendingOn("a")
		}, reason: v1alpha1.ReasonDaemonSetNoRoom, why: "work would be lost"},
		"a freed port that another pod would take": {build: func(c *cluster) {
			c.Nodes("a")
			c.Deployment("web", fixture.HostPort(80)).On("a").Rollout().On(pending)
			c.Pod("rival", pending, fixture.HostPort(80)).CreationTimestamp = fixture.Ago(2 * fixture.Age)
		}, reason: v1alpha1.ReasonRolloutDeadlock, why: "it would stall with 0 of 1"},
		"a freed node that another pod was kept off": {build: func(c *cluster) {
			c.Nodes("a")
			c.Deployment("web", fixture.RequireApart(host)).On("a").Rollout().On(pending)
			c.Pod("rival", pending, fixture.AntiAffinity(fixture.Term("web", host))).CreationTimestamp = fixture.Ago(2 * fixture.Age)
		}, reason: v1alpha1.ReasonRolloutDeadlock, why: "it would stall with 0 of 1"},
		"two replicas on three nodes": {build: func(c *cluster) {
			c.Nodes("a", "b", "c")
			c.Deployment("web", fixture.PreferApart(host)).On("a", "a")
		}, reason: v1alpha1.ReasonReplicasClumped, want: []string{"DoNotSchedule"}},
		"a limit that another workload waits for too": {build: func(c *cluster) {
			c.pool("a")
			c.Deployment("web", fixture.CPU("3")).On("a", pending)
			c.Deployment("other", fixture.CPU("3")).On(pending)
		}, reason: v1alpha1.ReasonCapacityLimitReached, want: []string{`other workloads wait for it too: {"spec":{"limits":{"cpu":"12"}`}},
		"a rollout that a quota would stop": {build: func(c *cluster) {
			c.Nodes("a", "b")
			c.Deployment("web", fixture.PreferApart(host)).On("a", "a")
			pods := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("2")}
			c.Raw.Quotas = []*corev1.ResourceQuota{{ObjectMeta: fixture.Meta("ResourceQuota", "default", "q"), Spec: corev1.ResourceQuotaSpec{Hard: pods}, Status: corev1.ResourceQuotaStatus{Used: pods}}}
		}, reason: v1alpha1.ReasonReplicasClumped, why: "ResourceQuota q has no room"},
		"a StatefulSet with its Pending pod deleted": {build: func(c *cluster) {
			c.Nodes("a")
			c.Node(fixture.Node{Name: "b", Taints: []corev1.Taint{fixture.Taint("reserved")}})
			c.StatefulSet("web", fixture.HardSpread(host)).On("a", pending)
		}, reason: v1alpha1.ReasonUnreachableDomain, want: []string{"Honor"}},
		"a DaemonSet in mid-surge": {build: func(c *cluster) {
			c.Nodes("a")
			set := c.DaemonSet("web", fixture.HostPort(80)).On("a").PendingOn("a")
			set.Pods[1].Name, set.Pods[1].UID = "web-0", "new"
			set.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{MaxSurge: new(intstr.FromInt32(1))}
		}, reason: v1alpha1.ReasonRolloutDeadlock, want: []string{"1 lost: stop one old pod"}},
		"a smaller request": {build: func(c *cluster) {
			c.Nodes("a")
			c.Deployment("web", fixture.CPU("5")).On(pending)
		}, reason: v1alpha1.ReasonPodTooLarge, want: []string{`"cpu":"4"`}},
		"a volume that one node has": {build: func(c *cluster) {
			c.Nodes("a", "b")
			c.Claim("default", "data", "zone-a")
			c.Deployment("web", fixture.Mount("data")).On("a").Rollout().On("b").Pods[1].Status = corev1.PodStatus{Phase: corev1.PodPending}
		}, reason: v1alpha1.ReasonRolloutDeadlock, want: []string{"1 lost: stop one old pod"}},
		"an annotation that the controller can meet": {build: func(c *cluster) {
			c.Node(fixture.Node{Name: "a", Spot: true})
			c.Node(fixture.Node{Name: "b", Spot: true, Zone: "zone-b"})
			c.Deployment("web").On("a", "a")
		}, reason: v1alpha1.ReasonSpotConcentration, want: []string{"spot-pool"}},
		"one that it cannot": {build: func(c *cluster) {
			c.Node(fixture.Node{Name: "a", Spot: true})
			c.Node(fixture.Node{Name: "b", Spot: true, Zone: "zone-b"})
			c.Deployment("web", fixture.Annotation("karpenter.sh/do-not-disrupt", "true")).On("a", "a")
		}, reason: v1alpha1.ReasonSpotConcentration, why: "the controller could not meet the annotation"},
	} {
		t.Run(name, func(t *testing.T) {
			c := &cluster{Cluster: fixture.New()}
			test.build(c)
			c.Capacity = karpenter.Describe(&c.Raw, karpenter.Input{Pools: c.pools})
			before, _ := json.Marshal(c.Raw)
			findings := analysis.Findings(diagnose.New(c.Snapshot(), policy.New(config.Default())), nil, proof.Patches)
			found := lists.Find(findings, func(f finding.Finding) bool { return f.Subject.Name == "web" && f.Reason == test.reason })
			got := lists.Map(found.Patches, func(p finding.Patch) string {
				return fmt.Sprintf("%d lost: %s: %s", p.ReadyLost, p.Description, p.Patch)
			})
			if !slices.EqualFunc(got, test.want, strings.Contains) || !strings.Contains(strings.Join(found.Evidence, "\n"), test.why) {
				t.Errorf("got %q with the evidence %q, want %q and %q", got, found.Evidence, test.want, test.why)
			}
			if after, _ := json.Marshal(c.Raw); !bytes.Equal(before, after) {
				t.Error("the cluster was changed")
			}
		})
	}
}

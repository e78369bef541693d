package advice_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/analysis"
	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/test/fixture"
)

// The lab applies each kind of patch. This is about which one is chosen, and when none would help.
func TestAPatchIsOfferedOnlyWhereItHelps(t *testing.T) {
	const pending, host = fixture.Pending, topology.Node
	clumped := func(c *fixture.Cluster) {
		c.Nodes("a", "b")
		c.Deployment("web", fixture.PreferApart(host)).On("a", "a")
	}
	tainted := func(c *fixture.Cluster) {
		c.Nodes("a")
		c.Node(fixture.Node{Name: "b", Taints: []corev1.Taint{fixture.Taint("reserved")}})
	}
	outranked := func(classes map[string]int32) func(*fixture.Cluster) {
		return func(c *fixture.Cluster) {
			c.Nodes("a")
			c.Pod("app", "a", fixture.Priority(1000))
			c.DaemonSet("web").On("a")
			for name, value := range classes {
				c.Raw.PriorityClasses = append(c.Raw.PriorityClasses, &schedulingv1.PriorityClass{ObjectMeta: fixture.Meta("PriorityClass", "", name), Value: value})
			}
		}
	}
	for name, s := range map[string]struct {
		build  func(*fixture.Cluster)
		reason v1alpha1.Reason
		// want is in the description or the body of the only patch. It is empty where there is none.
		want string
	}{
		"a spread": {clumped, v1alpha1.ReasonReplicasClumped, "DoNotSchedule"},
		"no spread into a full node": {func(c *fixture.Cluster) {
			clumped(c)
			c.Pod("filler", "b", fixture.CPU("4"))
		}, v1alpha1.ReasonReplicasClumped, ""},
		"no field that the cluster lacks": {func(c *fixture.Cluster) {
			clumped(c)
			c.Raw.Version = "v1.26.5"
		}, v1alpha1.ReasonReplicasClumped, ""},
		"no annotation with one spot pool": {func(c *fixture.Cluster) {
			c.Node(fixture.Node{Name: "a", Spot: true})
			c.Deployment("web").On("a", "a")
		}, v1alpha1.ReasonSpotConcentration, ""},
		"a StatefulSet keeps its Pending pod": {func(c *fixture.Cluster) {
			tainted(c)
			c.StatefulSet("web", fixture.HardSpread(host)).On("a", pending)
		}, v1alpha1.ReasonUnreachableDomain, "then delete the Pending pod"},
		"a lower minDomains whose rollout ends even": {func(c *fixture.Cluster) {
			c.Nodes("a", "b")
			c.Deployment("web", fixture.HardSpread(host, func(s *corev1.TopologySpreadConstraint) { s.MinDomains = new(int32(3)) })).On("a", "b", pending, pending)
		}, v1alpha1.ReasonNotEnoughDomains, `"minDomains":2,"matchLabelKeys"`},
		"one replica": {func(c *fixture.Cluster) {
			c.Nodes("a")
			c.Deployment("web", fixture.HostPort(80)).On("a").Rollout().On(pending)
		}, v1alpha1.ReasonRolloutDeadlock, "a short outage"},
		"the lowest class that is enough": {
			outranked(map[string]int32{"equal": 1000, "higher": 2000, "highest": 3000}), v1alpha1.ReasonDaemonSetOutranked, `"higher"`,
		},
		"never a class of Elbowroom's": {
			outranked(map[string]int32{policy.DaemonSetClass: policy.DaemonSetPriority}), v1alpha1.ReasonDaemonSetOutranked, "system-node-critical",
		},
		"no priority for a pod larger than its node": {func(c *fixture.Cluster) {
			c.Nodes("a")
			c.DaemonSet("web", fixture.CPU("5")).PendingOn("a")
		}, v1alpha1.ReasonDaemonSetNoRoom, ""},
		"less memory": {func(c *fixture.Cluster) {
			c.Nodes("a")
			c.Deployment("web", fixture.Request(corev1.ResourceMemory, "20Gi")).On(pending)
		}, v1alpha1.ReasonPodTooLarge, `"memory":"16Gi"`},
		"no lower request for a node that is full": {func(c *fixture.Cluster) {
			c.Nodes("a")
			c.Pod("filler", "a", fixture.CPU("1"))
			c.Deployment("web", fixture.CPU("5")).On(pending)
		}, v1alpha1.ReasonPodTooLarge, ""},
		"no lower request where only one replica would then fit": {func(c *fixture.Cluster) {
			c.Nodes("a")
			c.Deployment("web", fixture.CPU("5")).On(pending, pending)
		}, v1alpha1.ReasonPodTooLarge, ""},
		"a Job cannot be patched": {func(c *fixture.Cluster) {
			c.Nodes("a")
			c.Job("web", fixture.CPU("5")).On(pending)
		}, v1alpha1.ReasonPodTooLarge, ""},
	} {
		t.Run(name, func(t *testing.T) {
			c := fixture.New()
			s.build(c)
			got := patchesFor(t, c, s.reason)
			if s.want == "" && len(got) > 0 || s.want != "" && (len(got) != 1 || !strings.Contains(got[0], s.want)) {
				t.Errorf("got %q, want %q", got, s.want)
			}
		})
	}
}

// patchesFor gives each patch for a problem of the workload named web, as its description and body.
func patchesFor(t *testing.T, c *fixture.Cluster, reason v1alpha1.Reason) []string {
	t.Helper()
	d := diagnose.New(c.Snapshot(), policy.New(config.Default()))
	for _, w := range d.Snapshot.Workloads {
		problems := d.Problems(w)
		if i := slices.IndexFunc(problems, func(p *diagnose.Problem) bool { return p.Reason == reason }); i >= 0 && w.Name == "web" {
			var patches []string
			for _, patch := range analysis.Patches(d, w, problems[i]) {
				patches = append(patches, fmt.Sprintf("%s: %s", patch.Description, patch.Patch))
			}
			return patches
		}
	}
	t.Fatalf("web has no %s", reason)
	return nil
}

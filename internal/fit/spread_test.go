package fit_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/test/fixture"
)

type constraint = corev1.TopologySpreadConstraint

func webOn(nodes ...string) func(*fixture.Cluster) {
	return func(c *fixture.Cluster) { c.Deployment("web").On(nodes...) }
}

func byZone(changes ...func(*constraint)) fixture.Option {
	return fixture.HardSpread(topology.Zone, changes...)
}

func TestSpread(t *testing.T) {
	minDomains := func(n int32) fixture.Option { return byZone(func(s *constraint) { s.MinDomains = &n }) }
	selecting := func(selector *metav1.LabelSelector) options {
		return options{byZone(func(s *constraint) { s.LabelSelector = selector })}
	}
	perRevision := byZone(func(s *constraint) { s.MatchLabelKeys = []string{"pod-template-hash"} })
	run(t, twoZones, fit.Spread, []scenario{
		{name: "even", cluster: webOn("a1", "b1"), pod: options{byZone()}, fits: "a1 a2 b1"},
		{name: "one ahead", cluster: webOn("a1"), pod: options{byZone()}, fits: "b1"},
		{name: "maxSkew", cluster: webOn("a1"), pod: options{byZone(func(s *constraint) { s.MaxSkew = 2 })}, fits: "a1 a2 b1"},
		{name: "ScheduleAnyway", cluster: webOn("a1"), pod: options{fixture.SoftSpread(topology.Zone)}, fits: "a1 a2 b1"},
		{name: "two constraints", cluster: webOn("a1", "b1"), pod: options{byZone(), fixture.HardSpread(topology.Node)}, fits: "a2"},
		{name: "as many domains as minDomains", cluster: webOn("a1", "b1"), pod: options{minDomains(2)}, fits: "a1 a2 b1"},
		{name: "fewer domains than minDomains", cluster: webOn("a1", "b1"), pod: options{minDomains(3)}},
		{name: "matchLabelKeys, the same revision", cluster: webOn("a1"), pod: options{perRevision, fixture.Label("pod-template-hash", "rev1")}, fits: "b1"},
		{name: "matchLabelKeys, another revision", cluster: webOn("a1"), pod: options{perRevision, fixture.Label("pod-template-hash", "rev2")}, fits: "a1 a2 b1"},
		{name: "other namespaces do not count", cluster: webOn("a1"), pod: options{byZone(), fixture.In("other")}, fits: "a1 a2 b1"},
		{
			name:    "terminating pods do not count",
			cluster: func(c *fixture.Cluster) { fixture.Terminate(c.Deployment("web").On("a1").Pods[0]) },
			pod:     options{byZone()},
			fits:    "a1 a2 b1",
		},
		{name: "a pod outside its own selector adds nothing", cluster: db(), pod: selecting(fixture.App("db")), fits: "a1 a2 b1"},
		{name: "an empty selector counts nothing", cluster: webOn("a1", "a1"), pod: selecting(&metav1.LabelSelector{}), fits: "a1 a2 b1"},
		{name: "nor does none", cluster: webOn("a1", "a1"), pod: selecting(nil), fits: "a1 a2 b1"},
	})
}

// In each of these the pod cannot use the empty zone-c, which stalls it if that zone is counted.
func TestSpreadDomains(t *testing.T) {
	base := func(c *fixture.Cluster) { twoZones(c); webOn("a1", "b1")(c) }
	third := func(node fixture.Node) func(*fixture.Cluster) {
		node.Name, node.Zone = "c1", "zone-c"
		return func(c *fixture.Cluster) { c.Node(node) }
	}
	tainted := third(fixture.Node{Taints: []corev1.Taint{fixture.Taint("dedicated")}})
	honorTaints := byZone(func(s *constraint) { s.NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor) })
	ignoreAffinity := byZone(func(s *constraint) { s.NodeAffinityPolicy = new(corev1.NodeInclusionPolicyIgnore) })
	notThere := fixture.NodeAffinity(topology.Zone, corev1.NodeSelectorOpNotIn, "zone-c")
	run(t, base, fit.Fixed|fit.Room|fit.Spread, []scenario{
		{name: "a full node counts", cluster: third(fixture.Node{CPU: "0"}), pod: options{byZone()}},
		{name: "a tainted node counts", cluster: tainted, pod: options{byZone()}},
		{name: "unless taints are honoured", cluster: tainted, pod: options{honorTaints}, fits: "a1 a2 b1"},
		{name: "a cordoned node counts", cluster: third(fixture.Node{Cordoned: true}), pod: options{byZone()}},
		{name: "unless its taint is honoured", cluster: third(fixture.Node{Cordoned: true}), pod: options{honorTaints}, fits: "a1 a2 b1"},
		{name: "an unselected node does not count", cluster: third(fixture.Node{}), pod: options{byZone(), notThere}, fits: "a1 a2 b1"},
		{name: "unless affinity is ignored", cluster: third(fixture.Node{}), pod: options{ignoreAffinity, notThere}},
		{name: "a node without the label is no domain, and no place", cluster: zoneless, pod: options{byZone()}, fits: "a1 a2 b1"},
		{name: "a soft spread needs no label", cluster: zoneless, pod: options{fixture.SoftSpread(topology.Zone)}, fits: "a1 a2 b1 x"},
		{
			name: "a node without another constraint's label does not count",
			cluster: func(c *fixture.Cluster) {
				delete(c.Node(fixture.Node{Name: "c1", Zone: "zone-c"}).Labels, corev1.LabelOSStable)
			},
			pod:  options{byZone(), fixture.HardSpread(corev1.LabelOSStable)},
			fits: "a1 a2 b1",
		},
		{
			name: "nor do the pods on a node that does not",
			pod:  options{byZone(), fixture.NodeAffinity(topology.Node, corev1.NodeSelectorOpNotIn, "a1")},
			fits: "a2",
		},
	})
}

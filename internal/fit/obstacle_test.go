package fit_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/test/fixture"
)

func TestObstaclesAreWordedInOrderWithTheirNumbers(t *testing.T) {
	c := fixture.New()
	c.Node(fixture.Node{Name: "a", CPU: "1", Memory: "1Gi", Pods: 3, Cordoned: true})
	c.Node(fixture.Node{Name: "b", Zone: "zone-b"})
	c.Claim(corev1.NamespaceDefault, "data", "zone-b")
	c.Deployment("web", fixture.RequireApart(topology.Zone)).On("a", "a")
	c.DaemonSet("proxy", fixture.CPU("600m"), fixture.HostPort(80)).On("a")
	state, check := checkNew(c,
		fixture.CPU("500m"), fixture.Request(corev1.ResourceMemory, "1536Mi"), fixture.HostPort(80), fixture.Mount("data"),
		fixture.RequireApart(topology.Node), fixture.Affinity(fixture.Term("db", topology.Zone)),
		fixture.NodeSelector("disk", "ssd"), fixture.HardSpread("rack"))

	equal(t, "obstacles", worded(state, check, fit.Every), `a: cordoned
a: tainted node.kubernetes.io/unschedulable:NoSchedule
a: not selected by the pod's nodeSelector or node affinity
a: the volume of claim data is in zone-b
needs 500m cpu, a has 200m free
needs 1536Mi memory, a has 1Gi free
needs 1 pod slot, a has 0 free
host port 80/TCP on a is held by default/proxy-a
a: no pod in the same zone that its affinity asks for
a: anti-affinity to Deployment/web on the same node
a: repelled by the anti-affinity of Deployment/web in the same zone
a: no label rack, which its spread needs`)
}

func TestSkewIsWordedWithItsCounts(t *testing.T) {
	c := fixture.New()
	twoZones(c)
	webOn("a1", "a1", "a2", "b1")(c)
	state, check := checkNew(c, byZone())
	equal(t, "obstacles", worded(state, check, fit.Spread), "a1: its zone would hold 4 pods and the emptiest 1, with maxSkew 1")
}

func TestAVolumeThatNamesNoPlaceIsStillWorded(t *testing.T) {
	c := fixture.New()
	c.Nodes("a")
	_, volume := c.Claim(corev1.NamespaceDefault, "data", "zone-a")
	volume.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0].Operator = corev1.NodeSelectorOpNotIn
	state, check := checkNew(c, fixture.Mount("data"))
	equal(t, "obstacles", worded(state, check, fit.Every), "a: the volume of claim data is in another part of the cluster")
}

func TestTallyCountsEachNodeUnderItsFirstCause(t *testing.T) {
	c := fixture.New()
	c.Node(fixture.Node{Name: "a", CPU: "1"})
	c.Node(fixture.Node{Name: "b", CPU: "2"})
	c.Node(fixture.Node{Name: "c", CPU: "1", Cordoned: true})
	c.Node(fixture.Node{Name: "d"})
	state, check := checkNew(c, fixture.CPU("3"))
	equal(t, "tally", strings.Join(check.Tally(state.Nodes(), fit.Every), "\n"),
		"2 nodes: less than 3000m cpu free (the most is 2000m)\nc: cordoned")
}

// worded gives the obstacles on the first node, a line each.
func worded(state *fit.State, check *fit.Check, rules fit.Rule) string {
	var lines []string
	for _, obstacle := range check.Obstacles(state.Nodes()[0], rules) {
		lines = append(lines, obstacle.On(state.Nodes()[0]))
	}
	return strings.Join(lines, "\n")
}

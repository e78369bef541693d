package fit_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/test/fixture"
)

// scenario asks where a new pod of the app "web" fits.
type scenario struct {
	name    string
	cluster func(*fixture.Cluster)
	pod     options
	// fits names those nodes, with spaces between.
	fits string
}

type options = []fixture.Option

// run plays each scenario on top of a base cluster. Nothing but the given rules may keep the pod off a node.
func run(t *testing.T, base func(*fixture.Cluster), rules fit.Rule, scenarios []scenario) {
	t.Helper()
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			c := fixture.New()
			base(c)
			if s.cluster != nil {
				s.cluster(c)
			}
			state, check := checkNew(c, s.pod...)
			equal(t, "fits", nodeNames(check.Passing(state.Nodes(), fit.Every)), s.fits)
			for _, node := range state.Nodes() {
				blocking := rulesAgainst(check, node)
				if blocking&^rules != 0 || (blocking == 0) != check.Fits(node) {
					t.Errorf("on %s Fits is %t and the blocking rules are %#b, want some of %#b", node.Name, check.Fits(node), blocking, rules)
				}
			}
		})
	}
}

// twoZones has nodes a1 and a2 in zone-a, and b1 in zone-b.
func twoZones(c *fixture.Cluster) {
	c.Nodes("a1", "a2")
	c.Node(fixture.Node{Name: "b1", Zone: "zone-b"})
}

// zoneless adds the node x, which has no zone label.
func zoneless(c *fixture.Cluster) {
	delete(c.Node(fixture.Node{Name: "x"}).Labels, corev1.LabelTopologyZone)
}

// checkNew adds a Pending pod named web, and checks it.
func checkNew(c *fixture.Cluster, pod ...fixture.Option) (*fit.State, *fit.Check) {
	object := c.Pod("web", fixture.Pending, pod...)
	state := fit.New(c.Snapshot())
	return state, state.Check(state.Snapshot.Pod(snapshot.PodRef(object)))
}

func nodeNames(nodes []*snapshot.Node) string {
	var names []string
	for _, node := range nodes {
		names = append(names, node.Name)
	}
	return strings.Join(names, " ")
}

func podNames(pods []*snapshot.Pod) string {
	var names []string
	for _, pod := range pods {
		names = append(names, pod.Name)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func rulesAgainst(check *fit.Check, node *snapshot.Node) (rules fit.Rule) {
	for _, o := range check.Obstacles(node, fit.Every) {
		rules |= o.Rule
	}
	return rules
}

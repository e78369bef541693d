package rules_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/rules"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/test/fixture"
)

type rule func(*fixture.Cluster) *fixture.Deployment

func written(option fixture.Option) rule {
	return func(c *fixture.Cluster) *fixture.Deployment { return c.Deployment("web", option) }
}

func annotated(key, value string) rule {
	return func(c *fixture.Cluster) *fixture.Deployment { return c.Deployment("web").Annotate(key, value) }
}

// measure puts replicas on the spot nodes a and b and the on-demand node c, each in its own zone.
func measure(t *testing.T, r rule, nodes string) (*rules.Compliance, *snapshot.Snapshot) {
	t.Helper()
	c := fixture.New()
	for _, name := range []string{"a", "b", "c"} {
		c.Node(fixture.Node{Name: name, Zone: "zone-" + name, Spot: name != "c"})
	}
	r(c).On(strings.Fields(nodes)...)
	s := c.Snapshot()
	w := s.Workloads[slices.IndexFunc(s.Workloads, func(w *snapshot.Workload) bool { return w.Kind == snapshot.KindDeployment })]
	measured := rules.Measure(fit.New(s), w, policy.New(config.Default()).ForWorkload(w, s.Namespace(w.Namespace)))
	if len(measured) != 1 {
		t.Fatalf("got %d rules, want one", len(measured))
	}
	return measured[0], s
}

func TestExcessIsTheFewestReplicasThatMustMove(t *testing.T) {
	for name, test := range map[string]struct {
		rule   rule
		nodes  string
		excess int
		mayBuy bool
	}{
		"within the skew":                     {written(fixture.HardSpread(topology.Zone)), "a a b c", 0, false},
		"an empty zone counts":                {written(fixture.HardSpread(topology.Zone)), "a a b b", 1, true},
		"six in one zone":                     {written(fixture.HardSpread(topology.Zone)), "a a a a a a", 4, true},
		"a soft rule buys no node":            {written(fixture.SoftSpread(topology.Zone)), "a a b", 1, false},
		"unless all are in one place":         {written(fixture.SoftSpread(topology.Zone)), "a a a", 2, true},
		"required apart, with too few nodes":  {written(fixture.RequireApart(topology.Node)), "a a b c", 1, true},
		"preferred apart, with too few nodes": {written(fixture.PreferApart(topology.Node)), "a a b c", 0, false},
		"every zone":                          {annotated(v1alpha1.AnnotationSpread, "zone"), "a a b b", 1, true},
		"two zones are enough":                {annotated(v1alpha1.AnnotationSpread, "zone=2"), "a a b b", 0, false},
		"two zones, one over its cap":         {annotated(v1alpha1.AnnotationSpread, "zone=2"), "a a a b", 1, true},
		"on-demand replicas are a pool each":  {annotated(v1alpha1.AnnotationSpread, "spot-pool=3"), "c c c", 0, false},
		"short of on-demand replicas":         {annotated(v1alpha1.AnnotationMinOnDemand, "50%"), "a a b c", 1, true},
	} {
		if got, _ := measure(t, test.rule, test.nodes); got.Excess != test.excess || got.MayBuy() != test.mayBuy {
			t.Errorf("%s: got %d and %t, want %d and %t", name, got.Excess, got.MayBuy(), test.excess, test.mayBuy)
		}
	}
}

// The planner picks moves by After, which remembers its answers.
func TestAfterAgreesWithMeasuringTheMovedReplicas(t *testing.T) {
	const nodes = "a a a b"
	for _, r := range []rule{
		written(fixture.HardSpread(topology.Zone)), written(fixture.RequireApart(topology.Node)),
		annotated(v1alpha1.AnnotationSpread, "zone"), annotated(v1alpha1.AnnotationMinOnDemand, "50%"),
	} {
		before, s := measure(t, r, nodes)
		for _, from := range []string{"a", "b"} {
			for _, to := range []string{"a", "b", "c"} {
				want, _ := measure(t, r, strings.Replace(nodes, from, to, 1))
				if got := before.After(s.Node(from), s.Node(to)); got != want.Excess {
					t.Errorf("%s, from %s to %s: got %d, want %d", before.Rule, from, to, got, want.Excess)
				}
			}
		}
	}
}

func TestCapIsAnEvenShareAndATenth(t *testing.T) {
	for _, test := range []struct{ replicas, domains, want int }{{4, 2, 2}, {4, 3, 2}, {9, 3, 3}, {30, 3, 13}, {3, 0, 3}} {
		if got := rules.Cap(test.replicas, test.domains); got != test.want {
			t.Errorf("%+v: got %d", test, got)
		}
	}
}

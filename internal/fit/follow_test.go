package fit_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/test/fixture"
)

func TestACheckThatFollowsItsSiblingsAgreesWithAFreshOne(t *testing.T) {
	rules := options{
		fixture.HardSpread(topology.Zone), fixture.HardSpread(topology.Node), fixture.RequireApart(topology.Node), fixture.RequireApart(topology.Zone),
		fixture.Affinity(fixture.Term("web", topology.Zone)), fixture.HostPort(80), fixture.CPU("1500m"),
		fixture.HardSpread(topology.InstanceType, func(c *corev1.TopologySpreadConstraint) { c.MinDomains, c.MaxSkew = new(int32(2)), 3 }),
	}
	for seed := range uint64(300) {
		dice, c := rand.New(rand.NewPCG(seed, 0)), fixture.New()
		for i := range 2 + dice.IntN(6) {
			c.Node(fixture.Node{Name: fmt.Sprint("node-", i), Zone: fmt.Sprint("zone-", dice.IntN(3))})
		}
		state, check := checkNew(c, lists.Filter(rules, func(fixture.Option) bool { return dice.IntN(4) == 0 })...)
		for i := range 12 {
			fitting := check.Passing(state.Nodes(), fit.Every)
			if fresh := state.Check(check.Pod).Passing(state.Nodes(), fit.Every); !slices.Equal(fitting, fresh) {
				t.Fatalf("seed %d, pod %d: it fits %s, and by a fresh check %s", seed, i, nodeNames(fitting), nodeNames(fresh))
			}
			if len(fitting) > 0 {
				pod, node := check.Pod.Variant(func(pod *corev1.Pod) { pod.Name = fmt.Sprint("web-", i) }), fitting[dice.IntN(len(fitting))]
				state.Bind(pod, node)
				check.Follow(pod, node)
			}
		}
	}
}

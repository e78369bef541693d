package plan_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/steer"
	"github.com/elbowroom/elbowroom/internal/topology"
	f "github.com/elbowroom/elbowroom/test/fixture"
)

const seeds = 1500

// randomCluster has workloads with mixed rules, placed with no regard for them, and a DaemonSet that misses the full nodes.
func randomCluster(seed uint64) *f.Cluster {
	r := rand.New(rand.NewPCG(seed, 1)) //nolint:gosec // repeatable test data
	c := f.New()
	free := map[string]int{}
	for i := range 3 + r.IntN(5) {
		node := f.Node{Name: "n" + strconv.Itoa(i), Zone: "zone-" + strconv.Itoa(r.IntN(3)), Type: "t" + strconv.Itoa(r.IntN(2)) + ".large", CPU: "2", Spot: r.IntN(2) == 0}
		if r.IntN(8) == 0 {
			node.Taints = []corev1.Taint{f.Taint("closed")}
		}
		c.Node(node)
		free[node.Name] = 2000
	}
	names := slices.Sorted(maps.Keys(free))
	keys := []topology.Key{topology.Node, topology.Zone, topology.InstanceType}
	for i := range 1 + r.IntN(3) {
		cpu := 100 * (1 + r.IntN(6))
		options := []f.Option{f.CPU(strconv.Itoa(cpu) + "m")}
		for _, k := range r.Perm(len(keys))[:r.IntN(3)] {
			skew := func(c *corev1.TopologySpreadConstraint) { c.MaxSkew = 1 + r.Int32N(2) }
			options = append(options, []f.Option{f.HardSpread(keys[k], skew), f.SoftSpread(keys[k], skew), f.PreferApart(keys[k]), f.RequireApart(topology.Node)}[r.IntN(4)])
		}
		d := c.Deployment("app"+strconv.Itoa(i), options...)
		if r.IntN(4) == 0 {
			d.Annotate(v1alpha1.AnnotationSpread, []string{"zone", "instance-type", "node=3", "spot-pool"}[r.IntN(4)])
		}
		for range 2 + r.IntN(6) {
			if node := names[min(r.IntN(len(names)), r.IntN(len(names)))]; free[node] >= cpu {
				free[node] -= cpu
				d.On(node)
			}
		}
	}
	logs := c.DaemonSet("logs", f.CPU("400m"), f.Tolerate("closed"))
	for _, node := range names {
		if free[node] >= 400 {
			logs.On(node)
		} else {
			logs.PendingOn(node)
		}
	}
	return c
}

// carryOut makes a plan's moves on the objects themselves, apart from the planner's own simulation.
func carryOut(c *f.Cluster, p *plan.Plan, each func(step v1alpha1.Step, pod *corev1.Pod)) {
	find := func(uid types.UID) *corev1.Pod {
		return c.Raw.Pods[slices.IndexFunc(c.Raw.Pods, func(pod *corev1.Pod) bool { return pod.UID == uid })]
	}
	for _, step := range p.Steps {
		if step.Action == v1alpha1.ActionMovePod {
			pod := find(step.Target.UID)
			each(step, pod)
			pod.Spec.NodeName = step.Placement.ExpectedNode
		}
	}
	for _, step := range p.Steps {
		if step.MakesRoomFor != nil {
			find(step.MakesRoomFor.UID).Spec.NodeName = step.Node
		}
	}
}

// hardRules says, by plain counting, which of a cluster's hard rules hold.
func hardRules(s *snapshot.Snapshot) map[string]bool {
	holds := map[string]bool{}
	for _, node := range s.Nodes {
		holds["room on "+node.Name] = node.Requested.CPU <= node.Allocatable.CPU
	}
	for _, w := range s.Workloads {
		if w.Deployment == nil {
			continue
		}
		count := func(key string) []int {
			counts := map[string]int{}
			for _, node := range s.Nodes {
				if len(node.Spec.Taints) == 0 {
					counts[node.Labels[key]] += 0
				}
			}
			for _, pod := range w.Pods {
				counts[pod.Node.Labels[key]]++
			}
			return append(slices.Collect(maps.Values(counts)), make([]int, 1-min(1, len(counts)))...)
		}
		for _, c := range w.Template.Spec.TopologySpreadConstraints {
			// A tainted node that has been emptied is no longer a domain.
			onTainted := slices.ContainsFunc(w.Pods, func(pod *snapshot.Pod) bool { return len(pod.Node.Spec.Taints) > 0 })
			if counts := count(c.TopologyKey); fit.IsHard(&c) && !onTainted {
				holds[w.Name+" spread by "+c.TopologyKey] = slices.Max(counts)-slices.Min(counts) <= int(c.MaxSkew)
			}
		}
		for _, term := range snapshot.RequiredAntiAffinity(&w.Template.Spec) {
			holds[w.Name+" apart by "+term.TopologyKey] = slices.Max(count(term.TopologyKey)) <= 1
		}
	}
	return holds
}

func TestAPlanBreaksNoHardRuleAndLeavesNothingToPlan(t *testing.T) {
	planned := 0
	for seed := range uint64(seeds) {
		for _, w := range randomCluster(seed).Snapshot().Workloads {
			c := randomCluster(seed)
			before, p := hardRules(c.Snapshot()), planFor(c.Snapshot(), w.Name)
			if !p.HasActive() {
				continue
			}
			planned++
			label := fmt.Sprintf("seed %d, %s, plan %q", seed, w.Name, outline(p))
			moved := map[string]bool{}
			carryOut(c, p, func(step v1alpha1.Step, pod *corev1.Pod) {
				node := c.Snapshot().Node(step.Placement.ExpectedNode)
				if moved[pod.Name] || len(node.Spec.Taints) > 0 || !steer.Allows(step.Placement, node.Node) || steer.Allows(step.Placement, c.Snapshot().Node(step.Node).Node) {
					t.Errorf("%s: %s moves twice, onto a taint, or against its own steering", label, pod.Name)
				}
				moved[pod.Name] = true
			})
			for rule, holds := range hardRules(c.Snapshot()) {
				if before[rule] && !holds {
					t.Errorf("%s: breaks %s", label, rule)
				}
			}
			if again := planFor(c.Snapshot(), w.Name); again.HasActive() {
				t.Errorf("%s: planning again gives %q", label, outline(again))
			}
		}
	}
	if planned < seeds/2 {
		t.Errorf("only %d plans had steps", planned)
	}
}

func TestOneSpreadIsMendedWithTheFewestMoves(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 2)) //nolint:gosec // repeatable test data
		c := f.New()
		d := c.Deployment("web", f.HardSpread(topology.Node))
		counts := make([]int, 2+r.IntN(4))
		for i := range counts {
			c.Nodes(strconv.Itoa(i))
			counts[i] = r.IntN(6)
			d.On(slices.Repeat([]string{strconv.Itoa(i)}, counts[i])...)
		}
		// Evening out by hand: from the fullest to the emptiest.
		fewest := 0
		for slices.Sort(counts); counts[len(counts)-1]-counts[0] > 1; slices.Sort(counts) {
			counts[len(counts)-1]--
			counts[0]++
			fewest++
		}
		if got := outline(planFor(c.Snapshot(), "web")); len(got) != fewest {
			t.Errorf("seed %d: got %q, want %d moves", seed, got, fewest)
		}
	}
}

func TestEveryScaleDownStaysBalancedAndCostsSettle(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 3)) //nolint:gosec // repeatable test data
		c := f.New()
		d := c.Deployment("web", f.HardSpread(topology.Zone))
		for i := range 6 {
			c.Node(f.Node{Name: strconv.Itoa(i), Zone: "zone-" + strconv.Itoa(i%3)})
		}
		for i := range 3 + r.IntN(15) {
			d.On(strconv.Itoa(i%3 + 3*r.IntN(2)))
		}
		write := func() (writes int) {
			s := c.Snapshot()
			for pod, cost := range plan.DeletionCosts(diagnosed(s), named(s, "web")) {
				if cost != snapshot.DeletionCost(pod.Pod) {
					writes++
					marks.Annotate(pod, corev1.PodDeletionCost, strconv.FormatInt(cost, 10))
					marks.Annotate(pod, marks.CostSet, strconv.FormatInt(cost, 10))
				}
			}
			return writes
		}
		if first, second := write(), write(); first != len(d.Pods) || second != 0 {
			t.Errorf("seed %d: %d writes for %d pods, and %d more the second time", seed, first, len(d.Pods), second)
		}
		pods := named(c.Snapshot(), "web").Pods
		r.Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
		slices.SortStableFunc(pods, func(a, b *snapshot.Pod) int {
			return cmp.Compare(snapshot.DeletionCost(b.Pod), snapshot.DeletionCost(a.Pod))
		})
		kept := make([]int, 3)
		for _, pod := range pods {
			node, _ := strconv.Atoi(pod.Node.Name)
			if kept[node%3]++; slices.Max(kept)-slices.Min(kept) > 1 {
				t.Fatalf("seed %d: a scale-down would leave %v", seed, kept)
			}
		}
	}
}

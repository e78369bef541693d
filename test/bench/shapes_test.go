package bench

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/collect"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/test/fixture"
)

// shape builds a cluster whose trouble grows with a size.
type shape struct {
	name  string
	size  int
	build func(c *fixture.Cluster, size int) []*karpv1.NodePool
}

// addNodes deals so many nodes out to three zones.
func addNodes(c *fixture.Cluster, count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprint("node-", i)
		c.Node(fixture.Node{Name: names[i], Zone: fmt.Sprint("zone-", i%3)})
	}
	return names
}

// clumped puts ten replicas on each node of one zone.
func clumped(c *fixture.Cluster, replicas int, options ...fixture.Option) *fixture.Deployment {
	nodes, on := addNodes(c, replicas/10*3), make([]string, replicas)
	for i := range on {
		on[i] = nodes[i/10*3]
	}
	return c.Deployment("web", options...).On(on...)
}

// manyPools has 40 workloads that are too large for every pool, ask for more types than theirs has, or wait at its limit.
func manyPools(c *fixture.Cluster, count int) (pools []*karpv1.NodePool) {
	var types []string
	for _, family := range []string{"c5", "c6i", "m5", "m6i", "r5"} {
		types = append(types, family+".large", family+".xlarge", family+".2xlarge", family+".4xlarge")
	}
	for i := range count {
		pool := &karpv1.NodePool{ObjectMeta: fixture.Meta("NodePool", "", fmt.Sprint("pool-", i))}
		pool.Spec.Template.Spec.Requirements = []karpv1.NodeSelectorRequirementWithMinValues{{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpIn, Values: types}}
		c.Node(fixture.Node{Name: pool.Name, Zone: fmt.Sprint("zone-", i%3), Spot: true, Labels: map[string]string{karpv1.NodePoolLabelKey: pool.Name}})
		pools = append(pools, pool)
	}
	for i := range 10 {
		c.Deployment(fmt.Sprint("large-", i), fixture.CPU(fmt.Sprint(20+i))).On(fixture.Pending)
		c.Deployment(fmt.Sprint("alike-", i)).On("pool-0", "pool-1").Annotate(v1alpha1.AnnotationSpread, "instance-type")
		c.Deployment(fmt.Sprint("spot-", i)).On("pool-2", "pool-2")
		c.Deployment(fmt.Sprint("apart-", i), fixture.RequireApart(topology.Zone)).On("pool-3", "pool-4", "pool-5", fixture.Pending)
	}
	return pools
}

func shapes() []shape {
	plain := func(build func(*fixture.Cluster, int)) func(*fixture.Cluster, int) []*karpv1.NodePool {
		return func(c *fixture.Cluster, size int) []*karpv1.NodePool { build(c, size); return nil }
	}
	return []shape{
		{"pools", 20, manyPools},
		{"clumped-by-anti-affinity", 300, plain(func(c *fixture.Cluster, n int) { clumped(c, n, fixture.PreferApart(topology.Node)) })},
		{"clumped-by-annotation", 300, plain(func(c *fixture.Cluster, n int) { clumped(c, n).Annotate(v1alpha1.AnnotationSpread, "zone") })},
		{"deadlocked-rollout", 300, plain(func(c *fixture.Cluster, n int) {
			c.Deployment("web", fixture.RequireApart(topology.Node)).On(addNodes(c, n)...).Strategy("25%", "0").Rollout().On(make([]string, n/4)...)
		})},
		{"stuck-spread", 300, plain(func(c *fixture.Cluster, n int) {
			c.Node(fixture.Node{Name: "reserved", Taints: []corev1.Taint{fixture.Taint("reserved")}})
			c.Deployment("web", fixture.HardSpread(topology.Node)).On(addNodes(c, n/3)...).On(make([]string, n-n/3)...)
		})},
	}
}

// BenchmarkShapes gives the CPU time of diagnose -f on each shape, and how many times that it takes on ten times as much.
func BenchmarkShapes(b *testing.B) {
	program := build(b, "elbowroom")
	for _, s := range shapes() {
		var before float64
		for _, size := range []int{s.size, 10 * s.size} {
			b.Run(fmt.Sprint(s.name, "-", size), func(b *testing.B) {
				c := fixture.New()
				pools := s.build(c, size)
				inventory := &collect.Inventory{Objects: c.Objects(), NodePools: pools}
				var content bytes.Buffer
				must(b, inventory.Save(&content, collect.JSON))
				path := filepath.Join(b.TempDir(), fmt.Sprint(s.name, "-", size, ".json"))
				must(b, os.WriteFile(path, content.Bytes(), 0o600))
				stdout, _, used := measure(b, program, "diagnose", "-o", "json", "-f", path)
				if !bytes.Contains(stdout, []byte(`"severity": "warning"`)) {
					b.Errorf("it found no trouble:\n%.2000s", stdout)
				}
				if before > 0 {
					b.ReportMetric(used.cpuSeconds/before, "times-the-CPU")
				}
				before = used.cpuSeconds
			})
		}
	}
}

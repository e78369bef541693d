package plan_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/rules"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/steer"
	f "github.com/elbowroom/elbowroom/test/fixture"
)

// admitted puts replicas on Karpenter's nodes, so many to each, with what admission adds for an annotation.
func admitted(spread string, counts []int) (*f.Cluster, *f.Deployment) {
	c := f.New()
	pool := &snapshot.Pool{Autoscaler: snapshot.Karpenter, Catalogue: soldOut{}}
	var on []string
	for i, count := range counts {
		name := c.Node(f.Node{Name: fmt.Sprint("node-", i), CPU: "64"}).Name
		pool.Nodes, on = append(pool.Nodes, name), append(on, slices.Repeat([]string{name}, count)...)
	}
	c.Capacity.Pools = []*snapshot.Pool{pool}
	web := c.Deployment("web").On(on...)
	web.Annotate(v1alpha1.AnnotationSpread, spread)
	s := c.Snapshot()
	w := named(s, "web")
	asked := diagnosed(s).PolicyOf(w)
	for _, pod := range w.Pods {
		steer.LaneRequest{Pod: pod, Policy: asked, Replicas: len(on), Selector: w.Selector()}.Assign(steer.Places{}, nil, "request")
	}
	return c, web
}

// consolidate empties nodes as Karpenter would, for as long as it can: one without a pin, whose pods all fit elsewhere within their skew.
func consolidate(counts map[string]int, pinned map[string]bool, skew int) {
	names := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return counts[a] - counts[b] })
	for _, name := range names {
		after := maps.Clone(counts)
		for _, other := range slices.Backward(names) {
			if other != name && after[other] > 0 {
				moved := min(after[name], max(0, skew-after[other]))
				after[name], after[other] = after[name]-moved, after[other]+moved
			}
		}
		if after[name] == 0 && !pinned[name] {
			maps.Copy(counts, after)
			delete(counts, name)
			consolidate(counts, pinned, skew)
			return
		}
	}
}

func TestEveryNumberOfNodesIsHeldAndNoMoreAreBought(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for replicas := 2; replicas <= 45; replicas++ {
		for wanted := 2; wanted <= min(replicas, 10); wanted++ {
			for range 4 {
				// Any way to stand that meets the annotation.
				standing := slices.Repeat([]int{1}, min(replicas, wanted+random.IntN(3)))
				for left := replicas - len(standing); left > 0; {
					if i := random.IntN(len(standing)); standing[i] < rules.Cap(replicas, wanted) {
						standing[i], left = standing[i]+1, left-1
					}
				}
				c, web := admitted(fmt.Sprint("node=", wanted), standing)
				s, counts, pinned := c.Snapshot(), map[string]int{}, map[string]bool{}
				for pod := range plan.Pins(diagnosed(s), named(s, "web")) {
					pinned[pod.Spec.NodeName] = true
				}
				for _, pod := range web.Pods {
					counts[pod.Spec.NodeName]++
				}
				skew := int(web.Pods[0].Spec.TopologySpreadConstraints[0].MaxSkew)
				consolidate(counts, pinned, skew)
				if len(counts) < wanted || slices.Max(slices.Collect(maps.Values(counts))) > rules.Cap(replicas, wanted) || len(pinned) > wanted || skew*wanted < replicas {
					t.Fatalf("node=%d: %v with the skew %d and pins on %v becomes %v", wanted, standing, skew, pinned, counts)
				}
			}
		}
	}
}

func TestNodesArePinnedOnlyAsFarAsNeeded(t *testing.T) {
	for _, test := range []struct {
		spread   string
		standing []int
		want     int
	}{
		{"node=3", []int{2, 1, 1}, 3},
		{"node=3", []int{2, 2, 2}, 0},
		{"node=10", slices.Repeat([]int{1}, 10), 0},
		{"node=4", []int{3, 3, 2, 2}, 0},
		{"node=4", []int{4, 2, 2, 2}, 4},
		{"node=1000", slices.Repeat([]int{1}, 12), 10},
	} {
		c, _ := admitted(test.spread, test.standing)
		s := c.Snapshot()
		pins := plan.Pins(diagnosed(s), named(s, "web"))
		for pod, pin := range pins {
			marks.Annotate(pod, marks.Pinned, pin)
		}
		if again := plan.Pins(diagnosed(s), named(s, "web")); len(pins) != test.want || !maps.Equal(pins, again) {
			t.Errorf("%s on %v: %d pins, want %d, and the same ones next time", test.spread, test.standing, len(pins), test.want)
		}
	}
}

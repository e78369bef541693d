package steer_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/rules"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/steer"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/test/fixture"
)

// admit gives so many new pods their lanes, one after another.
func admit(t *testing.T, c *fixture.Cluster, annotation, value string, replicas int32, options ...fixture.Option) []steer.Lane {
	t.Helper()
	c.Deployment("web", options...).On(fixture.Pending).Replicas(replicas).Annotate(annotation, value)
	s := c.Snapshot()
	w := s.Workloads[slices.IndexFunc(s.Workloads, func(w *snapshot.Workload) bool { return w.Name == "web" })]
	asked := policy.New(config.Default()).ForWorkload(w, s.Namespace(w.Namespace))
	var taken []steer.Lane
	for range replicas {
		pod := snapshot.NewPod(w.Pods[0].DeepCopy(), w)
		request := steer.LaneRequest{Pod: pod, Policy: asked, Replicas: int(replicas), Selector: w.Selector()}
		lane := steer.AssignLane(request, steer.OpenLanes(fit.New(s), request), taken, "request")
		if !maps.Equal(lane, snapshot.LaneOf(pod.Pod)) {
			t.Errorf("a pod was given %v and carries %v", lane, snapshot.LaneOf(pod.Pod))
		}
		if snapshot.RequiredNodeTerms(&pod.Spec) != nil {
			t.Errorf("a needed pod got a required term: %v", pod.Spec.Affinity)
		}
		if a := pod.Spec.Affinity; a != nil && a.NodeAffinity != nil {
			if _, err := nodeaffinity.NewPreferredSchedulingTerms(a.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution); err != nil {
				t.Errorf("the API server would refuse the pod: %v", err)
			}
		}
		taken = append(taken, lane)
	}
	return taken
}

func standing(taken []steer.Lane, key topology.Key) map[string]int {
	counts := map[string]int{}
	for _, lane := range taken {
		if value, ok := key.Value(lane); ok && len(lane) > 0 {
			counts[value]++
		}
	}
	return counts
}

func TestLanes(t *testing.T) {
	const spread, onDemand = v1alpha1.AnnotationSpread, v1alpha1.AnnotationMinOnDemand
	for name, test := range map[string]struct {
		annotation, value string
		replicas          int32
		key               topology.Key
		want              string
	}{
		"no more types than were asked for": {spread, "instance-type", 6, topology.InstanceType, "map[c5.large:3 m5.large:3]"},
		"every zone that can be reached":    {spread, "zone", 4, topology.Zone, "map[zone-a:2 zone-b:2]"},
		"spot pools, not on-demand":         {spread, "spot-pool", 2, topology.SpotPool, "map[c5.large in zone-a:1 m5.large in zone-b:1]"},
		"a share on demand, the rest free":  {onDemand, "25%", 6, topology.CapacityType, "map[on-demand:2]"},
		"one replica needs no lane":         {spread, "zone", 1, topology.Zone, "map[]"},
	} {
		c := fixture.New()
		c.Node(fixture.Node{Name: "a", Type: "c5.large", Spot: true})
		c.Node(fixture.Node{Name: "b", Type: "m5.large", Zone: "zone-b", Spot: true})
		c.Node(fixture.Node{Name: "c", Type: "r5.large"})
		c.Node(fixture.Node{Name: "cordoned", Zone: "zone-c", Cordoned: true})
		if got := fmt.Sprint(standing(admit(t, c, test.annotation, test.value, test.replicas), test.key)); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestLanesMeetTwoKeysAtOnceWhereEveryCombinationExists(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		zones, types, replicas := 2+random.IntN(3), 2+random.IntN(4), 2+random.IntN(30)
		c := fixture.New()
		for i := range zones * types {
			c.Node(fixture.Node{Name: fmt.Sprint(random.Uint32()), Zone: fmt.Sprint("zone-", i%zones), Type: fmt.Sprint("type-", i/zones)})
		}
		wanted := 2 + random.IntN(types-1)
		taken := admit(t, c, v1alpha1.AnnotationSpread, fmt.Sprintf("zone, instance-type=%d", wanted), int32(replicas))
		for key, domains := range map[topology.Key]int{topology.Zone: min(zones, replicas), topology.InstanceType: min(wanted, replicas)} {
			if counts := standing(taken, key); len(counts) != domains || slices.Max(slices.Collect(maps.Values(counts))) > rules.Cap(replicas, domains) {
				t.Errorf("seed %d: %d replicas over %d of %s stand %v", seed, replicas, domains, key.Name(), counts)
			}
		}
	}
}

func TestPodsStayValidWhereNodesLackTheKeysLabels(t *testing.T) {
	for _, key := range topology.Names() {
		c := fixture.New()
		delete(c.Node(fixture.Node{Name: "bare-metal"}).Labels, corev1.LabelInstanceTypeStable)
		admit(t, c, v1alpha1.AnnotationSpread, key, 4)
	}
}

// Karpenter launches a node for each combination that pods prefer.
func TestLanesKeepToTheCapOnDomains(t *testing.T) {
	for _, test := range []struct {
		spread   string
		replicas int32
	}{
		{"instance-type=1000", 12}, {"spot-pool=1000", 40}, {"zone, instance-type=10", 30}, {"zone, instance-type=1000", 100}, {"zone, instance-type=5", 60},
	} {
		random := rand.New(rand.NewPCG(1, 0))
		c := fixture.New()
		for i := range 3 * 15 {
			c.Node(fixture.Node{Name: fmt.Sprint(random.Uint32()), Zone: fmt.Sprint("zone-", i%3), Type: fmt.Sprint("type-", i/3), Spot: true})
		}
		combinations := map[string]bool{}
		for _, lane := range admit(t, c, v1alpha1.AnnotationSpread, test.spread, test.replicas) {
			combinations[fmt.Sprint(lane)] = true
		}
		if len(combinations) > int(config.Default().Limits.MaxDomains) {
			t.Errorf("%s on %d replicas takes %d kinds of node", test.spread, test.replicas, len(combinations))
		}
	}
}

package plan_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/steer"
	f "github.com/elbowroom/elbowroom/test/fixture"
)

// soldOut is a pool that launches nothing.
type soldOut struct{}

func (soldOut) Offers(snapshot.NodeRequest) []snapshot.Offer { return nil }
func (soldOut) Domains(string) ([]string, bool)              { return nil, false }

// sells is a pool that launches one type.
type sells struct {
	soldOut
	name string
}

func (s sells) Offers(snapshot.NodeRequest) []snapshot.Offer {
	return []snapshot.Offer{{Labels: map[string]string{corev1.LabelInstanceTypeStable: s.name}, Allocatable: snapshot.Resources{CPU: 4000, Memory: 1 << 34, Pods: 10}}}
}

func TestPins(t *testing.T) {
	for name, test := range map[string]struct {
		autoscaler       snapshot.Autoscaler
		second, retiring string
		want             map[string]string
	}{
		"Karpenter heeds a lane":          {snapshot.Karpenter, "b", "", map[string]string{"web-1": marks.DoNotDisrupt}},
		"cluster-autoscaler heeds none":   {snapshot.ClusterAutoscaler, "b", "", map[string]string{"web-0": marks.SafeToEvict, "web-1": marks.SafeToEvict}},
		"nor on a node of no known group": {snapshot.ClusterAutoscaler, "unmatched", "", map[string]string{"web-0": marks.SafeToEvict, "web-1": marks.SafeToEvict}},
		"Karpenter leaves other nodes":    {snapshot.Karpenter, "unmatched", "", nil},
		"a drifted node is not held":      {snapshot.Karpenter, "b", "b", nil},
		"a clump is not worth a pin":      {snapshot.Karpenter, "a", "", nil},
		"no autoscaler, no pin to place":  {"", "b", "", nil},
	} {
		c := f.New()
		c.Node(f.Node{Name: "a", Type: "c5.large"})
		c.Node(f.Node{Name: "b", Type: "m5.large"})
		c.Node(f.Node{Name: "unmatched", Type: "m5.large"})
		if test.autoscaler != "" {
			c.Capacity.Pools = []*snapshot.Pool{{Autoscaler: test.autoscaler, Catalogue: soldOut{}, Nodes: []string{"a", "b"}}}
		}
		c.Capacity.Retiring = map[string]bool{test.retiring: true}
		web := c.Deployment("web").On("a", test.second)
		web.Annotate(v1alpha1.AnnotationSpread, "instance-type")
		giveLane(web.Pods[0], "c5.large")
		s, got := c.Snapshot(), map[string]string{}
		for pod, pin := range plan.Pins(diagnosed(s), named(s, "web")) {
			got[pod.Name] = pin
		}
		if fmt.Sprint(got) != fmt.Sprint(test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

func giveLane(pod *corev1.Pod, types ...string) {
	marks.Annotate(pod, marks.Lane, "request")
	steer.Prefer(pod, &v1alpha1.Placement{Requirements: []corev1.NodeSelectorRequirement{{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpIn, Values: types}}})
}

func TestOnlyAPodThatKarpenterCouldMoveToItsSiblingIsPinned(t *testing.T) {
	for name, test := range map[string]struct {
		// The pods stand on the types a and b.
		first, second string
		dropped       bool
		// sold is the one type that can be launched.
		sold string
		want string
	}{
		"each in a wide lane of its own":    {first: "a c e", second: "b d f", want: "[]"},
		"one lane for both":                 {first: "a b", second: "a b", want: "[web-0 web-1]"},
		"lanes that share a type":           {first: "a c", second: "b c", want: "[web-0 web-1]"},
		"one stands in the other's lane":    {first: "a b", second: "c d", want: "[web-0 web-1]"},
		"one stands in nobody's lane":       {first: "a c", second: "d", sold: "d", want: "[]"},
		"and none of its own can come":      {first: "a c", second: "d", sold: "c", want: "[web-1]"},
		"a lane that has the other's type":  {first: "a b", want: "[web-0 web-1]"},
		"a lane beside a pod that has none": {first: "a c", want: "[web-1]"},
		"Karpenter drops the preferences":   {first: "a c e", second: "b d f", dropped: true, want: "[web-0 web-1]"},
	} {
		c := f.New()
		c.Node(f.Node{Name: "a", Type: "a"})
		c.Node(f.Node{Name: "b", Type: "b"})
		c.Capacity.Pools = []*snapshot.Pool{{
			Autoscaler: snapshot.Karpenter, Catalogue: sells{name: test.sold}, Nodes: []string{"a", "b"},
			Drops: func([]corev1.NodeSelectorRequirement) bool { return test.dropped },
		}}
		web := c.Deployment("web").On("a", "b")
		web.Annotate(v1alpha1.AnnotationSpread, "instance-type")
		for i, lane := range []string{test.first, test.second} {
			if lane != "" {
				giveLane(web.Pods[i], strings.Fields(lane)...)
			}
		}
		s := c.Snapshot()
		pinned := lists.Map(slices.Collect(maps.Keys(plan.Pins(diagnosed(s), named(s, "web")))), (*snapshot.Pod).GetName)
		if slices.Sort(pinned); fmt.Sprint(pinned) != test.want {
			t.Errorf("%s: got %v, want %s", name, pinned, test.want)
		}
	}
}

func TestNoSteeredPodIsPinnedForWhatCostsNoDomain(t *testing.T) {
	for name, build := range map[string]func(*f.Cluster) (*f.Deployment, []string){
		"one of four stands in the other lane": func(c *f.Cluster) (*f.Deployment, []string) {
			return c.Deployment("web").On("a", "b", "c", "c"), []string{"a d", "b c", "b c", "a d"}
		},
		"and the next was given its lane instead": func(c *f.Cluster) (*f.Deployment, []string) {
			return c.Deployment("web").On("a", "b", "c", "a"), []string{"a d", "b c", "a d", "a d"}
		},
		"two revisions have dealt the types differently": func(c *f.Cluster) (*f.Deployment, []string) {
			return c.Deployment("web").On("a", "b").Rollout().On("c"), []string{"a c", "b d", "b c"}
		},
	} {
		c := f.New()
		for _, name := range []string{"a", "b", "c"} {
			c.Node(f.Node{Name: name, Type: name})
		}
		c.Capacity.Pools = []*snapshot.Pool{{Autoscaler: snapshot.Karpenter, Catalogue: sells{name: "d"}, Nodes: []string{"a", "b", "c"}}}
		web, lanes := build(c)
		for i, lane := range lanes {
			giveLane(web.Annotate(v1alpha1.AnnotationSpread, "instance-type").Pods[i], strings.Fields(lane)...)
		}
		if s := c.Snapshot(); len(plan.Pins(diagnosed(s), named(s, "web"))) > 0 {
			t.Errorf("%s: pods are pinned", name)
		}
	}
}

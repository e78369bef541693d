package plan_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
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
		marks.Annotate(web.Pods[0], marks.Lane, "request")
		steer.PreferFirst(web.Pods[0], []corev1.NodeSelectorRequirement{{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpIn, Values: []string{"c5.large"}}})

		s, got := c.Snapshot(), map[string]string{}
		for pod, pin := range plan.Pins(diagnosed(s), named(s, "web")) {
			got[pod.Name] = pin
		}
		if fmt.Sprint(got) != fmt.Sprint(test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

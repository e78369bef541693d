package plan_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/steer"
	f "github.com/elbowroom/elbowroom/test/fixture"
)

// Plans do not simulate lanes. That is sound while a lane closes no node, and the scheduler scores none above the planned one for it.
func TestALaneNeverDrawsASuccessorFromItsPlannedNode(t *testing.T) {
	judged := 0
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		c := f.New()
		var names, on []string
		for i := range 3 + random.IntN(4) {
			node := f.Node{Name: fmt.Sprint("node-", i), Zone: fmt.Sprint("zone-", random.IntN(3)), Type: fmt.Sprint("type-", random.IntN(3)), CPU: fmt.Sprint(1 + random.IntN(3))}
			names = append(names, c.Node(node).Name)
		}
		for range 2 + random.IntN(4) {
			on = append(on, names[random.IntN(2)])
		}
		spread := []string{"zone", "instance-type", "node=3, instance-type", "node=4, zone=2", "zone, instance-type=3"}[random.IntN(5)]
		c.Deployment("web", f.CPU("400m")).On(on...).Annotate(v1alpha1.AnnotationSpread, spread)
		s := c.Snapshot()
		steps := planFor(s, "web").Steps
		if !slices.ContainsFunc(steps, plan.Active) {
			continue
		}
		judged++
		cluster, w, step := diagnosed(s), named(s, "web"), steps[0]
		var successor *snapshot.Pod
		var siblings []steer.Sibling
		for _, pod := range w.Pods {
			if pod.Name == step.Target.Name {
				successor = pod.Successor().Variant(func(p *corev1.Pod) { steer.Prefer(p, step.Placement) })
			} else {
				siblings = append(siblings, steer.Sibling{Node: pod.Node.Labels, Surveyed: true})
			}
		}
		fitting := cluster.Now.Check(successor).Passing(s.Nodes, fit.Every)
		request := steer.LaneRequest{Pod: successor, Policy: cluster.PolicyOf(w), Replicas: len(on), Selector: w.Selector(), Placement: step.Placement}
		request.Assign(request.Survey(cluster.Now), siblings, "request")
		if !slices.Equal(cluster.Now.Check(successor).Passing(s.Nodes, fit.Every), fitting) {
			t.Errorf("seed %d: the lane changes where the pod fits", seed)
		}
		preferences, err := nodeaffinity.NewPreferredSchedulingTerms(successor.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
		if err != nil {
			t.Fatal(err)
		}
		planned := preferences.Score(s.Node(step.Placement.ExpectedNode).Node)
		for _, node := range fitting {
			if score := preferences.Score(node.Node); score > planned || score == planned && !steer.Allows(step.Placement, node.Node) {
				t.Errorf("seed %d: %s scores %d, and the planned %s %d", seed, node.Name, score, step.Placement.ExpectedNode, planned)
			}
		}
	}
	if judged < 100 {
		t.Errorf("only %d clusters had a move", judged)
	}
}

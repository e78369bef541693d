package admission

import (
	"encoding/json"
	"fmt"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/analysis"
	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/test/fixture"
)

// A pass hands its fit.State to the webhook and goes on to judge with it, while both fill its caches.
// The race detector sees any write that they share; without it, this sees only a changed answer or a broken map.
func TestTheWebhookAndAPassShareAState(t *testing.T) {
	c := fixture.New()
	c.Node(fixture.Node{Name: "a"})
	c.Node(fixture.Node{Name: "b", Zone: "zone-b", Type: "c5.large"})
	var pods [][]byte
	for i := range 8 {
		// Rules of its own give each workload its own entries in the caches.
		d := c.Deployment(fmt.Sprint("web-", i), fixture.CPU("100m"), fixture.PreferApart(topology.Node), fixture.Tolerate(fmt.Sprint("taint-", i)),
			fixture.NodeAffinity(topology.Zone, corev1.NodeSelectorOpNotIn, fmt.Sprint("zone-", i))).On("a", "a")
		d.Annotate(v1alpha1.AnnotationSpread, "zone, instance-type")
		successor := d.Pods[0].DeepCopy()
		successor.Name, successor.Spec.NodeName, successor.Status = "", "", corev1.PodStatus{}
		raw, _ := json.Marshal(successor)
		pods = append(pods, raw)
	}
	h := newHandler(t, config.Default(), lists.Map(c.Raw.Deployments, func(d *appsv1.Deployment) client.Object { return d.DeepCopy() })...)

	pass := func(meanwhile func()) (steps int) {
		cluster := diagnose.New(c.Snapshot(), h.Policy)
		if err := h.observe(cluster); err != nil {
			t.Fatal(err)
		}
		meanwhile()
		for _, w := range cluster.Snapshot.Workloads {
			steps += len(analysis.Analyze(cluster, w, analysis.ShownRounds).Plan.Steps)
		}
		return steps
	}
	alone := pass(func() {})
	if alone == 0 {
		t.Fatal("the pass plans nothing, and so asks little of the state")
	}
	for range 20 {
		var admitting sync.WaitGroup
		steps := pass(func() {
			for _, pod := range pods {
				admitting.Go(func() {
					if response, err := h.handle(t.Context(), creation(pod)); err != nil || len(response.Patches) == 0 {
						t.Errorf("a pod got no lane, which comes from the state: %v", err)
					}
				})
			}
		})
		if admitting.Wait(); steps != alone {
			t.Fatalf("a pass planned %d steps beside the webhook, and %d alone", steps, alone)
		}
	}
}

package e2e_test

import (
	"cmp"
	"os"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/test/lab"
)

const capacityType = karpv1.CapacityTypeLabelKey

var spotOnly = []string{karpv1.CapacityTypeSpot}

// withKarpenter gives a world whose pools consolidate at once.
func withKarpenter(t *testing.T, pools ...lab.NodePool) *world {
	t.Helper()
	w := newWorld(t, lab.Options{Karpenter: true})
	for _, pool := range pools {
		pool.ConsolidateAfter = "0s"
		w.must(w.AddNodePool(w.ctx, pool))
	}
	return w
}

// holdTime lets an autoscaler consolidate. Karpenter looks every 10 s and then waits 15 s. ELBOWROOM_HOLD_TIME=5m watches for longer.
func (w *world) holdTime() time.Duration {
	w.Helper()
	return w.span("ELBOWROOM_HOLD_TIME", "45s")
}

// span reads a duration from the environment.
func (w *world) span(variable, otherwise string) time.Duration {
	w.Helper()
	span, err := time.ParseDuration(cmp.Or(os.Getenv(variable), otherwise))
	w.must(err)
	return span
}

// holds demands that no pod of an app comes or goes for that long.
func (w *world) holds(app string) {
	w.Helper()
	w.holdsFor(app, w.holdTime())
}

func (w *world) holdsFor(app string, span time.Duration) {
	w.Helper()
	w.idle()
	pods := w.pods.Track(namespace, app)
	time.Sleep(span)
	w.expect("pods of "+app+" created while the spread should hold", pods.Created(), 0)
	w.expect("pods of "+app+" stopped while the spread should hold", pods.Removed(), 0)
}

// idle waits until no repair is open.
func (w *world) idle() {
	w.Helper()
	w.until("all repairs to end", func() bool {
		return !slices.ContainsFunc(w.remediations(), func(r v1alpha1.Remediation) bool { return !r.Status.Phase.Finished() })
	})
}

// took lists the actions of all steps that were carried out.
func (w *world) took() []v1alpha1.Action {
	w.Helper()
	var actions []v1alpha1.Action
	for _, r := range w.remediations() {
		for _, step := range r.Status.Steps {
			if step.State == v1alpha1.StepDone {
				actions = append(actions, step.Action)
			}
		}
	}
	return actions
}

func (w *world) nodesLabelled(key, value string) []corev1.Node {
	w.Helper()
	var nodes corev1.NodeList
	w.must(w.Client.List(w.ctx, &nodes, client.MatchingLabels{key: value}))
	return nodes.Items
}

func (w *world) labelsOf(name string) map[string]string {
	w.Helper()
	var node corev1.Node
	w.must(w.Client.Get(w.ctx, client.ObjectKey{Name: name}, &node))
	return node.Labels
}

func (w *world) nodePool(name string) *karpv1.NodePool {
	w.Helper()
	var pool karpv1.NodePool
	w.must(w.Client.Get(w.ctx, client.ObjectKey{Name: name}, &pool))
	return &pool
}

func (w *world) nodeClaims() []karpv1.NodeClaim {
	w.Helper()
	var claims karpv1.NodeClaimList
	w.must(w.Client.List(w.ctx, &claims))
	return claims.Items
}

// noneDrifted demands that Karpenter has no reason to replace a node.
func (w *world) noneDrifted() {
	w.Helper()
	for _, claim := range w.nodeClaims() {
		if claim.StatusConditions().Get(karpv1.ConditionTypeDrifted).IsTrue() {
			w.Errorf("NodeClaim %s has drifted", claim.Name)
		}
	}
}

// reclaim takes away every node of a type at once, as a cloud does: with no drain.
func (w *world) reclaim(name string) {
	w.Helper()
	for _, node := range w.nodesLabelled(instanceType, name) {
		w.must(client.IgnoreNotFound(w.Client.Delete(w.ctx, &node)))
		w.kubectl("delete", "pods", "--field-selector", "spec.nodeName="+node.Name, "--force", "--grace-period=0", "--wait=false")
	}
}

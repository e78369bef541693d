package e2e_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
)

// everSeen notes each NodeClaim during every wait, and gives their number.
func (w *world) everSeen() (count func() int) {
	seen := map[string]bool{}
	w.tend = func() {
		for _, claim := range w.nodeClaims() {
			seen[claim.Name] = true
		}
	}
	w.tend()
	return func() int { return len(seen) }
}

func (w *world) patchPool(spec string) {
	w.Helper()
	w.kubectl("patch", "nodepool/default", "--type=merge", "-p", `{"spec": `+spec+`}`)
}

// gone waits until none of the nodes exists.
func (w *world) gone(nodes ...string) {
	w.Helper()
	w.until(fmt.Sprint("the nodes ", nodes, " to go"), func() bool {
		return w.kubectl(append([]string{"get", "nodes", "--ignore-not-found", "-o", "name"}, nodes...)...) == ""
	})
}

func (w *world) nodeOf(app string) string { return w.podsOf(app)[0].Spec.NodeName }

func TestKarpentersConsolidationTakesNoReplicaDown(t *testing.T) {
	w := newWorld(t, lab.Options{Karpenter: true})
	w.must(w.AddNodePool(w.ctx, lab.NodePool{InstanceTypes: []string{"m5.4xlarge"}, CapacityTypes: []string{"on-demand"}}))
	w.create(surging("web", 1, fixture.CPU("900m")), surging("api", 1, fixture.CPU("900m")))
	web, api := w.ready("web", 1), w.ready("api", 1)
	w.startSurging(modeAnnotated)
	old, claims := w.nodeOf("web"), w.everSeen()
	w.patchPool(`{"disruption": {"consolidateAfter": "0s"}, "template": {"spec": {"requirements": [
		{"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]}, {"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["m5.large", "m5.4xlarge"]}]}}}`)
	w.gone(old)
	w.holds("web")
	w.neverFell(map[*lab.Tracker]int{web: 1, api: 1})
	w.expect("NodeClaims, the first among them", claims(), 2)
	w.expect("pods created", web.Created()+api.Created(), 2)
}

func TestADriftThatABudgetBlocksGoesOnWithinThePoolsBudget(t *testing.T) {
	w := newWorld(t, lab.Options{Karpenter: true})
	w.must(w.AddNodePool(w.ctx, lab.NodePool{InstanceTypes: []string{"m5.large"}}))
	// Each has a node to itself, with room for nothing else.
	w.create(surging("web", 1, fixture.CPU("1500m")), budget("web", 1), surging("api", 1, fixture.CPU("1500m")), budget("api", 1))
	web, api := w.ready("web", 1), w.ready("api", 1)
	old := []string{w.nodeOf("web"), w.nodeOf("api")}
	// A window that is open at all hours closes the budget.
	w.patchPool(`{"disruption": {"budgets": [{"nodes": "1"}, {"nodes": "0", "schedule": "@hourly", "duration": "2h"}]}, "template": {"metadata": {"labels": {"image": "2"}}}}`)
	if blocked := w.finds("web", v1alpha1.ReasonDrainBlocked); blocked.Severity != finding.Warning || !strings.Contains(blocked.Message, "has drifted") {
		t.Errorf("with no controller, diagnose says %s: %s", blocked.Severity, blocked.Message)
	}
	w.startSurging(modeAnnotated)
	time.Sleep(quiet)
	w.expect("pods created outside the schedule", web.Created()+api.Created(), 0)

	w.patchPool(`{"disruption": {"budgets": [{"nodes": "1"}]}}`)
	w.until("the first pod to move", func() bool { return web.Removed()+api.Removed() > 0 })
	w.expect("pods created while the first node stands", web.Created()+api.Created(), 1)
	w.gone(old...)
	w.neverFell(map[*lab.Tracker]int{web: 1, api: 1})
	w.expect("pods created", web.Created()+api.Created(), 2)
	w.noneDrifted()
}

func TestAnExpiryTakesNoReplicaDownAndCostsNoGracePeriod(t *testing.T) {
	w := newWorld(t, lab.Options{Karpenter: true})
	w.must(w.AddNodePool(w.ctx, lab.NodePool{InstanceTypes: []string{"m5.large"}}))
	w.patchPool(`{"disruption": {"budgets": [{"nodes": "0"}]}, "template": {"spec": {"expireAfter": "75s", "terminationGracePeriod": "3m"}}}`)
	// Nothing is left of the three minutes for a wait beside this grace period.
	patient := func(t *corev1.PodTemplateSpec) { t.Spec.TerminationGracePeriodSeconds = new(int64(170)) }
	w.create(surging("web", 1), budget("web", 1), surging("slow", 1, patient))
	web, slow := w.ready("web", 1), w.ready("slow", 1)
	w.patchPool(`{"template": {"spec": {"expireAfter": "Never"}}}`)
	old := w.nodeOf("web")
	w.startSurging(modeAnnotated)
	w.gone(old)
	w.neverFell(map[*lab.Tracker]int{web: 1})
	w.expect("pods created", web.Created(), 1)
	w.expect("fewest Ready of the app that could not wait", slow.FewestReady(), 0)
}

func TestClusterAutoscalersScaleDownTakesNoReplicaDown(t *testing.T) {
	if os.Getenv("ELBOWROOM_CLUSTER_AUTOSCALER") == "" {
		t.Skip("SKIPPED: it needs a cluster-autoscaler binary in ELBOWROOM_CLUSTER_AUTOSCALER")
	}
	w := newWorld(t, lab.Options{})
	w.startClusterAutoscaler(fixedGroups{"m5.large"})
	w.create(surging("web", 1, fixture.CPU("300m")))
	web := w.ready("web", 1)
	old := w.nodeOf("web")
	w.startSurging(modeAnnotated)
	w.addNodes("fixed")
	w.gone(old)
	w.neverFell(map[*lab.Tracker]int{web: 1})
	w.expect("pods created", web.Created(), 1)
}

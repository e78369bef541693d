package e2e_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
)

func (w *world) guarded(app string) int {
	w.Helper()
	return lists.Count(w.podsOf(app), func(pod corev1.Pod) bool { return marks.IsGuarded(&pod) })
}

// Only one of the two nodes has room, so a preference alone would put both new pods there.
func TestARolloutWaitsForItsLaneOnlyWhileANodeCanCome(t *testing.T) {
	w := newWorld(t, lab.Options{Karpenter: true})
	w.addNode(lab.Node{Name: "roomy", InstanceType: "m5.4xlarge", CPU: "16"})
	w.addNode(lab.Node{Name: "full", InstanceType: "c5.large", CPU: "1"})
	w.startController(modeAnnotated + "settleTime: 1h\n")
	d := spread(deployment("web", 2, fixture.CPU("1")), "instance-type")
	w.create(d)
	web := w.ready("web", 2)
	w.stands("web", instanceType, 1, 1)

	// The model takes this type for sold, and the lab's Karpenter knows none.
	w.must(w.AddNodePool(w.ctx, lab.NodePool{InstanceTypes: []string{"r6i.large"}}))
	w.rollOut(d, "app:2")
	w.rolledOut("web")
	w.until("the guards to be lifted", func() bool { return w.guarded("web") == 0 })

	w.must(w.AddNodePool(w.ctx, lab.NodePool{Name: "sold", InstanceTypes: []string{"c6i.large"}}))
	w.kubectl("delete", "nodepool", "default")
	w.cordon("full")
	w.rollOut(d, "app:3")
	w.rolledOut("web")
	w.stands("web", instanceType, 1, 1)
	w.until("the guards to be lifted", func() bool { return w.guarded("web") == 0 })
	w.expect("fewest Ready", web.FewestReady(), 2)
	w.expect("repairs", len(w.remediations()), 0)
}

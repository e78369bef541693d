package e2e_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/providers/karpenter"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
)

func TestARetiredCompanionLaunchesNothingAndHandsItsPodsBack(t *testing.T) {
	w := newWorld(t, lab.Options{Karpenter: true})
	w.must(w.AddNodePool(w.ctx, oneType("m5.large")))
	w.kubectl("annotate", "nodepool/default", v1alpha1.AnnotationEdit+"=false")
	allow := func(nodes string) {
		w.editPool("default", func(pool *karpv1.NodePool) { pool.Spec.Disruption.Budgets = []karpv1.Budget{{Nodes: nodes}} })
	}
	allow("0")
	w.create(spread(deployment("web", 2, fixture.CPU("1")), "instance-type"))
	web := w.ready("web", 2)
	w.startController(mayAdd("c5.large"))
	w.ends("web", v1alpha1.PhaseSucceeded)
	w.stands("web", instanceType, 1, 1)
	w.controller.Kill()

	writer, companion := karpenter.PoolWriter{Client: w.Client, Clock: clock.RealClock{}}, karpenter.CompanionName("default")
	for _, pod := range w.podsOf("web") {
		w.kubectl("annotate", "pod", pod.Name, karpv1.DoNotDisruptAnnotationKey+"-")
	}
	web, before := w.pods.Track(namespace, "web"), web
	w.must(writer.RetireCompanion(w.ctx, companion))
	w.must(writer.RetireCompanion(w.ctx, companion))
	w.create(deployment("newcomer", 1, fixture.CPU("1500m"), fixture.NodeSelector(instanceType, "c5.large")))
	w.until("Karpenter to turn a new pod down", func() bool {
		var events corev1.EventList
		w.must(w.Client.List(w.ctx, &events, client.MatchingFields{"source": "karpenter", "reason": "FailedScheduling"}))
		return slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return strings.Contains(e.Message, "exceed limits") })
	})
	w.kubectl("delete", "deployment/newcomer")

	// Karpenter looks every ten seconds.
	for end := time.Now().Add(2 * quiet); time.Now().Before(end); time.Sleep(time.Second) {
		w.must(writer.HandBack(w.ctx, companion))
	}
	w.expect("pods stopped while the source's budget allows none", web.Removed(), 0)
	w.expect("fewest Ready until then", before.FewestReady(), 2)

	allow("1")
	w.until("the companion to go", func() bool {
		w.must(writer.HandBack(w.ctx, companion))
		return !w.hasPool(companion)
	})
	w.must(writer.HandBack(w.ctx, companion))
	w.stands("web", karpv1.NodePoolLabelKey, 2)
	w.expect("fewest Ready", web.FewestReady(), 1)
}

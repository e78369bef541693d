package e2e_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
)

// leaseLeft gives how long Karpenter will keep off a pod, or zero if its mark is no duration.
func leaseLeft(pod *corev1.Pod) time.Duration {
	span, err := time.ParseDuration(pod.Annotations[marks.DoNotDisrupt])
	if err != nil || pod.Status.StartTime == nil {
		return 0
	}
	return time.Until(pod.Status.StartTime.Add(span))
}

// age lets time pass for the leases of an app's pods, which count from their start.
func (w *world) age(app string, by time.Duration) {
	w.Helper()
	for _, pod := range w.podsOf(app) {
		before := pod.DeepCopy()
		pod.Status.StartTime = new(metav1.NewTime(pod.Status.StartTime.Add(-by)))
		w.must(w.Client.Status().Patch(w.ctx, &pod, client.MergeFrom(before)))
	}
}

func (w *world) allPods(app, what string, is func(*corev1.Pod) bool) {
	w.Helper()
	w.until("the pods of "+app+" "+what, func() bool {
		pods := w.podsOf(app)
		return len(pods) > 0 && !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return !is(&pod) })
	})
}

func (w *world) annotatePod(pod *corev1.Pod, key, value string) {
	w.Helper()
	w.update(pod, func() { marks.Annotate(pod, key, value) })
}

func (w *world) driftPool() {
	w.Helper()
	pool := w.nodePool("default")
	w.update(pool, func() { pool.Spec.Template.Labels = map[string]string{"image": "new"} })
}

// keptOffBy waits until Karpenter says that a pod's mark keeps it off that pod's node.
func (w *world) keptOffBy(app string) {
	w.Helper()
	w.until("Karpenter to be kept off by a pod of "+app, func() bool {
		var events corev1.EventList
		w.must(w.Client.List(w.ctx, &events, client.MatchingFields{"source": "karpenter", "reason": "DisruptionBlocked"}))
		return slices.ContainsFunc(events.Items, func(e corev1.Event) bool {
			return strings.Contains(e.Message, marks.DoNotDisrupt) && strings.Contains(e.Message, namespace+"/"+app+"-")
		})
	})
}

// Every pod that consents is pinned from the start, so Karpenter has to be asked with a pinned one.
func TestAPinIsRenewedAndLapsesOnceTheControllerIsDead(t *testing.T) {
	w := newWorld(t, lab.Options{Karpenter: true})
	w.must(w.AddNodePool(w.ctx, lab.NodePool{InstanceTypes: []string{"c5.large"}}))
	w.create(spread(deployment("web", 2, fixture.CPU("1500m")), "node"))
	w.stands("web", hostname, 1, 1)
	w.startController(modeAnnotated)
	leased := func(pod *corev1.Pod) bool { return leaseLeft(pod) > 3*time.Hour }
	w.within(2*time.Minute, "leases", func() bool { pods := w.podsOf("web"); return leased(&pods[0]) && leased(&pods[1]) })
	w.age("web", 3*time.Hour)
	w.allPods("web", "to have their leases renewed", leased)

	// The owner's own mark outlives the pin.
	owned, other := &w.podsOf("web")[0], &w.podsOf("web")[1]
	w.annotatePod(owned, marks.DoNotDisrupt, "true")
	w.until("the pin to give way", func() bool {
		w.must(w.Client.Get(w.ctx, client.ObjectKeyFromObject(owned), owned))
		return owned.Annotations[marks.Pinned] == ""
	})
	if got := owned.Annotations[marks.DoNotDisrupt]; got != "true" {
		t.Errorf("the owner's mark is now %q", got)
	}

	w.controller.Kill()
	w.driftPool()
	web := w.pods.Track(namespace, "web")
	time.Sleep(15 * time.Second) // Karpenter looks every 10 s.
	w.expect("pods stopped while the lease runs", web.Removed(), 0)
	w.age("web", 5*time.Hour)
	w.until("the node of the lapsed pin to be replaced", func() bool {
		return !slices.ContainsFunc(w.nodesLabelled(karpv1.NodePoolLabelKey, "default"), func(node corev1.Node) bool { return node.Name == other.Spec.NodeName })
	})
	w.expect("pods stopped", web.Removed(), 1)
}

// withAMoveUnderKarpenter gives two replicas on a node of Karpenter's, and a move to a node where no pod becomes Ready.
func withAMoveUnderKarpenter(t *testing.T, beforeController func(*world)) (w *world, old *corev1.Pod) {
	t.Helper()
	w = newWorld(t, lab.Options{Karpenter: true})
	w.must(w.AddNodePool(w.ctx, lab.NodePool{InstanceTypes: []string{"c5.large"}, Zones: []string{"zone-a"}}))
	// The bystander leaves no room for the others on its node.
	w.create(deployment("bystander", 1, fixture.CPU("1800m")), spread(deployment("web", 2, fixture.CPU("200m")), "zone"))
	w.ready("web", 2)
	w.ready("bystander", 1)
	w.addNode(lab.Node{Name: "spare", Zone: "zone-b"})
	w.must(w.SetNeverReady(w.ctx, "spare", true))
	beforeController(w)
	w.startController(modeAll)
	w.until("the move to begin", func() bool {
		pods := w.podsOf("web")
		if i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return marks.IsDetached(&pod) }); i >= 0 {
			old = &pods[i]
		}
		return old != nil && len(pods) == 3
	})
	return w, old
}

// ownersMarkStopsTheMove marks the old pod of a move whose replacement is kept from becoming Ready on a node.
func (w *world) ownersMarkStopsTheMove(old *corev1.Pod, node string) {
	w.Helper()
	w.annotatePod(old, marks.DoNotDisrupt, "true")
	w.must(w.SetNeverReady(w.ctx, node, false))
	w.idle()
	w.must(w.Client.Get(w.ctx, client.ObjectKeyFromObject(old), old))
	if old.DeletionTimestamp != nil || old.Annotations[marks.DoNotDisrupt] != "true" || old.Labels[marks.HeldBy] != "" {
		w.Errorf("the marked pod is deleted at %v, with %v and %v", old.DeletionTimestamp, old.Labels, old.Annotations)
	}
}

func TestAMovesLeaseIsRenewedAndGivesWayToTheOwnersMark(t *testing.T) {
	slow(t)
	w, old := withAMoveUnderKarpenter(t, func(*world) {})
	outlastsAStep := func(pod *corev1.Pod) bool { return leaseLeft(pod) > 11*time.Minute }
	w.allPods("web", "to have leases", outlastsAStep)
	w.age("web", 15*time.Minute)
	w.allPods("web", "to have their leases renewed", outlastsAStep)
	w.keptOffBy("web")
	w.allPods("bystander", "to be rid of the probe", func(pod *corev1.Pod) bool { return pod.Annotations[marks.DoNotDisrupt] == "" })
	w.ownersMarkStopsTheMove(old, "spare")
}

func TestWithoutKarpenterTheOwnersMarkStopsAMove(t *testing.T) {
	m := newMidMove(t, modeAll)
	m.ownersMarkStopsTheMove(&m.old, "worker-2")
	m.expect("fewest Ready", m.web.FewestReady(), 2)
}

// The lab's Karpenter reads durations. With its events about them refused, it looks to Elbowroom like one that does not.
const withoutDurationEvents = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: old-karpenter}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [events]}]
  validations: [{expression: "!has(object.reason) || !object.reason.startsWith('DoNotDisrupt')"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: old-karpenter}
spec: {policyName: old-karpenter, validationActions: [Deny]}
`

func TestAHoldHoldsOnAKarpenterThatShowsNoKnowledgeOfDurations(t *testing.T) {
	slow(t)
	w, _ := withAMoveUnderKarpenter(t, func(w *world) {
		w.must(w.Apply(w.ctx, withoutDurationEvents))
		w.until("the policy to apply", func() bool {
			event := &corev1.Event{ObjectMeta: named("probe"), InvolvedObject: corev1.ObjectReference{Namespace: namespace}, Reason: "DoNotDisruptUntil"}
			err := w.Client.Create(w.ctx, event, client.DryRunAll)
			return err != nil && strings.Contains(err.Error(), "old-karpenter")
		})
	})
	web := w.pods.Track(namespace, "web")
	w.driftPool()
	w.keptOffBy("web")
	time.Sleep(25 * time.Second) // Karpenter looks every 10 s.
	for _, pod := range w.podsOf("web") {
		if got := pod.Annotations[marks.DoNotDisrupt]; got != "true" {
			t.Errorf("%s is held with %q", pod.Name, got)
		}
	}
	w.expect("pods stopped", web.Removed(), 0)
	w.must(w.SetNeverReady(w.ctx, "spare", false))
	w.ends("web", v1alpha1.PhaseSucceeded)
}

package e2e_test

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
)

func spread[T client.Object](object T, keys string) T {
	return annotated(object, v1alpha1.AnnotationSpread, keys)
}

// onTwoTypes gives two annotated replicas that Karpenter had put on one node, once they have been repaired.
func onTwoTypes(t *testing.T) (*world, *appsv1.Deployment, *lab.Tracker) {
	t.Helper()
	w := withKarpenter(t, lab.NodePool{CapacityTypes: spotOnly})
	d := spread(deployment("web", 2), "instance-type")
	w.create(d)
	web := w.ready("web", 2)
	w.stands("web", instanceType, 2)
	w.startController(modeAnnotated)
	w.ends("web", v1alpha1.PhaseSucceeded)
	w.stands("web", instanceType, 1, 1)
	w.expect("pods created", web.Created(), 1)
	return w, d, web
}

func TestTwoReplicasEndOnTwoTypesAndStayThereThroughARollout(t *testing.T) {
	w, d, web := onTwoTypes(t)
	w.holds("web")

	w.rollOut(d, "app:2")
	w.rolledOut("web")
	w.stands("web", instanceType, 1, 1)
	w.holds("web")
	w.expect("fewest Ready", web.FewestReady(), 2)
	w.expect("repairs, as admission places a rollout", len(w.remediations()), 1)
	w.leftNothing()
}

func TestTwoTypesOutlastScalingAndAReclaim(t *testing.T) {
	w, d, web := onTwoTypes(t)
	w.scale(d, 6)
	w.stands("web", instanceType, 3, 3)
	w.until("deletion costs", func() bool {
		return slices.ContainsFunc(w.podsOf("web"), func(pod corev1.Pod) bool { return pod.Annotations[marks.CostSet] != "" })
	})
	w.scale(d, 2)
	w.stands("web", instanceType, 1, 1)
	w.expect("fewest Ready", web.FewestReady(), 2)
	w.holds("web")

	w.reclaim(w.labelsOf(w.podsOf("web")[0].Spec.NodeName)[instanceType])
	w.expect("fewest Ready in a reclaim", web.FewestReady(), 1)
	w.stands("web", instanceType, 1, 1)
	w.holds("web")
	w.expect("fewest Ready since", web.FewestReady(), 1)
}

// withAPin adds a budget to onTwoTypes, and waits for the pin that a replacement of the nodes has to get past.
func withAPin(t *testing.T) *world {
	t.Helper()
	w, _, _ := onTwoTypes(t)
	w.create(budget("web", 1))
	w.until("the replica from before the controller to be pinned", func() bool {
		return slices.ContainsFunc(w.podsOf("web"), func(pod corev1.Pod) bool { return pod.Annotations[marks.Pinned] != "" })
	})
	return w
}

func TestAChangeToThePoolsTemplateStillReplacesEveryNode(t *testing.T) {
	w := withAPin(t)
	pool := w.nodePool("default")
	w.update(pool, func() { pool.Spec.Template.Labels = map[string]string{"image": "new"} })
	w.until("every node to be replaced", func() bool {
		return len(w.nodesLabelled("image", "new")) == len(w.nodesLabelled(karpv1.NodePoolLabelKey, "default"))
	})
	w.stands("web", instanceType, 1, 1)
}

// Karpenter expires a node by deleting its NodeClaim, and drains it only of pods that are not pinned.
func TestAnExpiredNodeIsStillReplaced(t *testing.T) {
	w := withAPin(t)
	w.kubectl("delete", "nodeclaims", "--all", "--timeout", patience.String())
	w.stands("web", instanceType, 1, 1)
}

func TestThreeTypesForThirtyReplicasCostTwoMoreNodesAtMost(t *testing.T) {
	slow(t)
	t.Parallel()
	for name, types := range map[string][]string{
		"listed types are steered to":     {"c5.large", "c5.xlarge", "c6i.large", "c6i.xlarge", "m5.large", "m5.xlarge"},
		"unknown ones are found by moves": nil,
	} {
		t.Run(name, func(t *testing.T) {
			team := func(name string) lab.NodePool {
				return lab.NodePool{Name: name, InstanceTypes: types, CapacityTypes: spotOnly, Labels: map[string]string{"team": name}}
			}
			w := withKarpenter(t, team("plain"), team("diverse"))
			w.startController(modeAnnotated)
			w.create(spread(deployment("diverse", 30, fixture.NodeSelector("team", "diverse")), "instance-type=3"),
				deployment("plain", 30, fixture.NodeSelector("team", "plain")))
			w.ready("plain", 30)
			w.ready("diverse", 30)
			met := func() bool {
				standing := w.standing("diverse", instanceType)
				return len(standing) >= 3 && standing[0] <= 13 && len(w.podsOf("diverse")) == 30
			}
			w.until("three types, none with more than 13 replicas", met)
			w.idle()
			// Karpenter may still merge two nodes of one type, which undoes nothing.
			moves := len(w.took())
			time.Sleep(w.holdTime())
			w.ready("diverse", 30)
			if !met() || len(w.took()) > moves {
				t.Errorf("the spread did not hold: it stands %v after %d more moves", w.standing("diverse", instanceType), len(w.took())-moves)
			}

			without, with := len(w.nodesLabelled("team", "plain")), len(w.nodesLabelled("team", "diverse"))
			t.Logf("%d nodes without the annotation and %d with it, after %d moves", without, with, moves)
			if with > without+2 {
				t.Errorf("the annotation costs %d nodes more", with-without)
			}
		})
	}
}

func TestEachAnnotationIsMetAndHeld(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		annotation, value string
		pool              lab.NodePool
		cpu               string
		key               topology.Key
		want              []int
	}{
		"zone":      {v1alpha1.AnnotationSpread, "zone", lab.NodePool{Zones: []string{"zone-a", "zone-b", "zone-c"}}, "100m", topology.Zone, []int{1, 1, 1}},
		"spot-pool": {v1alpha1.AnnotationSpread, " Spot-Pool=3, ", lab.NodePool{}, "100m", topology.SpotPool, []int{1, 1, 1}},
		// Each replica fills a node, so the saving that Karpenter seeks is to swap the on-demand one for spot.
		"min-on-demand": {v1alpha1.AnnotationMinOnDemand, "25%", lab.NodePool{InstanceTypes: []string{"c5.large"}}, "1500m", topology.CapacityType, []int{2, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			w := withKarpenter(t, test.pool)
			d := annotated(deployment("web", 3, fixture.CPU(test.cpu)), test.annotation, test.value)
			w.create(d)
			web := w.ready("web", 3)
			w.startController(modeAnnotated)
			w.ends("web", v1alpha1.PhaseSucceeded)
			w.standsBy("web", test.key, test.want...)
			w.holds("web")

			w.rollOut(d, "app:2")
			w.rolledOut("web")
			w.standsBy("web", test.key, test.want...)
			w.holds("web")
			w.expect("fewest Ready", web.FewestReady(), 3)
			if onDemand := w.nodesLabelled(capacityType, karpv1.CapacityTypeOnDemand); test.key != topology.CapacityType && len(onDemand) > 0 {
				t.Errorf("%d on-demand nodes, which nobody asked for", len(onDemand))
			}
		})
	}
}

// standsBy is stands for a key that is no single label.
func (w *world) standsBy(app string, key topology.Key, want ...int) {
	w.Helper()
	w.until(app+" to stand as wanted by "+key.Name(), func() bool { return slices.Equal(w.countsBy(app, key), want) })
}

// countsBy gives an app's pods per domain, the fullest first, or nil while one is not Ready.
func (w *world) countsBy(app string, key topology.Key) []int {
	w.Helper()
	counts := map[string]int{}
	for _, pod := range w.podsOf(app) {
		if !lab.PodReady(&pod) {
			return nil
		}
		value, _ := key.Value(w.labelsOf(pod.Spec.NodeName))
		counts[value]++
	}
	return fullestFirst(counts)
}

func TestAStatefulSetEndsOnTwoTypesAndStaysThere(t *testing.T) {
	slow(t)
	w := withKarpenter(t, lab.NodePool{CapacityTypes: spotOnly})
	set := spread(statefulSet("db", 2), "instance-type")
	w.create(set)
	db := w.ready("db", 2)
	w.stands("db", instanceType, 2)
	w.startController(modeAnnotated)
	w.ends("db", v1alpha1.PhaseSucceeded)
	w.stands("db", instanceType, 1, 1)
	w.expect("members stopped", db.Removed(), 1)
	w.holds("db")

	w.update(set, func() { set.Spec.Template.Spec.Containers[0].Image = "app:2" })
	w.kubectl("rollout", "status", "statefulset/db", "--timeout", patience.String())
	w.stands("db", instanceType, 1, 1)
	w.holds("db")
	w.expect("fewest Ready", db.FewestReady(), 1)
}

func TestANamespacesDefaultWithTwoKeysPlacesADeployWithNoMove(t *testing.T) {
	w := newWorld(t, lab.Options{})
	for _, z := range []string{"a", "b"} {
		w.addNode(lab.Node{Name: "large-" + z, Zone: "zone-" + z, CPU: "64"})
		w.addNode(lab.Node{Name: "small-" + z, Zone: "zone-" + z, InstanceType: "c5.large", CPU: "2"})
	}
	w.kubectl("annotate", "namespace", namespace, v1alpha1.AnnotationSpread+"=zone, instance-type")
	w.startController(modeAnnotated + "settleTime: 1h\n")
	w.create(deployment("web", 4, fixture.CPU("500m")), annotated(deployment("opted-out", 4), v1alpha1.AnnotationRepair, "false"))
	w.ready("web", 4)
	for _, key := range []string{zone, instanceType} {
		if got := w.standing("web", key); !slices.Equal(got, []int{2, 2}) {
			t.Errorf("by %s it stands %v, want 2/2", key, got)
		}
	}
	w.ready("opted-out", 4)
	if pod := w.podsOf("opted-out")[0]; pod.Spec.Affinity != nil {
		t.Errorf("a pod that has opted out got %v", pod.Spec.Affinity)
	}
}

func TestNeededPodsRunWhereNoOtherTypeCanBeHad(t *testing.T) {
	w := withKarpenter(t, lab.NodePool{InstanceTypes: []string{"c5.large", "m5.large"}, Limits: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2")}})
	w.create(deployment("first", 1))
	w.ready("first", 1)
	w.startController(modeAnnotated)
	w.create(spread(deployment("web", 4), "instance-type"))
	w.stands("web", instanceType, 4)
	w.tells("web", "NotEnoughDomains", "capacity.limitRaisePercent")
}

type warnings []string

func (w *warnings) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	*w = append(*w, text)
}

func TestAMistakeInAnAnnotationIsWarnedOfWhenItIsApplied(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1")
	w.startController(modeAnnotated)
	var heard warnings
	config := rest.CopyConfig(w.Config)
	config.WarningHandlerWithContext = &heard
	user, err := client.New(config, client.Options{})
	w.must(err)
	for _, test := range []struct {
		object client.Object
		want   string
	}{
		{spread(deployment("right", 1), "zone"), ""},
		{spread(deployment("misspelt", 1), "zoen"), `"zoen"`},
		{deployment("template", 1, fixture.Annotation(v1alpha1.AnnotationMinOnDemand, "many")), "min-on-demand on the pod template"},
		{spread(&corev1.Namespace{ObjectMeta: named("team")}, "zone=0"), "spread on Namespace team"},
		{annotated(deployment("capitals", 1), "Elbowroom.dev/Repair", "false"), "counts as an opt-out"},
		{annotated(deployment("slip", 1), "elbowrom.dev/repair", "false"), "counts as an opt-out"},
		{deployment("labelled", 1, fixture.Label(v1alpha1.AnnotationRepair, "false")), "label elbowroom.dev/repair on the pod template"},
		{&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "labelled", Labels: map[string]string{v1alpha1.AnnotationRepair: "false"}}}, "on Namespace labelled"},
		{spread(deployment("few", 2), "node=1000"), ""},
		{spread(deployment("many", 11), "node=1000"), "limits.maxDomains"},
	} {
		heard = nil
		w.must(user.Create(w.ctx, test.object))
		if got := strings.Join(heard, "\n"); !strings.Contains(got, test.want) || test.want == "" && got != "" {
			t.Errorf("%s: got the warnings %q, want %q", test.object.GetName(), got, test.want)
		}
	}
	w.tells("misspelt", "InvalidAnnotation", "zoen")
	if !t.Failed() {
		w.tells("capitals", "InvalidAnnotation", "Elbowroom.dev/Repair")
	}
}

func fullestFirst(counts map[string]int) []int {
	return slices.SortedFunc(maps.Values(counts), func(a, b int) int { return b - a })
}

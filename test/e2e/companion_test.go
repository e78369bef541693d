package e2e_test

import (
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/providers/karpenter"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
)

// teamPool launches m5.large for the pods that select it.
func teamPool(name string, zones ...string) lab.NodePool {
	pool := oneType("m5.large")
	pool.Name, pool.Labels, pool.Zones = name, map[string]string{"team": name}, zones
	return pool
}

func ofTeam(name string, replicas int32, options ...fixture.Option) *appsv1.Deployment {
	return deployment(name, replicas, append(options, fixture.NodeSelector("team", name))...)
}

func (w *world) editPool(name string, change func(*karpv1.NodePool)) {
	w.Helper()
	pool := &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: name}}
	w.update(pool, func() { change(pool) })
}

func (w *world) hasPool(name string) bool {
	w.Helper()
	err := w.Client.Get(w.ctx, client.ObjectKey{Name: name}, &karpv1.NodePool{})
	w.must(client.IgnoreNotFound(err))
	return err == nil
}

// claimsOfPair lists the NodeClaims of a pool and of its companion.
func (w *world) claimsOfPair(source string) []karpv1.NodeClaim {
	w.Helper()
	return slices.DeleteFunc(w.nodeClaims(), func(claim karpv1.NodeClaim) bool {
		pool := claim.Labels[karpv1.NodePoolLabelKey]
		return pool != source && pool != karpenter.CompanionName(source)
	})
}

// disrupting counts the nodes of a pool and its companion that Karpenter is taking away.
func (w *world) disrupting(source string) int {
	w.Helper()
	return len(slices.DeleteFunc(w.claimsOfPair(source), func(claim karpv1.NodeClaim) bool {
		return claim.DeletionTimestamp == nil && !claim.StatusConditions().Get(karpv1.ConditionTypeDisruptionReason).IsTrue()
	}))
}

func TestAPoolThatRevertsEditsOrIsMarkedGetsACompanion(t *testing.T) {
	w := withKarpenter(t, teamPool("applied", "zone-a", "zone-b"), teamPool("replaced"), teamPool("marked"))
	w.kubectl("label", "nodepool/marked", "elbowroom.dev/Edit=false")
	git := map[string]*karpv1.NodePool{"applied": w.nodePool("applied"), "replaced": w.nodePool("replaced"), "marked": w.nodePool("marked")}
	// A self-heal that leaves no sign on the pool. One that applies keeps the annotations of others, and one that replaces does not.
	reverts := map[string]int{}
	w.tend = func() {
		for name, wanted := range git {
			w.editPool(name, func(pool *karpv1.NodePool) {
				if !equality.Semantic.DeepEqual(pool.Spec, wanted.Spec) {
					reverts[name] = int(pool.Generation+1-wanted.Generation) / 2
				}
				if pool.Spec = *wanted.Spec.DeepCopy(); name == "replaced" {
					for key := range pool.Annotations {
						if !strings.HasPrefix(key, "karpenter.sh/") {
							delete(pool.Annotations, key)
						}
					}
				}
			})
		}
	}
	w.create(spread(ofTeam("applied", 2), "zone, instance-type"), spread(ofTeam("replaced", 2), "instance-type"), spread(ofTeam("marked", 2), "instance-type"))
	trackers := map[string]*lab.Tracker{}
	for name := range git {
		trackers[name] = w.ready(name, 2)
	}
	configuration := mayAdd("c5.large, r5.large")
	w.startController(configuration)

	for _, name := range []string{"applied", "replaced"} {
		if status := w.ends(name, v1alpha1.PhaseCancelled); !strings.Contains(status.Message, "the edit of NodePool/"+name+" was reverted") {
			t.Errorf("the message does not give the cause: %s", status.Message)
		}
		w.tells(name, "EditReverted", "companion")
	}
	w.idle()
	w.controller.Kill()
	// What the pool itself records has to be enough.
	for _, r := range w.remediations() {
		if r.Spec.Subject.Name == "applied" {
			w.must(w.Client.Delete(w.ctx, &r))
		}
	}
	w.startController(configuration)

	w.stands("applied", zone, 1, 1)
	for name, edits := range map[string]int{"applied": 1, "replaced": 1, "marked": 0} {
		w.stands(name, instanceType, 1, 1)
		w.expectList("the types of the companion of "+name, w.typesOf(karpenter.CompanionName(name)), []string{"c5.large"})
		w.expect("edits of "+name, reverts[name], edits)
		w.expect("fewest Ready of "+name, trackers[name].FewestReady(), 2)
	}
	w.noneDrifted()
}

func TestAPoolAndItsCompanionKeepToThePoolsBudgetAndLimits(t *testing.T) {
	w := newWorld(t, lab.Options{Karpenter: true})
	w.must(w.Apply(w.ctx, "{apiVersion: karpenter.kwok.sh/v1alpha1, kind: KWOKNodeClass, metadata: {name: newer}}"))
	upgrades := map[string]func(*karpv1.NodePool){
		"template": func(pool *karpv1.NodePool) { pool.Spec.Template.Labels["image"] = "2" },
		"class":    func(pool *karpv1.NodePool) { pool.Spec.Template.Spec.NodeClassRef.Name = "newer" },
	}
	for name := range upgrades {
		w.must(w.AddNodePool(w.ctx, teamPool(name)))
		w.editPool(name, func(pool *karpv1.NodePool) {
			pool.Labels = map[string]string{"app.kubernetes.io/managed-by": "Helm"}
			pool.Spec.Disruption.Budgets = []karpv1.Budget{{Nodes: "1"}}
		})
		// A companion as the last release made it.
		companion := &karpv1.NodePool{Spec: w.nodePool(name).Spec, ObjectMeta: metav1.ObjectMeta{
			Name: karpenter.CompanionName(name), Labels: map[string]string{"elbowroom.dev/companion": "true"},
			Annotations: map[string]string{"elbowroom.dev/companion-of": name, "elbowroom.dev/added-instance-types": "c5.large"},
		}}
		companion.Spec.Template.Spec.Requirements[1].Values = []string{"c5.large"}
		companion.Spec.Limits = karpv1.Limits{corev1.ResourceCPU: resource.MustParse("20"), "nodes": resource.MustParse("10")}
		w.create(companion, ofTeam(name, 2, fixture.RequireApart(instanceType)))
	}
	trackers, old := map[string]*lab.Tracker{}, map[string]bool{}
	for name := range upgrades {
		trackers[name] = w.ready(name, 2)
	}
	for _, claim := range w.nodeClaims() {
		old[claim.Name] = true
	}
	w.startController(modeAll + "capacity: {instanceTypes: [c5.large]}\n")

	most := map[string]int{}
	for name, upgrade := range upgrades {
		w.editPool(name, upgrade)
	}
	w.until("all nodes to be replaced", func() bool {
		for name := range upgrades {
			most[name] = max(most[name], w.disrupting(name))
		}
		return !slices.ContainsFunc(w.nodeClaims(), func(claim karpv1.NodeClaim) bool { return old[claim.Name] })
	})
	for name := range upgrades {
		w.stands(name, instanceType, 1, 1)
		w.expect("most nodes disrupted at once by the "+name, most[name], 1)
		w.expect("fewest Ready under the "+name, trackers[name].FewestReady(), 1)
	}

	companion := karpenter.CompanionName("class")
	mayHave := func(nodes int64) {
		t.Helper()
		w.within(patience/4, "the companion's limit to follow", func() bool { return new(w.nodePool(companion).Spec.Limits["nodes"]).Value() == nodes })
	}
	limit := func(nodes string) {
		w.editPool("class", func(pool *karpv1.NodePool) { pool.Spec.Limits = karpv1.Limits{"nodes": resource.MustParse(nodes)} })
	}
	large := func(app, on string) *appsv1.Deployment {
		return deployment(app, 1, fixture.CPU("1850m"), fixture.NodeSelector("team", "class"), fixture.NodeSelector(instanceType, on))
	}
	limit("3")
	mayHave(2)
	w.create(large("on-source", "m5.large"))
	mayHave(1)
	w.create(large("on-companion", "c5.large"))
	w.finds("on-companion", v1alpha1.ReasonCapacityLimitReached)
	w.expect("nodes of the two pools", len(w.claimsOfPair("class")), 3)
	limit("100")
	mayHave(10)
	w.ready("on-companion", 1)
}

package e2e_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpenterapis "sigs.k8s.io/karpenter/pkg/apis"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/providers/karpenter"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
)

func oneType(name string) lab.NodePool {
	return lab.NodePool{InstanceTypes: []string{name}, CapacityTypes: spotOnly}
}

func mayAdd(types string) string {
	return modeAll + "capacity: {unusedTime: 5s, instanceTypes: [" + types + "]}\n"
}

// wrote gives all that a pool's owner has written.
func wrote(pool *karpv1.NodePool) string {
	text, _ := json.Marshal(karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Labels: pool.Labels, Annotations: pool.Annotations}, Spec: pool.Spec})
	return string(text)
}

func (w *world) typesOf(pool string) []string {
	w.Helper()
	requirements := w.nodePool(pool).Spec.Template.Spec.Requirements
	return requirements[slices.IndexFunc(requirements, func(r karpv1.NodeSelectorRequirementWithMinValues) bool { return r.Key == instanceType })].Values
}

func (w *world) expectList(what string, got, want []string) {
	w.Helper()
	if !slices.Equal(got, want) {
		w.Errorf("%s: got %q, want %q", what, got, want)
	}
}

// needsTwoTypes gives two replicas that require different types, of which one runs.
func (w *world) needsTwoTypes() *appsv1.Deployment {
	w.Helper()
	d := deployment("checkout", 1, fixture.RequireApart(instanceType))
	w.create(d)
	w.ready("checkout", 1)
	w.scale(d, 2)
	return d
}

func TestReplicasThatPreferDifferentTypesGetASecondOne(t *testing.T) {
	w := withKarpenter(t, lab.NodePool{InstanceTypes: []string{"c5.large", "c6i.large", "m5.large"}, CapacityTypes: spotOnly})
	w.create(deployment("web", 2, fixture.RequireApart(hostname)))
	w.ready("web", 2)
	w.create(deployment("checkout", 2, fixture.PreferApart(instanceType)))
	checkout := w.ready("checkout", 2)
	w.stands("checkout", instanceType, 2)
	w.startController(modeAll)

	w.ends("checkout", v1alpha1.PhaseSucceeded)
	w.stands("checkout", instanceType, 1, 1)
	w.holds("checkout")
	w.expect("fewest Ready", checkout.FewestReady(), 2)
	w.noneDrifted()
}

func TestAPoolOfOneTypeIsWidenedAndNarrowedAgain(t *testing.T) {
	w := withKarpenter(t, oneType("m5.large"))
	d := w.needsTwoTypes()
	before := wrote(w.nodePool("default"))
	// The first is of another architecture, and the last is larger than it need be.
	w.startController(mayAdd("c7g.large, c5.large, r5.xlarge"))

	w.ends("checkout", v1alpha1.PhaseSucceeded)
	w.stands("checkout", instanceType, 1, 1)
	w.holds("checkout")
	w.expectList("the pool's types", w.typesOf("default"), []string{"m5.large", "c5.large"})
	w.noneDrifted()

	w.must(w.Client.Delete(w.ctx, d))
	w.until("the pool to be as it was", func() bool { return wrote(w.nodePool("default")) == before })
}

func TestAPodTooLargeBesideTheDaemonSetsGetsALargerType(t *testing.T) {
	w := withKarpenter(t, oneType("m5.xlarge"))
	w.create(daemonSet("logs", fixture.CPU("500m")), deployment("web", 1))
	w.ready("web", 1)
	w.create(deployment("batch", 1, fixture.CPU("3600m")))
	w.startController(mayAdd(`"m5.*"`))

	w.ends("batch", v1alpha1.PhaseSucceeded)
	w.ready("batch", 1)
	w.expectList("the pool's types", w.typesOf("default"), []string{"m5.xlarge", "m5.2xlarge"})
	w.noneDrifted()
}

func TestAZoneOfAnotherPoolIsLeftOutAtAdmission(t *testing.T) {
	team := func(name string, zones ...string) lab.NodePool {
		return lab.NodePool{Name: name, InstanceTypes: []string{"m5.large"}, Zones: zones, Labels: map[string]string{"team": name}}
	}
	w := withKarpenter(t, team("search", "zone-a", "zone-b"), team("other"))
	w.create(deployment("search", 4, fixture.CPU("1500m"), fixture.NodeSelector("team", "search"), fixture.HardSpread(zone)))
	search := w.ready("search", 2)
	w.finds("search", v1alpha1.ReasonUnreachableDomain)
	w.startController(modeAll)

	w.stands("search", zone, 2, 2)
	w.expect("fewest Ready", search.FewestReady(), 2)
	w.noneDrifted()
}

func TestAPoolThatArgoCDOwnsGetsACompanionAndAPatch(t *testing.T) {
	w := withKarpenter(t, oneType("m5.large"))
	w.kubectl("annotate", "nodepool/default", "argocd.argoproj.io/tracking-id=infra:karpenter.sh/NodePool:/default")
	d := w.needsTwoTypes()
	before := wrote(w.nodePool("default"))
	configuration := mayAdd("c5.large")
	found := w.finds("checkout", v1alpha1.ReasonNotEnoughDomains, "--config", w.file("config.yaml", configuration))
	if patches, _ := json.Marshal(found.Patches); !strings.Contains(string(patches), "c5.large") {
		t.Errorf("no patch for Git adds the type: %s", patches)
	}
	w.startController(configuration)

	w.ends("checkout", v1alpha1.PhaseSucceeded)
	w.stands("checkout", instanceType, 1, 1)
	companion := w.nodePool(karpenter.CompanionName("default"))
	w.expectList("the companion's types", w.typesOf(companion.Name), []string{"c5.large"})
	if len(companion.Spec.Limits) == 0 || karpenter.ManagedBy(companion) != "" {
		t.Errorf("the companion has no limit, or Argo CD would prune it: %s", wrote(companion))
	}
	w.noneDrifted()

	// The companion's type is the cheaper one, and still serves only those who need it.
	w.create(deployment("other", 1, fixture.CPU("1850m")))
	w.ready("other", 1)
	if pool := w.labelsOf(w.podsOf("other")[0].Spec.NodeName)[karpv1.NodePoolLabelKey]; pool != "default" {
		t.Errorf("another workload got a node of %s", pool)
	}

	w.kubectl("delete", "deployment", d.Name, "other")
	w.until("the companion to go", func() bool { return !strings.Contains(w.kubectl("get", "nodepools", "-o", "name"), companion.Name) })
	if after := wrote(w.nodePool("default")); after != before {
		t.Errorf("the pool was\n%s\nand is\n%s", before, after)
	}
	writes, err := w.Writes(controllerUser)
	w.must(err)
	if i := slices.IndexFunc(writes, func(write lab.Write) bool { return write.Resource == "nodepools" && write.Name == "default" }); i >= 0 {
		t.Errorf("the controller made the write %q", writes[i])
	}
}

func TestAPoolLimitedByFamilySizeOrCPUsGetsAnotherType(t *testing.T) {
	t.Parallel()
	in := func(trait string, values ...string) karpv1.NodeSelectorRequirementWithMinValues {
		return karpv1.NodeSelectorRequirementWithMinValues{Key: "karpenter.kwok.sh/instance-" + trait, Operator: corev1.NodeSelectorOpIn, Values: values}
	}
	type requirements = []karpv1.NodeSelectorRequirementWithMinValues
	for name, limited := range map[string]requirements{
		"family and size": {in("family", "m5"), in("size", "large")},
		"CPU count":       {in("cpu", "2")},
	} {
		t.Run(name, func(t *testing.T) {
			w := withKarpenter(t, lab.NodePool{CapacityTypes: spotOnly, Requirements: limited})
			w.create(deployment("web", 1))
			w.ready("web", 1)
			w.create(deployment("batch", 1, fixture.CPU("3")))
			w.startController(mayAdd(`"c5.*"`))

			w.ends("batch", v1alpha1.PhaseSucceeded)
			w.ready("batch", 1)
			w.expectList("the added types", w.typesOf(karpenter.CompanionName("default")), []string{"c5.xlarge"})
			w.noneDrifted()
		})
	}
}

func TestALimitIsRaisedOnlyAsFarAsConfigured(t *testing.T) {
	pool := oneType("m5.large")
	pool.Limits = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4")}
	w := withKarpenter(t, pool)
	d := deployment("web", 4, fixture.CPU("1500m"))
	w.create(d)
	w.ready("web", 2)
	limit := func() int { return int(new(w.nodePool("default").Spec.Limits[corev1.ResourceCPU]).Value()) }
	w.startController(modeAll + "capacity: {unusedTime: 5s, limitRaisePercent: 50}\n")

	w.ready("web", 3)
	w.idle()
	w.finds("web", v1alpha1.ReasonCapacityLimitReached)
	w.expect("the limit", limit(), 6)

	w.scale(d, 0)
	w.until("the limit to be restored", func() bool { return limit() == 4 })
}

func TestATypeThatDoesNotLaunchRestsAndAnotherIsTried(t *testing.T) {
	slow(t)
	w := withKarpenter(t, oneType("m5.large"))
	w.needsTwoTypes()
	// The lab's cloud has no c7i.
	w.startController(mayAdd("c7i.large, r5.large"))

	if status := w.ends("checkout", v1alpha1.PhaseFailed); !strings.Contains(status.Message, "brings no node") {
		t.Errorf("the message does not give the cause: %s", status.Message)
	}
	w.stands("checkout", instanceType, 1, 1)
	w.expectList("the pool's types", w.typesOf("default"), []string{"m5.large", "r5.large"})
}

func TestKarpentersKindsAreNoticedWhenTheyAppear(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNode(lab.Node{Name: "worker-1", InstanceType: "m5.large", Labels: map[string]string{karpv1.NodePoolLabelKey: "default"}})
	w.needsTwoTypes()
	w.startController(mayAdd("c5.large"))
	w.tells("checkout", "NotEnoughDomains", "no autoscaler")

	for _, crd := range karpenterapis.CRDs {
		w.create(crd.DeepCopy())
		w.kubectl("wait", "--for", "condition=Established", "crd/"+crd.Name)
	}
	pool := &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
	pool.Spec.Disruption.ConsolidateAfter = karpv1.MustParseNillableDuration(karpv1.Never)
	pool.Spec.Template.Spec.NodeClassRef = &karpv1.NodeClassReference{Group: "example.com", Kind: "NodeClass", Name: "default"}
	pool.Spec.Template.Spec.Requirements = []karpv1.NodeSelectorRequirementWithMinValues{{Key: instanceType, Operator: corev1.NodeSelectorOpIn, Values: []string{"m5.large"}}}
	w.until("NodePools to be served", func() bool { return client.IgnoreAlreadyExists(w.Client.Create(w.ctx, pool.DeepCopy())) == nil })
	w.until("the pool to be widened", func() bool { return slices.Contains(w.typesOf("default"), "c5.large") })
}

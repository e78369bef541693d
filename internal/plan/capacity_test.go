package plan_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/analysis"
	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/internal/collect"
	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/policy"
	f "github.com/elbowroom/elbowroom/test/fixture"
)

func TestWhichTypeANodePoolGets(t *testing.T) {
	sold := func(name string, prices ...float64) cloud.InstanceType {
		offered := cloud.InstanceType{Name: name}
		for _, price := range prices {
			offered.Spot = append(offered.Spot, cloud.Offering{Price: price})
		}
		return offered
	}
	catalogue := []cloud.InstanceType{
		sold("c6a.xlarge", 0.09), sold("c7i.xlarge", 0.07), sold("r6i.xlarge", 0.05, 0.30), sold("m6i.xlarge"), sold("c5.4xlarge", 0.3), sold("c5.12xlarge", 0.9),
	}
	const c6a = `instanceTypes: [c6a.xlarge]`
	rested := func(pool string) policy.Setbacks {
		return policy.Setbacks{Resting: []policy.Rest{{Pool: pool, InstanceType: "c6a.xlarge"}}}
	}
	for name, test := range map[string]struct {
		configuration, limit, owner string
		groups                      int
		onDemand                    bool
		setbacks                    policy.Setbacks
		want                        string
	}{
		"a glob finds the cheapest on sale": {configuration: `instanceTypes: ["c*.xlarge"]`, want: "WidenNodePool [c7i.xlarge]"},
		"a price within the cap":            {configuration: c6a + `, maxHourlyPrice: 0.1`, want: "WidenNodePool [c6a.xlarge]"},
		"one zone is above the price cap":   {configuration: `instanceTypes: [r6i.xlarge], maxHourlyPrice: 0.1`, want: "the price cap"},
		"a price that is not known":         {configuration: `instanceTypes: [m6i.xlarge], maxHourlyPrice: 0.1`, want: "the price cap"},
		"or is known only for spot":         {configuration: c6a + `, maxHourlyPrice: 0.1`, onDemand: true, want: "the price cap"},
		"four times the pool's size":        {configuration: `instanceTypes: [c5.4xlarge]`, want: "WidenNodePool [c5.4xlarge]"},
		"twelve times":                      {configuration: `instanceTypes: [c5.12xlarge]`, want: "far larger"},
		"a type that rests in this pool":    {configuration: c6a, setbacks: rested("default"), want: "just failed to launch"},
		"one that rests in another":         {configuration: c6a, setbacks: rested("other"), want: "WidenNodePool [c6a.xlarge]"},
		"an edit was reverted":              {configuration: c6a, setbacks: policy.Setbacks{Reverted: []string{"default"}}, want: "AddNodePool [c6a.xlarge]"},
		"Helm's pool gets a companion":      {configuration: c6a, owner: "Helm", want: "AddNodePool [c6a.xlarge] 40"},
		"of what its limit leaves":          {configuration: c6a, owner: "Helm", limit: "16", want: "AddNodePool [c6a.xlarge] 12"},
		"which is no way round a limit":     {configuration: c6a, limit: "4", want: "within its limits"},
		"or round the cap on added pools":   {configuration: c6a + `, maxAddedPools: 1`, owner: "Helm", groups: 1, want: "maxAddedPools (1) is reached"},
	} {
		c := f.New()
		c.Node(f.Node{Name: "a", Spot: true, Labels: map[string]string{karpv1.NodePoolLabelKey: "default"}})
		c.Deployment("web").On("a", "a").Annotate(v1alpha1.AnnotationSpread, "instance-type")
		pool := &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "default", Labels: map[string]string{"app.kubernetes.io/managed-by": test.owner}}}
		pool.Spec.Template.Spec.Requirements = []karpv1.NodeSelectorRequirementWithMinValues{
			{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpIn, Values: []string{"m5.xlarge"}},
		}
		if !test.onDemand {
			pool.Spec.Template.Labels = map[string]string{karpv1.CapacityTypeLabelKey: karpv1.CapacityTypeSpot}
		}
		pool.Spec.Limits = karpv1.Limits{corev1.ResourceCPU: resource.MustParse(cmp.Or(test.limit, "100"))}
		pool.Status.Resources = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4")}
		inventory := collect.Inventory{Objects: c.Objects(), NodePools: []*karpv1.NodePool{pool}, Cloud: &cloud.View{InstanceTypes: catalogue, Groups: make([]cloud.Group, test.groups)}}
		configuration, err := config.Parse([]byte("capacity: {" + test.configuration + "}"))
		if err != nil {
			t.Fatal(err)
		}

		rules := policy.New(configuration)
		rules.Setbacks = test.setbacks
		cluster := diagnose.New(inventory.Snapshot(), rules)
		web := named(cluster.Snapshot, "web")
		p := analysis.Plan(cluster, web, cluster.Problems(web), 1)
		got := fmt.Sprint(p.Obstacles)
		if len(p.Steps) > 0 {
			got = fmt.Sprint(p.Steps[0].Action, " ", p.Steps[0].Capacity.InstanceTypes, " ", p.Steps[0].Capacity.Limits.Cpu())
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestATypeThatDoesNotComeHoldsUpNoOtherSpread(t *testing.T) {
	c := f.New()
	for _, zone := range []string{"zone-a", "zone-b"} {
		c.Node(f.Node{Name: zone, Labels: map[string]string{karpv1.NodePoolLabelKey: "default", corev1.LabelTopologyZone: zone}})
	}
	c.Deployment("web").On("zone-a", "zone-a").Annotate(v1alpha1.AnnotationSpread, "zone=2, instance-type")
	pool := &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
	pool.Spec.Template.Spec.Requirements = []karpv1.NodeSelectorRequirementWithMinValues{
		{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpIn, Values: []string{"m5.xlarge"}},
	}
	s := (&collect.Inventory{Objects: c.Objects(), NodePools: []*karpv1.NodePool{pool}}).Snapshot()
	web, rules := named(s, "web"), policy.New(config.Default())
	rules.Capacity.InstanceTypes = []string{"c5.xlarge"}
	for _, want := range []v1alpha1.Action{v1alpha1.ActionWidenNodePool, v1alpha1.ActionMovePod} {
		cluster := diagnose.New(s, rules)
		p := analysis.Plan(cluster, web, cluster.Problems(web), 1)
		if steps := slices.DeleteFunc(p.Steps, func(step v1alpha1.Step) bool { return !plan.Active(step) }); len(steps) != 1 || steps[0].Action != want {
			t.Errorf("after %d failures: got %+v, want %s", len(rules.Setbacks.Denied), steps, want)
		}
		rules.Setbacks.Denied = append(rules.Setbacks.Denied, web.UID)
	}
}

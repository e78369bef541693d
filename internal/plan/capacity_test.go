package plan_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/internal/collect"
	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	f "github.com/elbowroom/elbowroom/internal/fixture"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/policy"
)

func TestWhichTypeANodePoolGets(t *testing.T) {
	sold := func(name string, prices ...float64) cloud.InstanceType {
		offered := cloud.InstanceType{Name: name}
		for _, price := range prices {
			offered.Spot = append(offered.Spot, cloud.Offering{Price: price})
		}
		return offered
	}
	catalogue := []cloud.InstanceType{sold("c6a.xlarge", 0.09), sold("c7i.xlarge", 0.07), sold("r6i.xlarge", 0.05, 0.30)}
	for name, test := range map[string]struct {
		configuration, limit, owner string
		groups                      int
		want                        string
	}{
		"a glob finds the cheapest on sale": {configuration: `instanceTypes: ["c*.xlarge"]`, want: "WidenNodePool [c7i.xlarge]"},
		"one zone is above the price cap":   {configuration: `instanceTypes: [r6i.xlarge], maxHourlyPrice: 0.1`, want: "the price cap"},
		"Helm's pool gets a companion":      {configuration: `instanceTypes: [c6a.xlarge]`, owner: "Helm", want: "AddNodePool [c6a.xlarge]"},
		"which is no way round a limit":     {configuration: `instanceTypes: [c6a.xlarge]`, limit: "4", want: "within its limits"},
		"or round the cap on added pools":   {configuration: `instanceTypes: [c6a.xlarge], maxAddedPools: 1`, owner: "Helm", groups: 1, want: "maxAddedPools (1) is reached"},
	} {
		c := f.New()
		c.Node(f.Node{Name: "a", Spot: true, Labels: map[string]string{karpv1.NodePoolLabelKey: "default"}})
		c.Deployment("web").On("a", "a").Annotate(v1alpha1.AnnotationSpread, "instance-type")
		pool := &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "default", Labels: map[string]string{"app.kubernetes.io/managed-by": test.owner}}}
		pool.Spec.Template.Spec.Requirements = []karpv1.NodeSelectorRequirementWithMinValues{
			{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpIn, Values: []string{"m5.xlarge"}},
		}
		pool.Spec.Limits = karpv1.Limits{corev1.ResourceCPU: resource.MustParse(cmp.Or(test.limit, "100"))}
		pool.Status.Resources = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4")}
		inventory := collect.Inventory{Objects: c.Objects(), NodePools: []*karpv1.NodePool{pool}, Cloud: &cloud.View{InstanceTypes: catalogue, Groups: make([]cloud.Group, test.groups)}}
		configuration, err := config.Parse([]byte("capacity: {" + test.configuration + "}"))
		if err != nil {
			t.Fatal(err)
		}

		cluster := diagnose.New(inventory.Snapshot(), policy.New(configuration))
		web := named(cluster.Snapshot, "web")
		p := plan.For(cluster, web, cluster.Problems(web), 1)
		got := fmt.Sprint(p.Obstacles)
		if len(p.Steps) > 0 {
			got = fmt.Sprint(p.Steps[0].Action, " ", p.Steps[0].Capacity.InstanceTypes)
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

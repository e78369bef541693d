package karpenter_test

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/providers/karpenter"
)

func TestWhichLanesKarpenterDrops(t *testing.T) {
	const family = "karpenter.k8s.aws/instance-family"
	for name, test := range map[string]struct {
		minValues *int
		ignores   string
		want      bool
	}{
		"none by default":                  {},
		"nor one that leaves enough":       {minValues: new(2)},
		"one that leaves too few families": {minValues: new(3), want: true},
		"all, if it is told to":            {ignores: "true", want: true},
	} {
		pool := poolOf(requirement{Key: family, Operator: corev1.NodeSelectorOpExists, MinValues: test.minValues})
		pool.Spec.Template.Spec.NodeClassRef = &karpv1.NodeClassReference{Group: "karpenter.k8s.aws", Kind: "EC2NodeClass", Name: "default"}
		objects := &snapshot.Objects{Deployments: []*appsv1.Deployment{{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{snapshot.AnnotationIgnoresPreferences: test.ignores}}}}}
		drops := karpenter.Describe(objects, karpenter.Input{Pools: []*karpv1.NodePool{pool}}).Pools[0].Drops
		if got := drops != nil && drops([]corev1.NodeSelectorRequirement{{Key: family, Operator: corev1.NodeSelectorOpIn, Values: []string{"c5", "m5"}}}); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

package diagnose_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/test/fixture"
)

func TestWhatBlocksADrain(t *testing.T) {
	const info, warning = "DrainBlocked/info", "DrainBlocked/warning"
	on := func(cordoned bool, build func(c *cluster)) func(*cluster) {
		return func(c *cluster) {
			c.Node(node{Name: "a", Cordoned: cordoned, Labels: map[string]string{karpv1.NodePoolLabelKey: "default"}})
			c.Node(node{Name: "b", Zone: "zone-b"})
			build(c)
		}
	}
	strict := func(options ...fixture.Option) func(*cluster) {
		return func(c *cluster) { c.Deployment("web", options...).On("a"); c.Budget("web", 1) }
	}
	asks := fixture.Annotation(v1alpha1.AnnotationSurge, "true")
	run(t, []scenario{
		{"a budget, and nobody wants the node", on(false, strict()), info, "never allows an eviction: it requires 1 of 1 pod"},
		{"and someone does", on(true, strict()), warning, "a is being drained, and PodDisruptionBudget web never allows"},
		{"a surge will see to it", on(false, strict(asks)), "", ""},
		{"but has no place", on(true, strict(asks, fixture.NodeSelector(corev1.LabelHostname, "a"))), warning, "no place for a replacement"},
		{"or cannot run twice", on(true, func(c *cluster) { c.StatefulSet("web", asks).On("a"); c.Budget("web", 1) }), warning, "it is a StatefulSet"},
		{"a percentage that is rounded up", on(false, func(c *cluster) {
			c.Deployment("web").On("a", "b")
			c.Budget("web", 0).Spec.MinAvailable = new(intstr.FromString("51%"))
		}), info, "requires 2 of 2 pods"},
		{"a budget with room", on(true, func(c *cluster) { c.Deployment("web").On("a", "b"); c.Budget("web", 1) }), "", ""},
		{"one that has none for now", on(true, func(c *cluster) { fixture.Unready(c.Deployment("web").On("a", "b").Pods[1]); c.Budget("web", 1) }), warning, "1 healthy, 1 required"},
		{"two budgets", on(false, func(c *cluster) {
			c.Deployment("web").On("a", "b")
			c.Budget("web", 1).Name = "other"
			c.Budget("web", 1)
		}), info, "both cover it"},
		{"a mark", on(true, func(c *cluster) {
			c.Deployment("web", fixture.Annotation(karpv1.DoNotDisruptAnnotationKey, "true")).On("a")
		}), warning, "Karpenter does not evict it"},
		{"no controller", on(true, func(c *cluster) { c.Pod("web", "a") }), warning, "needs --force"},
	})
}

package diagnose_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/test/fixture"
)

func TestRunningReplicas(t *testing.T) {
	const clumped, single, spot = "ReplicasClumped/warning", "SinglePointOfFailure/info", "SpotConcentration/warning"
	spotAndNot := func(c *cluster) {
		c.Node(node{Name: "a", Spot: true})
		c.Node(node{Name: "b", Zone: "zone-b"})
		c.Node(node{Name: "c", Zone: "zone-c", Spot: true})
	}
	run(t, []scenario{
		{"preferred apart, on one node", func(c *cluster) {
			c.Nodes("a", "b")
			c.Deployment("web", fixture.PreferApart(host)).On("a", "a")
		}, clumped, "both replicas run on a, against its preferred anti-affinity by node\nmoving 1 replica would satisfy the rule"},
		{"a StatefulSet in one zone", func(c *cluster) {
			c.zones("a", "b")
			c.StatefulSet("web", fixture.SoftSpread(zone)).On("a", "a", "a")
		}, clumped, "all 3 replicas run in zone-a"},
		{"a hard spread gone uneven", func(c *cluster) {
			c.zones("a", "b", "c")
			c.Deployment("web", fixture.HardSpread(zone)).On("a", "a", "b")
		}, clumped, "2/1/0"},
		{"as even as it gets", func(c *cluster) {
			c.zones("a", "b", "c")
			c.Deployment("web", fixture.HardSpread(zone)).On("a", "a", "b", "c")
		}, "", ""},
		{"the empty zone is cordoned", func(c *cluster) {
			c.zones("a", "b")
			c.Node(node{Name: "c", Zone: "zone-c", Cordoned: true})
			c.Deployment("web", fixture.HardSpread(zone)).On("a", "a", "b")
		}, "", ""},
		{"in mid-rollout", func(c *cluster) {
			c.Nodes("a", "b")
			c.Deployment("web", fixture.PreferApart(host)).On("a", "a").Rollout().On("a")
		}, "", ""},
		{"namesakes in two namespaces are not counted together", func(c *cluster) {
			c.zones("a", "b", "c")
			c.Deployment("web", fixture.HardSpread(zone)).On("a", "b")
			c.Deployment("web", fixture.HardSpread(zone), fixture.In("shop")).On("a", "b")
		}, "", ""},
		{"an annotation that could be met", func(c *cluster) {
			c.zones("a")
			c.Node(node{Name: "b", Type: "c5.xlarge"})
			c.Deployment("web").On("a", "a").Annotate(v1alpha1.AnnotationSpread, "instance-type")
		}, clumped, "both replicas run on m5.xlarge nodes"},
		{"an annotation that could not", func(c *cluster) {
			c.zones("a", "b")
			c.Deployment("web").On("a", "b").Annotate(v1alpha1.AnnotationSpread, "instance-family")
		}, "NotEnoughDomains/warning", "needs 2 instance families, and only 1 exists"},
		{"no rule, one node", func(c *cluster) { c.Nodes("a", "b"); c.Deployment("web").On("a", "a") }, single, "both replicas run on a,"},
		{"no rule, one zone", func(c *cluster) { c.Nodes("a", "b"); c.Deployment("web").On("a", "b") }, single, "both replicas run in zone-a,"},
		{"one replica", func(c *cluster) { spotAndNot(c); c.Deployment("web").On("a") }, "", ""},
		{"a Job's pods are no replicas", func(c *cluster) { spotAndNot(c); c.Job("web").On("a", "a") }, "", ""},
		{"80% in one spot pool", func(c *cluster) { spotAndNot(c); c.Deployment("web").On("a", "a", "a", "a", "b") }, spot, "4 of 5 replicas"},
		{"75% in one spot pool", func(c *cluster) { spotAndNot(c); c.Deployment("web").On("a", "a", "a", "b") }, "", ""},
		{"silenced", func(c *cluster) {
			spotAndNot(c)
			c.Deployment("web").On("a", "a").Annotate(v1alpha1.AnnotationIgnore, "SpotConcentration")
		}, single, ""},
		{"too few off spot", func(c *cluster) {
			spotAndNot(c)
			c.Deployment("web").On("a", "c").Annotate(v1alpha1.AnnotationMinOnDemand, "1")
		}, spot, "0 of 2 replicas are off spot"},
	})
}

func TestAnnotations(t *testing.T) {
	const invalid = "InvalidAnnotation/warning"
	with := func(key, value string) func(*cluster) {
		return func(c *cluster) { c.zones("a", "b"); c.Deployment("web").On("a", "b").Annotate(key, value) }
	}
	run(t, []scenario{
		{"a word for a number", with(v1alpha1.AnnotationSpread, "zone=two"), invalid, "two"},
		{"a misspelt key", with(v1alpha1.AnnotationSpread, "zones"), invalid, `"zones" is neither`},
		{"a key that unread NodePools may have", func(c *cluster) {
			with(v1alpha1.AnnotationSpread, "rack")(c)
			c.Raw.Gaps = []snapshot.Gap{{Resource: "nodepools"}}
		}, "", ""},
		{"a misspelt name", with("elbowroom.dev/spreads", "zone"), invalid, "no such annotation"},
		{"a node label", with(v1alpha1.AnnotationSpread, corev1.LabelHostname), "", ""},
		{"loose spelling", with(v1alpha1.AnnotationSpread, " Zone, "), "", ""},
	})
}

package diagnose_test

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/test/fixture"
)

// group is one of cluster-autoscaler's, in its status as eks-NAME-1a2b.
type group struct {
	name               string
	nodes, target, max int
	scaleUp, failure   string
}

func statusAsYAML(groups []group) string {
	text := "autoscalerStatus: Running\nclusterWide:\n  health:\n    status: Healthy\nnodeGroups:\n"
	for _, g := range groups {
		text += fmt.Sprintf(`- name: eks-%s-1a2b
  health: {status: Healthy, nodeCounts: {registered: {total: %d}}, cloudProviderTarget: %d, minSize: 0, maxSize: %d}
  scaleUp: {status: %s, backoffInfo: {errorMessage: %q}}
`, g.name, g.nodes, g.target, g.max, cmp.Or(g.scaleUp, "NoActivity"), g.failure)
	}
	return text
}

func statusAsText(groups []group) string {
	text := "Cluster-autoscaler status at 2026-03-02 12:00:00 +0000 UTC:\nCluster-wide:\n  Health:      Healthy (ready=1 registered=1)\n\nNodeGroups:\n"
	for _, g := range groups {
		text += fmt.Sprintf(`  Name:        eks-%s-1a2b
  Health:      Healthy (ready=%d unready=0 registered=%[2]d longUnregistered=0 cloudProviderTarget=%d (minSize=0, maxSize=%d))
               LastProbeTime:      2026-03-02 12:00:00 +0000 UTC
  ScaleUp:     %s (ready=%[2]d cloudProviderTarget=%[3]d)

`, g.name, g.nodes, g.target, g.max, cmp.Or(g.scaleUp, "NoActivity"))
	}
	return text
}

func (c *cluster) member(letter string) {
	c.Node(node{Name: letter, Zone: "zone-" + letter, Labels: map[string]string{"eks.amazonaws.com/nodegroup": "main"}})
}

func TestNodeGroups(t *testing.T) {
	for form, status := range map[string]func([]group) string{"YAML": statusAsYAML, "text": statusAsText} {
		t.Run(form, func(t *testing.T) { run(t, groupScenarios(status)) })
	}
	t.Run("only YAML has the error", func(t *testing.T) {
		run(t, []scenario{{"a quota", func(c *cluster) {
			c.Pod("web", pending)
			c.status = &corev1.ConfigMap{Data: map[string]string{"status": statusAsYAML([]group{{"main", 0, 0, 5, "Backoff", "exceeding approved cores quota"}})}}
		}, limited, "cores quota"}})
	})
}

func groupScenarios(status func([]group) string) []scenario {
	// second has a replica that fills the node a of the group main, and another that waits.
	second := func(rule fixture.Option, waited time.Duration, refusal string, groups ...group) func(*cluster) {
		return func(c *cluster) {
			c.member("a")
			c.Deployment("web", fixture.CPU("3"), rule).On("a", pending)
			c.waited(waited)
			c.status = &corev1.ConfigMap{Data: map[string]string{"status": status(groups)}}
			if refusal != "" {
				c.says("cluster-autoscaler", "NotTriggerScaleUp", "pod didn't trigger scale-up: "+refusal)
			}
		}
	}
	const mismatch, selector = "NodeGroupMismatch/warning", "1 node(s) didn't match Pod's node affinity/selector"
	plain, byType, gpu := fixture.Label("x", "y"), fixture.RequireApart(instanceType), fixture.NodeSelector("example.com/gpu", "true")
	main, full, empty := group{"main", 1, 1, 5, "", ""}, group{"main", 1, 1, 1, "", ""}, group{"gpu", 0, 0, 5, "", ""}
	mixed := func(waited time.Duration) func(*cluster) {
		return func(c *cluster) {
			second(fixture.NodeSelector(zone, "zone-a"), waited, "", group{"main", 2, 2, 5, "", ""})(c)
			c.member("b")
		}
	}
	return []scenario{
		{"room to grow", second(plain, time.Second, "", main), waiting, "cluster-autoscaler can launch"},
		{"silent", second(plain, 5*time.Minute, "", main), unavailable, "is running"},
		{"growing to its maximum", second(plain, 5*time.Minute, "", group{"main", 1, 2, 2, "InProgress", ""}), waiting, "is launching"},
		{"growing from zero to its maximum", second(gpu, 5*time.Minute, "", main, group{"gpu", 0, 1, 1, "InProgress", ""}), waiting, ""},
		{"at its maximum", second(plain, time.Second, "", full), limited, "maximum of 1 node"},
		{"at its maximum, and says so", second(plain, time.Hour, "1 max node group size reached, "+selector, full, empty), limited, "max node group size"},
		{"the cluster's maximum", second(plain, time.Minute, "1 max cluster cpu limit reached", main), limited, ""},
		{"in back-off", second(plain, time.Second, "", group{"main", 1, 1, 5, "Backoff", ""}), unavailable, "backing off"},
		{"in back-off at zero", second(gpu, time.Hour, "1 in backoff after failed scale-up, "+selector, main, group{"gpu", 0, 0, 5, "Backoff", ""}), unavailable, "backing off"},
		{"one type", second(byType, time.Second, "", main), tooFew, ""},
		{"one type, at its maximum", second(byType, time.Hour, "", full), tooFew, ""},
		{"a group at zero may have another", second(byType, time.Second, "", main, empty), waiting, ""},
		{"but was refused", second(byType, time.Second, "2 node(s) didn't match pod anti-affinity rules", main, empty), tooFew, ""},
		{"but was never asked", second(byType, time.Hour, "", main, empty), tooFew, ""},
		{"but is switched off", second(byType, time.Second, "", main, group{name: "gpu"}), tooFew, ""},
		{"too large", second(fixture.CPU("5"), time.Minute, "2 Insufficient cpu", main, empty), tooLarge, ""},
		{"tags missing", second(gpu, time.Minute, selector, main, empty), mismatch, "node-template/label/example.com/gpu=true"},
		{"tags missing, with no event", second(gpu, time.Hour, "", main, empty), mismatch, ""},
		{"no group suggests the label", second(fixture.NodeSelector("disk", "ssd"), time.Minute, selector, main, empty), unschedulable, ""},
		{"mixed zones", mixed(time.Minute), mismatch, "differ in zone"},
		{"mixed zones, before its turn", mixed(time.Second), waiting, ""},
	}
}

package snapshot_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/test/fixture"
)

func TestDraining(t *testing.T) {
	tainted := func(key string) []corev1.Taint { return []corev1.Taint{fixture.Taint(key)} }
	ours := map[string]string{marks.Cordoned: "true"}
	for name, test := range map[string]struct {
		node fixture.Node
		want bool
	}{
		"an ordinary taint":             {fixture.Node{Taints: tainted("dedicated")}, false},
		"cordoned":                      {fixture.Node{Cordoned: true}, true},
		"cordoned by Elbowroom":         {fixture.Node{Cordoned: true, Annotations: ours}, false},
		"held, and cordoned by another": {fixture.Node{Cordoned: true, Labels: map[string]string{marks.HeldBy: "repair"}}, true},
		"and taken by Karpenter":        {fixture.Node{Cordoned: true, Annotations: ours, Taints: tainted("karpenter.sh/disrupted")}, true},
		"cluster-autoscaler":            {fixture.Node{Taints: tainted("ToBeDeletedByClusterAutoscaler")}, true},
		"only a candidate for it":       {fixture.Node{Taints: tainted("DeletionCandidateOfClusterAutoscaler")}, false},
		"a spot interruption":           {fixture.Node{Taints: tainted("aws-node-termination-handler/spot-itn")}, true},
	} {
		c := fixture.New()
		c.Node(test.node)
		equal(t, name, c.Snapshot().Nodes[0].Draining(), test.want)
	}
}

func TestOnlyANewNodeOutgrowsAStartupTaint(t *testing.T) {
	c := fixture.New()
	c.Node(fixture.Node{Name: "new", Created: fixture.Now.Add(-time.Minute)})
	c.Node(fixture.Node{Name: "old"})
	s, notReady := c.Snapshot(), fixture.Taint(corev1.TaintNodeNotReady)
	equal(t, "new", s.Node("new").Outgrows(notReady, s.Now), true)
	equal(t, "another taint", s.Node("new").Outgrows(fixture.Taint("dedicated"), s.Now), false)
	equal(t, "old", s.Node("old").Outgrows(notReady, s.Now), false)
}

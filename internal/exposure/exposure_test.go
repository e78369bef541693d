package exposure

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/test/fixture"
)

func cluster() *fixture.Cluster {
	c := fixture.New()
	sameHostname := map[string]string{corev1.LabelHostname: "localhost"}
	c.Node(fixture.Node{Name: "spot-1", Zone: "a", Type: "m5", Spot: true, Labels: sameHostname})
	c.Node(fixture.Node{Name: "spot-2", Zone: "a", Type: "m5", Spot: true, Labels: sameHostname})
	c.Node(fixture.Node{Name: "steady", Zone: "b", Type: "m5"})
	delete(c.Node(fixture.Node{Name: "bare", Type: "m5", Spot: true}).Labels, corev1.LabelTopologyZone)
	return c
}

func TestSpreads(t *testing.T) {
	tests := map[string]struct{ nodes, want []string }{
		"nodes go by name": {[]string{"spot-1", "spot-2", "spot-2"}, []string{
			"[{spot-2 2 } {spot-1 1 }] left 1", "[{a 3 }] left 0", "[{m5 in a 3 }] left 0",
		}},
		"on-demand is no pool": {[]string{"steady", "steady"}, []string{
			"[{steady 2 }] left 0", "[{b 2 }] left 0", "[] left 2, 2 on demand",
		}},
		"no zone label is no zone": {[]string{"bare"}, []string{
			"[{bare 1 }] left 0", "[] left 1, 1 unknown", "[{m5 in (no zone label) 1 }] left 0",
		}},
		"a node that was not read": {[]string{"gone"}, []string{
			"[{gone 1 }] left 0", "[] left 1, 1 unknown", "[] left 1, 1 unknown",
		}},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			c := cluster()
			c.Deployment("web").On(test.nodes...)
			var got []string
			for _, s := range Of(c.Snapshot().Workloads).Workloads[0].Spreads {
				line := fmt.Sprint(s.Domains, " left ", s.Left)
				if s.OnDemand > 0 {
					line += fmt.Sprintf(", %d on demand", s.OnDemand)
				}
				if s.Unknown > 0 {
					line += fmt.Sprintf(", %d unknown", s.Unknown)
				}
				got = append(got, line)
			}
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestOutagesCountOnlyReadyReplicas(t *testing.T) {
	c := cluster()
	c.Deployment("safe").On("spot-1", "steady")
	c.Deployment("one").On("steady")
	c.Deployment("idle")
	c.Deployment("waiting").On(fixture.Pending)
	ailing := c.Deployment("ailing").On("spot-1", "steady", "steady")
	fixture.Unready(ailing.Pods[1])
	fixture.Terminate(ailing.Pods[2])
	c.DaemonSet("agent").On("steady")
	c.Job("migrate").On("steady")
	c.Pod("debug", "steady")

	report := Of(c.Snapshot().Workloads)
	var got []string
	for _, w := range report.Workloads {
		got = append(got, fmt.Sprintf("%s %d/%d", w.Subject.Name, w.Ready, w.Desired))
	}
	for _, o := range report.Outages {
		got = append(got, fmt.Sprint(o.Key, " ", o.Name, " ", o.Replicated, o.SingleReplica))
	}
	want := []string{
		"ailing 1/3", "one 1/1", "safe 2/2", "waiting 0/1",
		"node spot-1 [Deployment/ailing] []", "node steady [] [Deployment/one]",
		"zone a [Deployment/ailing] []", "zone b [] [Deployment/one]",
		"spot-pool m5 in a [Deployment/ailing] []",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

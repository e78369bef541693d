package diagnose_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/providers/clusterautoscaler"
	"github.com/elbowroom/elbowroom/providers/karpenter"
	"github.com/elbowroom/elbowroom/providers/karpenter/nodeclass"
	"github.com/elbowroom/elbowroom/test/fixture"
)

const (
	pending      = fixture.Pending
	host         = topology.Node
	zone         = topology.Zone
	instanceType = topology.InstanceType
)

type node = fixture.Node

// cluster is a fixture with the autoscalers' own objects, which the real providers read.
type cluster struct {
	*fixture.Cluster
	pools   []*karpv1.NodePool
	claims  []*karpv1.NodeClaim
	classes nodeclass.All
	cloud   *cloud.View
	status  *corev1.ConfigMap
}

// scenario is judged on its workloads named web, in any namespace.
type scenario struct {
	name  string
	build func(c *cluster)
	// want lists all their problems as "Reason/severity", with spaces between.
	want string
	// says is somewhere in the messages and evidence.
	says string
}

func run(t *testing.T, scenarios []scenario) {
	t.Helper()
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			var got, lines []string
			for _, p := range problemsOf(s.build) {
				got = append(got, fmt.Sprintf("%s/%s", p.Reason, p.Severity))
				lines = append(append(lines, p.Message), p.Evidence...)
			}
			slices.Sort(got)
			if text := strings.Join(lines, "\n") + "\n"; strings.Join(got, " ") != s.want || !strings.Contains(text, s.says) {
				t.Errorf("got %v, want [%s] saying %q:\n%s", got, s.want, s.says, text)
			}
		})
	}
}

// problemsOf gives those of the workloads named web.
func problemsOf(build func(*cluster)) (problems []*diagnose.Problem) {
	c := &cluster{Cluster: fixture.New()}
	build(c)
	c.Capacity = karpenter.Describe(&c.Raw, karpenter.Input{Pools: c.pools, Claims: c.claims, Classes: c.classes, Cloud: c.cloud}).Merge(clusterautoscaler.Describe(&c.Raw, c.status))
	d := diagnose.New(c.Snapshot(), policy.New(config.Default()))
	for _, w := range d.Snapshot.Workloads {
		if w.Name == "web" {
			problems = append(problems, d.Problems(w)...)
		}
	}
	return problems
}

// zones adds a node in each zone, named after its letter.
func (c *cluster) zones(letters ...string) {
	for _, letter := range letters {
		c.Node(node{Name: letter, Zone: "zone-" + letter})
	}
}

// fill takes so much CPU on each node.
func (c *cluster) fill(cpu string, nodes ...string) {
	c.Deployment("filler", fixture.CPU(cpu)).On(nodes...)
}

// waited sets how long the Pending pods have been there. Otherwise it is an hour.
func (c *cluster) waited(d time.Duration) {
	for _, pod := range c.Raw.Pods {
		if pod.Spec.NodeName == pending {
			pod.CreationTimestamp = fixture.Ago(d)
		}
	}
}

// says adds a recent event to every Pending pod.
func (c *cluster) says(source, reason, message string) {
	for _, pod := range c.Raw.Pods {
		if pod.Spec.NodeName == pending {
			c.event(source, reason, message, corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID})
		}
	}
}

func (c *cluster) event(source, reason, message string, about corev1.ObjectReference) {
	event := &corev1.Event{
		ObjectMeta: fixture.Meta("Event", about.Namespace, about.Name+"."+reason), InvolvedObject: about,
		Source: corev1.EventSource{Component: source}, Reason: reason, Message: message, LastTimestamp: fixture.Ago(5 * time.Second),
	}
	c.Raw.Events = append(c.Raw.Events, event)
}

func memory(amount string) fixture.Option { return fixture.Request(corev1.ResourceMemory, amount) }

func minDomains(n int32) func(*corev1.TopologySpreadConstraint) {
	return func(c *corev1.TopologySpreadConstraint) { c.MinDomains = &n }
}

func tainted(name, key string) node {
	return node{Name: name, Taints: []corev1.Taint{fixture.Taint(key)}}
}

package fit_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/test/fixture"
)

const gpu corev1.ResourceName = "example.com/gpu"

func cpu(amount string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
}

func initContainer(amount string) fixture.Option {
	return func(p *corev1.PodTemplateSpec) {
		p.Spec.InitContainers = append(p.Spec.InitContainers, corev1.Container{Resources: corev1.ResourceRequirements{Requests: cpu(amount)}})
	}
}

func sidecar(amount string) fixture.Option {
	return func(p *corev1.PodTemplateSpec) {
		initContainer(amount)(p)
		p.Spec.InitContainers[len(p.Spec.InitContainers)-1].RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	}
}

func TestRoom(t *testing.T) {
	sizes := func(c *fixture.Cluster) {
		c.Node(fixture.Node{Name: "one", CPU: "1", Memory: "1Gi", Pods: 2})
		c.Node(fixture.Node{Name: "two", CPU: "2", Resources: corev1.ResourceList{gpu: resource.MustParse("1")}})
	}
	overhead := func(p *corev1.PodTemplateSpec) { p.Spec.Overhead = cpu("1m") }
	podLevel := func(p *corev1.PodTemplateSpec) { p.Spec.Resources = &corev1.ResourceRequirements{Requests: cpu("2")} }
	run(t, sizes, fit.Room, []scenario{
		{name: "exactly what is free", pod: options{fixture.CPU("1")}, fits: "one two"},
		{name: "a millicore more", pod: options{fixture.CPU("1001m")}, fits: "two"},
		{name: "memory", pod: options{fixture.Request(corev1.ResourceMemory, "1025Mi")}, fits: "two"},
		{name: "an init container runs alone", pod: options{fixture.CPU("1"), initContainer("1")}, fits: "one two"},
		{name: "the largest init container counts", pod: options{initContainer("1"), initContainer("2")}, fits: "two"},
		{name: "a sidecar adds to the containers", pod: options{fixture.CPU("1"), sidecar("1")}, fits: "two"},
		{name: "a sidecar adds to a later init container", pod: options{sidecar("500m"), initContainer("1")}, fits: "two"},
		{name: "but not to an earlier one", pod: options{initContainer("1"), sidecar("500m")}, fits: "one two"},
		{name: "overhead", pod: options{fixture.CPU("1"), overhead}, fits: "two"},
		{name: "a pod-level request replaces the containers'", pod: options{podLevel}, fits: "two"},
		{name: "overhead adds to a pod-level request", pod: options{podLevel, overhead}},
		{name: "an extended resource", pod: options{fixture.Request(gpu, "1")}, fits: "two"},
		{name: "none of an extended resource", pod: options{fixture.Request(gpu, "0")}, fits: "one two"},
		{
			name:    "an extended resource in use",
			cluster: func(c *fixture.Cluster) { c.Pod("other", "two", fixture.Request(gpu, "1")) },
			pod:     options{fixture.Request(gpu, "1")},
		},
		{name: "pod slots", cluster: func(c *fixture.Cluster) { c.Deployment("other").On("one", "one") }, fits: "two"},
		{
			name:    "a terminating pod keeps its room",
			cluster: func(c *fixture.Cluster) { fixture.Terminate(c.Pod("other", "one", fixture.CPU("1"))) },
			fits:    "two",
		},
		{
			name:    "a finished pod does not",
			cluster: func(c *fixture.Cluster) { c.Pod("other", "one", fixture.CPU("1")).Status.Phase = corev1.PodFailed },
			fits:    "one two",
		},
		{
			name: "a shrinking pod keeps what it was given",
			cluster: func(c *fixture.Cluster) {
				c.Pod("other", "one").Status.ContainerStatuses = []corev1.ContainerStatus{
					{Name: "main", Resources: &corev1.ResourceRequirements{Requests: cpu("1")}},
				}
			},
			fits: "two",
		},
		{
			name:    "an overcommitted resource that the pod does not ask for",
			cluster: func(c *fixture.Cluster) { c.Pod("other", "one", fixture.CPU("3")) },
			pod:     options{fixture.CPU("0")},
			fits:    "one two",
		},
	})
}

func TestTaints(t *testing.T) {
	tainted := func(c *fixture.Cluster) {
		for name, effect := range map[string]corev1.TaintEffect{
			"hard": corev1.TaintEffectNoSchedule, "evicting": corev1.TaintEffectNoExecute, "soft": corev1.TaintEffectPreferNoSchedule,
		} {
			c.Node(fixture.Node{Name: name, Taints: []corev1.Taint{{Key: "level", Value: "5", Effect: effect}}})
		}
	}
	tolerating := func(toleration corev1.Toleration) options {
		return options{func(p *corev1.PodTemplateSpec) { p.Spec.Tolerations = []corev1.Toleration{toleration} }}
	}
	run(t, tainted, fit.Taint, []scenario{
		{name: "no toleration", fits: "soft"},
		{name: "by key", pod: options{fixture.Tolerate("level")}, fits: "evicting hard soft"},
		{name: "another key", pod: options{fixture.Tolerate("other")}, fits: "soft"},
		{name: "every key", pod: options{fixture.Tolerate("")}, fits: "evicting hard soft"},
		{name: "another value", pod: tolerating(corev1.Toleration{Key: "level", Value: "6"}), fits: "soft"},
		{name: "one effect", pod: tolerating(corev1.Toleration{Key: "level", Value: "5", Effect: corev1.TaintEffectNoSchedule}), fits: "hard soft"},
		{name: "greater than", pod: tolerating(corev1.Toleration{Key: "level", Operator: corev1.TolerationOpGt, Value: "4"}), fits: "evicting hard soft"},
		{name: "less than", pod: tolerating(corev1.Toleration{Key: "level", Operator: corev1.TolerationOpLt, Value: "4"}), fits: "soft"},
	})
}

func TestCordon(t *testing.T) {
	// The taint that a controller adds later would hide a missing check.
	cordoned := func(c *fixture.Cluster) { c.Node(fixture.Node{Name: "a"}).Spec.Unschedulable = true }
	run(t, cordoned, fit.Cordon, []scenario{
		{name: "keeps a pod off"},
		{name: "unless it is tolerated", pod: options{fixture.Tolerate(corev1.TaintNodeUnschedulable)}, fits: "a"},
	})
}

func TestNodeAffinity(t *testing.T) {
	inZone := func(zone string) fixture.Option {
		return fixture.NodeAffinity(topology.Zone, corev1.NodeSelectorOpIn, zone)
	}
	sized := func(c *fixture.Cluster) {
		c.Node(fixture.Node{Name: "big", Labels: map[string]string{"size": "10"}})
	}
	run(t, twoZones, fit.NodeAffinity, []scenario{
		{name: "nodeSelector", pod: options{fixture.NodeSelector(topology.Zone, "zone-a")}, fits: "a1 a2"},
		{name: "terms are alternatives", pod: options{inZone("zone-b"), fixture.NodeAffinity(topology.Node, corev1.NodeSelectorOpIn, "a1")}, fits: "a1 b1"},
		{name: "selector and terms must both hold", pod: options{fixture.NodeSelector(topology.Zone, "zone-a"), inZone("zone-b")}},
		{name: "NotIn takes a missing label", cluster: zoneless, pod: options{fixture.NodeAffinity(topology.Zone, corev1.NodeSelectorOpNotIn, "zone-a")}, fits: "b1 x"},
		{name: "Gt compares numbers", cluster: sized, pod: options{fixture.NodeAffinity("size", corev1.NodeSelectorOpGt, "9")}, fits: "big"},
		{name: "a term that does not parse", cluster: sized, pod: options{fixture.NodeAffinity("size", corev1.NodeSelectorOpGt, "many")}},
	})
}

func TestDaemonPodFitsOnlyItsNodeEvenIfCordoned(t *testing.T) {
	c := fixture.New()
	c.Nodes("a")
	c.Node(fixture.Node{Name: "b", Cordoned: true})
	c.DaemonSet("agent").PendingOn("b")
	state := fit.New(c.Snapshot())
	equal(t, "fits", nodeNames(state.Check(state.Snapshot.Pods[0]).Passing(state.Nodes(), fit.Every)), "b")
}

func TestPassesJudgesOnlyTheGivenRules(t *testing.T) {
	c := fixture.New()
	c.Node(fixture.Node{Name: "a", Taints: []corev1.Taint{fixture.Taint("dedicated")}})
	state, check := checkNew(c, fixture.CPU("5"))
	node := state.Nodes()[0]
	equal(t, "blocking", rulesAgainst(check, node), fit.Taint|fit.Room)
	equal(t, "without room", check.Passes(node, fit.Every&^fit.Room), false)
	equal(t, "without taints", check.Passes(node, fit.Every&^fit.Taint), false)
	equal(t, "without both", check.Passes(node, fit.Every&^(fit.Taint|fit.Room)), true)
}

func TestUnmodelled(t *testing.T) {
	for want, option := range map[string]fixture.Option{
		"":                              fixture.CPU("1"),
		"it uses the scheduler volcano": func(p *corev1.PodTemplateSpec) { p.Spec.SchedulerName = "volcano" },
		"it uses resource claims":       func(p *corev1.PodTemplateSpec) { p.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu"}} },
		"its claim data is not among the objects read": fixture.Mount("data"),
	} {
		_, check := checkNew(fixture.New(), option)
		equal(t, "unmodelled", check.Unmodelled(), want)
	}
}

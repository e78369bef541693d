package plan_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/analysis"
	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
	f "github.com/elbowroom/elbowroom/test/fixture"
)

func diagnosed(s *snapshot.Snapshot) *diagnose.Cluster {
	return diagnose.New(s, policy.New(config.Default()))
}

func named(s *snapshot.Snapshot, name string) *snapshot.Workload {
	return s.Workloads[slices.IndexFunc(s.Workloads, func(w *snapshot.Workload) bool { return w.Name == name })]
}

func planFor(s *snapshot.Snapshot, name string) *plan.Plan {
	c, w := diagnosed(s), named(s, name)
	return analysis.Plan(c, w, c.Problems(w), math.MaxInt32)
}

// outline gives the active steps as "MovePod web-0 a>b".
func outline(p *plan.Plan) []string {
	var lines []string
	for _, step := range p.Steps {
		if !plan.Active(step) {
			continue
		}
		line := string(step.Action) + " " + step.Target.Name
		if step.Placement != nil && step.Placement.ExpectedNode != "" {
			line += " " + step.Node + ">" + step.Placement.ExpectedNode
		}
		lines = append(lines, line)
	}
	return lines
}

func TestPlans(t *testing.T) {
	apart := f.PreferApart(topology.Node)
	daemon := f.CPU("500m")
	for name, test := range map[string]struct {
		build    func(c *f.Cluster)
		subject  string
		steps    []string
		obstacle string
	}{
		"the fewest pods move": {
			build:   func(c *f.Cluster) { c.Deployment("web", f.HardSpread(topology.Node)).On("a", "a", "a", "a", "b") },
			subject: "web", steps: []string{"MovePod web-0 a>c", "MovePod web-1 a>b"},
		},
		"a hard spread is kept while a soft rule is mended": {
			build: func(c *f.Cluster) {
				c.Node(f.Node{Name: "far", Zone: "zone-b"})
				c.Node(f.Node{Name: "full", Zone: "zone-b", CPU: "10m"})
				c.Deployment("web", apart, f.HardSpread(topology.Zone)).On("a", "b", "far", "far")
			},
			subject: "web", obstacle: "full has",
		},
		"a pod that another needs beside it stays": {
			build: func(c *f.Cluster) {
				c.Node(f.Node{Name: "tight", CPU: "1"})
				c.Deployment("cache", f.CPU("800m")).On("tight")
				c.Pod("client", "tight", f.Affinity(f.Term("cache", topology.Node)))
				c.DaemonSet("logs", daemon).PendingOn("tight")
			},
			subject: "logs", obstacle: "a rule would break",
		},
		"the cheapest pod that is enough makes room": {
			build: func(c *f.Cluster) {
				c.Deployment("large", f.CPU("2500m")).On("a")
				c.Deployment("enough", f.CPU("1")).On("a")
				c.Deployment("small", f.CPU("250m")).On("a", "a")
				c.DaemonSet("logs", daemon).PendingOn("a")
			},
			subject: "logs", steps: []string{"MovePod enough-0 a>b"},
		},
		"no move starts whose eviction a budget would refuse": {
			build: func(c *f.Cluster) {
				c.Deployment("web", apart).On("a", "a")
				c.Budget("web", 3)
			},
			subject: "web", obstacle: "PodDisruptionBudget web allows no eviction",
		},
		"a pod slot is room too": {
			build: func(c *f.Cluster) {
				c.Node(f.Node{Name: "crowded", Pods: 2})
				c.Deployment("web").On("crowded", "crowded")
				c.DaemonSet("logs").PendingOn("crowded")
			},
			subject: "logs", steps: []string{"MovePod web-0 crowded>a"},
		},
		"room is made for every DaemonSet that waits": {
			build: func(c *f.Cluster) {
				c.Deployment("web", f.CPU("500m")).On("a", "a", "a", "a", "a", "a", "a", "a")
				c.DaemonSet("logs", daemon).PendingOn("a")
				c.DaemonSet("metrics", daemon).PendingOn("a")
			},
			subject: "logs", steps: []string{"MovePod web-0 a>b", "MovePod web-1 a>c"},
		},
		"no pod goes where a DaemonSet is about to grow": {
			build: func(c *f.Cluster) {
				c.Deployment("web", f.CPU("3500m")).On("a")
				logs := c.DaemonSet("logs", f.CPU("100m")).On("b", "c")
				f.CPU("1")(&logs.Spec.Template)
				logs.PendingOn("a")
			},
			subject: "logs", obstacle: "owe it to a DaemonSet",
		},
		"pods that are never moved": {
			build: func(c *f.Cluster) {
				c.Pod("bare", "a", f.CPU("1"))
				c.Job("job", f.CPU("1")).On("a")
				c.Deployment("unsafe", f.CPU("1"), f.Annotation(marks.SafeToEvict, "false")).On("a")
				c.Deployment("out", f.CPU("1")).On("a").Annotate(v1alpha1.AnnotationRepair, "FALSE")
				c.DaemonSet("logs", daemon).PendingOn("a")
			},
			subject: "logs", obstacle: "Pod/bare has no controller",
		},
		"a member is not evicted for room without its own consent": {
			build: func(c *f.Cluster) {
				c.StatefulSet("db", f.CPU("2")).On("a", "a")
				c.DaemonSet("logs", daemon).PendingOn("a")
			},
			subject: "logs", obstacle: "has not agreed to an eviction",
		},
		"a member's place is reserved first": {
			build:   func(c *f.Cluster) { c.StatefulSet("db", apart).On("a", "a") },
			subject: "db", steps: []string{"ReserveCapacity db a>b", "EvictPod db-0 a>b"},
		},
		"a ReadWriteOnce volume is not mounted twice": {
			build: func(c *f.Cluster) {
				c.Claim("default", "data", "zone-a")
				c.Deployment("web", f.CPU("4"), f.Mount("data")).On("a").Annotate(v1alpha1.AnnotationRepair, "true")
				c.DaemonSet("logs", daemon).PendingOn("a")
			},
			subject: "logs", obstacle: v1alpha1.AnnotationAllowDowntime,
		},
		"nothing moves off a node that is being drained": {
			build: func(c *f.Cluster) {
				c.Node(f.Node{Name: "drained", Cordoned: true})
				c.Deployment("web", apart).On("drained", "drained")
			},
			subject: "web", obstacle: "left to whoever drains it",
		},
		"nothing moves during a rollout": {
			build: func(c *f.Cluster) {
				c.Deployment("web", f.CPU("2")).On("a", "a").Rollout().On("b")
				c.DaemonSet("logs", daemon).PendingOn("a")
			},
			subject: "logs", obstacle: "it is rolling out",
		},
		"an old pod that is not Ready is still under its budget": {
			build: func(c *f.Cluster) {
				d := c.Deployment("game", f.RequireApart(topology.Node)).On("a", "b", "c").Rollout().On(f.Pending).Replicas(3)
				for _, pod := range d.Pods[:3] {
					f.Unready(pod)
				}
				c.Budget("game", 2)
			},
			subject: "game", obstacle: "unhealthyPodEvictionPolicy: AlwaysAllow",
		},
		"unless that lets it go": {
			build: func(c *f.Cluster) {
				d := c.Deployment("game", f.RequireApart(topology.Node)).On("a", "b", "c").Rollout().On(f.Pending).Replicas(3)
				for _, pod := range d.Pods[:3] {
					f.Unready(pod)
				}
				c.Budget("game", 2)
				c.Raw.DisruptionBudgets[0].Spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow)
			},
			subject: "game", steps: []string{"EvictPod game-0", "EvictPod game-1", "EvictPod game-2"},
		},
		"what is not modelled is not moved": {
			build: func(c *f.Cluster) {
				c.Deployment("web", apart, func(t *corev1.PodTemplateSpec) { t.Spec.SchedulerName = "other" }).On("a", "a")
			},
			subject: "web", obstacle: "not modelled",
		},
		"what is not readable stops every move": {
			build: func(c *f.Cluster) {
				c.Deployment("web", apart).On("a", "a")
				c.Raw.Gaps = []snapshot.Gap{{Resource: "poddisruptionbudgets"}}
			},
			subject: "web", obstacle: "poddisruptionbudgets could not be read",
		},
		"a deadlock takes an eviction for each replica": {
			build: func(c *f.Cluster) {
				c.Deployment("game", f.RequireApart(topology.Node)).On("a", "b", "c").Rollout().On(f.Pending).Replicas(3)
			},
			subject: "game", steps: []string{"EvictPod game-0", "EvictPod game-1", "EvictPod game-2"},
		},
		"no old pod is evicted for a place that another Pending pod could take": {
			build: func(c *f.Cluster) {
				c.Deployment("game", f.CPU("3")).On("a", "b", "c").Rollout().On(f.Pending).Replicas(3)
				c.Deployment("queued", f.CPU("2")).On(f.Pending)
			},
			subject: "game", obstacle: "default/queued-0 could take the freed place",
		},
		"a Pending pod that cannot use the place is no rival": {
			build: func(c *f.Cluster) {
				c.Deployment("game", f.RequireApart(topology.Node)).On("a", "b", "c").Rollout().On(f.Pending).Replicas(3)
				c.Deployment("queued", f.AntiAffinity(f.Term("game", topology.Zone))).On(f.Pending)
			},
			subject: "game", steps: []string{"EvictPod game-0", "EvictPod game-1", "EvictPod game-2"},
		},
		"a deadlock costs no second replica": {
			build: func(c *f.Cluster) {
				d := c.Deployment("game", f.RequireApart(topology.Node)).On("a", "b", "c").Rollout().On(f.Pending).Replicas(3)
				f.Unready(d.Pods[2])
				d.Pods[2].Annotations = map[string]string{marks.DoNotDisrupt: "true"}
			},
			subject: "game", obstacle: "already has fewer available",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := f.New()
			c.Nodes("a", "b", "c")
			test.build(c)
			p := planFor(c.Snapshot(), test.subject)
			if got := outline(p); !slices.Equal(got, test.steps) {
				t.Errorf("got the steps %q, want %q; obstacles %q", got, test.steps, p.Obstacles)
			}
			if got := strings.Join(p.Obstacles, "\n"); !strings.Contains(got, test.obstacle) {
				t.Errorf("got the obstacles %q, want %q", got, test.obstacle)
			}
		})
	}
}

func TestConfirmJudgesWhereTheReplacementReallyLanded(t *testing.T) {
	for landed, want := range map[string]string{"c": "", "a": "would break a rule", "b": "no better", "cordoned": "no longer usable"} {
		c := f.New()
		c.Nodes("a", "b", "c")
		c.Node(f.Node{Name: "cordoned", Cordoned: true})
		d := c.Deployment("web", f.PreferApart(topology.Node)).On("a", "a", "b", landed).Replicas(3)
		old := d.Pods[0]
		marks.Label(old, marks.Detached, string(old.UID))
		s := c.Snapshot()
		departure := plan.Departure{Pod: s.Pod(snapshot.PodRef(old)), Holder: s.Pod(snapshot.PodRef(d.Pods[3]))}
		if got := plan.Confirm(diagnosed(s), named(s, "web"), []plan.Departure{departure}, true); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("on %s: got %q, want %q", landed, got, want)
		}
	}
}

func TestARevisionIsSpreadByItselfOnlyWhereThatCannotDeadlock(t *testing.T) {
	for name, test := range map[string]struct {
		build func(c *f.Cluster, d *f.Deployment)
		want  bool
	}{
		"room everywhere":                {func(*f.Cluster, *f.Deployment) {}, true},
		"a full node":                    {func(c *f.Cluster, _ *f.Deployment) { c.Pod("large", "b", f.CPU("3900m")) }, false},
		"a full node and a pod to spare": {func(c *f.Cluster, d *f.Deployment) { c.Pod("large", "b", f.CPU("3900m")); d.Strategy("1", "1") }, true},
		"a spread shared with another":   {func(c *f.Cluster, _ *f.Deployment) { c.Pod("canary", "b", f.Label("app", "web")) }, false},
		"an old cluster":                 {func(c *f.Cluster, _ *f.Deployment) { c.Raw.Version = "v1.26.9" }, false},
	} {
		c := f.New()
		c.Nodes("a", "b")
		test.build(c, c.Deployment("web", f.CPU("100m"), f.HardSpread(topology.Node)).On("a", "b"))
		s := c.Snapshot()
		if got := plan.Adjustment(diagnosed(s), named(s, "web")); (got != nil) != test.want {
			t.Errorf("%s: got %+v, want matchLabelKeys to be %t", name, got, test.want)
		}
	}
}

package snapshot_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/test/fixture"
)

func TestSurge(t *testing.T) {
	type deployment = *fixture.Deployment
	for name, test := range map[string]struct {
		change             func(deployment)
		surge, unavailable int
	}{
		"surge rounds up, unavailable down": {func(d deployment) { d.Replicas(3) }, 1, 0},
		"an exact quarter":                  {func(d deployment) { d.Replicas(4) }, 1, 1},
		"a manifest with no strategy":       {func(d deployment) { d.Replicas(10).Spec.Strategy.Reset() }, 3, 2},
		"numbers":                           {func(d deployment) { d.Replicas(10).Strategy("2", "0") }, 2, 0},
		"both round to zero":                {func(d deployment) { d.Replicas(3).Strategy("0", "10%") }, 0, 1},
		"Recreate":                          {func(d deployment) { d.Replicas(3).Recreate() }, 0, 3},
	} {
		c := fixture.New()
		test.change(c.Deployment("web"))
		surge, unavailable := c.Snapshot().Workloads[0].Surge()
		equal(t, name, [2]int{surge, unavailable}, [2]int{test.surge, test.unavailable})
	}
}

func TestUnsettledDeployment(t *testing.T) {
	type deployment = *fixture.Deployment
	for name, test := range map[string]struct {
		change func(deployment)
		want   string
	}{
		"at rest":               {func(deployment) {}, ""},
		"a pod is not Ready":    {func(d deployment) { fixture.Unready(d.Pods[0]) }, ""},
		"deleted":               {func(d deployment) { d.DeletionTimestamp = new(fixture.Ago(0)) }, "it is being deleted"},
		"an edit not yet seen":  {func(d deployment) { d.Generation++ }, "it is rolling out"},
		"no new pod yet":        {func(d deployment) { d.Rollout() }, "it is rolling out"},
		"old pods not yet gone": {func(d deployment) { *d.Rollout().On("a").ReplicaSets[0].Spec.Replicas = 0 }, "it is rolling out"},
		"in mid-move":           {func(d deployment) { detach(d.On("a").Replicas(2).Pods[0]) }, "one of its pods is being moved"},
		"after a move":          {func(d deployment) { fixture.Terminate(detach(d.On("a").Replicas(2).Pods[0])) }, ""},
		"scaled up":             {func(d deployment) { d.Replicas(3) }, "it is being scaled"},
		"scaled down":           {func(d deployment) { d.Replicas(1) }, "it is being scaled"},
		"a Pending pod":         {func(d deployment) { d.On(fixture.Pending) }, "not all of its pods have a node"},
		"after a rollout": {func(d deployment) {
			*d.Rollout().On("a", "a").ReplicaSets[0].Spec.Replicas = 0
			fixture.Terminate(d.Pods[0])
			fixture.Terminate(d.Pods[1])
		}, ""},
	} {
		c := fixture.New()
		c.Nodes("a")
		test.change(c.Deployment("web").On("a", "a"))
		equal(t, name, c.Snapshot().Workloads[0].Unsettled(), test.want)
	}
}

func TestUnsettledStatefulSet(t *testing.T) {
	c := fixture.New()
	c.Nodes("a")
	db := c.StatefulSet("db").On("a", "a").Claims()
	equal(t, "at rest", c.Snapshot().Workloads[0].Unsettled(), "")
	db.Status.UpdateRevision = "db-rev2"
	equal(t, "updated", c.Snapshot().Workloads[0].Unsettled(), "it is rolling out")
}

func TestNewestGoesByRevisionNumber(t *testing.T) {
	c := fixture.New()
	d := c.Deployment("web").On("a").Rollout().On("a")
	// A rollback gives the old ReplicaSet the next number.
	d.ReplicaSets[0].Annotations[snapshot.AnnotationRevision] = "10"
	w := c.Snapshot().Workloads[0]
	equal(t, "newest", w.Newest().Name, "web-rev1")
	equal(t, "its pod is outdated", w.Outdated(w.Pods[0]), false)
	equal(t, "the other is", w.Outdated(w.Pods[1]), true)
}

func TestIncarnationChangesWithTemplateScaleAndUIDAlone(t *testing.T) {
	c := fixture.New()
	d := c.Deployment("web").On("a")
	changes := func(change func()) bool {
		before := c.Snapshot().Workloads[0].Incarnation()
		change()
		return c.Snapshot().Workloads[0].Incarnation() != before
	}
	equal(t, "an annotation", changes(func() { d.Annotate("note", "x").Generation++ }), false)
	equal(t, "a rollout", changes(func() { d.Rollout() }), true)
	equal(t, "a scaling", changes(func() { d.Replicas(2) }), true)
	equal(t, "a new object", changes(func() { d.UID = "again" }), true)
}

func TestSuccessorOfADetachedPodIsBackInItsReplicaSet(t *testing.T) {
	c := fixture.New()
	c.Nodes("a")
	old := detach(c.Deployment("web").On("a").Pods[0])
	fixture.Terminate(old)
	next := find(c, old).Successor()

	equal(t, "hash", next.Hash(), "rev1")
	equal(t, "detached", next.Detached(), false)
	equal(t, "unscheduled", next.Unscheduled() && next.Node == nil, true)
	equal(t, "UID", next.UID, "")
	equal(t, "the old pod's mark and node", old.Labels[marks.Detached]+old.Spec.NodeName, string(old.UID)+"a")
}

func TestSuccessorDropsOnlyTheRulesThatElbowroomAdded(t *testing.T) {
	c := fixture.New()
	d := c.Deployment("web", fixture.HardSpread(topology.Zone)).On("a").Rollout(fixture.HardSpread(topology.Node))
	old := d.Pods[0]
	old.Spec.Affinity, old.Spec.TopologySpreadConstraints = &corev1.Affinity{}, nil
	equal(t, "another webhook's affinity", find(c, old).Successor().Spec.Affinity, old.Spec.Affinity)

	marks.Annotate(old, marks.Adjusted, "true")
	next := find(c, old).Successor()
	equal(t, "Elbowroom's affinity", next.Spec.Affinity, nil)
	equal(t, "spreads, as in its own revision", len(next.Spec.TopologySpreadConstraints), 1)
}

func TestSuccessorOfADaemonPodStaysPinned(t *testing.T) {
	c := fixture.New()
	old := c.DaemonSet("agent", fixture.Annotation(marks.Adjusted, "true")).On("a").Pods[0]
	equal(t, "node", find(c, old).Successor().PinnedTo(), "a")
}

func TestSuccessorRequests(t *testing.T) {
	cpu := func(amount string) corev1.ResourceRequirements {
		return corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}}
	}
	for name, test := range map[string]struct {
		change func(*corev1.Pod)
		want   int64
	}{
		"an injected sidecar comes again": {func(p *corev1.Pod) {
			p.Spec.Containers = append(p.Spec.Containers, corev1.Container{Name: "proxy", Resources: cpu("100m")})
		}, 600},
		"so does a size set at admission":     {func(p *corev1.Pod) { p.Spec.Containers[0].Resources = cpu("200m") }, 200},
		"a pod shrunk in place starts large":  {func(p *corev1.Pod) { p.Generation, p.Spec.Containers[0].Resources = 2, cpu("200m") }, 500},
		"a pod grown in place may grow again": {func(p *corev1.Pod) { p.Generation, p.Spec.Containers[0].Resources = 2, cpu("900m") }, 900},
	} {
		c := fixture.New()
		old := c.Deployment("web", fixture.CPU("500m")).On("a").Pods[0]
		test.change(old)
		requests := find(c, old).Successor().Requests
		equal(t, name, requests.CPU, test.want)
		equal(t, name+", slots", requests.Pods, 1)
	}
}

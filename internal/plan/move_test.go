package plan_test

import (
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/analysis"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/steer"
	"github.com/elbowroom/elbowroom/internal/topology"
	f "github.com/elbowroom/elbowroom/test/fixture"
)

func TestVolumesDecideWhetherAndHowAPodMoves(t *testing.T) {
	scratch := f.Volume("v", corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	const stays, moves, evicted = v1alpha1.Action(""), v1alpha1.ActionMovePod, v1alpha1.ActionEvictPod
	for name, test := range map[string]struct {
		options []f.Option
		want    v1alpha1.Action
	}{
		"emptyDir":                 {[]f.Option{scratch}, stays},
		"hostPath":                 {[]f.Option{f.Volume("v", corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{}})}, stays},
		"generic ephemeral":        {[]f.Option{f.Volume("v", corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}})}, stays},
		"emptyDir in memory":       {[]f.Option{f.Volume("v", corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}})}, moves},
		"opted in":                 {[]f.Option{scratch, f.Annotation(v1alpha1.AnnotationRepair, "true")}, moves},
		"safe to evict":            {[]f.Option{scratch, f.Annotation(marks.SafeToEvict, "true")}, moves},
		"the volume may be lost":   {[]f.Option{scratch, f.Annotation(marks.SafeLocalVolumes, "other,v")}, moves},
		"only another may be lost": {[]f.Option{scratch, f.Annotation(marks.SafeLocalVolumes, "other")}, stays},
		"an inline Portworx disk":  {[]f.Option{f.Volume("v", corev1.VolumeSource{PortworxVolume: &corev1.PortworxVolumeSource{}})}, evicted},
		"an inline vSphere disk":   {[]f.Option{f.Volume("v", corev1.VolumeSource{VsphereVolume: &corev1.VsphereVirtualDiskVolumeSource{}})}, evicted},
	} {
		c := f.New()
		c.Nodes("a", "b")
		c.Deployment("web", append(test.options, f.PreferApart(topology.Node))...).On("a", "a")
		got := stays
		for _, step := range planFor(c.Snapshot(), "web").Steps {
			got = step.Action
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestARehearsalOutranksTheModel(t *testing.T) {
	sized := func(cpu string) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{}}, Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}},
		}}}}
	}
	for name, test := range map[string]struct {
		rehearsal diagnose.Rehearsal
		obstacle  string
	}{
		"none":     {obstacle: "PriorityClass gone does not exist"},
		"admitted": {rehearsal: diagnose.Rehearsal{Pod: sized("1")}},
		"larger":   {rehearsal: diagnose.Rehearsal{Pod: sized("5")}, obstacle: "b has"},
		"refused":  {rehearsal: diagnose.Rehearsal{Refusal: "not today"}, obstacle: "refuses its next pod: not today"},
	} {
		cluster := f.New()
		cluster.Nodes("a", "b")
		cluster.Raw.PriorityClasses = []*schedulingv1.PriorityClass{{ObjectMeta: metav1.ObjectMeta{Name: "other"}}}
		cluster.Deployment("web", f.PreferApart(topology.Node), func(t *corev1.PodTemplateSpec) { t.Spec.PriorityClassName = "gone" }).On("a", "a")
		c := diagnosed(cluster.Snapshot())
		w := named(c.Snapshot, "web")
		c.Rehearsals[w] = test.rehearsal
		p := analysis.Plan(c, w, c.Problems(w), 1)
		if got := strings.Join(p.Obstacles, "; "); p.HasActive() != (test.obstacle == "") || !strings.Contains(got, test.obstacle) {
			t.Errorf("%s: got the steps %q and the obstacles %q, want %q", name, outline(p), got, test.obstacle)
		}
	}
}

func TestOwnShareCovers(t *testing.T) {
	c := f.New()
	c.Nodes("a")
	db := c.StatefulSet("db", f.CPU("100m")).On("a")
	c.Raw.Quotas = []*corev1.ResourceQuota{{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "team"}}}
	s := c.Snapshot()
	for refusal, want := range map[string]bool{
		"exceeded quota: team, requested: pods=1,requests.cpu=100m, used: pods=2,requests.cpu=200m, limited: pods=2,requests.cpu=200m": true,
		"exceeded quota: team, requested: requests.cpu=100m, used: requests.cpu=200m, limited: requests.cpu=150m":                      false,
		"exceeded quota: team, requested: requests.cpu=150m, used: requests.cpu=200m, limited: requests.cpu=200m":                      false,
		"exceeded quota: unseen, requested: pods=1, used: pods=2, limited: pods=2":                                                     false,
		"exceeded quota: team, requested: pods=one, used: pods=2, limited: pods=2":                                                     false,
		"failed quota: team: must specify limits.memory for: main":                                                                     false,
	} {
		if got := plan.OwnShareCovers(s, s.Pod(snapshot.PodRef(db.Pods[0])), refusal); got != want {
			t.Errorf("%s: got %t", refusal, got)
		}
	}
}

func TestAReplacementMayTakeTheOldPodsPlaceOnlyOnceThatHasGone(t *testing.T) {
	c := f.New()
	c.Nodes("a1", "a2", "a3", "a4")
	c.Node(f.Node{Name: "b", Zone: "zone-b"})
	// Counted by the old pod's node alone, zone-a would be the emptier one, and the spread would shut zone-b.
	c.Deployment("web", f.HardSpread(topology.Zone)).On("a1", "a2", "a3", "a4", "b", "b")
	s := c.Snapshot()
	steps := planFor(s, "web").Steps
	step := steps[len(steps)-1]
	old := s.Pod(step.Target)
	replacement := old.Successor().Variant(func(pod *corev1.Pod) { steer.Replace(pod, step.Placement, old.UID) })
	places := func(state *fit.State) (names []string) {
		for _, node := range state.Check(replacement).Passing(s.Nodes, fit.Every&^fit.Spread) {
			names = append(names, node.Name)
		}
		return names
	}
	state := fit.New(s).Without(old)
	if got := places(state); !slices.Contains(got, step.Node) {
		t.Errorf("without the old pod it may go to %q, and not to %s", got, step.Node)
	}
	state.Bind(old.Variant(func(pod *corev1.Pod) { marks.Label(pod, marks.Detached, string(pod.UID)) }), old.Node)
	if got := places(state); !slices.Equal(got, []string{"b"}) || !state.Check(replacement).Fits(s.Node("b")) {
		t.Errorf("beside the old pod it may go to %q, want b", got)
	}
}

func TestNoPodIsMovedWhoseReplacementCouldPreemptIt(t *testing.T) {
	for policy, moves := range map[corev1.PreemptionPolicy]bool{corev1.PreemptLowerPriority: false, corev1.PreemptNever: true} {
		c := f.New()
		c.Nodes("a", "b")
		c.Deployment("web", f.PreferApart(topology.Node)).On("a", "a")
		c.Raw.PriorityClasses = []*schedulingv1.PriorityClass{{ObjectMeta: metav1.ObjectMeta{Name: "new"}, Value: 1000, GlobalDefault: true, PreemptionPolicy: &policy}}
		p := planFor(c.Snapshot(), "web")
		if refused := strings.Contains(strings.Join(p.Obstacles, " "), "priority 1000 against its 0"); p.HasActive() != moves || refused == moves {
			t.Errorf("with %s: got the steps %q and the obstacles %q", policy, outline(p), p.Obstacles)
		}
	}
}

func TestAMoveIsNotBegunOnceItsPlaceHasGone(t *testing.T) {
	for taken, want := range map[string]string{"1": "", "3": "no longer a place"} {
		c := f.New()
		c.Nodes("a", "b")
		web := c.Deployment("web", f.CPU("2"), f.Priority(100)).On("a", "a")
		c.Pod("late", "b", f.CPU(taken))
		s := c.Snapshot()
		step := &v1alpha1.StepStatus{Step: v1alpha1.Step{Placement: &v1alpha1.Placement{AvoidNodes: []string{"a"}, Fallback: &v1alpha1.Fallback{Node: "a"}}}}
		node, got := plan.ConfirmMove(diagnosed(s), named(s, "web"), s.Pod(snapshot.PodRef(web.Pods[0])), step)
		if !strings.Contains(got, want) || (node == s.Node("b")) != (want == "") {
			t.Errorf("with %s CPUs taken: got %q, want %q", taken, got, want)
		}
	}
}

func TestAPlaceholderYieldsEarlyOnlyWhereItMust(t *testing.T) {
	for size, want := range map[string]bool{"2": false, "3": true} {
		c := f.New()
		c.Nodes("a", "b")
		db := c.StatefulSet("db", f.CPU(size)).On("a")
		holder := c.Pod("placeholder", "b", f.CPU(size))
		s := c.Snapshot()
		departure := plan.Departure{Pod: s.Pod(snapshot.PodRef(db.Pods[0])), Holder: s.Pod(snapshot.PodRef(holder))}
		if got := plan.NodeToReserve(diagnosed(s), departure); (got != nil) != want {
			t.Errorf("with %s CPUs: got %v", size, got)
		}
	}
}

func TestRoomIsKeptOnlyWhereThatHarmsNoOtherPod(t *testing.T) {
	tied := f.NodeSelector(topology.Node, "a")
	surging := func(d *f.DaemonSet) {
		d.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{MaxSurge: new(intstr.FromInt32(1))}
	}
	for name, test := range map[string]struct {
		build func(c *f.Cluster)
		want  bool
	}{
		"nobody else":                        {func(*f.Cluster) {}, true},
		"a tied pod that leaves the room":    {func(c *f.Cluster) { c.Deployment("tied", tied).On(f.Pending) }, false},
		"a tied pod that would take it":      {func(c *f.Cluster) { c.Deployment("tied", tied, f.CPU("3")).On(f.Pending) }, true},
		"a pod that can go elsewhere":        {func(c *f.Cluster) { c.Deployment("free").On(f.Pending) }, true},
		"a DaemonSet that lacks its pod":     {func(c *f.Cluster) { c.DaemonSet("other").On("b") }, false},
		"a DaemonSet that surges":            {func(c *f.Cluster) { surging(c.DaemonSet("other").On("a", "b")) }, false},
		"one that also tolerates all taints": {func(c *f.Cluster) { surging(c.DaemonSet("other", f.Tolerate("")).On("a", "b")) }, true},
	} {
		c := f.New()
		c.Nodes("a", "b")
		c.DaemonSet("logs", f.CPU("2")).On("b").PendingOn("a")
		test.build(c)
		s := c.Snapshot()
		logs := named(s, "logs")
		waiting := logs.Pods[slices.IndexFunc(logs.Pods, (*snapshot.Pod).Unscheduled)]
		if got := plan.Reservable(s.Node("a"), logs) && !plan.Strands(s, s.Node("a"), waiting); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

package e2e_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
)

func TestReplicasThatShareANodePartWhenASecondJoins(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1")
	none := budget("web", 0)
	none.Spec = policyv1.PodDisruptionBudgetSpec{Selector: fixture.App("web"), MaxUnavailable: new(intstr.FromInt32(0))}
	service := &corev1.Service{ObjectMeta: named("web"), Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}}
	w.create(annotated(deployment("web", 2, fixture.PreferApart(hostname)), v1alpha1.AnnotationRepair, "true"), none,
		deployment("unasked", 2, fixture.PreferApart(hostname)))
	web, unasked := w.ready("web", 2), w.ready("unasked", 2)
	// This selects on pod-template-hash too.
	service.Spec.Selector = w.podsOf("web")[0].Labels
	w.create(service)
	w.startController(modeAnnotated)
	w.tells("web", "ReplicasClumped", "there is no other node")
	w.addNodes("worker-2")
	w.must(w.SetNeverReady(w.ctx, "worker-2", true))

	w.until("the replacement", func() bool { return len(w.podsOf("web")) == 3 })
	var endpoints discoveryv1.EndpointSliceList
	w.must(w.Client.List(w.ctx, &endpoints, client.MatchingLabels{discoveryv1.LabelServiceName: "web"}))
	serving := slices.DeleteFunc(endpoints.Items[0].Endpoints, func(e discoveryv1.Endpoint) bool { return !*e.Conditions.Ready || *e.NodeName != "worker-1" })
	w.expect("old pods that serve in mid-move", len(serving), 2)
	w.must(w.SetNeverReady(w.ctx, "worker-2", false))

	w.ends("web", v1alpha1.PhaseSucceeded)
	w.stands("web", hostname, 1, 1)
	w.expect("fewest Ready", web.FewestReady(), 2)
	w.expect("pods created", web.Created(), 1)
	w.expect("pods created for the workload that did not opt in", unasked.Created(), 0)
	w.tells("web", "MovePod", "the Deployment's status counts one fewer")
	w.tells("web", "RepairSucceeded", "ReplicasClumped")
	w.leftNothing()
}

func TestAHardSpreadEndsEvenWithOnePodCreated(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1", "worker-2")
	w.create(deployment("web", 3, fixture.HardSpread(hostname)))
	web := w.ready("web", 3)
	w.addNodes("worker-3")
	w.stands("web", hostname, 2, 1)
	w.startController(modeAll)

	w.ends("web", v1alpha1.PhaseSucceeded)
	w.stands("web", hostname, 1, 1, 1)
	w.expect("fewest Ready", web.FewestReady(), 3)
	w.expect("pods created", web.Created(), 1)
	w.leftNothing()
}

func TestSeveralMovesInOneRepairWaitForMinReadySeconds(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1")
	d := deployment("web", 6, fixture.SoftSpread(zone))
	d.Spec.MinReadySeconds = 3
	w.create(d)
	web := w.ready("web", 6)
	w.addNode(lab.Node{Name: "worker-2", Zone: "zone-b"})
	w.addNode(lab.Node{Name: "worker-3", Zone: "zone-c"})
	w.startController(modeAll)

	status := w.ends("web", v1alpha1.PhaseSucceeded)
	w.stands("web", zone, 2, 2, 2)
	w.expect("fewest Ready", web.FewestReady(), 6)
	w.expect("pods created", web.Created(), 4)
	w.expect("Remediations", len(w.remediations()), 1)
	for _, pod := range w.podsOf("web") {
		ready := pod.Status.Conditions[slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady })]
		for _, step := range status.Steps {
			if step.Replacement != nil && step.Replacement.UID == pod.UID && step.Since.Sub(ready.LastTransitionTime.Time) < 3*time.Second {
				t.Errorf("%s was replaced before %s had been Ready for minReadySeconds", step.Target.Name, pod.Name)
			}
		}
	}
	w.leftNothing()
}

func TestNothingIsTouchedWhereNoMoveIsSafe(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1")
	apart := fixture.PreferApart(hostname)
	anywhere := fixture.Tolerate("dedicated")
	obstacles := map[string]string{
		"intolerant": "tainted dedicated",
		"large":      "worker-2 has",
		"protected":  "karpenter.sh/do-not-disrupt",
		"scratch":    "what its volume scratch holds would be lost",
		"covered":    "both cover it",
		"counted":    "ResourceQuota counted has no room",
	}
	w.create(priorityClass("counted", 0),
		deployment("intolerant", 2, apart), deployment("large", 2, apart, anywhere, fixture.CPU("1100m")),
		deployment("protected", 2, apart, anywhere, fixture.Annotation("karpenter.sh/do-not-disrupt", "true")),
		deployment("scratch", 2, apart, anywhere, fixture.Volume("scratch", corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})), deployment("covered", 2, apart, anywhere),
		deployment("counted", 2, apart, anywhere, inClass("counted")))
	for app := range obstacles {
		w.ready(app, 2)
	}
	second := budget("covered", 1)
	second.Name = "second"
	w.create(budget("covered", 1), second,
		&corev1.ResourceQuota{ObjectMeta: named("counted"), Spec: corev1.ResourceQuotaSpec{
			Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("2")},
			ScopeSelector: &corev1.ScopeSelector{MatchExpressions: []corev1.ScopedResourceSelectorRequirement{
				{ScopeName: corev1.ResourceQuotaScopePriorityClass, Operator: corev1.ScopeSelectorOpIn, Values: []string{"counted"}},
			}},
		}})
	w.addNode(lab.Node{Name: "worker-2", CPU: "1", Taints: []corev1.Taint{fixture.Taint("dedicated")}})
	w.until("the quota to be counted", func() bool { return strings.Contains(w.kubectl("get", "quota"), "pods: 2/2") })
	w.startController(modeAll)

	for app, obstacle := range obstacles {
		w.tells(app, "ReplicasClumped", obstacle)
		if f := w.finds(app, v1alpha1.ReasonReplicasClumped); len(f.Steps) > 0 || !strings.Contains(strings.Join(f.Repair.Obstacles, "\n"), obstacle) {
			t.Errorf("%s: got the steps %v and the obstacles %q, want no step and %q", app, f.Steps, f.Repair.Obstacles, obstacle)
		}
	}
	time.Sleep(quiet)
	w.expect("Remediations", len(w.remediations()), 0)
	writes, err := w.Writes(controllerUser)
	w.must(err)
	for _, write := range writes {
		// The only writes to pods are the deletion costs that keep a scale-down even.
		if write.Resource == "nodes" || write.Resource == "pods" && write.Verb != "patch" {
			t.Errorf("the controller made the write %q", write)
		}
	}
	w.leftNothing()
}

func TestObserveModeWritesNothingButEvents(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1")
	w.create(annotated(deployment("web", 4, fixture.PreferApart(hostname), fixture.CPU("950m")), v1alpha1.AnnotationRepair, "true"))
	w.ready("web", 4)
	w.addNodes("worker-2")
	w.create(daemonSet("logs", fixture.CPU("500m")))
	w.startController("mode: observe\n" + daemonSets)

	w.tells("web", "ReplicasClumped", "set mode to annotated or all")
	w.tells("logs", "DaemonSetNoRoom", "needs 500m")
	time.Sleep(quiet)
	w.must(w.controller.Stop())
	w.wroteOnlyEvents(false)
}

// The scheduler preempts for a pod before any autoscaler is asked for a node.
func TestAReplacementPreemptsNothingWhileItsNodeIsLaunched(t *testing.T) {
	w := newWorld(t, lab.Options{Karpenter: true})
	w.addNodes("worker-1")
	w.create(deployment("web", 2, fixture.PreferApart(hostname), fixture.CPU("1500m")))
	web := w.ready("web", 2)
	w.addNodes("worker-2")
	w.create(deployment("only", 1, fixture.CPU("3")))
	only := w.ready("only", 1)
	// From now on a new pod outranks the one that it replaces, too.
	high := priorityClass("high", 1000)
	high.GlobalDefault = true
	w.create(high)
	w.must(w.AddNodePool(w.ctx, lab.NodePool{InstanceTypes: []string{"m5.xlarge"}}))
	w.startController(modeAll)
	if obstacles := w.finds("web", v1alpha1.ReasonReplicasClumped).Repair.Obstacles; !strings.Contains(strings.Join(obstacles, " "), "could preempt it") {
		t.Errorf("the obstacles are %q", obstacles)
	}
	time.Sleep(quiet)
	w.expect("pods of web created", web.Created(), 0)
	w.expect("fewest Ready of web", web.FewestReady(), 2)

	// These two have that priority already, and only the other workload's pod is below it.
	w.kubectl("delete", "deployment", "web", "--cascade=foreground")
	w.cordon("worker-2")
	w.create(deployment("api", 2, fixture.PreferApart(hostname), fixture.CPU("1500m")))
	api := w.ready("api", 2)
	w.kubectl("uncordon", "worker-2")
	w.ends("api", v1alpha1.PhaseSucceeded)
	w.stands("api", hostname, 1, 1)
	w.expect("fewest Ready of api", api.FewestReady(), 2)
	w.expect("fewest Ready of the other workload", only.FewestReady(), 1)
	w.leftNothing()
}

func TestAMovedPodsSteeringDoesNotBlockDrift(t *testing.T) {
	slow(t)
	w := withKarpenter(t, oneType("m5.large"))
	w.create(deployment("web", 2, fixture.PreferApart(instanceType)), budget("web", 1))
	w.ready("web", 2)
	allow := func(types string) {
		w.kubectl("patch", "nodepool/default", "--type=merge", "-p",
			`{"spec": {"template": {"spec": {"requirements": [{"key": "`+instanceType+`", "operator": "In", "values": [`+types+`]}]}}}}`)
	}
	allow(`"m5.large", "c5.large"`)
	w.startController(modeAll)
	w.ends("web", v1alpha1.PhaseSucceeded)
	w.stands("web", instanceType, 1, 1)
	w.must(w.controller.Stop())

	// The moved pod was kept off this type.
	allow(`"m5.large"`)
	w.within(2*time.Minute, "the drifted node to be replaced", func() bool { return len(w.nodesLabelled(instanceType, "c5.large")) == 0 })
}

func TestASoftRuleGetsANodeWhenAllReplicasShareOne(t *testing.T) {
	w := newWorld(t, lab.Options{Karpenter: true})
	w.addNodes("worker-1")
	w.create(deployment("web", 3, fixture.PreferApart(hostname)))
	web := w.ready("web", 3)
	w.must(w.AddNodePool(w.ctx, lab.NodePool{InstanceTypes: []string{"m5.large"}}))
	w.startController(modeAll)

	w.ends("web", v1alpha1.PhaseSucceeded)
	time.Sleep(quiet)
	// One node is bought. A third domain would be a luxury that nobody asked for.
	w.stands("web", hostname, 2, 1)
	w.expect("fewest Ready", web.FewestReady(), 3)
	w.expect("pods created", web.Created(), 1)
	w.leftNothing()
}

func TestARepairThatIsUndoneTwiceStops(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1")
	w.create(deployment("web", 2, fixture.PreferApart(hostname)))
	w.ready("web", 2)
	w.addNodes("worker-2")
	w.startController(modeAll)

	for round := 1; round <= 2; round++ {
		w.until("a repair", func() bool {
			all := w.remediations()
			return len(all) == round && all[round-1].Status.Phase == v1alpha1.PhaseSucceeded
		})
		// Play a descheduler that packs: evict from the second node while a taint keeps the successor off it.
		w.kubectl("taint", "node", "worker-2", "packing=true:NoSchedule")
		for _, pod := range w.podsOf("web") {
			if pod.Spec.NodeName == "worker-2" {
				w.must(w.Client.SubResource("eviction").Create(w.ctx, &pod, &policyv1.Eviction{}))
			}
		}
		w.stands("web", hostname, 2)
		w.kubectl("taint", "node", "worker-2", "packing-")
	}
	w.tells("web", "RepairHeldBack", "undone twice, last by a descheduler")
	w.must(w.controller.Stop())
	w.startController(modeAll)
	time.Sleep(quiet)
	w.expect("Remediations, also after a restart", len(w.remediations()), 2)
}

func TestTheHourlyLimitSurvivesARestartAndAnOutagePauses(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1")
	w.create(deployment("web", 3, fixture.PreferApart(hostname)))
	web := w.ready("web", 3)
	w.addNodes("worker-2", "worker-3")
	limited := modeAll + "limits: {movesPerHour: 1}\n"
	waitsFor := func(text string) {
		t.Helper()
		w.until("the repair to wait for "+text, func() bool {
			all := w.remediations()
			return len(all) == 1 && strings.Contains(all[0].Status.Message, text)
		})
	}
	w.startController(limited)
	waitsFor("limits.movesPerHour")
	w.controller.Kill()
	w.startController(limited)
	time.Sleep(quiet)
	w.expect("pods created", web.Created(), 1)
	w.leftNothing()

	w.controller.Kill()
	for _, name := range []string{"far-1", "far-2"} {
		w.addNode(lab.Node{Name: name, Zone: "zone-b"})
		w.must(w.FailNode(w.ctx, name))
	}
	w.startController(modeAll)
	waitsFor("nodes of zone zone-b are not Ready")
	w.must(w.RemoveNode(w.ctx, "far-1"))
	w.ends("web", v1alpha1.PhaseSucceeded)
	w.stands("web", hostname, 1, 1, 1)
}

package e2e_test

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/steer"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/providers/instancetype"
	"github.com/elbowroom/elbowroom/providers/karpenter"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
)

// onAWS gives a world with AWS's own Karpenter.
func onAWS(t *testing.T, options lab.Options) *world {
	t.Helper()
	if options.AWS = os.Getenv("ELBOWROOM_AWS"); options.AWS == "" {
		t.Skip("SKIPPED: AWS's Karpenter runs only under make conformance")
	}
	return newWorld(t, options)
}

func (w *world) ec2NodeClass(class lab.EC2NodeClass) *karpv1.NodeClassReference {
	w.Helper()
	ref, err := w.AddEC2NodeClass(w.ctx, class)
	w.must(err)
	return ref
}

func requires(key string, operator corev1.NodeSelectorOperator, values ...string) karpv1.NodeSelectorRequirementWithMinValues {
	return karpv1.NodeSelectorRequirementWithMinValues{Key: key, Operator: operator, Values: values}
}

// openPool is one as Karpenter's guide writes it. It consolidates at once, and only pods that select its name as their team use it.
func openPool(name string, class *karpv1.NodeClassReference, capacity string, more ...karpv1.NodeSelectorRequirementWithMinValues) lab.NodePool {
	return lab.NodePool{
		Name: name, Class: class, CapacityTypes: []string{capacity}, ConsolidateAfter: "0s", Labels: map[string]string{"team": name},
		Requirements: append(more, requires(corev1.LabelArchStable, "In", "amd64"),
			requires("karpenter.k8s.aws/instance-category", "In", "c", "m", "r"), requires("karpenter.k8s.aws/instance-generation", "Gt", "2")),
	}
}

func team(name string) fixture.Option { return fixture.NodeSelector("team", name) }

// typesOf lists those that a NodeClaim leaves EC2 to choose from.
func typesOf(claim *karpv1.NodeClaim) []string {
	return lists.Find(claim.Spec.Requirements, func(r karpv1.NodeSelectorRequirementWithMinValues) bool { return r.Key == instanceType }).Values
}

// costs demands that the nodes of an app were each picked from many types, and together cost little more than as many of a type.
func (w *world) costs(app, cheapest string) {
	w.Helper()
	sum, nodes, fewest := 0.0, 0, math.MaxInt
	for _, claim := range w.nodeClaims() {
		if slices.ContainsFunc(w.podsOf(app), func(pod corev1.Pod) bool { return pod.Spec.NodeName == claim.Status.NodeName }) {
			sum, nodes, fewest = sum+instancetype.EC2().Get(claim.Labels[instanceType]).Price, nodes+1, min(fewest, len(typesOf(&claim)))
		}
	}
	extra := sum/float64(nodes)/instancetype.EC2().Get(cheapest).Price - 1
	w.Logf("%s: %d nodes, each from at least %d types, cost %.1f%% more than as many %s", app, nodes, fewest, 100*extra, cheapest)
	if fewest < 15 || extra > 0.15 {
		w.Errorf("%s: want at least 15 types and at most 15%% more", app)
	}
}

func (w *world) pinned(app string) int {
	w.Helper()
	return lists.Count(w.podsOf(app), func(pod corev1.Pod) bool {
		return pod.Annotations[marks.Pinned] != "" && pod.Annotations[marks.Lane] != ""
	})
}

func (w *world) logLanes(app string) {
	w.Helper()
	for _, pod := range w.podsOf(app) {
		node := w.labelsOf(pod.Spec.NodeName)
		w.Logf("%s on %s in %s, pinned by %q, replaces %q, has the lane %.200s",
			pod.Name, node[instanceType], node[zone], pod.Annotations[marks.Pinned], pod.Annotations[marks.Replaces], steer.LaneOf(&pod))
	}
}

func TestConformanceOfDiversityOnAWS(t *testing.T) {
	w := onAWS(t, lab.Options{})
	class := w.ec2NodeClass(lab.EC2NodeClass{Name: "default"})
	apps := []struct {
		name, capacity, spread string
		key                    topology.Key
		replicas               int
		want                   []int
	}{
		{"types", "on-demand", "instance-type", topology.InstanceType, 4, []int{2, 2}},
		{"families", "on-demand", "instance-family=3", topology.InstanceFamily, 3, []int{1, 1, 1}},
		{"pools", "spot", "spot-pool=3", topology.SpotPool, 3, []int{1, 1, 1}},
	}
	w.must(w.AddNodePool(w.ctx, openPool("plain", class, "on-demand")))
	w.create(deployment("plain", 1, team("plain")))
	for _, app := range apps {
		w.must(w.AddNodePool(w.ctx, openPool(app.name, class, app.capacity)))
	}
	// These two are from before the controller, and have no lanes.
	w.must(w.AddNodePool(w.ctx, openPool("earlier", class, "spot")))
	w.create(spread(deployment("earlier", 2, team("earlier")), "instance-type"))
	trackers := map[string]*lab.Tracker{"earlier": w.ready("earlier", 2)}
	w.ready("plain", 1)
	cheapest := w.labelsOf(w.podsOf("plain")[0].Spec.NodeName)[instanceType]
	w.startController(modeAnnotated)

	for _, app := range apps {
		w.create(spread(deployment(app.name, int32(app.replicas), team(app.name)), app.spread))
	}
	for _, app := range apps {
		trackers[app.name] = w.ready(app.name, app.replicas)
	}
	for _, app := range apps {
		w.standsBy(app.name, app.key, app.want...)
	}
	w.stands("earlier", instanceType, 1, 1)
	w.idle()

	held := map[string]*lab.Tracker{}
	for name := range trackers {
		held[name] = w.pods.Track(namespace, name)
	}
	time.Sleep(w.holdTime())
	for name, pods := range held {
		w.expect("pods of "+name+" stopped under consolidation", pods.Removed(), 0)
		w.expect("fewest Ready of "+name, trackers[name].FewestReady(), len(w.podsOf(name)))
		w.expect("steered pods of "+name+" that are pinned", w.pinned(name), 0)
		w.costs(name, cheapest)
	}
	w.noneDrifted()
	w.leftNothing()
}

func TestConformanceOfCapacityOnAWS(t *testing.T) {
	w := onAWS(t, lab.Options{})
	class := w.ec2NodeClass(lab.EC2NodeClass{Name: "default", Spec: `userData: "a secret"`})
	listed := func(name string, types ...string) lab.NodePool {
		return lab.NodePool{Name: name, Class: class, InstanceTypes: types, CapacityTypes: []string{"on-demand"}, Labels: map[string]string{"team": name}}
	}
	full := openPool("full", class, "on-demand", requires("karpenter.k8s.aws/instance-cpu", "In", "2"))
	full.ConsolidateAfter = "Never"
	for _, pool := range []lab.NodePool{
		listed("listed", "c6i.large"), listed("scarce", "m6i.large", "m6i.4xlarge"), full, openPool("small", class, "on-demand", requires("karpenter.k8s.aws/instance-cpu", "Lt", "3")),
	} {
		w.must(w.AddNodePool(w.ctx, pool))
	}
	w.EC2.SellOut("m6i.4xlarge")
	// No type of 8 GiB has room for the first.
	w.create(deployment("large", 1, team("listed"), fixture.Request(corev1.ResourceMemory, "7200Mi")), deployment("wide", 1, team("small"), fixture.CPU("3")),
		annotated(deployment("unlucky", 1, team("scarce"), fixture.CPU("10")), v1alpha1.AnnotationRepair, "false"), deployment("api", 2, team("full"), fixture.CPU("900m")))
	api := w.ready("api", 2)
	w.until("Karpenter to call the pod too large for a type that is sold out", func() bool {
		return strings.Contains(w.kubectl("get", "events", "--field-selector", "source=karpenter,involvedObject.name="+w.podsOf("unlucky")[0].Name), "no instance type")
	})
	w.finds("unlucky", v1alpha1.ReasonCapacityUnavailable)
	if saved, _, _ := w.elbowroom("snapshot"); !strings.Contains(saved, "kind: EC2NodeClass") || !strings.Contains(saved, "zoneID") || strings.Contains(saved, "a secret") {
		t.Error("a snapshot must have the class with its zones, and no user data")
	}

	w.create(daemonSet("logs", team("full"), fixture.CPU("500m")))
	w.startController(modeAll + daemonSets + "capacity: {instanceTypes: [c6i.*, m6i.*, r6i.*]}\n")
	for app, want := range map[string]string{"large": "listed r6i.large", "wide": karpenter.CompanionName("small") + " c6i.xlarge"} {
		w.ends(app, v1alpha1.PhaseSucceeded)
		w.ready(app, 1)
		if labels := w.labelsOf(w.podsOf(app)[0].Spec.NodeName); labels[karpv1.NodePoolLabelKey]+" "+labels[instanceType] != want {
			t.Errorf("%s runs on %s %s, want %s", app, labels[karpv1.NodePoolLabelKey], labels[instanceType], want)
		}
	}
	w.ends("logs", v1alpha1.PhaseSucceeded)
	w.ready("logs", 2)
	w.expect("fewest Ready", api.FewestReady(), 2)
	w.noneDrifted()
	w.leftNothing()
}

// The cluster is as full as Karpenter's consolidation leaves it, so a pod seldom finds room just where it should stand.
func TestConformanceOfRolloutsOnAWS(t *testing.T) {
	w := onAWS(t, lab.Options{})
	pool := openPool("default", w.ec2NodeClass(lab.EC2NodeClass{Name: "default"}), "spot", requires("karpenter.k8s.aws/instance-cpu", "Gt", "1"))
	pool.ConsolidateAfter = "30s"
	w.must(w.AddNodePool(w.ctx, pool))
	// The probe for leases looks like a pin.
	w.startController(modeAnnotated + "settleTime: 5s\nlimits: {canaryTime: 1s}\nkarpenterLeases: always\n")
	type app struct {
		*appsv1.Deployment
		key     topology.Key
		domains int
	}
	var apps []app
	for i, a := range []struct {
		replicas int32
		key      topology.Key
		domains  int
		cpu      string
	}{
		{2, topology.InstanceType, 2, "250m"}, {3, topology.Zone, 3, "500m"}, {2, topology.Node, 2, "100m"}, {3, topology.SpotPool, 3, "250m"},
		{2, topology.InstanceFamily, 2, "1"}, {4, topology.InstanceType, 2, "500m"}, {6, topology.Zone, 3, "250m"}, {4, topology.SpotPool, 2, "100m"},
	} {
		d := spread(deployment(fmt.Sprint("app-", i), a.replicas, fixture.CPU(a.cpu)), fmt.Sprintf("%s=%d", a.key.Name(), a.domains))
		apps = append(apps, app{d, a.key, a.domains})
		w.create(d)
	}
	inside := func(a app) bool {
		counts, replicas := w.countsBy(a.Name, a.key), int(*a.Spec.Replicas)
		return len(w.podsOf(a.Name)) == replicas && len(counts) >= a.domains && counts[0] <= (replicas+a.domains-1)/a.domains+replicas/10
	}
	pinsAtRest := func() (pins int) {
		w.until("every annotation to be met", func() bool { return !slices.ContainsFunc(apps, func(a app) bool { return !inside(a) }) })
		w.idle()
		time.Sleep(2 * time.Second)
		for _, a := range apps {
			if pins += w.pinned(a.Name); w.pinned(a.Name) > 0 {
				w.logLanes(a.Name)
			}
		}
		return pins
	}
	// The scheduler binds these to whichever new node is Ready first, and no guard may keep them waiting.
	t.Logf("%d pods were pinned at their first start, in a cluster with no node", pinsAtRest())
	met, pins, rounds := map[string]int{}, 0, 5
	for round := 1; round <= rounds; round++ {
		// Two at a time, as teams that do not know of each other would.
		for both := range slices.Chunk(apps, 2) {
			for _, a := range both {
				w.rollOut(a.Deployment, fmt.Sprint("app:", round+1))
			}
			for _, a := range both {
				w.rolledOut(a.Name)
				moved := slices.ContainsFunc(w.podsOf(a.Name), func(pod corev1.Pod) bool { return pod.Annotations[marks.Replaces] != "" })
				if inside(a) && !moved {
					met[a.Name]++
				}
			}
		}
		pins += pinsAtRest()
	}
	for _, a := range apps {
		*a.Spec.Replicas *= 2
		w.kubectl("scale", "deployment", a.Name, fmt.Sprint("--replicas=", *a.Spec.Replicas))
	}
	pins += pinsAtRest()
	total := 0
	for _, count := range met {
		total += count
	}
	t.Logf("%d of %d rollouts ended inside the annotation with no move (of %d each: %v); %d steered pods were pinned", total, rounds*len(apps), rounds, met, pins)
	if 20*total < 19*rounds*len(apps) || pins > 0 {
		t.Error("want 19 of 20, and no pin")
	}
}

package steer_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/collect"
	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/rules"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/steer"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/providers/instancetype"
	"github.com/elbowroom/elbowroom/test/fixture"
)

// admission gives one workload's new pods their terms, one after another.
type admission struct {
	*testing.T
	cluster *fixture.Cluster
	pools   []*karpv1.NodePool
	surplus bool

	state *fit.State
	pods  []*snapshot.Pod
}

// openPool is one as Karpenter's guide writes it.
func openPool() *karpv1.NodePool {
	pool := &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
	pool.Spec.Template.Spec.NodeClassRef = &karpv1.NodeClassReference{Group: "karpenter.k8s.aws", Kind: "EC2NodeClass", Name: "default"}
	pool.Spec.Template.Spec.Requirements = []karpv1.NodeSelectorRequirementWithMinValues{
		{Key: corev1.LabelArchStable, Operator: corev1.NodeSelectorOpIn, Values: []string{"amd64"}},
		{Key: "karpenter.k8s.aws/instance-category", Operator: corev1.NodeSelectorOpIn, Values: []string{"c", "m", "r"}},
		{Key: "karpenter.k8s.aws/instance-generation", Operator: corev1.NodeSelectorOpGt, Values: []string{"2"}},
	}
	return pool
}

// admit binds each pod that has room to the node that it prefers most, and gives the pods' lanes.
func (a *admission) admit(annotation, value string, replicas int32, options ...fixture.Option) []steer.Lane {
	a.Helper()
	a.cluster.Deployment("web", options...).On(fixture.Pending).Replicas(replicas).Annotate(annotation, value)
	s := (&collect.Inventory{Objects: a.cluster.Objects(), NodePools: a.pools}).Snapshot()
	w := lists.Find(s.Workloads, func(w *snapshot.Workload) bool { return w.Name == "web" })
	asked := policy.New(config.Default()).ForWorkload(w, s.Namespace(w.Namespace))
	a.state = fit.New(s)
	var siblings []steer.Sibling
	for i := range replicas {
		pod := w.Pods[0].Variant(func(pod *corev1.Pod) { pod.Name, pod.UID = fmt.Sprint("new-", i), "" })
		request := steer.LaneRequest{Pod: pod, Policy: asked, Replicas: int(replicas), Selector: w.Selector(), Surplus: a.surplus}
		request.Assign(request.Survey(a.state), siblings, "request")
		if !a.surplus && (snapshot.RequiredNodeTerms(&pod.Spec) != nil || snapshot.RequiredAntiAffinity(&pod.Spec) != nil) {
			a.Errorf("a needed pod got a required term: %v", pod.Spec.Affinity)
		}
		sibling := steer.Sibling{Labels: pod.Labels, Lane: steer.LaneOf(pod.Pod)}
		if nodes := a.state.Check(pod).Passing(s.Nodes, fit.Every); len(nodes) > 0 {
			node := slices.MaxFunc(nodes, func(x, y *snapshot.Node) int { return int(a.score(pod, x) - a.score(pod, y)) })
			a.state.Bind(pod, node)
			sibling.Node, sibling.Surveyed = node.Labels, true
		}
		a.pods, siblings = append(a.pods, pod), append(siblings, sibling)
	}
	return lists.Map(siblings, func(s steer.Sibling) steer.Lane { return s.Lane })
}

// score is the scheduler's own.
func (a *admission) score(pod *snapshot.Pod, node *snapshot.Node) int64 {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.NodeAffinity == nil {
		return 0
	}
	terms, err := nodeaffinity.NewPreferredSchedulingTerms(pod.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	if err != nil {
		a.Fatalf("the API server would refuse the pod: %v", err)
	}
	return terms.Score(node.Node)
}

func (a *admission) standing(key topology.Key) map[string]int {
	counts := map[string]int{}
	for _, pod := range a.pods {
		value := "Pending"
		if node := a.state.NodeOf(pod); node != nil {
			value, _ = key.Value(node.Labels)
		}
		counts[value]++
	}
	return counts
}

const spread = v1alpha1.AnnotationSpread

func TestLanes(t *testing.T) {
	for name, test := range map[string]struct {
		annotation, value string
		replicas          int32
		key               topology.Key
		want              string
	}{
		"no more types than were asked for": {spread, "instance-type", 6, topology.InstanceType, "map[c5.large:3 r5.large:3]"},
		"every zone that can be reached":    {spread, "zone", 4, topology.Zone, "map[zone-a:2 zone-b:2]"},
		"spot pools, not on-demand":         {spread, "spot-pool", 2, topology.SpotPool, "map[c5.large in zone-a:1 m5.large in zone-b:1]"},
		"both capacity types":               {spread, "capacity-type", 4, topology.CapacityType, "map[on-demand:2 spot:2]"},
		"a share on demand, the rest free":  {v1alpha1.AnnotationMinOnDemand, "25%", 6, topology.CapacityType, "map[on-demand:2 spot:4]"},
		"one replica needs no lane":         {spread, "zone", 1, topology.Zone, "map[zone-a:1]"},
	} {
		a := &admission{T: t, cluster: fixture.New()}
		a.cluster.Node(fixture.Node{Name: "a", Type: "c5.large", Spot: true})
		a.cluster.Node(fixture.Node{Name: "b", Type: "m5.large", Zone: "zone-b", Spot: true})
		a.cluster.Node(fixture.Node{Name: "c", Type: "r5.large"})
		a.cluster.Node(fixture.Node{Name: "cordoned", Zone: "zone-c", Cordoned: true})
		a.cluster.Node(fixture.Node{Name: "regional", Type: "r5.large", Zone: topology.NoZone})
		a.admit(test.annotation, test.value, test.replicas)
		if got := fmt.Sprint(a.standing(test.key)); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestLanesMeetTwoKeysAtOnceWhereEveryCombinationExists(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		zones, types, replicas := 2+random.IntN(3), 2+random.IntN(4), 2+random.IntN(30)
		a := &admission{T: t, cluster: fixture.New()}
		for i := range zones * types {
			a.cluster.Node(fixture.Node{Name: fmt.Sprint(random.Uint32()), Zone: fmt.Sprint("zone-", i%zones), Type: fmt.Sprint("type-", i/zones)})
		}
		wanted := 2 + random.IntN(types-1)
		a.admit(spread, fmt.Sprintf("zone, instance-type=%d", wanted), int32(replicas))
		for key, domains := range map[topology.Key]int{topology.Zone: min(zones, replicas), topology.InstanceType: min(wanted, replicas)} {
			if counts := a.standing(key); len(counts) < domains || slices.Max(slices.Collect(maps.Values(counts))) > rules.Cap(replicas, domains) {
				t.Errorf("seed %d: %d replicas over %d of %s stand %v", seed, replicas, domains, key.Name(), counts)
			}
		}
	}
}

func TestPodsStayValidWhereNodesLackTheKeysLabels(t *testing.T) {
	for _, key := range topology.Names() {
		a := &admission{T: t, cluster: fixture.New()}
		delete(a.cluster.Node(fixture.Node{Name: "bare-metal"}).Labels, corev1.LabelInstanceTypeStable)
		if a.admit(spread, key, 4); a.standing(topology.Node)["bare-metal"] != 4 {
			t.Errorf("by %s they stand %v", key, a.standing(topology.Node))
		}
	}
}

// Karpenter launches a node for each combination that pods prefer.
func TestLanesKeepToTheCapOnDomains(t *testing.T) {
	for _, test := range []struct {
		spread   string
		replicas int32
	}{
		{"instance-type=1000", 12}, {"spot-pool=1000", 40}, {"zone, instance-type=10", 30}, {"zone, instance-type=1000", 100}, {"zone, instance-type=5", 60},
	} {
		random := rand.New(rand.NewPCG(1, 0))
		a := &admission{T: t, cluster: fixture.New()}
		for i := range 3 * 15 {
			a.cluster.Node(fixture.Node{Name: fmt.Sprint(random.Uint32()), Zone: fmt.Sprint("zone-", i%3), Type: fmt.Sprint("type-", i/3), Spot: true})
		}
		if combinations := sets.New(lists.Map(a.admit(spread, test.spread, test.replicas), steer.Lane.String)...); len(combinations) > int(config.Default().Limits.MaxDomains) {
			t.Errorf("%s on %d replicas takes %d kinds of node", test.spread, test.replicas, len(combinations))
		}
	}
}

func TestTheLanesOfAnOpenPoolShareNoTypeAndEachKeepsMany(t *testing.T) {
	for _, value := range []string{"instance-type", "instance-family=3", "spot-pool=4", "zone=2, instance-type=5"} {
		a := &admission{T: t, cluster: fixture.New(), pools: []*karpv1.NodePool{openPool()}}
		lanes := a.admit(spread, value, 10)
		owners := map[string]string{}
		for _, lane := range lanes {
			lane, types := lane.Under(topology.InstanceType), 0
			for _, machine := range instancetype.EC2().Types {
				if !lane.Admits(map[string]string{corev1.LabelInstanceTypeStable: machine.Name}) {
					continue
				}
				if types++; cmp.Or(owners[machine.Name], lane.String()) != lane.String() {
					t.Errorf("%s: %s is in two lanes", value, machine.Name)
				}
				owners[machine.Name] = lane.String()
			}
			if types < 30 || types > 500 {
				t.Errorf("%s: the lane %s has %d types", value, lane, types)
			}
		}
	}
}

func TestALaneGoesWhereThereIsRoom(t *testing.T) {
	a := &admission{T: t, cluster: fixture.New()}
	for _, name := range []string{"a", "b", "c", "d"} {
		a.cluster.Node(fixture.Node{Name: name, Type: "type-" + name})
	}
	a.cluster.Deployment("filler", fixture.CPU("4")).On("a", "b")
	for i, lane := range a.admit(spread, "instance-type", 2) {
		if node := a.state.NodeOf(a.pods[i]); len(a.standing(topology.InstanceType)) != 2 || !lane.Admits(node.Labels) {
			t.Errorf("a pod with the lane %s stands on %s", lane, node.Name)
		}
	}
}

func TestALaneKeepsTheOwnersPreferenceInKarpentersView(t *testing.T) {
	onDemand := corev1.NodeSelectorRequirement{Key: karpv1.CapacityTypeLabelKey, Operator: corev1.NodeSelectorOpIn, Values: []string{"on-demand"}}
	a := &admission{T: t, cluster: fixture.New(), pools: []*karpv1.NodePool{openPool()}}
	a.admit(spread, "instance-type", 2, func(template *corev1.PodTemplateSpec) {
		template.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{
			{Weight: 50, Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{onDemand}}},
		}}}
	})
	for _, pod := range a.pods {
		if heeded := scheduling.NewPodRequirements(pod.Pod); heeded.Get(onDemand.Key).Has("spot") || !heeded.Has("karpenter.k8s.aws/instance-family") {
			t.Errorf("Karpenter heeds %s", heeded)
		}
	}
}

func TestASurplusPodWaitsForANodeOfItsLaneOnlyIfOneCanCome(t *testing.T) {
	for _, key := range []string{"instance-type", "node"} {
		for want, pools := range map[string][]*karpv1.NodePool{"map[Pending:1 roomy:1]": {openPool()}, "map[roomy:2]": nil} {
			a := &admission{T: t, cluster: fixture.New(), pools: pools, surplus: true}
			a.cluster.Node(fixture.Node{Name: "roomy", Type: "c5.large"})
			a.cluster.Node(fixture.Node{Name: "full", Type: "m5.large", CPU: "0"})
			if a.admit(spread, key, 2); fmt.Sprint(a.standing(topology.Node)) != want {
				t.Errorf("by %s, with %d pools: they stand %v, want %s", key, len(pools), a.standing(topology.Node), want)
			}
		}
	}
}

func TestASpreadByNodeKeepsTheSchedulersLeanTowardsOtherZones(t *testing.T) {
	for zoned, want := range map[bool]int{true: 2, false: 1} {
		a := &admission{T: t, cluster: fixture.New()}
		if node := a.cluster.Node(fixture.Node{Name: "a"}); !zoned {
			// The scheduler would leave such a node out of every one of the pod's spreads.
			delete(node.Labels, corev1.LabelTopologyZone)
		}
		if a.admit(spread, "node", 2); len(a.pods[0].Spec.TopologySpreadConstraints) != want {
			t.Errorf("with zones %t: got %v", zoned, a.pods[0].Spec.TopologySpreadConstraints)
		}
	}
}

// Karpenter would launch no node for such a pod, and could not replace the one that it runs on.
func TestNoGuardNamesALabelThatKarpentersNodesLack(t *testing.T) {
	for key, want := range map[string]bool{"example.com/rack": false, "zone": true} {
		a := &admission{T: t, cluster: fixture.New(), pools: []*karpv1.NodePool{openPool()}, surplus: true}
		for _, name := range []string{"a", "b"} {
			a.cluster.Node(fixture.Node{Name: name, Zone: "zone-" + name, Labels: map[string]string{"example.com/rack": name}})
		}
		if lanes := a.admit(spread, key, 2); len(lanes[0]) == 0 || marks.IsGuarded(a.pods[0]) != want {
			t.Errorf("by %s the lane is %s, and the terms are %v", key, lanes[0], a.pods[0].Spec.Affinity)
		}
	}
}

func TestWhichPodOfARolloutIsSurplus(t *testing.T) {
	for name, test := range map[string]struct {
		happen func(*fixture.Deployment)
		want   bool
	}{
		"a new one beside all replicas": {func(*fixture.Deployment) {}, true},
		"a replica is going":            {func(web *fixture.Deployment) { fixture.Terminate(web.Pods[0]) }, false},
		"old pods stop first":           {func(web *fixture.Deployment) { web.Strategy("1", "1") }, false},
		"one of an older revision":      {func(web *fixture.Deployment) { web.Rollout(fixture.CPU("1")) }, false},
		"its pods are refused": {func(web *fixture.Deployment) {
			web.ReplicaSets[1].Status.Conditions = []appsv1.ReplicaSetCondition{{Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue, Message: "forbidden"}}
		}, false},
	} {
		c := fixture.New()
		c.Nodes("a")
		web := c.Deployment("web").On("a", "a").Rollout().On(fixture.Pending)
		test.happen(web)
		if got := steer.IsSurplus(c.Snapshot().Pod(snapshot.PodRef(web.Pods[2])), web.ReplicaSets, web.Pods[:2]); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

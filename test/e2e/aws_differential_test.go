package e2e_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/collect"
	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
)

// A verdict on a Pending pod.
const (
	nodeComes = "a node comes"
	tooLarge  = "too large"
	noSuch    = "no type has the labels"
	overLimit = "over the limit"
)

// pair is a pool with its class and DaemonSets, and a pod that only it can take.
type pair struct {
	name    string
	pool    lab.NodePool
	daemons []*appsv1.DaemonSet
	pod     *corev1.Pod
}

type dice struct{ *rand.Rand }

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) class(name string) lab.EC2NodeClass {
	return lab.EC2NodeClass{
		Name: name, Zones: oneOf(d, lab.AWSZones, lab.AWSZones[:2], []string{"us-east-1b", "us-east-1d", "us-east-1f"}), Family: oneOf(d, "AL2023", "AL2023", "Bottlerocket", "Custom"),
		Spec: oneOf(d, "", "", "instanceStorePolicy: RAID0, ", "blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeSize: 100Gi}}], ",
			"blockDeviceMappings: [{deviceName: /dev/xvda, rootVolume: true, ebs: {volumeSize: 40Gi}}, {deviceName: /dev/xvdb, ebs: {volumeSize: 300G}}], ") +
			"kubelet: {" + oneOf(d, "", "", "maxPods: 110, ", "maxPods: 3, ", "podsPerCore: 2, ") +
			oneOf(d, "", "", "kubeReserved: {cpu: 300m, memory: 1Gi}, ", "systemReserved: {cpu: 100m, memory: 500Mi, ephemeral-storage: 2Gi}, ") +
			oneOf(d, "", "", `evictionHard: {memory.available: "5%", nodefs.available: "15%"}`, "evictionHard: {memory.available: 500Mi}") + "}",
	}
}

func (d dice) pair(name string, class *karpv1.NodeClassReference) pair {
	const aws = "karpenter.k8s.aws/instance-"
	type requirements = []karpv1.NodeSelectorRequirementWithMinValues
	p := pair{name: name, pool: lab.NodePool{
		Name: name, Class: class, CapacityTypes: oneOf(d, nil, spotOnly, []string{"on-demand"}), Zones: oneOf(d, nil, nil, nil, []string{"us-east-1b", "us-east-1c"}),
		Taints: []corev1.Taint{fixture.Taint(name)},
	}}
	for _, choices := range []requirements{
		{requires(corev1.LabelArchStable, "In", "amd64"), requires(corev1.LabelArchStable, "In", "arm64"), {}},
		{
			requires(aws+"category", "In", "c", "m", "r"), requires(aws+"category", "In", "c"), requires(aws+"category", "In", "g", "t"), requires(aws+"family", "In", "m6i", "m6gd", "c5n"),
			requires(instanceType, "In", "m6i.large", "c6g.xlarge", "r5d.2xlarge", "g5.xlarge", "t3.medium"), requires(aws+"category", "NotIn", "t", "p", "u", "x"),
		},
		{requires(aws+"generation", "Gt", "4"), requires(aws+"generation", "Gt", "2"), {}},
		{requires(aws+"cpu", "Lt", "17"), requires(aws+"memory", "Lt", "33000"), requires(aws+"size", "NotIn", "nano", "micro", "small", "metal"), requires(aws+"hypervisor", "In", "nitro"), {}},
	} {
		if r := oneOf(d, choices...); r.Key != "" {
			p.pool.Requirements = append(p.pool.Requirements, r)
		}
	}
	if d.IntN(6) == 0 {
		p.pool.Limits = cpus(oneOf(d, "1", "4", "16"))
	}
	nothing := func(*corev1.PodTemplateSpec) {}
	for i := range d.IntN(4) {
		p.daemons = append(p.daemons, daemonSet(fmt.Sprint(name, "-", i), fixture.Tolerate(name), fixture.CPU(oneOf(d, "50m", "200m", "700m")),
			fixture.Request(corev1.ResourceMemory, oneOf(d, "64Mi", "300Mi", "1Gi")),
			oneOf(d, nothing, nothing, fixture.NodeSelector(corev1.LabelArchStable, "arm64"), fixture.NodeSelector(aws+"gpu-manufacturer", "nvidia"))))
	}
	device := func(name corev1.ResourceName, count string) fixture.Option {
		return func(t *corev1.PodTemplateSpec) {
			fixture.Request(name, count)(t)
			t.Spec.Containers[0].Resources.Limits = corev1.ResourceList{name: resource.MustParse(count)}
		}
	}
	// Many of the sizes lie just above or below what some type has left.
	pod := template(name, fixture.Tolerate(name), fixture.CPU(oneOf(d, "100m", "100m", "900m", "1700m", "1900m", "3700m", "7", "15800m", "60", "250")),
		fixture.Request(corev1.ResourceMemory, oneOf(d, "128Mi", "128Mi", "3Gi", "6800Mi", "7000Mi", "14000Mi", "28Gi", "100Gi", "900Gi")),
		oneOf(d, nothing, nothing, nothing, nothing, fixture.Request(corev1.ResourceEphemeralStorage, oneOf(d, "15Gi", "18Gi", "80Gi", "200Gi")),
			device("vpc.amazonaws.com/pod-eni", "1"), device("nvidia.com/gpu", oneOf(d, "1", "4"))),
		oneOf(d, nothing, nothing, nothing, nothing, nothing, fixture.NodeSelector(zone, oneOf(d, "us-east-1b", "us-east-1c")), fixture.NodeSelector(capacityType, "spot"),
			fixture.NodeSelector(aws+"cpu-manufacturer", "amd"), fixture.NodeAffinity(aws+"local-nvme", "Gt", "100"), fixture.NodeAffinity(instanceType, "NotIn", "m6i.large", "t3.medium"),
			oneOf(d, fixture.NodeSelector("eks.amazonaws.com/nodegroup", "core"), fixture.NodeSelector("topology.k8s.aws/zone-id", "use1-az1"))))
	p.pod = &corev1.Pod{ObjectMeta: named(name), Spec: pod.Spec}
	return p
}

// judge is Elbowroom's verdict on a cluster in which nothing has been launched, and Karpenter has said nothing.
func judge(inventory *collect.Inventory, p pair) (verdict string, offered func(instanceType string) snapshot.Resources) {
	alone := *inventory
	pod := p.pod.DeepCopy()
	pod.UID, pod.CreationTimestamp = "pod", metav1.NewTime(inventory.Now)
	alone.Pods, alone.Events, alone.NodeClaims = []*corev1.Pod{pod}, nil, nil
	alone.NodePools = lists.Filter(alone.NodePools, func(pool *karpv1.NodePool) bool { return pool.Name == p.name })
	s := alone.Snapshot()
	problem := diagnose.New(s, policy.New(config.Default())).Problems(s.Pods[0].Workload)[0]
	verdict = map[v1alpha1.Reason]string{
		v1alpha1.ReasonWaitingForCapacity: nodeComes, v1alpha1.ReasonPodTooLarge: tooLarge, v1alpha1.ReasonUnschedulable: noSuch, v1alpha1.ReasonCapacityLimitReached: overLimit,
	}[problem.Reason]
	return verdict + ": " + problem.Message, func(name string) snapshot.Resources {
		offers := s.Pools[0].Catalogue.Offers(snapshot.NodeRequest{Labels: map[string][]string{instanceType: {name}}})
		return lists.Find(offers, func(offer snapshot.Offer) bool { return offer.Labels[instanceType] == name }).Allocatable
	}
}

// meanings gives the causes that a refusal of Karpenter's may stand for. It tells less than Elbowroom does: it drops the
// types that a limit forbids before it looks at the pod, and counts one that is offered in none of the pod's zones as too small.
func meanings(message string, limited bool) (verdicts []string) {
	has := func(text string) bool { return strings.Contains(message, text) }
	switch {
	case has("exceed limits"):
		return []string{overLimit, tooLarge, noSuch}
	case has("no instance type has enough resources"), has("had the required resources"), has("which had enough resources and the required offering met"):
		verdicts = []string{tooLarge}
	case has("met the scheduling requirements or had enough resources"):
		// It means neither.
		verdicts = []string{noSuch, tooLarge}
	default:
		verdicts = []string{noSuch}
	}
	if limited {
		verdicts = append(verdicts, overLimit)
	}
	return verdicts
}

// ELBOWROOM_AWS_PAIRS and ELBOWROOM_DIFFERENTIAL_SEED set its size and its first seed.
func TestConformanceOfVerdictsWithAWSsKarpenter(t *testing.T) {
	w := onAWS(t, lab.Options{NoBoot: true})
	pairs, err := strconv.Atoi(cmp.Or(os.Getenv("ELBOWROOM_AWS_PAIRS"), "50"))
	w.must(err)
	first, err := strconv.ParseUint(cmp.Or(os.Getenv("ELBOWROOM_DIFFERENTIAL_SEED"), "1"), 10, 64)
	w.must(err)
	const perRound = 25
	tally, worst := map[string]int{}, 0.0
	for seed := first; seed < first+uint64(pairs/perRound); seed++ {
		d := dice{rand.New(rand.NewPCG(seed, 0))}
		var round []pair
		var class *karpv1.NodeClassReference
		for i := range perRound {
			name := fmt.Sprintf("s%d-%d", seed, i)
			if i%5 == 0 {
				class = w.ec2NodeClass(d.class(name))
			}
			round = append(round, d.pair(name, class))
		}
		worst = max(worst, w.compareVerdicts(round, tally))
	}
	t.Logf("%d pairs: %v; allocatable differs by %.3f%% at most", pairs, tally, 100*worst)
	if tally[nodeComes] < pairs/5 || tally[tooLarge] < pairs/10 {
		t.Error("the pairs are too one-sided to show anything")
	}
}

func (w *world) compareVerdicts(round []pair, tally map[string]int) (worst float64) {
	w.Helper()
	for _, p := range round {
		pool, err := p.pool.Object()
		w.must(err)
		w.create(pool)
		for _, daemon := range p.daemons {
			w.create(daemon)
		}
	}
	var inventory *collect.Inventory
	w.until("the pools to be Ready", func() bool {
		time.Sleep(time.Second)
		var err error
		inventory, err = collect.FromCluster(w.ctx, w.Config, collect.ClusterOptions{})
		w.must(err)
		return !slices.ContainsFunc(inventory.NodePools, func(pool *karpv1.NodePool) bool { return !pool.DeepCopy().StatusConditions().Root().IsTrue() })
	})
	for _, p := range round {
		w.create(p.pod.DeepCopy())
	}
	claims, refusals := map[string]karpv1.NodeClaim{}, map[string]string{}
	w.until("Karpenter's verdicts", func() bool {
		time.Sleep(time.Second)
		var events corev1.EventList
		w.must(w.Client.List(w.ctx, &events, client.MatchingFields{"source": "karpenter", "reason": "FailedScheduling"}))
		for _, event := range events.Items {
			// The other pools have a clause each, about their taints.
			clauses := lists.Without(strings.Split(event.Message, "; "), func(clause string) bool {
				return strings.Contains(clause, "did not tolerate") || strings.Contains(clause, "NodePool=") && !strings.Contains(clause, "NodePool="+event.InvolvedObject.Name+")")
			})
			refusals[event.InvolvedObject.Name] = strings.Join(clauses, "; ") + "."
		}
		for _, claim := range w.nodeClaims() {
			if len(claim.Status.Allocatable) > 0 {
				claims[claim.Labels[karpv1.NodePoolLabelKey]] = claim
			}
		}
		return !slices.ContainsFunc(round, func(p pair) bool { return claims[p.name].Name == "" && refusals[p.name] == "" })
	})
	for _, p := range round {
		claim, launched := claims[p.name]
		want := []string{nodeComes}
		if !launched {
			want = meanings(refusals[p.name], p.pool.Limits != nil)
		}
		got, offered := judge(inventory, p)
		verdict, _, _ := strings.Cut(got, ":")
		if tally[verdict]++; !slices.Contains(want, verdict) {
			tally["disagreements"]++
			w.Errorf("%s: Elbowroom says %q, and Karpenter %s: %s%s\npool %+v\npod %v %v %v", p.name, got, want, claim.Labels[instanceType], refusals[p.name],
				p.pool, p.pod.Spec.Containers[0].Resources.Requests, p.pod.Spec.NodeSelector, p.pod.Spec.Affinity)
		}
		ours := offered(claim.Labels[instanceType])
		for name, theirs := range snapshot.ResourcesOf(claim.Status.Allocatable).All() {
			off := math.Abs(float64(ours.Get(name)-theirs)) / float64(theirs)
			if worst = max(worst, off); off > 0.01 {
				w.Errorf("%s: a %s has %d %s, and Elbowroom says %d", p.name, claim.Labels[instanceType], theirs, name, ours.Get(name))
			}
		}
	}
	w.kubectl("delete", "pods,daemonsets,nodepools,events", "--all", "--wait=false")
	// Nothing has booted, and so there is nothing for Karpenter to finish.
	w.until("the NodeClaims to go", func() bool {
		left := w.nodeClaims()
		for _, claim := range left {
			w.must(client.IgnoreNotFound(w.Client.Patch(w.ctx, &claim, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`)))))
			w.must(client.IgnoreNotFound(w.Client.Delete(w.ctx, &claim)))
		}
		return len(left) == 0
	})
	w.kubectl("delete", "ec2nodeclasses", "--all", "--wait=false")
	return worst
}

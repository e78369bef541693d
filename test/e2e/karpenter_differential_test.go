package e2e_test

import (
	"cmp"
	"fmt"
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
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
)

// tenant is a Deployment with a pool that only it can use, beside another that defines the same topology key.
type tenant struct {
	pools      []*karpv1.NodePool
	deployment *appsv1.Deployment
}

func (w *world) drawTenant(d dice, name string) tenant {
	key := "example.com/" + name
	pool := func(name string, values []string) *karpv1.NodePool {
		pool, err := lab.NodePool{Name: name, InstanceTypes: []string{"m5.large", "m5.xlarge", "c5.large"}, Taints: []corev1.Taint{fixture.Taint(name)}}.Object()
		w.must(err)
		if spec := &pool.Spec.Template.Spec; values != nil {
			spec.Requirements = append(spec.Requirements, requires(key, "In", values...))
		}
		return pool
	}
	own := pool(name, oneOf(d, []string{"a"}, []string{"a", "b"}, []string{"a", "b"}, nil))
	other := pool(name+"-other", oneOf(d, []string{"c"}, []string{"a", "c"}, []string{"a"}, nil))
	switch d.IntN(6) {
	case 0:
		own.Spec.Replicas = new(1 + d.Int64N(2))
	case 1:
		own.Spec.Limits = karpv1.Limits{snapshot.ResourceNodes: *resource.NewQuantity(d.Int64N(3), resource.DecimalSI)}
	case 2:
		other.Spec.Replicas = new(int64(0))
	case 3:
		lists.Find(lists.Pointers(own.Spec.Template.Spec.Requirements), func(r *karpv1.NodeSelectorRequirementWithMinValues) bool { return r.Key == instanceType }).MinValues = new(2)
	}
	nothing := func(*corev1.PodTemplateSpec) {}
	honor := func(c *corev1.TopologySpreadConstraint) { c.NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor) }
	spread := topology.Key(key)
	return tenant{[]*karpv1.NodePool{own, other}, deployment(name, 1+d.Int32N(3), fixture.Tolerate(name), fixture.RequireApart(hostname),
		oneOf(d, nothing, nothing, fixture.NodeSelector(instanceType, "m5.large")), oneOf(d, nothing, fixture.HardSpread(spread), fixture.HardSpread(spread), fixture.HardSpread(spread, honor)))}
}

// Static pools, limits on nodes, minValues and other pools' topology keys. ELBOWROOM_KARPENTER_PAIRS and ELBOWROOM_DIFFERENTIAL_SEED set its size and its first seed.
func TestAsManyPodsStayPendingUnderKarpenterAsPredicted(t *testing.T) {
	w := withKarpenter(t)
	pairs, err := strconv.Atoi(cmp.Or(os.Getenv("ELBOWROOM_KARPENTER_PAIRS"), "16"))
	w.must(err)
	first, err := strconv.ParseUint(cmp.Or(os.Getenv("ELBOWROOM_DIFFERENTIAL_SEED"), "1"), 10, 64)
	w.must(err)
	const perRound = 16
	tally := map[v1alpha1.Reason]int{}
	for seed := first; seed < first+uint64(pairs/perRound); seed++ {
		d, round := dice{rand.New(rand.NewPCG(seed, 0))}, make([]tenant, perRound)
		for i := range round {
			round[i] = w.drawTenant(d, fmt.Sprintf("s%d-%d", seed, i))
		}
		w.compareTenants(round, tally)
	}
	t.Logf("%d pairs, by cause: %v", pairs, tally)
	if tally[""] < pairs/5 || pairs-tally[""] < pairs/5 {
		t.Error("the pairs are too one-sided to show anything")
	}
}

func (w *world) compareTenants(round []tenant, tally map[v1alpha1.Reason]int) {
	var manifest []client.Object
	static := 0
	for _, tenant := range round {
		w.create(tenant.pools[0], tenant.pools[1])
		manifest, static = append(manifest, tenant.deployment), static+int(ptr.Deref(tenant.pools[0].Spec.Replicas, 0))
	}
	w.until("the pools to be Ready and filled", func() bool {
		var pools karpv1.NodePoolList
		w.must(w.Client.List(w.ctx, &pools))
		return len(w.nodesLabelled(karpv1.NodeInitializedLabelKey, "true")) == static &&
			!slices.ContainsFunc(pools.Items, func(pool karpv1.NodePool) bool { return !pool.StatusConditions().Root().IsTrue() })
	})
	predicted := w.findings("--with", w.file("manifest.yaml", w.asManifest(manifest...)))
	w.create(manifest...)
	w.awaitKarpentersVerdicts()
	live := w.findings()

	for _, tenant := range round {
		name := tenant.deployment.Name
		aboutPendingPods := func(f finding.Finding) bool {
			return f.Subject.Name == name && strings.Contains(f.Message, " Pending: ")
		}
		if w.overshot(tenant.pools[0]) {
			tally["Karpenter passed its own limit"]++
			continue
		}
		before, after := lists.Find(predicted, aboutPendingPods), lists.Find(live, aboutPendingPods)
		count, _, _ := strings.Cut(cmp.Or(before.Message, "0"), " ")
		if tally[after.Reason]++; count != strconv.Itoa(len(w.pending(name))) || before.Reason != after.Reason {
			w.Errorf("%s has %d Pending\npredicted: %s %s\ndiagnosed: %s %s %q\n%s", name, len(w.pending(name)), before.Reason, before.Message, after.Reason, after.Message, after.Evidence,
				w.asManifest(tenant.pools[0], tenant.pools[1], tenant.deployment))
		}
	}
	w.kubectl("delete", "deployments,nodepools", "--all")
	w.until("the NodeClaims to go", func() bool { return len(w.nodeClaims()) == 0 })
}

// overshot reports whether a pool has more nodes than its limit. Karpenter does not count those of the batch that it is launching.
func (w *world) overshot(pool *karpv1.NodePool) bool {
	limit, limited := pool.Spec.Limits[snapshot.ResourceNodes]
	return limited && int64(len(w.nodesLabelled(karpv1.NodePoolLabelKey, pool.Name))) > limit.Value()
}

// awaitKarpentersVerdicts returns once no pod has been bound and no node asked for in longer than Karpenter takes to try a pod again.
func (w *world) awaitKarpentersVerdicts() {
	last, since := "", time.Now()
	w.within(3*patience, "Karpenter to come to rest", func() bool {
		time.Sleep(time.Second)
		var waiting corev1.PodList
		w.must(w.Client.List(w.ctx, &waiting, client.MatchingFields{"spec.nodeName": ""}))
		if now := fmt.Sprint(len(waiting.Items), len(w.nodeClaims()), len(w.nodesLabelled(karpv1.NodeInitializedLabelKey, "true"))); now != last {
			last, since = now, time.Now()
		}
		return time.Since(since) > 15*time.Second
	})
}

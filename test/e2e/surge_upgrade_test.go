package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
)

// everydayCluster has 28 workloads as a small production cluster does. Two of its budgets never allow an eviction.
func everydayCluster(blocking bool) (objects []client.Object) {
	apart, spread, cpu := fixture.PreferApart(hostname), fixture.SoftSpread(zone), fixture.CPU
	for _, app := range []string{"certs", "injector", "hooks", "metrics", "states", "operator", "admin", "legacy"} {
		objects = append(objects, deployment(app, 1))
	}
	for _, app := range []string{"dns-sync", "dashboards"} {
		d := deployment(app, 1)
		d.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
		objects = append(objects, d)
	}
	for _, app := range []string{"network", "disks", "proxy", "logs", "exporter"} {
		objects = append(objects, daemonSet(app, cpu("80m"), inClass("system-node-critical")))
	}
	objects = append(objects,
		deployment("ingress", 3, cpu("500m"), fixture.HardSpread(zone)), deployment("balancer", 2, apart), deployment("dns", 2, apart, spread), deployment("volumes", 2, apart),
		deployment("scaler", 2, cpu("500m"), fixture.RequireApart(hostname)), deployment("api", 3, cpu("1"), apart), deployment("checkout", 2, cpu("500m")),
		deployment("search", 3, cpu("750m"), spread), deployment("web", 6, cpu("500m")), deployment("worker", 8, cpu("400m")),
		statefulSet("alerts", 3, apart), statefulSet("series", 2, cpu("1"), apart), statefulSet("cache", 1, cpu("500m")),
		budget("ingress", 1), budget("dns", 1), budget("scaler", 1), budget("api", 2), budget("web", 5))
	if blocking {
		objects = append(objects, budget("checkout", 2), budget("legacy", 1))
	}
	return objects
}

// outages gives, by app, how long it had no Ready pod from an event on.
func outages(events []lab.PodEvent, first int) map[string]time.Duration {
	ready, since, down := map[string]int{}, map[string]time.Time{}, map[string]time.Duration{}
	for i, event := range events {
		app := event.Pod.Labels["app"]
		before := ready[app]
		if event.Previous != nil && lab.PodReady(event.Previous) {
			ready[app]--
		}
		if event.Type != watch.Deleted && lab.PodReady(event.Pod) {
			ready[app]++
		}
		switch {
		case i < first || event.Pod.Namespace != namespace:
		case before > 0 && ready[app] == 0:
			since[app], down[app] = event.Time, max(down[app], time.Millisecond)
		case before == 0 && ready[app] > 0 && !since[app].IsZero():
			down[app] += event.Time.Sub(since[app])
		}
	}
	return down
}

// upgrade drifts every node, and follows that until none is left or nothing has happened for a while. It gives the Deployments that can run twice and went down.
func (w *world) upgrade(blocking bool, start func()) (finished bool, down []string) {
	w.Helper()
	w.must(w.AddNodePool(w.ctx, lab.NodePool{InstanceTypes: []string{"c5.large", "c5.xlarge", "m5.large", "m5.xlarge"}, Zones: []string{"zone-a", "zone-b", "zone-c"}}))
	objects := everydayCluster(blocking)
	w.create(objects...)
	settled := func() bool {
		var pods corev1.PodList
		w.must(w.Client.List(w.ctx, &pods, client.InNamespace(namespace)))
		return len(pods.Items) > 50 && !slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return !lab.PodReady(&pod) })
	}
	w.until("all pods to run", settled)
	start()
	before, err := w.pods.Events()
	w.must(err)
	nodes, claims := len(w.nodeClaims()), w.everSeen()
	left := func() int {
		return lists.Count(w.nodeClaims(), func(claim karpv1.NodeClaim) bool { return claim.Labels["image"] == "" })
	}
	began, progressed, fewest := time.Now(), time.Now(), nodes
	w.patchPool(`{"template": {"metadata": {"labels": {"image": "2"}}}}`)
	w.within(10*patience, "the upgrade to end or stall", func() bool {
		if time.Sleep(time.Second); left() < fewest {
			progressed, fewest = time.Now(), left()
		}
		return fewest == 0 || time.Since(progressed) > 2*time.Minute
	})
	w.until("all pods to run again", settled)
	events, err := w.pods.Events()
	w.must(err)
	var twice, once time.Duration
	outage := outages(events, len(before))
	for _, object := range objects {
		span, fell := outage[object.GetName()]
		switch d, isDeployment := object.(*appsv1.Deployment); {
		case isDeployment && d.Spec.Strategy.Type == "RollingUpdate" && fell:
			twice, down = twice+span, append(down, d.Name)
		case isDeployment || isStatefulSet(object):
			once += span
		}
	}
	w.Logf("%d of %d nodes replaced in %s, with %d launched; %d Deployments that can run twice went down, for %s in all: %v; the workloads that cannot, for %s",
		nodes-fewest, nodes, progressed.Sub(began).Round(time.Second), claims()-nodes, len(down), twice.Round(time.Second), down, once.Round(time.Second))
	return fewest == 0, down
}

func isStatefulSet(object client.Object) bool {
	_, is := object.(*appsv1.StatefulSet)
	return is
}

const surgeAtRisk = modeAnnotated + "surge: {workloads: atRisk}\n"

func TestAnUpgradeOfEveryNodeFinishesAndTakesNoDeploymentDown(t *testing.T) {
	slow(t)
	w := newWorld(t, lab.Options{Karpenter: true})
	if finished, down := w.upgrade(true, func() { w.startSurging(surgeAtRisk) }); !finished || len(down) > 0 {
		t.Errorf("finished: %t; went down: %v", finished, down)
	}
	w.idle()
	w.leftNothing()
}

// ELBOWROOM_EVICTION_AUTOSCALER names a folder with that project's controller as manager, and its CRD as crd.yaml.
func TestCompareUpgrades(t *testing.T) {
	if os.Getenv("ELBOWROOM_COMPARE") == "" {
		t.Skip("SKIPPED: it takes minutes; `make compare` runs it")
	}
	for _, blocking := range []bool{false, true} {
		for name, start := range map[string]func(*world){
			"Karpenter alone": func(*world) {},
			"Elbowroom":       func(w *world) { w.startSurging(surgeAtRisk) },
			"eviction-autoscaler": func(w *world) {
				folder := os.Getenv("ELBOWROOM_EVICTION_AUTOSCALER")
				w.kubectl("apply", "-f", filepath.Join(folder, "crd.yaml"))
				_, err := w.RunWithEnv("eviction-autoscaler", filepath.Join(folder, "manager"), []string{"KUBECONFIG=" + w.Kubeconfig, "ENABLED_BY_DEFAULT=true"}, "--health-probe-bind-address=0")
				w.must(err)
				w.until("it to take up the budgets", func() bool { return w.kubectl("get", "evictionautoscalers", "-o", "name") != "" })
			},
		} {
			t.Run(fmt.Sprint(name, " blocking=", blocking), func(t *testing.T) {
				if name == "eviction-autoscaler" && os.Getenv("ELBOWROOM_EVICTION_AUTOSCALER") == "" {
					t.Skip("SKIPPED: ELBOWROOM_EVICTION_AUTOSCALER is not set")
				}
				w := newWorld(t, lab.Options{Karpenter: true})
				if finished, _ := w.upgrade(blocking, func() { start(w) }); !finished && !blocking {
					t.Error("the upgrade did not finish, although no budget blocks it")
				}
			})
		}
	}
}

package e2e_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/test/lab"
)

// reaction is both descheduler's interval and Elbowroom's settle time.
const reaction = 10 * time.Second

// everyStrategy is each of descheduler's strategies that is about placement, with soft rules on. nodeFit is
// off, since it would forbid the evictions that make Karpenter launch a node.
const everyStrategy = `profiles:
- name: placement
  pluginConfig:
  - {name: DefaultEvictor, args: {nodeFit: false}}
  - {name: RemoveDuplicates}
  - {name: RemovePodsViolatingTopologySpreadConstraint, args: {constraints: [DoNotSchedule, ScheduleAnyway]}}
  - name: LowNodeUtilization
    args: {thresholds: {cpu: 20}, targetThresholds: {cpu: 70}}
  - {name: RemovePodsViolatingInterPodAntiAffinity}
  - {name: RemovePodsViolatingNodeTaints}
  - name: RemovePodsViolatingNodeAffinity
    args: {nodeAffinityType: [requiredDuringSchedulingIgnoredDuringExecution, preferredDuringSchedulingIgnoredDuringExecution]}
  plugins:
    balance: {enabled: [RemoveDuplicates, RemovePodsViolatingTopologySpreadConstraint, LowNodeUtilization]}
    deschedule: {enabled: [RemovePodsViolatingInterPodAntiAffinity, RemovePodsViolatingNodeTaints, RemovePodsViolatingNodeAffinity]}
`

type contender struct {
	name  string
	start func(*world)
}

var contenders = []contender{
	{"Karpenter alone", func(*world) {}},
	{"with descheduler", func(w *world) { w.startDescheduler(everyStrategy, reaction) }},
	{"with Elbowroom", func(w *world) {
		w.startController(fmt.Sprintf(modeAll+"settleTime: %s\ndaemonSets: {namespaces: ['*']}\ncapacity: {instanceTypes: ['c5.*', 'm5.*'], limitRaisePercent: 100}\n", reaction))
	}},
}

// outcome is what became of one example.
type outcome struct {
	// repairedAfter is zero if it never was. relapsed means that the problem came back.
	repairedAfter time.Duration
	relapsed      bool
	// Pods are counted over the example's namespace.
	ready, fewestReady, stopped, nodesAdded int
}

func (o outcome) String() string {
	result := "no"
	if o.repairedAfter > 0 {
		result = fmt.Sprintf("**%.0f s**", o.repairedAfter.Seconds())
	}
	if o.relapsed {
		result = strings.Trim(result, "*") + ", came back"
	}
	return fmt.Sprintf("%s; %d of %d; %d; %+d", result, o.fewestReady, o.ready, o.stopped, o.nodesAdded)
}

// TestCompare prints the table of docs/evidence.md. Each example gets a cluster of its own for each contender.
func TestCompare(t *testing.T) {
	if os.Getenv("ELBOWROOM_COMPARE") == "" {
		t.Skip("SKIPPED: this is a measurement, which `make compare` runs")
	}
	var mu sync.Mutex
	cells := map[[2]string]outcome{}
	t.Run("all", func(t *testing.T) {
		for _, e := range examples() {
			for _, c := range contenders {
				t.Run(e.name+"/"+c.name, func(t *testing.T) {
					o := newWorld(t, lab.Options{Karpenter: true}).contest(e, c)
					mu.Lock()
					defer mu.Unlock()
					cells[[2]string{e.name, c.name}] = o
				})
			}
		}
	})
	fmt.Printf("| Example | %s | %s | %s |\n|---|---|---|---|\n", contenders[0].name, contenders[1].name, contenders[2].name)
	for _, e := range examples() {
		fmt.Printf("| %s |", e.name)
		for _, c := range contenders {
			if o, ran := cells[[2]string{e.name, c.name}]; ran {
				fmt.Printf(" %s", o)
			}
			fmt.Print(" |")
		}
		fmt.Println()
	}
}

func (w *world) contest(e example, c contender) (o outcome) {
	w.buildExample(e)
	w.awaitExample(e)
	// What runs must be Ready first, or a start would be counted as a repair.
	time.Sleep(quiet)
	before, err := w.pods.Events()
	w.must(err)
	nodes := len(w.nodesLabelled(corev1.LabelOSStable, "linux"))
	began := time.Now()
	if len(e.nodes) > 0 {
		// Karpenter may add to the example's nodes.
		w.must(w.AddNodePool(w.ctx, lab.NodePool{InstanceTypes: []string{"m5.xlarge"}, Zones: []string{"zone-a", "zone-b"}, Labels: map[string]string{"example": e.name}}))
	}
	for pool := range strings.FieldsSeq(w.kubectl("get", "nodepools", "-o", "name")) {
		w.kubectl("patch", pool, "--type=merge", "-p", `{"spec": {"disruption": {"consolidateAfter": "0s"}}}`)
	}
	c.start(w)
	for span := w.span("ELBOWROOM_COMPARE", ""); time.Since(began) < span; time.Sleep(2 * time.Second) {
		broken, settled := w.stateOf(e)
		if !broken && settled && o.repairedAfter == 0 {
			o.repairedAfter = time.Since(began)
		}
		o.relapsed = o.relapsed || broken && o.repairedAfter > 0
	}
	events, err := w.pods.Events()
	w.must(err)
	o.countPods(e.name, events, len(before))
	o.nodesAdded = len(w.nodesLabelled(corev1.LabelOSStable, "linux")) - nodes
	return o
}

// stateOf asks diagnose whether the problem stands, and kubectl whether the workload has all its pods.
func (w *world) stateOf(e example) (broken, settled bool) {
	// The order matters: diagnose does not judge placement while pods are being replaced.
	whole := func() bool {
		status, _ := w.Kubectl(w.ctx, "", "-n", e.name, "rollout", "status", e.subject, "--watch=false")
		return (strings.Contains(status, "successfully rolled out") || strings.Contains(status, "complete")) && !strings.Contains(status, "Waiting")
	}
	settled = whole()
	broken = slices.ContainsFunc(w.findings("-n", e.name), func(f finding.Finding) bool {
		return e.isAbout(f) && (f.Reason == e.reason || f.Severity != finding.Info)
	})
	return broken, settled && !broken && whole()
}

func (o *outcome) countPods(namespace string, events []lab.PodEvent, first int) {
	ready := 0
	for i, event := range events {
		was, is := event.Previous != nil && lab.PodReady(event.Previous), event.Type != watch.Deleted && lab.PodReady(event.Pod)
		switch {
		case event.Pod.Namespace != namespace || was == is:
		case is:
			ready++
		case i >= first:
			o.stopped++
			fallthrough
		default:
			ready--
		}
		if i < first {
			o.ready, o.fewestReady = ready, ready
		}
		o.fewestReady = min(o.fewestReady, ready)
	}
}

package sim

import (
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/test/fixture"
)

var zones = []string{"zone-a", "zone-b", "zone-c"}

// The waits are short, so that an episode is.
const configuration = `
mode: all
settleTime: 2s
karpenterLeases: always
daemonSets: {namespaces: [default]}
surge: {maxWait: 40s}
limits: {moveTimeout: 60s, canaryTime: 6s}
`

// Episode draws a cluster from a seed, lets the controller repair it while things go wrong, and then has it settle.
func Episode(seed uint64) (*World, error) {
	w := New(seed)
	if err := errors.Join(w.populate(), w.Start(configuration)); err != nil {
		return w, err
	}
	w.Odds = Odds{Kill: w.dice.Float64() / 20, Refuse: 0.03, DropReply: 0.03, Repeat: 0.2, Interleave: 0.05, Lag: w.dice.Float64() / 3}
	for range w.dice.IntN(6) {
		w.after(time.Minute, w.inflict)
	}
	stormEnds := w.Now().Add(2 * time.Minute)
	if err := w.Until("the faults to end", time.Hour, func() bool { return w.Now().After(stormEnds) }); err != nil {
		return w, err
	}
	w.Odds = Odds{Lag: w.Odds.Lag}
	return w, w.Settle()
}

// populate starts some workloads on one node, and then adds the nodes that they should have been spread over.
func (w *World) populate() error {
	w.AddNode("node-0", zones[0])
	w.Create(&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "high"}, Value: 1000})
	for i := range 2 + w.dice.IntN(3) {
		w.addWorkload(fmt.Sprint("app-", i))
	}
	const cpus, rest = 4000, 100
	daemon := w.dice.IntN(3) == 0
	err := w.startAll()
	if daemon {
		used := int64(0)
		for _, pod := range w.bound() {
			used += cpuOf(pod)
		}
		w.Create(Deployment("filler", 1, fixture.CPU(fmt.Sprint(cpus-rest-used, "m"))))
		err = errors.Join(err, w.startAll())
	}
	nodes := []int{1, 2, 2, 2, 3, 3}[w.dice.IntN(6)]
	for i := 1; i < nodes; i++ {
		w.AddNode(fmt.Sprint("node-", i), zones[w.dice.IntN(len(zones))])
	}
	if nodes == 1 || w.chance(0.1) {
		w.addNodePool()
	} else if w.chance(0.3) {
		w.Create(Deployment("game", int32(nodes), fixture.CPU("10m"), fixture.RequireApart(topology.Node)))
		err = errors.Join(err, w.startAll())
		w.RollOut("game")
	}
	if daemon {
		w.Create(DaemonSet("logs", fixture.CPU("300m")))
	}
	return err
}

func (w *World) startAll() error {
	started := w.Now()
	return w.Until("the pods to start", time.Minute, func() bool {
		return w.clock.Since(started) > 2*time.Second && !slices.ContainsFunc(all[*corev1.Pod](w.store), func(pod *corev1.Pod) bool { return !w.isAvailable(pod) })
	})
}

func (w *World) addWorkload(app string) {
	replicas, options := 2+w.dice.Int32N(5)/4, []fixture.Option{fixture.CPU("250m")}
	sometimes := func(option fixture.Option, odds float64) {
		if w.chance(odds) {
			options = append(options, option)
		}
	}
	options = append(options, []fixture.Option{
		fixture.PreferApart(topology.Node), fixture.Annotation(v1alpha1.AnnotationSpread, "node"), fixture.Annotation(v1alpha1.AnnotationSpread, "zone"),
	}[w.dice.IntN(3)])
	sometimes(fixture.Annotation(v1alpha1.AnnotationRepair, "false"), 0.05)
	sometimes(fixture.Annotation(v1alpha1.AnnotationSurge, "true"), 0.6)
	sometimes(func(t *corev1.PodTemplateSpec) { t.Spec.PriorityClassName = "high" }, 0.2)
	d := Deployment(app, replicas, options...)
	d.Spec.MinReadySeconds, d.Spec.RevisionHistoryLimit = 5*w.dice.Int32N(2), new(w.dice.Int32N(2))
	switch w.dice.IntN(8) {
	case 0, 1:
		w.Create(StatefulSet(app, replicas, options...))
	case 2:
		d.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
		fallthrough
	default:
		w.Create(d)
	}
	if w.chance(0.3) {
		w.Create(Budget(app, replicas-w.dice.Int32N(2)))
	}
}

func (w *World) addNodePool() {
	pool := &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
	pool.Spec.Template.Spec.Requirements = []karpv1.NodeSelectorRequirementWithMinValues{
		{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpIn, Values: []string{"m5.xlarge"}},
		{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: zones},
	}
	w.Create(pool)
}

// Package sim steps the real controllers against an in-memory cluster, from a seed and a clock of its own, and holds them to the
// promises of docs/repairs.md after every write. Its scheduler and its workload controllers share no code with Elbowroom's model.
package sim

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/internal/install"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/state"
	"github.com/elbowroom/elbowroom/test/fixture"
)

const (
	// Namespace holds all workloads, each of which labels its pods with its name as "app".
	Namespace = corev1.NamespaceDefault
	// quietTime is how long nothing must happen for a cluster to have settled.
	quietTime = 35 * time.Second
)

// Odds are the chances of what goes wrong with each request or turn. The zero Odds are a calm cluster.
type Odds struct {
	// Of a write: the controller is killed at it, it is refused, its reply is lost, or it arrives again later.
	Kill, Refuse, DropReply, Repeat float64
	// Interleave is of the cluster acting between two requests, and Lag of a cache or a controller missing a turn.
	Interleave, Lag float64
}

// World is one cluster with two replicas of the controller.
type World struct {
	Odds Odds
	// Intercept, if set, may fail or panic in place of one of the controller's writes.
	Intercept func(verb string, object client.Object) error
	// SchedulerPaused leaves Pending pods as they are.
	SchedulerPaused bool
	// WebhookDown makes the API server miss the webhook for the pods that it picks.
	WebhookDown func(pod *corev1.Pod, dryRun bool) bool

	ctx    context.Context //nolint:containedctx // it carries only the logger
	dice   *rand.Rand
	clock  *clocktesting.FakeClock
	timers []timer

	store store
	log   []event
	// actor is who is writing, and call numbers the controller's reconciles and passes.
	actor  string
	call   int
	actors []actor

	policy   policy.Policy
	replicas []*replica
	// leader is nil during an election.
	leader *replica

	// frozen are the apps whose new pods admission refuses, and unready the nodes on which new pods do not become Ready.
	frozen, unready map[string]bool
	promises
}

type timer struct {
	at time.Time
	do func()
}

// actor is a part of Kubernetes. It acts on the store directly.
type actor struct {
	name string
	act  func()
	// seen is the length of the log when it last began to act. One that is timed also acts on time alone.
	seen  int
	timed bool
}

// New gives a cluster with no node.
func New(seed uint64) *World {
	w := &World{
		dice: rand.New(rand.NewPCG(seed, 0)), clock: clocktesting.NewFakeClock(fixture.Now), store: store{}, actor: user,
		frozen: map[string]bool{}, unready: map[string]bool{}, promises: newPromises(),
	}
	w.ctx = logr.NewContext(context.Background(), logr.New(panicSink{w}))
	w.actors = []actor{
		{name: "deployment", act: w.syncDeployments}, {name: replicaSets, act: w.syncReplicaSets, timed: true},
		{name: "statefulset", act: w.syncStatefulSets}, {name: "daemonset", act: w.syncDaemonSets},
		{name: "disruption", act: w.syncBudgets}, {name: "garbage collector", act: w.collectGarbage},
		{name: scheduler, act: w.schedule}, {name: "autoscaler", act: w.autoscale, timed: true}, {name: "kubelet", act: w.runPods, timed: true},
	}
	w.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: Namespace}})
	for _, class := range install.PriorityClasses() {
		w.Create(class)
	}
	return w
}

// Those whose writes the promises tell apart.
const (
	user        = "user"
	elbowroom   = "elbowroom"
	replicaSets = "replicaset"
	scheduler   = "scheduler"
)

// Now is the simulated time.
func (w *World) Now() time.Time { return w.clock.Now() }

func (w *World) chance(odds float64) bool { return odds > 0 && w.dice.Float64() < odds }

func (w *World) as(name string, do func()) {
	before := w.actor
	w.actor = name
	defer func() { w.actor = before }()
	do()
}

// within draws a time up to so long from now.
func (w *World) within(most time.Duration) time.Time {
	return w.Now().Add(time.Duration(1+w.dice.IntN(int(most/time.Second))) * time.Second)
}

// after has something happen up to so long from now.
func (w *World) after(most time.Duration, do func()) {
	w.timers = append(w.timers, timer{w.within(most), do})
}

// Step moves the clock on by a second, the precision of the API's times, and gives everything a turn.
func (w *World) Step() {
	w.clock.Step(time.Second)
	isDue := func(t timer) bool { return !t.at.After(w.Now()) }
	due := lists.Filter(w.timers, isDue)
	w.timers = slices.DeleteFunc(w.timers, isDue)
	for _, t := range due {
		t.do()
	}
	for _, i := range w.dice.Perm(len(w.actors) + len(w.replicas)) {
		if i < len(w.actors) {
			w.run(&w.actors[i])
		} else {
			w.replicas[i-len(w.actors)].step()
		}
	}
}

func (w *World) run(a *actor) {
	timeMatters := a.timed && w.quietFor() < quietTime
	if (a.seen < len(w.log) || timeMatters) && !w.chance(w.Odds.Lag) {
		a.seen = len(w.log)
		w.as(a.name, a.act)
	}
}

func (w *World) quietFor() time.Duration { return w.clock.Since(w.log[len(w.log)-1].at) }

// Until steps until a condition holds. It fails if a promise is broken, or that takes too long.
func (w *World) Until(what string, limit time.Duration, done func() bool) error {
	for deadline := w.Now().Add(limit); w.broken == nil && !done(); w.Step() {
		if w.Now().After(deadline) {
			return fmt.Errorf("gave up after %s of waiting for %s", limit, what)
		}
	}
	return w.broken
}

// panicSink takes a panic that a controller has recovered from for a fault, unless a test has caused it.
type panicSink struct{ *World }

func (panicSink) Init(logr.RuntimeInfo)            {}
func (panicSink) Enabled(int) bool                 { return false }
func (panicSink) Info(int, string, ...any)         {}
func (s panicSink) WithValues(...any) logr.LogSink { return s }
func (s panicSink) WithName(string) logr.LogSink   { return s }

func (s panicSink) Error(err error, _ string, _ ...any) {
	if caught, panicked := errors.AsType[*state.PanicError](err); panicked && s.Intercept == nil {
		s.breach("no panic", "%s\n%s", caught.Cause, caught.Stack)
	}
}

package e2e_test

import (
	"context"
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/test/lab"
)

const (
	namespace = "default"
	// patience is generous because several clusters share the machine. No test passes by waiting it out.
	patience = 4 * time.Minute
	// quiet is how long a test watches for something that must not happen: several settle times.
	quiet = 6 * time.Second
)

// world is one test's cluster. Its methods end the test on an error.
type world struct {
	*testing.T
	*lab.Cluster
	ctx        context.Context //nolint:containedctx // it is the test's
	pods       *lab.PodLog
	controller *lab.Process
	// env holds NAME=value pairs that startController passes to the controller.
	env []string
	// intercept, if set, gets the writes of each controller started from then on.
	intercept lab.Interceptor
	// tend, if set, is called over and over during every wait.
	tend func()
}

func newWorld(t *testing.T, options lab.Options) *world {
	t.Helper()
	t.Parallel()
	cluster, err := lab.Start(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	w := &world{T: t, Cluster: cluster, ctx: t.Context()}
	t.Cleanup(func() {
		// An API server that has just started refuses everyone until it has read the roles.
		if !options.Restartable {
			w.lackedNoPermission()
		}
		if t.Failed() {
			state, _ := cluster.Kubectl(context.Background(), "", "get", "nodes,pods", "-A", "-o", "wide")
			events, _ := cluster.Kubectl(context.Background(), "", "get", "events", "--field-selector", "source=elbowroom")
			t.Logf("\n%s\n%s", state, events)
			if w.controller != nil {
				t.Logf("the controller's log:\n%s", w.controller.Log())
			}
		}
		cluster.Stop()
	})
	w.pods, err = cluster.WatchPods(w.ctx)
	w.must(err)
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// until waits for a condition; what completes the words "waiting for".
func (w *world) until(what string, done func() bool) {
	w.Helper()
	w.within(patience, what, done)
}

func (w *world) within(limit time.Duration, what string, done func() bool) {
	w.Helper()
	w.must(lab.Wait(w.ctx, limit, what, func(context.Context) (bool, error) {
		if tend := w.tend; tend != nil {
			// It may have waits of its own.
			w.tend = nil
			tend()
			w.tend = tend
		}
		return done(), w.pods.Err()
	}))
}

func (w *world) kubectl(args ...string) string {
	w.Helper()
	output, err := w.Kubectl(w.ctx, "", args...)
	w.must(err)
	return output
}

// addNodes adds nodes of 4 CPUs in zone-a.
func (w *world) addNodes(names ...string) {
	w.Helper()
	for _, name := range names {
		w.addNode(lab.Node{Name: name})
	}
}

func (w *world) addNode(node lab.Node) {
	w.Helper()
	w.must(w.AddNode(w.ctx, node))
}

func (w *world) create(objects ...client.Object) {
	w.Helper()
	for _, object := range objects {
		w.must(w.Client.Create(w.ctx, object))
	}
}

// update reads the object again, changes it and writes it.
func (w *world) update(object client.Object, change func()) {
	w.Helper()
	w.must(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		if err := w.Client.Get(w.ctx, client.ObjectKeyFromObject(object), object); err != nil {
			return err
		}
		change()
		return w.Client.Update(w.ctx, object)
	}))
}

// podsOf lists an app's pods that are not terminating.
func (w *world) podsOf(app string) []corev1.Pod {
	w.Helper()
	var pods corev1.PodList
	w.must(w.Client.List(w.ctx, &pods, client.MatchingLabels{"app": app}))
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

// pending lists an app's pods that the scheduler has refused.
func (w *world) pending(app string) []corev1.Pod {
	w.Helper()
	return slices.DeleteFunc(w.podsOf(app), func(pod corev1.Pod) bool {
		return !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse
		})
	})
}

// ready waits until an app has so many Ready pods, and follows it from then on.
func (w *world) ready(app string, count int) *lab.Tracker {
	w.Helper()
	tracker := w.pods.Track(namespace, app)
	w.until(app+" to have its Ready pods", func() bool { return tracker.Ready() == count })
	return w.pods.Track(namespace, app)
}

// standing gives an app's Ready pods per value of a node label, the fullest first: 2/1 is [2 1].
func (w *world) standing(app, label string) []int {
	w.Helper()
	var nodes corev1.NodeList
	w.must(w.Client.List(w.ctx, &nodes))
	counts := map[string]int{}
	for _, pod := range w.podsOf(app) {
		if i := slices.IndexFunc(nodes.Items, func(n corev1.Node) bool { return n.Name == pod.Spec.NodeName }); i >= 0 && lab.PodReady(&pod) {
			counts[nodes.Items[i].Labels[label]]++
		}
	}
	standing := slices.Sorted(maps.Values(counts))
	slices.Reverse(standing)
	return standing
}

// stands waits until an app has no pod but Ready ones, standing as given.
func (w *world) stands(app, label string, want ...int) {
	w.Helper()
	total := 0
	for _, count := range want {
		total += count
	}
	w.until(app+" to stand as wanted by "+label, func() bool { return len(w.podsOf(app)) == total && slices.Equal(w.standing(app, label), want) })
}

// expect compares a count.
func (w *world) expect(what string, got, want int) {
	w.Helper()
	if got != want {
		w.Errorf("%s: got %d, want %d", what, got, want)
	}
}

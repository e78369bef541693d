package e2e_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/test/lab"
)

func TestNewPodsThatCrashLateTakeNoMoreThanTheCanaryCanMiss(t *testing.T) {
	w := newWorld(t, lab.Options{})
	w.addNodes("worker-1")
	w.create(spread(deployment("web", 4), "node=4"), spread(deployment("later", 4), "node=4"), spread(statefulSet("db", 4), "node=4"))
	web, later, db := w.ready("web", 4), w.ready("later", 4), w.ready("db", 4)
	w.addNodes("worker-2", "worker-3", "worker-4")
	readySince := map[types.UID]time.Time{}
	crash := func(app string, when func(corev1.Pod) bool) {
		for _, pod := range w.podsOf(app) {
			if pod.Annotations[marks.Replaces] != "" && lab.PodReady(&pod) && when(pod) {
				w.must(w.CrashPod(w.ctx, namespace, pod.Name))
			}
		}
	}
	afterAWhile := func(pod corev1.Pod) bool {
		if readySince[pod.UID].IsZero() {
			readySince[pod.UID] = time.Now()
		}
		return time.Since(readySince[pod.UID]) > 5*time.Second
	}
	w.tend = func() {
		crash("web", afterAWhile)
		crash("db", afterAWhile)
		// This one outlives the canary time, and fails while the second is starting.
		crash("later", func(corev1.Pod) bool {
			return later.Removed() == 1 && slices.ContainsFunc(w.podsOf("later"), func(pod corev1.Pod) bool { return marks.IsDetached(&pod) })
		})
	}
	w.startController(modeAnnotated + "limits: {canaryTime: 15s}\n")

	for _, app := range []string{"web", "later", "db"} {
		if status := w.ends(app, v1alpha1.PhaseFailed); !strings.Contains(status.Message, "did not stay Ready") {
			t.Errorf("%s: the message does not give the cause: %s", app, status.Message)
		}
	}
	w.expect("fewest Ready", web.FewestReady(), 4)
	w.expect("fewest Ready where the first outlives the canary time", later.FewestReady(), 3)
	w.expect("fewest Ready of what cannot run twice", db.FewestReady(), 3)
	w.leftNothing()
}

package scheduling_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/scheduling"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/test/fixture"
)

func names(pods []*snapshot.Pod) string {
	return strings.Join(lists.Map(pods, func(pod *snapshot.Pod) string { return pod.Name }), " ")
}

func TestServeGoesByPriorityThenAgeAndAsksOnceForSiblings(t *testing.T) {
	c := fixture.New()
	c.Pod("young", fixture.Pending).CreationTimestamp = fixture.Ago(time.Second)
	c.Pod("urgent", fixture.Pending, fixture.Priority(1)).CreationTimestamp = fixture.Ago(0)
	c.Pod("gated", fixture.Pending).Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "quota"}}
	c.StatefulSet("db").On(fixture.Pending, fixture.Pending)
	c.Deployment("web").On(fixture.Pending, fixture.Pending).Rollout().On(fixture.Pending)
	s := c.Snapshot()
	var offered []*snapshot.Pod
	left := scheduling.Serve(s, s.Pods, func(pod *snapshot.Pod) bool {
		offered = append(offered, pod)
		return pod.Workload.Kind == snapshot.KindPod
	})
	if got, want := names(offered), "urgent db-0 db-1 web-0 web-2 young"; got != want {
		t.Errorf("offered %q, want %q", got, want)
	}
	if got, want := names(left), "db-0 db-1 gated web-0 web-1 web-2"; got != want {
		t.Errorf("left %q, want %q", got, want)
	}
}

func TestChoose(t *testing.T) {
	c := fixture.New()
	c.Nodes("busy", "idle")
	c.Pod("load", "busy")
	s := c.Snapshot()
	offer := func(name string, cpu int64, certainty snapshot.Certainty) *snapshot.Node {
		return &snapshot.Node{Node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, Offer: &snapshot.Offer{Capacity: snapshot.Resources{CPU: cpu}, Certainty: certainty}}
	}
	large, small, guessed := offer("large", 8000, snapshot.Seen), offer("small", 2000, snapshot.Estimated), offer("guessed", 1000, snapshot.Assumed)
	for want, nodes := range map[string][]*snapshot.Node{
		"idle":  s.Nodes,
		"busy":  {large, s.Node("busy")},
		"small": {guessed, large, small},
		"large": {guessed, large},
	} {
		if got := scheduling.Choose(fit.New(s), nodes); got.Name != want {
			t.Errorf("got %s, want %s", got.Name, want)
		}
	}
}

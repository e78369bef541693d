package controllers

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/test/fixture"
)

func TestOnlyWhatHasChangedIsJudgedUntilAWholePassIsDue(t *testing.T) {
	began := time.Now()
	pod := func(name, node string) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: "1"}, Spec: corev1.PodSpec{NodeName: node}}
	}
	objects := snapshot.Objects{
		Nodes: []*corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "node"}}},
		Pods:  []*corev1.Pod{pod("a", "node"), pod("b", "node"), pod("pending", "")},
	}
	var c changes
	pass := func(after time.Duration, wantWhole bool, want ...string) []*snapshot.Workload {
		t.Helper()
		objects.Now = began.Add(after)
		changed, whole := c.in(snapshot.New(objects, snapshot.Capacity{}))
		var got []string
		for _, w := range changed {
			got = append(got, w.Name)
		}
		if whole != wantWhole || !slices.Equal(got, want) {
			t.Errorf("after %s: got %q and whole %t, want %q and %t", after, got, whole, want, wantWhole)
		}
		return changed
	}

	all := pass(0, true, "a", "b", "pending")
	c.judgedAll(began, time.Second)
	pass(time.Second, false, "pending")
	objects.Pods[1].ResourceVersion = "2"
	objects.Pods = append(objects.Pods, pod("new", "node"))
	pass(2*time.Second, false, "b", "new", "pending")
	c.again(all[0])
	pass(3*time.Second, false, "a", "pending")
	pass(wholeFactor*time.Second, true, "a", "b", "new", "pending")
	c.judgedAll(began, time.Hour)
	pass(mostWholeGap, true, "a", "b", "new", "pending")
}

func TestAWorkloadIsJudgedAsSoonAsItsNodeIsToGo(t *testing.T) {
	c := fixture.New()
	c.Nodes("a", "b")
	c.Deployment("api").On("a")
	c.Deployment("web").On("b")
	var seen changes
	seen.in(c.Snapshot())
	seen.judgedAll(fixture.Now, time.Minute)
	c.Capacity.Retiring = map[string]bool{"b": true}
	if changed, _ := seen.in(c.Snapshot()); len(changed) != 1 || changed[0].Name != "web" {
		t.Errorf("got %v", changed)
	}
}

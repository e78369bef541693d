package fit_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/test/fixture"
)

// apart has web-0 on a and nothing on b. Its pods repel each other.
func apart() (state *fit.State, pod *snapshot.Pod, a, b *snapshot.Node) {
	c := fixture.New()
	c.Nodes("a", "b")
	c.Deployment("web", fixture.CPU("1"), fixture.RequireApart(topology.Node)).On("a")
	s := c.Snapshot()
	return fit.New(s), s.Pods[0], s.Node("a"), s.Node("b")
}

func named(pod *snapshot.Pod, name string) *snapshot.Pod {
	return pod.Successor().Variant(func(p *corev1.Pod) { p.Name = name })
}

func TestBindMovesAPodInItsForkAlone(t *testing.T) {
	state, pod, a, b := apart()
	fork := state.Fork()
	fork.Bind(pod, b)

	equal(t, "node in the fork", fork.NodeOf(pod), b)
	equal(t, "free on a", fork.Free(a).CPU, 4000)
	equal(t, "free on b", fork.Free(b).CPU, 3000)
	equal(t, "replicas", podNames(fork.Replicas(pod.Workload)), "web-0")
	equal(t, "a sibling fits in the fork", nodeNames(fork.Check(pod.Successor()).Passing(fork.Nodes(), fit.Every)), "a")

	equal(t, "node in the original", state.NodeOf(pod), a)
	equal(t, "a sibling fits in the original", nodeNames(state.Check(pod.Successor()).Passing(state.Nodes(), fit.Every)), "b")
	equal(t, "pods in the snapshot", podNames(a.Pods)+"/"+podNames(b.Pods), "web-0/")
}

func TestUnbindGivesBackRoomOnce(t *testing.T) {
	state, pod, a, _ := apart()
	gone := state.Without(pod, pod)
	equal(t, "node", gone.NodeOf(pod), nil)
	equal(t, "free", gone.Free(a).CPU, 4000)
	equal(t, "its successor fits", gone.Check(pod.Successor()).Fits(a), true)
	equal(t, "pods in the original", podNames(state.PodsOn(a)), "web-0")
}

func TestAnInventedPodCountsOnceWhileItIsBound(t *testing.T) {
	state, pod, a, b := apart()
	extra := named(pod, "extra")
	state.Bind(extra, a)
	state.Unbind(extra)
	equal(t, "replicas when unbound", podNames(state.Replicas(pod.Workload)), "web-0")
	state.Bind(extra, b)
	equal(t, "replicas when bound again", podNames(state.Replicas(pod.Workload)), "extra web-0")
	equal(t, "blocking", rulesAgainst(state.Check(pod.Successor()), b), fit.AntiAffinity|fit.Repelled)
}

// Appending to a shared slice goes wrong only where it has spare capacity, so this tries several lengths.
func TestSiblingForksShareNothing(t *testing.T) {
	state, pod, _, b := apart()
	launch := func(s *fit.State, name string) {
		s.Bind(named(pod, name), b)
		s.Bind(named(pod, name), &snapshot.Node{Node: &corev1.Node{ObjectMeta: fixture.Meta("Node", "", name)}, Offer: &snapshot.Offer{}})
	}
	describe := func(s *fit.State) string {
		return nodeNames(s.Added()) + "/" + podNames(s.PodsOn(b)) + "/" + podNames(s.Replicas(pod.Workload))
	}
	for launched := range 6 {
		equal(t, "nodes added", len(state.Added()), launched)
		left, right := state.Fork(), state.Fork()
		launch(left, "left")
		want := describe(left)
		launch(right, "right")
		launch(state, "parent")
		equal(t, "the first fork", describe(left), want)
	}
}

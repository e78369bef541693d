package snapshot_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/test/fixture"
)

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func names[T interface{ GetName() string }](objects []T) string {
	var all []string
	for _, object := range objects {
		all = append(all, object.GetName())
	}
	return strings.Join(all, " ")
}

func find(c *fixture.Cluster, pod *corev1.Pod) *snapshot.Pod {
	return c.Snapshot().Pod(snapshot.PodRef(pod))
}

func TestNewSortsAndLinksWithoutTouchingItsInput(t *testing.T) {
	c := fixture.New()
	c.Nodes("b", "a")
	c.Pod("z", "a", fixture.CPU("1"))
	c.Pod("y", "a", fixture.In("other"))
	c.Pod("done", "a").Status.Phase = corev1.PodSucceeded
	c.Pod("stray", "gone")
	c.Pod("pending", fixture.Pending)
	pool := &snapshot.Pool{Nodes: []string{"b", "gone"}}
	c.Capacity.Pools = []*snapshot.Pool{pool}
	s := c.Snapshot()

	equal(t, "nodes", names(s.Nodes), "a b")
	equal(t, "pods", names(s.Pods), "pending stray z y")
	equal(t, "pods on a", names(s.Node("a").Pods), "z y")
	equal(t, "cpu on a", s.Node("a").Requested.CPU, 1100)
	equal(t, "slots on a", s.Node("a").Requested.Pods, 2)
	equal(t, "node of the stray", s.Pods[1].Node, nil)
	equal(t, "pool of b", s.Node("b").Pool, pool)
	equal(t, "input", names(c.Raw.Nodes)+" "+names(c.Raw.Pods), "b a z y done stray pending")
}

func TestPodTellsANamesakeByItsUID(t *testing.T) {
	c := fixture.New()
	ref := snapshot.PodRef(c.Pod("db-0", "a"))
	s := c.Snapshot()
	equal(t, "the pod", s.Pod(ref), s.Pods[0])
	ref.UID = "earlier"
	equal(t, "its namesake", s.Pod(ref), nil)
}

func TestUnread(t *testing.T) {
	c := fixture.New()
	c.Raw.Gaps = []snapshot.Gap{{Resource: "pods", Namespace: "mine"}, {Resource: "nodes"}}
	s := c.Snapshot()
	equal(t, "the namespace that was read", s.Unread("pods", "mine"), false)
	equal(t, "another", s.Unread("pods", "theirs"), true)
	equal(t, "any", s.Unread("pods", ""), true)
	equal(t, "a whole resource", s.Unread("nodes", ""), true)
	equal(t, "one with no gap", s.Unread("services", ""), false)
}

func TestAtLeast(t *testing.T) {
	for name, test := range map[string]struct {
		server   string
		kubelets []string
		minor    uint
	}{
		"the server's":        {"v1.33.5-eks-113cf36", []string{"v1.31.0"}, 33},
		"the newest kubelet":  {"", []string{"v1.31.2", "kwok", "v1.32.0"}, 32},
		"an old kubelet":      {"", []string{"v1.28.0"}, 28},
		"the oldest we serve": {"", []string{""}, 30},
	} {
		c := fixture.New()
		c.Raw.Version = test.server
		for _, version := range test.kubelets {
			c.Node(fixture.Node{Name: version}).Status.NodeInfo.KubeletVersion = version
		}
		equal(t, name, c.Snapshot().AtLeast(test.minor), true)
		equal(t, name+", one more", c.Snapshot().AtLeast(test.minor+1), false)
	}
}

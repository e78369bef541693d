package snapshot_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/test/fixture"
)

// outline gives all that linking decides.
func outline(s *snapshot.Snapshot) (lines []string) {
	describe := func(pod *snapshot.Pod) string {
		return fmt.Sprint(pod.Namespace, pod.Name, pod.Workload, pod.Requests, pod.Stamp, pod.Node != nil)
	}
	for _, w := range s.Workloads {
		lines = append(lines, fmt.Sprint(w, lists.Map(w.Pods, describe)))
	}
	for _, node := range s.Nodes {
		lines = append(lines, fmt.Sprint(node.Name, node.Requested, node.Daemons, lists.Map(node.Pods, describe)))
	}
	return append(lines, fmt.Sprint(lists.Map(s.Pods, describe), lists.Map(s.InFlux, describe)))
}

func TestALinkerGivesWhatLinkingAfreshWould(t *testing.T) {
	c := fixture.New()
	c.Nodes("a", "b")
	c.DaemonSet("logs").On("a", "b")
	c.Pod("web-2x", "a")
	c.Deployment("web").On("a", "b", "a", "b", fixture.Pending)
	c.StatefulSet("db", fixture.In("data")).On("b", "b")

	dice, everything := rand.New(rand.NewPCG(1, 0)), slices.Clone(c.Raw.Pods)
	var linker snapshot.Linker
	var last *snapshot.Snapshot
	var lastOutline []string
	for round := range 300 {
		i := dice.IntN(len(everything))
		pod := everything[i].DeepCopy()
		everything[i], pod.ResourceVersion, pod.Spec.NodeName = pod, strconv.Itoa(round), []string{"a", "b", "gone", fixture.Pending}[dice.IntN(4)]
		pod.Status.Phase = []corev1.PodPhase{corev1.PodRunning, corev1.PodRunning, corev1.PodSucceeded}[dice.IntN(3)]
		objects := c.Objects()
		objects.Pods = lists.Filter(everything, func(*corev1.Pod) bool { return dice.IntN(8) > 0 })
		dice.Shuffle(len(objects.Pods), func(i, j int) { objects.Pods[i], objects.Pods[j] = objects.Pods[j], objects.Pods[i] })

		s := linker.Link(objects, snapshot.Capacity{})
		if got, want := outline(s), outline(snapshot.New(objects, snapshot.Capacity{})); !slices.Equal(got, want) {
			t.Fatalf("round %d: got\n%q, want\n%q", round, got, want)
		}
		if last != nil && !slices.Equal(outline(last), lastOutline) {
			t.Fatalf("round %d changed the snapshot before it", round)
		}
		last, lastOutline = s, outline(s)
	}
}

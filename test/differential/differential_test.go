package differential

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

const (
	pairsVariable = "ELBOWROOM_DIFFERENTIAL_PAIRS"
	seedVariable  = "ELBOWROOM_DIFFERENTIAL_SEED"

	quickPairs     = 300
	podsPerCluster = 6
)

func TestFitAgreesWithTheScheduler(t *testing.T) {
	if testing.Short() {
		t.Skip("SKIPPED under -short: fit was NOT compared with the real kube-scheduler")
	}
	pairs, first := setting(t, pairsVariable, quickPairs), setting(t, seedVariable, 1)
	s, covered, began := newStage(t), &tally{nodes: map[fit.Rule]int{}}, time.Now()

	for seed := first; covered.pairs < pairs; seed++ {
		scenario := newDice(seed).scenario()
		objects := s.set(scenario)
		covered.clusters++
		for _, pod := range scenario.candidates[:min(podsPerCluster, pairs-covered.pairs)] {
			if disagreement := s.compare(objects, pod, covered); disagreement != "" {
				t.Fatalf("seed %d, pair %d: %s\nto repeat it: %s=%d %s=%d go test ./test/differential",
					seed, covered.pairs, disagreement, seedVariable, seed, pairsVariable, podsPerCluster)
			}
		}
	}
	t.Logf("%s\n%d probes in %s", covered, s.asked, time.Since(began).Round(time.Second))
	// A shorter run repeats a failure, and is too small to have everything in it.
	if pairs >= quickPairs {
		covered.requireVariety(t)
	}
}

// compare has both judge the pod on every node, and describes the first disagreement.
func (s *stage) compare(objects snapshot.Objects, pod *corev1.Pod, covered *tally) string {
	free := s.probe(pod)
	covered.pairs++
	if free.node != "" {
		covered.scheduled++
	}

	objects.Pods = append(slices.Clip(objects.Pods), free.pod)
	cluster := snapshot.New(objects, snapshot.Capacity{})
	check := fit.New(cluster).Check(cluster.Pod(snapshot.PodRef(free.pod)))
	if why := check.Unmodelled(); why != "" {
		return fmt.Sprintf("fit will not judge %s: %s\n%s", pod.Name, why, dump(cluster, free.pod))
	}

	for _, node := range cluster.Nodes {
		// A refusal covers every node. A binding speaks for one, so ask about each of the others.
		a := free
		if free.node != "" && free.node != node.Name && node.Name != sentinel {
			a = s.probe(onlyOn(node.Name, pod))
		}
		var blocking fit.Rule
		for _, obstacle := range check.Obstacles(node, fit.Every) {
			blocking |= obstacle.Rule
		}
		if bound := a.node == node.Name; check.Fits(node) != bound || (blocking == 0) != bound {
			return fmt.Sprintf("%s on %s\nscheduler: %s\nfit: Fits is %t, obstacles %q\n%s",
				pod.Name, node.Name, cmp.Or(a.refusal, "bound it to "+a.node), check.Fits(node), obstacles(check, node), dump(cluster, free.pod))
		}
		if node.Name != sentinel {
			covered.nodes[blocking]++
		}
	}
	return ""
}

func obstacles(check *fit.Check, node *snapshot.Node) []string {
	var lines []string
	for _, obstacle := range check.Obstacles(node, fit.Every) {
		lines = append(lines, obstacle.On(node))
	}
	return lines
}

// dump writes out the objects that bear on a pod, as fit saw them.
func dump(cluster *snapshot.Snapshot, pod *corev1.Pod) string {
	var out strings.Builder
	write := func(kind string, object any) {
		text, err := yaml.Marshal(object)
		if err != nil {
			text = []byte(err.Error())
		}
		fmt.Fprintf(&out, "---\napiVersion: v1\nkind: %s\n%s", kind, text)
	}
	for _, name := range namespaces {
		write("Namespace", cluster.Namespace(name))
	}
	for _, node := range cluster.Objects.Nodes {
		write("Node", node)
	}
	for _, other := range cluster.Objects.Pods {
		write("Pod", other)
	}
	for _, name := range fit.ClaimNames(&pod.Spec) {
		if claim := cluster.Claim(pod.Namespace, name); claim != nil {
			write("PersistentVolumeClaim", claim)
			if volume := cluster.Volume(claim.Spec.VolumeName); volume != nil {
				write("PersistentVolume", volume)
			}
		}
	}
	return out.String()
}

func setting(t *testing.T, name string, fallback int) int {
	text := cmp.Or(os.Getenv(name), strconv.Itoa(fallback))
	value, err := strconv.Atoi(text)
	if err != nil || value < 1 {
		t.Fatalf("%s is %q, want a number above zero", name, text)
	}
	return value
}

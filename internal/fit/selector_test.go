package fit_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/test/fixture"
)

var labelKeys, labelValues = []string{"a", "b", "c"}, []string{"", "x", "y"}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func randomLabels(r *rand.Rand, most int) map[string]string {
	set := map[string]string{}
	for range r.IntN(most + 1) {
		set[pick(r, labelKeys...)] = pick(r, labelValues...)
	}
	return set
}

func randomSelector(r *rand.Rand) *metav1.LabelSelector {
	if r.IntN(20) == 0 {
		return nil
	}
	selector := &metav1.LabelSelector{MatchLabels: randomLabels(r, 2)}
	for range r.IntN(3) {
		requirement := metav1.LabelSelectorRequirement{
			Key: pick(r, labelKeys...), Operator: pick(r, metav1.LabelSelectorOpExists, metav1.LabelSelectorOpDoesNotExist),
		}
		// Values may repeat, which the API server allows.
		for range r.IntN(4) {
			requirement.Operator = pick(r, metav1.LabelSelectorOpIn, metav1.LabelSelectorOpNotIn)
			requirement.Values = append(requirement.Values, pick(r, labelValues...))
		}
		selector.MatchExpressions = append(selector.MatchExpressions, requirement)
	}
	return selector
}

func matches(t *testing.T, selector *metav1.LabelSelector, set map[string]string) bool {
	t.Helper()
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		t.Fatal(err)
	}
	return parsed.Matches(labels.Set(set))
}

func TestSelectsAgreesWithAPIMachinery(t *testing.T) {
	const rounds = 5000
	r, matched := rand.New(rand.NewPCG(1, 0)), 0
	for range rounds {
		selector, set := randomSelector(r), randomLabels(r, 5)
		want := matches(t, selector, set)
		if fit.Selects(selector, set) != want {
			t.Fatalf("%v on %v: want %t", selector, set, want)
		}
		if want {
			matched++
		}
	}
	if matched < rounds/10 || matched > rounds*9/10 {
		t.Errorf("%d of %d matched, which tests only one answer", matched, rounds)
	}
}

func TestTheIndexFindsWhatAFullScanFinds(t *testing.T) {
	for seed := range uint64(30) {
		r := rand.New(rand.NewPCG(seed, 0))
		state, pods := randomState(r)
		for range 20 {
			selector := randomSelector(r)
			probe := snapshot.NewPod(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceDefault, Labels: randomLabels(r, 5)}}, nil)

			var found, selected []*snapshot.Pod
			for pod := range state.Selected(selector) {
				found = append(found, pod)
			}
			repelling := map[*snapshot.Node]bool{}
			for _, pod := range pods {
				if node := state.NodeOf(pod); node != nil {
					if matches(t, selector, pod.Labels) {
						selected = append(selected, pod)
					}
					repelling[node] = repelling[node] || matches(t, snapshot.RequiredAntiAffinity(&pod.Spec)[0].LabelSelector, probe.Labels)
				}
			}
			equal(t, fmt.Sprintf("seed %d: selected by %v", seed, selector), podNames(found), podNames(selected))
			check := state.Check(probe)
			for _, node := range state.Nodes() {
				equal(t, fmt.Sprintf("seed %d: %s repels %v", seed, node.Name, probe.Labels), !check.Passes(node, fit.Repelled), repelling[node])
			}
		}
	}
}

// randomState has pods with random labels and anti-affinity, some of which a simulation has moved, removed or made up.
func randomState(r *rand.Rand) (*fit.State, []*snapshot.Pod) {
	c := fixture.New()
	for i := range 20 {
		name := fmt.Sprint("n", i)
		c.Nodes(name)
		term := corev1.PodAffinityTerm{TopologyKey: string(topology.Node), LabelSelector: randomSelector(r)}
		c.Pod(name, pick(r, name, name, name, fixture.Pending), fixture.AntiAffinity(term)).Labels = randomLabels(r, 5)
	}
	state := fit.New(c.Snapshot())
	pods := slices.Clone(state.Snapshot.Pods)
	for i := range 4 {
		pods = append(pods, named(pick(r, pods...), fmt.Sprint("invented", i)))
		state.Bind(pods[len(pods)-1], pick(r, state.Nodes()...))
		state.Bind(pick(r, pods...), pick(r, state.Nodes()...))
		state.Unbind(pick(r, pods...))
	}
	return state, pods
}

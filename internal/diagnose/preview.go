package diagnose

import (
	"fmt"
	"maps"
	"slices"

	policyv1 "k8s.io/api/policy/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/surge"
)

// Emptying gives a diagnosis in which someone wants the nodes.
func (c *Cluster) Emptying(nodes []*snapshot.Node) *Cluster {
	emptying := *c
	emptying.emptying = map[*snapshot.Node]bool{}
	for _, node := range nodes {
		emptying.emptying[node] = true
	}
	return &emptying
}

// Drain says what becomes of the workloads on some nodes if those are drained one after another, each pod starting again before the next node's turn.
func (c *Cluster) Drain(nodes []*snapshot.Node) *finding.Drain {
	drain := &finding.Drain{Nodes: []string{}, Held: []string{}, Down: []finding.Leaving{}, Surged: []finding.Leaving{}}
	for _, node := range nodes {
		drain.Nodes = append(drain.Nodes, node.Name)
		if marks.OwnersAnnotation(node, marks.DoNotDisrupt) == "true" {
			drain.Held = append(drain.Held, node.Name)
		}
		byWorkload := map[*snapshot.Workload][]*snapshot.Pod{}
		for _, pod := range node.Pods {
			if snapshot.IsReady(pod.Pod) && pod.Workload.Replicated() {
				byWorkload[pod.Workload] = append(byWorkload[pod.Workload], pod)
			}
		}
		for _, w := range snapshot.SortedWorkloads(slices.Collect(maps.Keys(byWorkload))) {
			pod := byWorkload[w][0]
			leaving := finding.Leaving{Subject: w.Reference, Node: node.Name, Pods: len(byWorkload[w])}
			switch {
			case surge.Applies(c.Now, c.Policy, pod) && c.hasRoomForSurplus(pod):
				drain.Surged = append(drain.Surged, leaving)
			case leaving.Pods == w.ReadyCount() && !c.budgetKeepsOne(pod):
				leaving.Why = c.notSurgedBecause(pod)
				drain.Down = append(drain.Down, leaving)
			}
		}
	}
	return drain
}

// hasRoomForSurplus reports whether a pod's replacement could start while the pod still runs.
func (c *Cluster) hasRoomForSurplus(pod *snapshot.Pod) bool {
	check := c.Now.Check(pod.Successor())
	return slices.ContainsFunc(slices.Concat(c.Snapshot.Nodes, lists.Filter(check.Offers(), c.Now.MayLaunch)), func(node *snapshot.Node) bool {
		return node != pod.Node && fit.Usable(node) && check.Passes(node, fit.Every&^fit.Spread)
	})
}

func (c *Cluster) budgetKeepsOne(pod *snapshot.Pod) bool {
	return slices.ContainsFunc(c.Now.Budgets(pod), func(budget *policyv1.PodDisruptionBudget) bool {
		required, expected := c.Now.Required(budget)
		// The other workloads that it covers may be all that it needs.
		return required > expected-pod.Workload.Desired()
	})
}

func (c *Cluster) notSurgedBecause(pod *snapshot.Pod) string {
	if obstacle := surge.Obstacle(c.Now, pod); obstacle != "" {
		return obstacle
	}
	if surge.Scope(c.Snapshot, c.Policy, pod.Workload) == "" && c.hasRoomForSurplus(pod) {
		return fmt.Sprintf(`%s: "true" would have it replaced first`, v1alpha1.AnnotationSurge)
	}
	return "there is no place for a replacement while it runs"
}

package diagnose

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// autoscalerNotes is evidence for any stuck pod: what its autoscaler said, or that none could be judged.
func (c *Cluster) autoscalerNotes(pod *snapshot.Pod) []string {
	var notes []string
	if signal := c.Snapshot.Signals[pod.UID]; signal.Declines() {
		notes = append(notes, fmt.Sprintf("%s says: %s", signal.From, gist(signal)))
	}
	if c.poolsUnread {
		notes = append(notes, "the NodePools were not read, so the nodes that Karpenter could launch were not judged")
	}
	return notes
}

func lacksPools(s *snapshot.Snapshot) bool {
	underKarpenter := func(n *snapshot.Node) bool { return n.Labels["karpenter.sh/nodepool"] != "" }
	return s.Unread("nodepools", "") || len(s.Pools)+len(s.Static) == 0 && slices.ContainsFunc(s.Nodes, underKarpenter)
}

// gist cuts Karpenter's message, which lists every requirement of every pool, to one clause, if possible about a pool that the pod could use.
func gist(signal snapshot.Signal) string {
	const longest = 200
	text := signal.Text
	if signal.From == snapshot.Karpenter {
		clauses := strings.Split(strings.TrimPrefix(text, "Failed to schedule pod, "), "; ")
		text = clauses[max(0, slices.IndexFunc(clauses, func(clause string) bool { return !rulesOutPool(clause) }))]
		for _, end := range []string{" (", ", requirements=", ", key="} {
			text, _, _ = strings.Cut(text, end)
		}
	}
	if runes := []rune(text); len(runes) > longest {
		return string(runes[:longest]) + "…"
	}
	return text
}

func rulesOutPool(clause string) bool {
	return strings.Contains(clause, "incompatible requirements") || strings.Contains(clause, "did not tolerate")
}

func schedulersWord(pod *snapshot.Pod) []string {
	if message := snapshot.PodCondition(pod.Pod, corev1.PodScheduled).Message; message != "" {
		return []string{"the scheduler says: " + message}
	}
	return nil
}

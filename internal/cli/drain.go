package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/analysis"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/providers/karpenter"
)

func (n *subject) isNode() bool { return spells(n.kind, "Node") || strings.EqualFold(n.kind, "no") }

// isOfNodes reports whether the subject is a node or a pool of them.
func (n *subject) isOfNodes() bool {
	return n != nil && (n.isNode() || spells(strings.TrimSuffix(strings.ToLower(n.kind), ".karpenter.sh"), karpenter.Kind))
}

// nodes gives the node that is named, or those of the pool.
func (n *subject) nodes(s *snapshot.Snapshot) ([]*snapshot.Node, error) {
	if n.isNode() {
		if node := s.Node(n.name); node != nil {
			return []*snapshot.Node{node}, nil
		}
		return nil, fmt.Errorf("node %s was not found", n.name)
	}
	named := func(pool *snapshot.Pool) bool { return pool != nil && pool.Ref.Name == n.name }
	nodes := lists.Filter(s.Nodes, func(node *snapshot.Node) bool {
		return named(node.Pool) || node.Labels[karpv1.NodePoolLabelKey] == n.name
	})
	if len(nodes) == 0 && !slices.ContainsFunc(slices.Concat(s.Pools, s.Static), named) {
		return nil, fmt.Errorf("no NodePool or node group is named %s", n.name)
	}
	return nodes, nil
}

// previewDrain is diagnose for a node or a pool. A drain knows no namespaces.
func (a *app) previewDrain(ctx context.Context, o *diagnoseOptions, named *subject, rules policy.Policy) error {
	progress := a.startProgress()
	defer progress.stop()
	inventory, err := a.read(ctx, &o.source, progress)
	if err != nil {
		return err
	}
	s := inventory.Snapshot()
	nodes, err := named.nodes(s)
	if err != nil {
		return err
	}
	c, there := diagnose.New(s, rules).Emptying(nodes), map[v1alpha1.Reference]bool{}
	for _, node := range nodes {
		for _, pod := range node.Pods {
			there[pod.Workload.Reference] = true
		}
	}
	blockers := lists.Filter(analysis.Findings(c, func(ref v1alpha1.Reference) bool { return there[ref] }, nil), func(f finding.Finding) bool {
		return f.Reason == v1alpha1.ReasonDrainBlocked && f.Severity != finding.Info
	})
	diagnosis := newDiagnosis(s, blockers, "in the way of draining "+named.String())
	diagnosis.Drain, diagnosis.Inconclusive = c.Drain(nodes), diagnosis.Inconclusive || s.Unread("poddisruptionbudgets", "")
	diagnosis.Drain.Paused = !named.isNode() && len(nodes) > 0 && slices.ContainsFunc(inventory.NodePools, func(pool *karpv1.NodePool) bool {
		return pool.Name == named.name && !(karpenter.Pair{Source: pool}).Allows(karpv1.DisruptionReasonDrifted, s.Now)
	})
	progress.stop()
	if err := a.writeDiagnosis(o, diagnosis); err != nil {
		return err
	}
	return outcome(diagnosis)
}

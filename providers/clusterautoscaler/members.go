package clusterautoscaler

import (
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// groupLabels hold the name of a node's group, or the part of it that the user chose.
var groupLabels = []string{
	"eks.amazonaws.com/nodegroup",
	"alpha.eksctl.io/nodegroup-name",
	"kubernetes.azure.com/agentpool",
	"agentpool",
	"cloud.google.com/gke-nodepool",
	"kops.k8s.io/instancegroup",
	"kwok-nodegroup",
}

var separators = strings.NewReplacer("/", "-", ".", "-", "_", "-")

// assign matches nodes with groups by name, since the status lists no nodes.
func assign(nodes []*corev1.Node, groups []group) map[string][]*corev1.Node {
	members := map[string][]*corev1.Node{}
	var unmatched []*corev1.Node
	for _, node := range nodes {
		if node.Labels["karpenter.sh/nodepool"] != "" {
			continue
		}
		if name := nameOfGroup(node, groups); name != "" {
			members[name] = append(members[name], node)
		} else if !metav1.HasLabel(node.ObjectMeta, "node-role.kubernetes.io/control-plane") {
			unmatched = append(unmatched, node)
		}
	}
	// Nodes that no name gives away are the only group's, unless it has too few for that.
	if len(groups) == 1 && len(members) == 0 && len(unmatched) <= groups[0].Health.NodeCounts.Registered.Total {
		members[groups[0].Name] = unmatched
	}
	return members
}

// nameOfGroup relies on clouds putting the pool's name inside the group's: eks-NAME-1a2b, aks-NAME-123-vmss.
func nameOfGroup(node *corev1.Node, groups []group) string {
	best := ""
	for _, g := range groups {
		// A GKE pool has a group in each zone, which only the node's name tells apart.
		if stem, ok := strings.CutSuffix(path.Base(g.Name), "-grp"); ok && strings.HasPrefix(node.Name, stem+"-") {
			return g.Name
		}
		for _, key := range groupLabels {
			pool := node.Labels[key]
			// Of eks-web-1a2b and eks-web-spot-3c4d, the shorter is web's.
			if pool != "" && strings.Contains("-"+separators.Replace(g.Name)+"-", "-"+separators.Replace(pool)+"-") && (best == "" || len(g.Name) < len(best)) {
				best = g.Name
			}
		}
	}
	if best != "" {
		return best
	}
	for _, g := range groups {
		if strings.HasPrefix(node.Name, g.Name) && len(g.Name) > len(best) {
			best = g.Name
		}
	}
	return best
}

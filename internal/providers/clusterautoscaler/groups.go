// Package clusterautoscaler describes cluster-autoscaler's node groups to the
// pure core, from its status ConfigMap, its events and the groups' nodes.
package clusterautoscaler

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// Kind is the kind of a group's reference. No such object exists in the cluster.
const Kind = "NodeGroup"

// staleAfter is how old the status may be. cluster-autoscaler writes it every ten seconds.
const staleAfter = 10 * time.Minute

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

var (
	quotaError = regexp.MustCompile(`(?i)quota|VcpuLimitExceeded|MaxSpotInstanceCountExceeded|Max spot instance count`)
	separators = strings.NewReplacer("/", "-", ".", "-", "_", "-")
)

// Describe tells what cluster-autoscaler could launch and what it has said about pods. The status may be nil.
func Describe(objects *snapshot.Objects, configMap *corev1.ConfigMap) snapshot.Capacity {
	capacity := snapshot.Capacity{Signals: snapshot.LatestSignals(objects.Events, snapshot.ClusterAutoscaler, classify)}
	if configMap == nil {
		return capacity
	}
	status := parseStatus(configMap.Data["status"])
	slices.SortFunc(status.NodeGroups, func(a, b group) int { return cmp.Compare(a.Name, b.Name) })
	members := assign(snapshot.Sorted(objects.Nodes), status.NodeGroups)
	for _, g := range status.NodeGroups {
		pool := describe(g, members[g.Name])
		if updated, ok := lastUpdated(configMap); ok && objects.Now.Sub(updated) > staleAfter {
			pool.Unavailable = "cluster-autoscaler has not written its status since " + updated.UTC().Format(time.RFC3339)
		} else if status.ClusterWide.Health.Status == "Unhealthy" {
			pool.Unavailable = "cluster-autoscaler has halted because too many nodes are not Ready"
		}
		capacity.Pools = append(capacity.Pools, pool)
	}
	return capacity
}

func describe(g group, nodes []*corev1.Node) *snapshot.Pool {
	templates := newCatalogue(nodes)
	pool := &snapshot.Pool{
		Ref:        v1alpha1.Reference{Kind: Kind, Name: g.Name},
		Autoscaler: snapshot.ClusterAutoscaler,
		Catalogue:  templates,
		Limits:     corev1.ResourceList{snapshot.ResourceNodes: *resource.NewQuantity(int64(g.Health.MaxSize), resource.DecimalSI)},
		Usage:      snapshot.Resources{}.With(snapshot.ResourceNodes, int64(g.Health.Target)),
		Mixed:      templates.mixed(),
	}
	for _, node := range nodes {
		pool.Nodes = append(pool.Nodes, node.Name)
	}
	if len(nodes) > 0 {
		pool.Taints = snapshot.LastingTaints(nodes[0])
	}
	switch backoff := g.ScaleUp.BackoffInfo; {
	case g.ScaleUp.Status == "Backoff":
		pool.Unavailable = strings.TrimSuffix("cluster-autoscaler is backing off from it: "+cmp.Or(backoff.ErrorMessage, backoff.ErrorCode), ": ")
		pool.OutOfQuota = quotaError.MatchString(backoff.ErrorCode + " " + backoff.ErrorMessage)
	case g.Health.Status == "Unhealthy":
		pool.Unavailable = "cluster-autoscaler takes it for unhealthy"
	default:
		// The cap keeps a wild status from filling memory.
		pool.Requested = min(max(0, g.Health.Target-max(len(nodes), g.Health.NodeCounts.Registered.Total)), 5000)
		for i := 0; i < pool.Requested && len(templates) > 0; i++ {
			pool.Coming = append(pool.Coming, templates[i%len(templates)])
		}
	}
	return pool
}

// assign matches nodes with groups by name, since the status lists no nodes.
// Clouds put the pool's name inside the group's: eks-NAME-1a2b, aks-NAME-123-vmss.
func assign(nodes []*corev1.Node, groups []group) map[string][]*corev1.Node {
	members := map[string][]*corev1.Node{}
	for _, node := range nodes {
		if node.Labels["karpenter.sh/nodepool"] != "" {
			continue
		}
		name := nameOfGroup(node, groups)
		if name == "" && len(groups) == 1 && !isControlPlane(node) && groups[0].Health.NodeCounts.Registered.Total > 0 {
			name = groups[0].Name
		}
		members[name] = append(members[name], node)
	}
	return members
}

func nameOfGroup(node *corev1.Node, groups []group) string {
	best := ""
	for _, g := range groups {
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

func isControlPlane(node *corev1.Node) bool {
	_, ok := node.Labels["node-role.kubernetes.io/control-plane"]
	return ok
}

// classify goes by wording that is not an API. A message counts groups by cause, so the cause nearest to success is looked for first.
func classify(event *corev1.Event) snapshot.SignalKind {
	has := func(text string) bool { return strings.Contains(event.Message, text) }
	switch {
	case event.Reason == "TriggeredScaleUp":
		return snapshot.Launching
	case event.Reason != "NotTriggerScaleUp":
		return 0
	case has("max total nodes") || has("max cluster"):
		return snapshot.DeclinedLimit
	case has("Insufficient"):
		return snapshot.DeclinedTooLarge
	case has("node affinity/selector"):
		return snapshot.DeclinedLabels
	default:
		return snapshot.Declined
	}
}

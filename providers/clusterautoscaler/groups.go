// Package clusterautoscaler describes cluster-autoscaler's node groups to the
// pure core, from its status ConfigMap, its events and the groups' nodes.
package clusterautoscaler

import (
	"cmp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// Kind is the kind of a group's reference. No such object exists in the cluster.
const Kind = "NodeGroup"

const annotationLastUpdated = "cluster-autoscaler.kubernetes.io/last-updated"

// staleAfter is how old the status may be. cluster-autoscaler writes it every ten seconds.
const staleAfter = 10 * time.Minute

// Describe tells what cluster-autoscaler could launch and what it has said about pods. The status may be nil.
func Describe(objects *snapshot.Objects, configMap *corev1.ConfigMap) snapshot.Capacity {
	capacity := snapshot.Capacity{Signals: snapshot.LatestSignals(objects.Events, snapshot.ClusterAutoscaler, classify)}
	if configMap == nil {
		return capacity
	}
	status := parseStatus(configMap.Data["status"])
	updated := parseTime(configMap.Annotations[annotationLastUpdated])
	stale := !updated.IsZero() && objects.Now.Sub(updated) > staleAfter
	if !updated.IsZero() && !stale {
		capacity.ExpireBy(updated.Add(staleAfter))
	}
	members := assign(snapshot.Sorted(objects.Nodes), status.NodeGroups)
	for _, g := range status.NodeGroups {
		pool := describe(g, members[g.Name])
		if stale {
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
		Nodes:      lists.Map(nodes, (*corev1.Node).GetName),
	}
	if len(nodes) > 0 {
		pool.Taints = snapshot.LastingTaints(nodes[0])
	}
	switch backoff := g.ScaleUp.BackoffInfo; {
	case g.ScaleUp.Status == "Backoff":
		pool.Unavailable = strings.TrimSuffix("cluster-autoscaler is backing off from the group: "+cmp.Or(backoff.ErrorMessage, backoff.ErrorCode), ": ")
		pool.OutOfQuota = cloud.QuotaExceeded(backoff.ErrorCode + " " + backoff.ErrorMessage)
	case g.Health.Status == "Unhealthy":
		pool.Unavailable = "cluster-autoscaler takes the group for unhealthy"
	default:
		// The cap keeps a wild status from filling memory.
		pool.Requested = min(max(0, max(0, g.Health.Target)-max(len(nodes), g.Health.NodeCounts.Registered.Total)), 5000)
		if g.ScaleUp.Status == "InProgress" {
			pool.LastLaunch = parseTime(g.ScaleUp.Since)
		}
		for i := 0; i < pool.Requested && len(templates) > 0; i++ {
			pool.Coming = append(pool.Coming, templates[i%len(templates)])
		}
	}
	return pool
}

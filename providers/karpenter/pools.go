// Package karpenter describes NodePools to the pure core, using Karpenter's own types.
package karpenter

import (
	"cmp"
	"fmt"
	"time"

	"github.com/awslabs/operatorpkg/status"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/providers/karpenter/nodeclass"
)

// Kind is the kind of a pool's reference.
const Kind = "NodePool"

// failureMemory is how long a failed launch counts against a pool. Karpenter on AWS avoids an offering for as long.
const failureMemory = 3 * time.Minute

// joinTime is how long a launched node may take to join. Karpenter gives up after 15 minutes, and launches another.
const joinTime = 10 * time.Minute

// Input is Karpenter's own objects.
type Input struct {
	Pools   []*karpv1.NodePool
	Claims  []*karpv1.NodeClaim
	Classes nodeclass.All
	// Cloud is nil where none was asked.
	Cloud *cloud.View
}

// Describe tells what Karpenter could launch, what it is launching, and what it has said about pods.
func Describe(objects *snapshot.Objects, in Input) snapshot.Capacity {
	capacity := snapshot.Capacity{Signals: signals(objects.Events), Awaited: awaited(objects.Nodes, in.Claims), Uninitialized: uninitialized(in.Claims)}
	capacity.Deadlines = deadlines(in.Claims, objects.Events)
	if capacity.Retiring, capacity.Deleted = retiring(in.Claims); len(in.Pools) == 0 {
		return capacity
	}
	in.Pools, in.Claims = snapshot.Sorted(in.Pools), snapshot.Sorted(in.Claims)
	known, deaf := survey(objects, in), ignoresPreferences(objects)
	joined := map[string]bool{}
	members := map[string][]string{}
	for _, node := range objects.Nodes {
		joined[node.Name], joined[node.Spec.ProviderID] = true, true
		members[node.Labels[karpv1.NodePoolLabelKey]] = append(members[node.Labels[karpv1.NodePoolLabelKey]], node.Name)
	}
	delete(joined, "")
	for _, nodePool := range in.Pools {
		if SourceOf(nodePool) != "" {
			capacity.Added++
		}
		pool := describe(nodePool, known, deaf)
		pool.Nodes = members[nodePool.Name]
		pool.Unavailable = unavailable(nodePool, known, len(pool.Nodes))
		if last := known.shortages[claimPrefix(nodePool.Name)]; objects.Now.Sub(last.at) < failureMemory && pool.Unavailable == "" {
			pool.Failing, pool.OutOfQuota = last.message, cloud.QuotaExceeded(last.message)
			capacity.ExpireBy(last.at.Add(failureMemory))
		}
		claims := ClaimsOf(nodePool, in.Claims)
		for _, claim := range claims {
			capacity.ExpireBy(addClaim(pool, claim, joined, objects.Now))
		}
		if last := known.barren[nodePool.Name]; objects.Now.Sub(last.at) < failureMemory && !pool.LastLaunch.After(last.at) {
			pool.Barren = last.message
			capacity.ExpireBy(last.at.Add(failureMemory))
		}
		if pool.Replicas == nil {
			capacity.Pools = append(capacity.Pools, pool)
			continue
		}
		// Karpenter asks for a static pool's nodes at once, so only a size that it has not seen is taken on trust.
		if nodePool.ResourceVersion == "" {
			pool.Expect(staticSize(nodePool) - max(len(claims)-pool.Requested, len(pool.Nodes)))
		} else {
			pool.Expect(pool.Requested)
		}
		capacity.Static = append(capacity.Static, pool)
	}
	return capacity
}

func describe(nodePool *karpv1.NodePool, known *knowledge, deaf bool) *snapshot.Pool {
	offered := newCatalogue(nodePool, known.classOf(nodePool.Spec.Template.Spec.NodeClassRef))
	pool := &snapshot.Pool{
		Ref:           v1alpha1.Reference{Kind: Kind, Name: nodePool.Name, UID: nodePool.UID},
		Autoscaler:    snapshot.Karpenter,
		Catalogue:     offered,
		FamilyLabel:   offered.familyLabel,
		Drops:         func(preference []corev1.NodeSelectorRequirement) bool { return deaf || !offered.heeds(preference) },
		LastShortage:  known.shortages[claimPrefix(nodePool.Name)].at,
		Taints:        nodePool.Spec.Template.Spec.Taints,
		StartupTaints: nodePool.Spec.Template.Spec.StartupTaints,
		Limits:        corev1.ResourceList(nodePool.Spec.Limits),
		Usage:         snapshot.ResourcesOf(nodePool.Status.Resources),
		ManagedBy:     ManagedBy(nodePool),
		NotEdited:     NotEdited(nodePool),
		Source:        SourceOf(nodePool),
		Replicas:      nodePool.Spec.Replicas,
	}
	if health := condition(nodePool, karpv1.ConditionTypeNodeRegistrationHealthy); health.Status == metav1.ConditionFalse {
		pool.NotJoining = "its condition NodeRegistrationHealthy is False: " + cmp.Or(health.Message, health.Reason)
	}
	return pool
}

func condition(pool *karpv1.NodePool, conditionType string) status.Condition {
	return lists.Find(pool.Status.Conditions, func(c status.Condition) bool { return c.Type == conditionType })
}

// unavailable says why Karpenter leaves a pool out, or is empty. It uses only those that are Ready.
func unavailable(pool *karpv1.NodePool, known *knowledge, nodes int) string {
	ready, class := condition(pool, status.ConditionReady), known.classOf(pool.Spec.Template.Spec.NodeClassRef)
	switch {
	case pool.DeletionTimestamp != nil:
		return "the pool is being deleted"
	case ready.Status == metav1.ConditionTrue:
		return ""
	case ready.Status != "":
		return "the pool is not Ready: " + cmp.Or(ready.Message, ready.Reason)
	// A pool from a manifest has no status yet, and one that was saved may have been stripped of it.
	case pool.ResourceVersion != "" && len(pool.Status.Resources) == 0 && nodes == 0:
		return fmt.Sprintf("Karpenter has not taken the pool up: check that it runs, and that it serves the node class %s.%s", class.ref.Kind, class.ref.Group)
	case class.isMissing():
		return fmt.Sprintf("the pool's %s %s does not exist", class.ref.Kind, class.ref.Name)
	default:
		return ""
	}
}

// staticSize is how many nodes Karpenter keeps in a static pool, up to as many as a cluster can have.
func staticSize(pool *karpv1.NodePool) int {
	const mostNodes = 5000
	size := min(*pool.Spec.Replicas, mostNodes)
	if limit, limited := pool.Spec.Limits[snapshot.ResourceNodes]; limited {
		size = min(size, limit.Value())
	}
	return int(size)
}

// addClaim gives the time at which a node that is coming will count as lost, or zero.
func addClaim(pool *snapshot.Pool, claim *karpv1.NodeClaim, joined map[string]bool, now time.Time) (overdue time.Time) {
	if claim.CreationTimestamp.After(pool.LastLaunch) {
		pool.LastLaunch = claim.CreationTimestamp.Time
	}
	if claim.DeletionTimestamp != nil || joined[claim.Status.NodeName] || joined[claim.Status.ProviderID] {
		return time.Time{}
	}
	if claim.Status.ProviderID != "" {
		if overdue = claim.CreationTimestamp.Add(joinTime); now.After(overdue) {
			pool.NotJoining = cmp.Or(pool.NotJoining, fmt.Sprintf("NodeClaim %s was launched over %.0f minutes ago, and has no node", claim.Name, joinTime.Minutes()))
			return time.Time{}
		}
		pool.Coming = append(pool.Coming, snapshot.Offer{
			Labels:      claim.Labels,
			Capacity:    snapshot.ResourcesOf(claim.Status.Capacity),
			Allocatable: snapshot.ResourcesOf(claim.Status.Allocatable),
		})
		return overdue
	}
	pool.Requested++
	for _, condition := range claim.Status.Conditions {
		if condition.Type == karpv1.ConditionTypeLaunched && condition.Status != metav1.ConditionTrue && condition.Reason != "AwaitingReconciliation" {
			pool.Failing = "NodeClaim " + claim.Name + " was not launched: " + cmp.Or(condition.Message, condition.Reason)
			pool.OutOfQuota = cloud.QuotaExceeded(condition.Reason + " " + condition.Message)
		}
	}
	return time.Time{}
}

func uninitialized(claims []*karpv1.NodeClaim) map[string]bool {
	nodes := map[string]bool{}
	for _, claim := range claims {
		if claim.Status.NodeName != "" && claim.DeletionTimestamp == nil && holds(claim, karpv1.ConditionTypeInitialized) == nil {
			nodes[claim.Status.NodeName] = true
		}
	}
	return nodes
}

// awaited gives, by node, the devices that its NodeClaim asked for and that it does not show yet. Karpenter counts on them meanwhile.
func awaited(nodes []*corev1.Node, claims []*karpv1.NodeClaim) map[string]snapshot.Resources {
	devices := map[string]snapshot.Resources{}
	for _, node := range nodes {
		if node.Labels[karpv1.NodePoolLabelKey] == "" || node.Labels[karpv1.NodeInitializedLabelKey] == "true" {
			continue
		}
		claim := lists.Find(claims, func(claim *karpv1.NodeClaim) bool { return claim.Status.NodeName == node.Name })
		if claim == nil {
			continue
		}
		shown, promised := snapshot.ResourcesOf(node.Status.Allocatable), snapshot.ResourcesOf(claim.Status.Allocatable)
		for name := range snapshot.ResourcesOf(claim.Spec.Resources.Requests).All() {
			if shown.Get(name) == 0 && promised.Get(name) > 0 {
				devices[node.Name] = devices[node.Name].With(name, promised.Get(name))
			}
		}
	}
	return devices
}

// Package karpenter describes NodePools to the pure core, using Karpenter's own types.
package karpenter

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// Kind is the kind of a pool's reference.
const Kind = "NodePool"

// Describe tells what Karpenter could launch, what it is launching, and what it has said about pods.
func Describe(objects *snapshot.Objects, pools []*karpv1.NodePool, claims []*karpv1.NodeClaim) snapshot.Capacity {
	capacity := snapshot.Capacity{Signals: signals(objects.Events), Retiring: retiring(claims)}
	if len(pools) == 0 {
		return capacity
	}
	pools, claims = snapshot.Sorted(pools), snapshot.Sorted(claims)
	known := survey(objects, pools, claims, &capacity)
	joined := map[string]bool{}
	members := map[string][]string{}
	for _, node := range objects.Nodes {
		joined[node.Name], joined[node.Spec.ProviderID] = true, true
		members[node.Labels[karpv1.NodePoolLabelKey]] = append(members[node.Labels[karpv1.NodePoolLabelKey]], node.Name)
	}
	delete(joined, "")
	for _, nodePool := range pools {
		if SourceOf(nodePool) != "" {
			capacity.Added++
		}
		// A static pool keeps its size whatever is Pending.
		if nodePool.Spec.Replicas != nil {
			continue
		}
		pool := describe(nodePool, known)
		pool.Nodes = members[nodePool.Name]
		for _, claim := range ClaimsOf(nodePool, claims) {
			addClaim(pool, claim, joined)
		}
		capacity.Pools = append(capacity.Pools, pool)
	}
	return capacity
}

func describe(nodePool *karpv1.NodePool, known *knowledge) *snapshot.Pool {
	pool := &snapshot.Pool{
		Ref:           v1alpha1.Reference{Kind: Kind, Name: nodePool.Name, UID: nodePool.UID},
		Autoscaler:    snapshot.Karpenter,
		Catalogue:     newCatalogue(nodePool, known),
		Taints:        nodePool.Spec.Template.Spec.Taints,
		StartupTaints: nodePool.Spec.Template.Spec.StartupTaints,
		Limits:        corev1.ResourceList(nodePool.Spec.Limits),
		Usage:         snapshot.ResourcesOf(nodePool.Status.Resources),
		ManagedBy:     ManagedBy(nodePool),
		NotEdited:     NotEdited(nodePool),
		Source:        SourceOf(nodePool),
	}
	for _, condition := range nodePool.Status.Conditions {
		if condition.Type == "Ready" && condition.Status == metav1.ConditionFalse {
			pool.Unavailable = "the pool is not Ready: " + cmp.Or(condition.Message, condition.Reason)
		}
	}
	if nodePool.DeletionTimestamp != nil {
		pool.Unavailable = "the pool is being deleted"
	}
	if failure := known.failures[nodePool.Name]; failure != "" && pool.Unavailable == "" {
		pool.Failing, pool.OutOfQuota = failure, cloud.QuotaExceeded(failure)
	}
	return pool
}

func addClaim(pool *snapshot.Pool, claim *karpv1.NodeClaim, joined map[string]bool) {
	if claim.CreationTimestamp.After(pool.LastLaunch) {
		pool.LastLaunch = claim.CreationTimestamp.Time
	}
	if claim.DeletionTimestamp != nil || joined[claim.Status.NodeName] || joined[claim.Status.ProviderID] {
		return
	}
	if claim.Status.ProviderID != "" {
		pool.Coming = append(pool.Coming, snapshot.Offer{
			Labels:      claim.Labels,
			Capacity:    snapshot.ResourcesOf(claim.Status.Capacity),
			Allocatable: snapshot.ResourcesOf(claim.Status.Allocatable),
		})
		return
	}
	pool.Requested++
	for _, condition := range claim.Status.Conditions {
		if condition.Type == karpv1.ConditionTypeLaunched && condition.Status != metav1.ConditionTrue && condition.Reason != "AwaitingReconciliation" {
			pool.Failing = "NodeClaim " + claim.Name + " was not launched: " + cmp.Or(condition.Message, condition.Reason)
			pool.OutOfQuota = cloud.QuotaExceeded(condition.Reason + " " + condition.Message)
		}
	}
}

// Package karpenter describes NodePools to the pure core, using Karpenter's own types.
package karpenter

import (
	"cmp"
	"time"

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
	capacity := snapshot.Capacity{Signals: signals(objects.Events), Awaited: awaited(objects.Nodes, in.Claims)}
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
		// A static pool keeps its size whatever is Pending.
		if nodePool.Spec.Replicas != nil {
			continue
		}
		pool := describe(nodePool, known, deaf)
		if last := known.shortages[nodePool.Name]; objects.Now.Sub(last.at) < failureMemory && pool.Unavailable == "" {
			pool.Failing, pool.OutOfQuota = last.message, cloud.QuotaExceeded(last.message)
			capacity.ExpireBy(last.at.Add(failureMemory))
		}
		pool.Nodes = members[nodePool.Name]
		for _, claim := range ClaimsOf(nodePool, in.Claims) {
			addClaim(pool, claim, joined)
		}
		capacity.Pools = append(capacity.Pools, pool)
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
		LastShortage:  known.shortages[nodePool.Name].at,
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

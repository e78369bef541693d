package snapshot

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
)

// startupTime is how long a node may take to become usable. Both autoscalers give up after as long.
const startupTime = 15 * time.Minute

// drainTaints are set by something that is about to empty the node.
var drainTaints = []string{
	"karpenter.sh/disrupted",
	"karpenter.sh/disruption",
	"ToBeDeletedByClusterAutoscaler",
	"aws-node-termination-handler/",
	corev1.TaintNodeOutOfService,
}

// startupTaints are removed by an agent once a new node is usable.
var startupTaints = []string{
	corev1.TaintNodeNotReady,
	corev1.TaintNodeNetworkUnavailable,
	"node.cloudprovider.kubernetes.io/uninitialized",
	"karpenter.sh/unregistered",
	"startup-taint.cluster-autoscaler.kubernetes.io/",
	"ignore-taint.cluster-autoscaler.kubernetes.io/",
	"node.cilium.io/agent-not-ready",
	"ebs.csi.aws.com/agent-not-ready",
	"efs.csi.aws.com/agent-not-ready",
}

// Node is a node that exists, or one that a simulation made up from an Offer.
type Node struct {
	*corev1.Node
	Allocatable Resources
	// Index is the place of a node that exists in its snapshot's Nodes.
	Index int
	// Open is set on a node that exists and has no taint and no cordon. It saves a look at the object.
	Open bool
	// Load is as in the snapshot. Simulations ask fit.State.
	Load
	// Pool is nil for a node that no autoscaler manages.
	Pool *Pool
	// Offer is set on a node that does not exist yet.
	Offer *Offer
}

// Add puts a pod on a node that is still being built.
func (n *Node) Add(pod *Pod) {
	pod.Node = n
	n.Load.Add(pod)
}

// Load is what stands on a node.
type Load struct {
	Pods []*Pod
	// Requested is by all of them, and Daemons by those that belong to the node.
	Requested, Daemons Resources
}

// Add appends a pod.
func (l *Load) Add(pod *Pod) { l.add(pod, pod.IsDaemon()) }

func (l *Load) add(pod *Pod, daemon bool) {
	l.Pods, l.Requested = append(l.Pods, pod), l.Requested.Plus(pod.Requests)
	if daemon {
		l.Daemons = l.Daemons.Plus(pod.Requests)
	}
}

// Ready is also true of a node that reports no conditions, as one written by hand does.
func (n *Node) Ready() bool {
	for _, condition := range n.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.Status == corev1.ConditionTrue
		}
	}
	return true
}

// Draining reports whether someone other than Elbowroom has cordoned the node or is removing it.
func (n *Node) Draining() bool {
	return BeingRemoved(n.Node) || n.Spec.Unschedulable && n.Annotations[marks.Cordoned] == ""
}

// BeingRemoved reports whether an autoscaler or the cloud is taking the node away.
func BeingRemoved(node *corev1.Node) bool {
	return node.DeletionTimestamp != nil ||
		slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return hasKey(taint, drainTaints) })
}

// Outgrows reports whether the node is new and the taint is one that goes when it has started.
func (n *Node) Outgrows(taint corev1.Taint, now time.Time) bool {
	return now.Sub(n.CreationTimestamp.Time) <= startupTime && n.StartsWith(taint)
}

// StartsWith reports whether a taint is meant to go once the node has started.
func (n *Node) StartsWith(taint corev1.Taint) bool {
	return hasKey(taint, startupTaints) || n.OwnersStartupTaint(taint)
}

// OwnersStartupTaint reports whether the node's pool names a taint as one that an agent lifts.
func (n *Node) OwnersStartupTaint(taint corev1.Taint) bool {
	return n.Pool != nil && slices.ContainsFunc(n.Pool.StartupTaints, func(t corev1.Taint) bool { return t.Key == taint.Key })
}

// Starting reports whether a node has joined and is not usable yet.
func (s *Snapshot) Starting(node *Node) bool {
	if _, awaits := s.Awaited[node.Name]; awaits && s.Now.Sub(node.CreationTimestamp.Time) <= startupTime {
		return true
	}
	return !node.Open && slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return node.Outgrows(taint, s.Now) })
}

// LastingTaints gives the taints that a new node like this one would keep.
func LastingTaints(node *corev1.Node) []corev1.Taint {
	return lists.Without(node.Spec.Taints, func(taint corev1.Taint) bool {
		return hasKey(taint, drainTaints) || hasKey(taint, startupTaints) ||
			hasKey(taint, []string{"node.kubernetes.io/", marks.Reserved, "DeletionCandidateOfClusterAutoscaler"})
	})
}

// hasKey takes a key that ends in a slash as a prefix.
func hasKey(taint corev1.Taint, keys []string) bool {
	return slices.ContainsFunc(keys, func(key string) bool {
		return taint.Key == key || strings.HasSuffix(key, "/") && strings.HasPrefix(taint.Key, key)
	})
}

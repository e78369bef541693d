package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/words"
)

// offers lists the nodes that could be launched for a pod, less the guesses that its autoscaler has refuted.
func (c *Cluster) offers(check *fit.Check) []*snapshot.Node {
	return slices.DeleteFunc(check.Offers(), func(node *snapshot.Node) bool { return !c.believable(check, node) })
}

func (c *Cluster) believable(check *fit.Check, node *snapshot.Node) bool {
	signal := c.Snapshot.Signals[check.Pod.UID]
	switch {
	case node.Offer.Certainty == snapshot.Seen || !signal.Declines():
		return true
	case signal.Kind == snapshot.DeclinedTooLarge || signal.Kind == snapshot.DeclinedLabels:
		// An estimate that the pod does not fit is borne out, and says why in numbers.
		return node.Offer.Certainty == snapshot.Estimated && !check.Fits(node)
	case signal.Kind == snapshot.Declined && node.Offer.Certainty == snapshot.Assumed:
		// Karpenter turns pods with anti-affinity down until it knows where their siblings' nodes are.
		return signal.From == snapshot.Karpenter && c.underWay(node.Pool) || node.Pool.Unavailable != "" || c.Now.OverLimit(node) != nil
	default:
		return true
	}
}

// hindrance says why a node that the pod fits will not be launched, or is nil.
func (c *Cluster) hindrance(check *fit.Check, node *snapshot.Node) *Problem {
	pool, pod, signal := node.Pool, check.Pod, c.Snapshot.Signals[check.Pod.UID]
	// Karpenter picks the size of each node, so what the simulation has launched says little about its limits.
	state := c.Soon
	if pool.Autoscaler == snapshot.Karpenter || slices.Contains(c.Soon.Added(), node) {
		state = c.Now
	}
	if over := state.OverLimit(node); over != nil {
		p := problem(v1alpha1.ReasonCapacityLimitReached, "it fits %s, which %s", node.Name, describeOverrun(pool, over))
		p.Offer = node
		return p
	}
	switch {
	case pool.OutOfQuota:
		return problem(v1alpha1.ReasonCapacityLimitReached, "it fits %s, but a cloud quota forbids it", node.Name).because(pool.Unavailable)
	case pool.Unavailable != "":
		return problem(v1alpha1.ReasonCapacityUnavailable, "it fits %s, but %s", node.Name, pool.Unavailable)
	case c.underWay(pool):
		if pool.Failing == "" || c.waited(pod) < reactionTime {
			return nil
		}
		fallthrough
	case pool.Failing != "" && signal.Kind != snapshot.DeclinedLimit:
		return problem(v1alpha1.ReasonCapacityUnavailable, "it fits %s, but launches are failing", node.Name).because(pool.Failing)
	case signal.Kind == snapshot.DeclinedLimit:
		return problem(v1alpha1.ReasonCapacityLimitReached, "it fits %s, but %s has reached a limit", node.Name, signal.From)
	case signal.Kind == snapshot.DeclinedNoCapacity:
		return problem(v1alpha1.ReasonCapacityUnavailable, "it fits %s, but the cloud has none", node.Name)
	case len(pool.Mixed) > 0 && signal.Kind != snapshot.Launching && c.fitsOnlySome(check, pool):
		return problem(v1alpha1.ReasonNodeGroupMismatch, "it fits %s, but the group's nodes differ in %s and cluster-autoscaler takes one of them for all",
			node.Name, words.List(pool.Mixed)).
			because(fmt.Sprintf("give each %s a node group of its own", strings.Join(pool.Mixed, " and ")))
	case c.waited(pod) > stallTime && !c.anyLaunchSince(c.Snapshot.Now.Add(-reactionTime)):
		return problem(v1alpha1.ReasonCapacityUnavailable, "it fits %s, but %s has asked for none in over %.0f minutes",
			node.Name, pool.Autoscaler, stallTime.Minutes()).because(fmt.Sprintf("check that %s is running, and read its log", pool.Autoscaler))
	default:
		return nil
	}
}

func describeOverrun(pool *snapshot.Pool, over *fit.Overrun) string {
	if over.Resource == snapshot.ResourceNodes {
		return fmt.Sprintf("is at its maximum of %s", words.Count(int(over.Limit), "node"))
	}
	return fmt.Sprintf("would take %s past its limit of %s: %s in use, and the node has %s", pool.Ref,
		snapshot.Amount(over.Resource, over.Limit), snapshot.Amount(over.Resource, over.Used), snapshot.Amount(over.Resource, over.Need))
}

func (c *Cluster) fitsOnlySome(check *fit.Check, pool *snapshot.Pool) bool {
	return slices.ContainsFunc(check.OffersOf(pool), func(node *snapshot.Node) bool { return !check.Fits(node) })
}

// underWay reports whether one of the pool's nodes has been asked for and is not usable yet.
func (c *Cluster) underWay(pool *snapshot.Pool) bool {
	return pool.Requested > 0 || len(pool.Coming) > 0 || slices.ContainsFunc(pool.Nodes, func(name string) bool {
		node := c.Snapshot.Node(name)
		return node != nil && c.Snapshot.Starting(node)
	})
}

func (c *Cluster) anyUnderWay() bool { return slices.ContainsFunc(c.Snapshot.Pools, c.underWay) }

func (c *Cluster) anyLaunchSince(since time.Time) bool {
	return slices.ContainsFunc(c.Snapshot.Pools, func(pool *snapshot.Pool) bool { return pool.LastLaunch.After(since) })
}

// karpenterObjects is fit's, and also infers a domain that no object names. If only another
// pool is open to unknown domains, and Karpenter has had its turn and left the pod, there is one.
func (c *Cluster) karpenterObjects(check *fit.Check, node *snapshot.Node) *fit.KarpenterSpread {
	if view := check.KarpenterObjects(node); view != nil || node.Pool.Autoscaler != snapshot.Karpenter {
		return view
	}
	pod := check.Pod
	hadItsTurn := c.waited(pod) > reactionTime || c.Snapshot.Signals[pod.UID].Declines() ||
		!pod.CreationTimestamp.IsZero() && node.Pool.LastLaunch.After(pod.CreationTimestamp.Time)
	if !hadItsTurn || c.underWay(node.Pool) || c.Snapshot.Signals[pod.UID].Kind == snapshot.Launching {
		return nil
	}
	for _, view := range check.KarpenterSpreads() {
		if len(view.Unbounded) > 0 && !slices.Contains(view.Unbounded, node.Pool) && !view.Admits(node.Labels[view.TopologyKey], 0) {
			return view
		}
	}
	return nil
}

// hiddenGroup looks for a group without nodes whose name suggests that it has a label the pod needs.
// cluster-autoscaler knows such a group's labels only from its tags.
func (c *Cluster) hiddenGroup(check *fit.Check) *Problem {
	if c.Snapshot.Signals[check.Pod.UID].Kind != snapshot.DeclinedLabels {
		return nil
	}
	for _, pool := range c.Snapshot.Pools {
		if pool.Autoscaler != snapshot.ClusterAutoscaler || len(pool.Nodes) > 0 {
			continue
		}
		var tags []string
		suggested := false
		for _, l := range check.NamedLabels() {
			suggested = suggested || strings.Contains(strings.ToLower(pool.Ref.Name), strings.ToLower(l.Value))
			tags = append(tags, fmt.Sprintf("if its nodes have that label, tag the group k8s.io/cluster-autoscaler/node-template/label/%s=%s", l.Key, l.Value))
		}
		if suggested {
			return problem(v1alpha1.ReasonNodeGroupMismatch, "%s has no nodes, so cluster-autoscaler knows its labels only from its tags, which lack what the pod selects", pool.Ref).because(tags...)
		}
	}
	return nil
}

// autoscalerNotes is evidence for any stuck pod: what its autoscaler said, or that none could be judged.
func (c *Cluster) autoscalerNotes(pod *snapshot.Pod) []string {
	const longest = 300
	var notes []string
	if signal := c.Snapshot.Signals[pod.UID]; signal.Declines() {
		text := []rune(signal.Text)
		if len(text) > longest {
			text = append(text[:longest], '…')
		}
		notes = append(notes, fmt.Sprintf("%s says: %s", signal.From, string(text)))
	}
	underKarpenter := func(n *snapshot.Node) bool { return n.Labels["karpenter.sh/nodepool"] != "" }
	if c.Snapshot.Unread("nodepools", "") || len(c.Snapshot.Pools) == 0 && slices.ContainsFunc(c.Snapshot.Nodes, underKarpenter) {
		notes = append(notes, "the NodePools were not read, so the nodes that Karpenter could launch were not judged")
	}
	return notes
}

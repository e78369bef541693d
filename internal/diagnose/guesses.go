package diagnose

import (
	"fmt"
	"path"
	"strings"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// offers lists the nodes that could be launched for a pod, less the guesses that its autoscaler has refuted.
func (c *Cluster) offers(check *fit.Check) []*snapshot.Node {
	return lists.Filter(check.Offers(), func(node *snapshot.Node) bool { return c.believable(check, node) })
}

func (c *Cluster) believable(check *fit.Check, node *snapshot.Node) bool {
	pool, signal := node.Pool, c.Snapshot.Signals[check.Pod.UID]
	switch {
	case pool.Barren != "":
		return false
	case node.Offer.Certainty == snapshot.Seen:
		return true
	case pool.Autoscaler == snapshot.ClusterAutoscaler:
		return c.mayStillHelp(check.Pod, node)
	case !signal.Declines() || c.soldOut(check.Pod, pool):
		return true
	case node.Offer.Withheld != "":
		return true
	case c.Now.OverLimit(node) != nil && (node.Offer.Certainty != snapshot.Assumed || signal.Kind != snapshot.DeclinedLabels):
		// Karpenter does not try the types that a limit forbids, and then complains of the others.
		return true
	case signal.Kind == snapshot.DeclinedTooLarge || signal.Kind == snapshot.DeclinedLabels:
		// A size that the pod does not fit is borne out, and says why in numbers.
		return node.Offer.Certainty != snapshot.Assumed && !check.Fits(node)
	case node.Offer.Certainty != snapshot.Assumed || signal.Kind == snapshot.DeclinedNoCapacity || limited(signal, pool):
		return true
	default:
		// Karpenter turns pods with anti-affinity down until it knows where their siblings' nodes are.
		return c.underWay(pool) || pool.Unavailable != ""
	}
}

// soldOut reports whether Karpenter's refusal of a pod may be for want of capacity, which it words as it does a pod that is too large.
func (c *Cluster) soldOut(pod *snapshot.Pod, pool *snapshot.Pool) bool {
	kind := c.Snapshot.Signals[pod.UID].Kind
	return (kind == snapshot.DeclinedTooLarge || kind == snapshot.DeclinedLabels) && !pool.LastShortage.IsZero() &&
		(pool.Failing != "" || pool.LastShortage.After(pod.CreationTimestamp.Time))
}

// refuted lists the nodes that the pod would fit, had its autoscaler not said that there are none.
func (b *blocked) refuted() []*snapshot.Node {
	return lists.Without(b.check.Passing(b.check.Offers(), fit.Every), func(node *snapshot.Node) bool { return b.believable(b.check, node) })
}

// mayStillHelp judges a group of which no node is known. cluster-autoscaler does not try a pod on
// a group that is full or in back-off, so neither its refusal nor its silence says anything about one.
func (c *Cluster) mayStillHelp(pod *snapshot.Pod, node *snapshot.Node) bool {
	pool, signal := node.Pool, c.Snapshot.Signals[pod.UID]
	if over := c.Now.OverLimit(node); over != nil {
		return over.Limit > 0
	}
	return pool.Unavailable != "" || limited(signal, pool) || !signal.Declines() && (c.underWay(pool) || c.waited(pod) <= stallTime)
}

// hiddenGroup looks for a group without nodes whose name suggests that it has a label the pod needs, which no known node has.
// cluster-autoscaler knows such a group's labels only from its tags.
func (b *blocked) hiddenGroup() *Problem {
	if len(b.check.Passing(b.nodes, fit.NodeAffinity)) > 0 {
		return nil
	}
	for _, pool := range b.Snapshot.Pools {
		if pool.Autoscaler != snapshot.ClusterAutoscaler || len(pool.Nodes) > 0 || pool.Usage.Get(snapshot.ResourceNodes) > 0 {
			continue
		}
		var tags []string
		for _, l := range b.check.NamedLabels() {
			hint := l.Value
			if hint == "true" || hint == "" {
				hint = path.Base(l.Key)
			}
			if strings.Contains(strings.ToLower(pool.Ref.Name), strings.ToLower(hint)) {
				tags = append(tags, fmt.Sprintf("if its nodes have that label, tag the group k8s.io/cluster-autoscaler/node-template/label/%s=%s", l.Key, l.Value))
			}
		}
		if len(tags) > 0 {
			return problem(v1alpha1.ReasonNodeGroupMismatch, "%s has no nodes, so cluster-autoscaler knows its labels only from its tags, which lack what the pod selects", pool.Ref).because(tags...)
		}
	}
	return nil
}

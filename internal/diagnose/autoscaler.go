package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/words"
)

const joinAdvice = "check the node class: its role or identity, its security groups and its image"

// hindrance says why a node that the pod fits will not be launched, or is nil.
func (c *Cluster) hindrance(check *fit.Check, node *snapshot.Node) *Problem {
	pool, pod, signal := node.Pool, check.Pod, c.Snapshot.Signals[check.Pod.UID]
	if check.IgnoredBy(pool) {
		return problem(v1alpha1.ReasonUnschedulable, "it fits %s, but Karpenter passes over a pod whose heaviest preference is that karpenter.sh/nodepool does not exist", node.Name).
			because("a preference that karpenter.sh/registered does not exist picks the same nodes, and still gets a new one")
	}
	if pool.NotJoining != "" && pool.Unavailable == "" && pool.Failing == "" {
		return problem(v1alpha1.ReasonCapacityUnavailable, "it fits %s, but that pool's nodes do not join the cluster", node.Name).because(pool.NotJoining, joinAdvice)
	}
	if node.Offer.Withheld != "" && signal.Kind != snapshot.Launching {
		return problem(v1alpha1.ReasonUnschedulable, "it fits %s, but %s", node.Name, node.Offer.Withheld)
	}
	// Karpenter picks the size of each node, so what the simulation has launched says little about its limits.
	state := c.Soon
	if pool.Autoscaler == snapshot.Karpenter || slices.Contains(c.Soon.Added(), node) {
		state = c.Now
	}
	// A node of unknown shape that has just been asked for may be this pod's, and already counts against the limit.
	if p := overLimit(state, node); p != nil && (pool.Requested <= len(pool.Coming) || pool.Failing != "") {
		return p
	}
	switch {
	case pool.OutOfQuota:
		return problem(v1alpha1.ReasonCapacityLimitReached, "it fits %s, but a cloud quota forbids it", node.Name).because(cmp.Or(pool.Unavailable, pool.Failing))
	case pool.Unavailable != "":
		return problem(v1alpha1.ReasonCapacityUnavailable, "it fits %s, but %s", node.Name, pool.Unavailable)
	case c.underWay(pool) && !c.refusedAfter(pod, pool.LastLaunch):
		if pool.Failing == "" || c.waited(pod) < reactionTime {
			return nil
		}
		fallthrough
	case pool.Failing != "" && !limited(signal, pool):
		return problem(v1alpha1.ReasonCapacityUnavailable, "it fits %s, but launches are failing", node.Name).because(pool.Failing)
	case limited(signal, pool):
		return problem(v1alpha1.ReasonCapacityLimitReached, "it fits %s, but %s has reached a limit", node.Name, signal.From)
	case signal.Kind == snapshot.DeclinedNoCapacity || c.soldOut(pod, pool):
		return problem(v1alpha1.ReasonCapacityUnavailable, "it fits %s, but the cloud has none", node.Name)
	case len(pool.Mixed) > 0 && (signal.Declines() || c.waited(pod) > reactionTime) && c.fitsOnlySome(check, pool) && !c.justLaunched(pod):
		return problem(v1alpha1.ReasonNodeGroupMismatch, "it fits %s, but the group's nodes differ in %s and cluster-autoscaler takes one of them for all",
			node.Name, words.List(pool.Mixed)).
			because(fmt.Sprintf("give each %s a node group of its own", strings.Join(pool.Mixed, " and ")))
	case (signal.From != pool.Autoscaler || !signal.Declines()) &&
		(c.waited(pod) <= stallTime || c.Snapshot.Now.Sub(pool.LastLaunch) < reactionTime || c.justLaunched(pod)):
		return nil
	case signal.Declines():
		return problem(v1alpha1.ReasonUnschedulable, "it fits %s by every rule that is modelled, yet %s launches none", node.Name, signal.From)
	default:
		return problem(v1alpha1.ReasonCapacityUnavailable, "it fits %s, but %s has asked for none in over %.0f minutes",
			node.Name, pool.Autoscaler, stallTime.Minutes()).because(fmt.Sprintf("check that %s is running, and read its log", pool.Autoscaler))
	}
}

// limited reports whether a signal about a limit can be about this pool. Karpenter also lists pools that the pod would never use.
func limited(signal snapshot.Signal, pool *snapshot.Pool) bool {
	return signal.Kind == snapshot.DeclinedLimit && signal.From == pool.Autoscaler && len(pool.Limits) > 0
}

// refusedAfter reports whether Karpenter has turned a pod down although it knew of a node that was asked for at some time.
// It also turns down pods with anti-affinity or a spread until it knows where such a node is, which is no verdict.
func (c *Cluster) refusedAfter(pod *snapshot.Pod, launch time.Time) bool {
	signal := c.Snapshot.Signals[pod.UID]
	return signal.From == snapshot.Karpenter && signal.Declines() && signal.Kind != snapshot.Declined && signal.Time.After(launch)
}

// promisedInVain reports whether Karpenter has long been naming nodes for a pod, as it does anew for each that fails to join.
func (c *Cluster) promisedInVain(pod *snapshot.Pod) bool {
	signal := c.Snapshot.Signals[pod.UID]
	return signal.From == snapshot.Karpenter && signal.Kind == snapshot.Launching && c.Snapshot.Now.Sub(signal.Since) > promiseTime
}

// justLaunched reports whether the autoscaler has announced a node for the pod, too recently for its pool to show it.
func (c *Cluster) justLaunched(pod *snapshot.Pod) bool {
	signal := c.Snapshot.Signals[pod.UID]
	return signal.Kind == snapshot.Launching && c.Snapshot.Now.Sub(signal.Time) < reactionTime
}

func overLimit(state *fit.State, node *snapshot.Node) *Problem {
	over := state.OverLimit(node)
	if over == nil {
		return nil
	}
	p := problem(v1alpha1.ReasonCapacityLimitReached, "it fits %s, but %s", node.Name, describeOverrun(node.Pool, over))
	p.Offer = node
	return p
}

func describeOverrun(pool *snapshot.Pool, over *fit.Overrun) string {
	if over.Resource == snapshot.ResourceNodes {
		return fmt.Sprintf("%s is at its maximum of %s", pool.Ref.Name, words.Count(int(over.Limit), "node"))
	}
	return fmt.Sprintf("the pool's limit is %s: %s is in use, and the node would add %s",
		snapshot.Amount(over.Resource, over.Limit), fit.Figure(over.Resource, over.Used), fit.Figure(over.Resource, over.Need))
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

func (c *Cluster) anyUnderWay() bool {
	return slices.ContainsFunc(c.Snapshot.Pools, func(pool *snapshot.Pool) bool { return c.underWay(pool) && pool.NotJoining == "" })
}

// blockedByKarpenter is fit's, and also infers a domain that no object names. If only another
// pool is open to unknown domains, and Karpenter has had its turn and left the pod, there is one.
func (c *Cluster) blockedByKarpenter(check *fit.Check, node *snapshot.Node) *fit.KarpenterSpread {
	if view := check.BlockedByKarpenter(node); view != nil || node.Pool.Autoscaler != snapshot.Karpenter {
		return view
	}
	pod := check.Pod
	hadItsTurn := c.waited(pod) > reactionTime || c.Snapshot.Signals[pod.UID].Declines() ||
		!pod.CreationTimestamp.IsZero() && node.Pool.LastLaunch.After(pod.CreationTimestamp.Time)
	if !hadItsTurn || c.underWay(node.Pool) || c.Snapshot.Signals[pod.UID].Kind == snapshot.Launching {
		return nil
	}
	return lists.Find(check.KarpenterSpreads(), func(view *fit.KarpenterSpread) bool {
		return len(view.Unbounded) > 0 && !slices.Contains(view.Unbounded, node.Pool) && !view.Admits(node.Labels[view.TopologyKey], 0)
	})
}

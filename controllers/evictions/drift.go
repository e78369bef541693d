package evictions

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/metrics"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
	"github.com/elbowroom/elbowroom/internal/surge"
	"github.com/elbowroom/elbowroom/providers/karpenter"
)

// FollowDrift stamps the pods of the drifted nodes that Karpenter leaves alone because of a disruption budget. It asks for no eviction there.
// A node counts against its pool's budgets from the stamps until Karpenter has taken it.
func (c *Controller) FollowDrift(ctx context.Context, pass *state.Pass) (err error) {
	s := pass.Snapshot
	maps.DeleteFunc(c.begun, func(name string, at time.Time) bool { return !s.Retiring[name] || s.Now.Sub(at) > handOverTime })
	if len(s.Retiring) == 0 || c.Secret() == "" {
		return nil
	}
	for _, pool := range snapshot.Sorted(pass.Inventory.NodePools) {
		nodes := karpenter.HeedsBudgets(pool, pass.Inventory.NodeClaims, s)
		for _, node := range lists.Filter(nodes, func(node *snapshot.Node) bool { return c.isBeingLeft(s, node) }) {
			c.begin(node, s.Now)
		}
		untouched := lists.Filter(nodes, func(node *snapshot.Node) bool { return c.begun[node.Name].IsZero() })
		allowed := karpenter.DriftAllowance(pool, pass.Inventory.NodeClaims, s) - (len(nodes) - len(untouched))
		for _, node := range untouched {
			if allowed <= 0 {
				break
			}
			if pods := c.toSurge(pass, node); len(pods) > 0 {
				allowed, err = allowed-1, errors.Join(err, c.stampAll(ctx, s, pods, marks.Drift))
				c.begin(node, s.Now)
			}
		}
		pass.Busy = pass.Busy || len(untouched) < len(nodes)
	}
	return err
}

// handOverTime is how long Karpenter gets to take a node whose pods have been moved. It looks every 10 seconds.
const handOverTime = 45 * time.Second

func (c *Controller) begin(node *snapshot.Node, now time.Time) {
	if c.begun == nil {
		c.begun = map[string]time.Time{}
	}
	c.begun[node.Name] = now
}

func (c *Controller) isBeingLeft(s *snapshot.Snapshot, node *snapshot.Node) bool {
	return slices.ContainsFunc(node.Pods, func(pod *snapshot.Pod) bool {
		want, signed := marks.SignedWantOf(pod, c.Secret())
		return signed && (pod.Terminating() || pod.Detached() || surge.Lasts(s, c.Policy, pod, want))
	})
}

// toSurge gives the pods of a node that would wait for a replacement, if moving them is all that Karpenter needs. They go together.
func (c *Controller) toSurge(pass *state.Pass, node *snapshot.Node) (pods []*snapshot.Pod) {
	blocked := false
	for _, pod := range lists.Without(node.Pods, (*snapshot.Pod).Terminating) {
		if policy.NotToBeDisrupted(pod.Pod, pass.Snapshot.Now) {
			return nil
		}
		if pod.IsDaemon() {
			continue
		}
		want, signed := marks.SignedWantOf(pod, c.Secret())
		surges := (!signed || surge.Forgotten(c.Policy, want, pass.Snapshot.Now)) && surge.Applies(pass.Now, c.Policy, pod)
		budgets := pass.Now.Budgets(pod)
		blocks := len(budgets) > 1 || slices.ContainsFunc(budgets, pass.Now.NeverAllows)
		if blocks && !surges {
			return nil
		}
		if blocked = blocked || blocks; surges {
			pods = append(pods, pod)
		}
	}
	if !blocked {
		return nil
	}
	return pods
}

func (c *Controller) stampAll(ctx context.Context, s *snapshot.Snapshot, pods []*snapshot.Pod, cause marks.Cause) (err error) {
	for _, pod := range pods {
		_, _, stampErr := c.Pods().Want(ctx, pod.Ref(), marks.Want{At: s.Now, Cause: cause}, c.Secret(), func(earlier marks.Want) bool {
			return !surge.Forgotten(c.Policy, earlier, s.Now)
		})
		if err = errors.Join(err, stampErr); stampErr == nil {
			metrics.ObserveWait(metrics.WaitBegan)
		}
	}
	return err
}

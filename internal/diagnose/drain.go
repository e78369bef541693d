package diagnose

import (
	"fmt"
	"slices"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/surge"
	"github.com/elbowroom/elbowroom/internal/words"
)

// drainBlocked says what keeps a node with one of the workload's pods from being drained. It is information while nobody wants that node.
func (c *Cluster) drainBlocked(w *snapshot.Workload) []*Problem {
	if w.Kind == snapshot.KindDaemonSet {
		return nil
	}
	var found *Problem
	judgedUnwanted := false
	for _, pod := range w.Pods {
		if pod.Node == nil || pod.Terminating() || pod.IsDaemon() {
			continue
		}
		wanted := c.wantedBecause(pod.Node)
		// One replica stands for its like, which differ only in their marks.
		if wanted == "" && judgedUnwanted && pod.Annotations[marks.DoNotDisrupt] == "" {
			continue
		}
		judgedUnwanted = judgedUnwanted || wanted == ""
		switch p := c.blocker(pod, wanted != ""); {
		case p == nil:
		case wanted != "" && p.Severity != finding.Info:
			p.Message = fmt.Sprintf("%s %s, and %s", pod.Node.Name, wanted, p.Message)
			return []*Problem{p}
		case found == nil:
			p.Message = fmt.Sprintf("a drain of %s would stop at %s: %s", pod.Node.Name, pod.Name, p.Message)
			found = p.rated(finding.Info)
		}
	}
	if found == nil {
		return nil
	}
	return []*Problem{found}
}

// wantedBecause completes a sentence about a node that is to be emptied, or is empty.
func (c *Cluster) wantedBecause(node *snapshot.Node) string {
	switch {
	case c.emptying != nil && !c.emptying[node]:
		return ""
	case !node.Open && node.Draining():
		return "is being drained"
	case c.Snapshot.Retiring[node.Name]:
		return "has drifted"
	case c.emptying[node]:
		return "is to be drained"
	default:
		return ""
	}
}

func (c *Cluster) blocker(pod *snapshot.Pod, wanted bool) *Problem {
	const reason = v1alpha1.ReasonDrainBlocked
	node, w := pod.Node, pod.Workload
	byKarpenter := node.Labels[karpenterPool] != ""
	if byKarpenter && policy.NotToBeDisrupted(pod.Pod, c.Snapshot.Now) {
		return problem(reason, "%s is marked %s, so Karpenter does not evict it", pod.Name, marks.DoNotDisrupt).
			because("it leaves only when its owner stops it, or the NodePool's terminationGracePeriod ends")
	}
	if p := c.budgetBlocker(pod, wanted); p != nil {
		return p
	}
	if w.Kind == snapshot.KindPod {
		p := problem(reason, "%s has no controller, so kubectl drain needs --force, and nothing would create it again", pod.Name)
		// Karpenter evicts it all the same.
		if !node.Spec.Unschedulable && !c.emptying[node] {
			p.rated(finding.Info)
		}
		return p
	}
	if !wanted || pod.Detached() {
		return nil
	}
	if causes, homeless := c.homeless(pod); homeless {
		return problem(reason, "%s has no other place", pod.Name).because(causes...).
			because("an autoscaler keeps such a node, and after kubectl drain the pod stays Pending")
	}
	return nil
}

const karpenterPool = "karpenter.sh/nodepool"

func (c *Cluster) budgetBlocker(pod *snapshot.Pod, wanted bool) *Problem {
	budgets := c.Now.Budgets(pod)
	if len(budgets) == 0 {
		return nil
	}
	refusal, never := c.Now.BudgetRefusal(pod, false), len(budgets) == 1 && c.Now.NeverAllows(budgets[0])
	if never {
		required, expected := c.Now.Required(budgets[0])
		refusal = fmt.Sprintf("PodDisruptionBudget %s never allows an eviction: it requires %d of %s", budgets[0].Name, required, words.Count(expected, "pod"))
	}
	// A budget that has yet to be counted refuses only for a moment, and so does one while a pod starts.
	passing := len(budgets) == 1 && !never && (!wanted || budgets[0].Status.ExpectedPods == 0)
	if refusal == "" || passing || pod.Workload.Moving() {
		return nil
	}
	p := problem(v1alpha1.ReasonDrainBlocked, "%s", refusal)
	want, stamped := marks.WantOf(pod)
	switch obstacle := surge.Obstacle(c.Now, pod); {
	case !never:
		return p
	case obstacle != "":
		return p.because("no replacement can start first, as " + obstacle + "; let the budget spare one pod")
	case surge.Scope(c.Snapshot, c.Policy, pod.Workload) == "":
		return p.because(fmt.Sprintf(`with %s: "true" the controller would start a replacement first, and the budget would then let this pod go`, v1alpha1.AnnotationSurge))
	case stamped && want.Over:
		return p.because("no replacement came in time; the event SurgeGaveUp on the workload says why")
	case wanted && !stamped && !c.hasRoomForSurplus(pod):
		return p.because("there is no place for a replacement while it runs")
	case !wanted || stamped || c.Policy.Rehearses || c.emptying[pod.Node]:
		return nil
	default:
		return p.because("the controller, if it runs, starts a replacement first once it is this node's turn")
	}
}

// homeless reports whether a pod's successor could use no node that stays, and none that could be launched once its own has gone.
func (c *Cluster) homeless(pod *snapshot.Pod) (causes []string, is bool) {
	check := c.Soon.Without(pod).Check(pod.Successor())
	others := lists.Filter(c.Soon.Nodes(), func(node *snapshot.Node) bool { return node != pod.Node && !node.Draining() })
	// A spread counts the node that goes, and is judged once that has gone.
	const rules = fit.Every &^ fit.Spread
	if check.Unmodelled() != "" || c.poolsUnread || slices.ContainsFunc(others, func(node *snapshot.Node) bool { return check.Passes(node, rules) }) ||
		slices.ContainsFunc(check.Offers(), func(node *snapshot.Node) bool {
			return check.Passes(node, rules) && (c.Soon.MayLaunch(node) || node.Pool.Unavailable == "" && pod.Node.Pool == node.Pool && pod.Node.Draining())
		}) {
		return nil, false
	}
	if pool := pod.Node.Pool; pool != nil && pool.Replicas != nil {
		// A static pool replaces its node.
		return nil, false
	}
	return check.Tally(others, rules), true
}

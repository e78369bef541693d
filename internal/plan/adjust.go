package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/rules"
	"github.com/elbowroom/elbowroom/internal/scheduling"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/steer"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/internal/words"
)

// The minor versions of Kubernetes from which spread constraints have these fields by default.
const (
	sinceNodeTaintsPolicy = 26
	SinceMatchLabelKeys   = 27
)

// Adjustment gives what would help a workload's spreads if its new pods had it, or nil.
// It follows from the template and the nodes, not from a finding, so it outlasts the repair.
func Adjustment(c *diagnose.Cluster, w *snapshot.Workload) *v1alpha1.Adjustment {
	if w.Deployment == nil && w.StatefulSet == nil || len(w.Template.Spec.TopologySpreadConstraints) == 0 || w.Desired() < 2 {
		return nil
	}
	probe := snapshot.NewPod(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Labels: w.Template.Labels}, Spec: w.Template.Spec}, w)
	if i := slices.IndexFunc(w.Pods, func(pod *snapshot.Pod) bool { return !w.Outdated(pod) }); i >= 0 {
		probe.Requests = w.Pods[i].Requests
	}
	a := &adjuster{Cluster: c, check: c.Now.Check(probe)}
	var adjustment v1alpha1.Adjustment
	for _, spread := range a.check.Spreads() {
		if a.honorHelps(spread) {
			adjustment.HonorTaints = append(adjustment.HonorTaints, spread.TopologyKey)
		}
	}
	for _, view := range a.check.KarpenterSpreads() {
		if requirement := a.leaveOut(view); requirement != nil {
			adjustment.Requirements = append(adjustment.Requirements, *requirement)
		}
	}
	harmed := map[string]bool{}
	for i := range probe.Spec.TopologySpreadConstraints {
		constraint := &probe.Spec.TopologySpreadConstraints[i]
		if !steer.PerRevision(constraint) {
			harmed[constraint.TopologyKey] = harmed[constraint.TopologyKey] || !a.perRevisionHelps(constraint)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(harmed)) {
		if !harmed[key] {
			adjustment.SpreadPerRevision = append(adjustment.SpreadPerRevision, key)
		}
	}
	if len(adjustment.HonorTaints)+len(adjustment.Requirements)+len(adjustment.SpreadPerRevision) == 0 {
		return nil
	}
	return &adjustment
}

type adjuster struct {
	*diagnose.Cluster
	check *fit.Check
}

// honorHelps is true where taints hide a counted domain from the pod, and enough are left without it for minDomains.
func (a *adjuster) honorHelps(spread *fit.SpreadCount) bool {
	if spread.NodeTaintsPolicy != nil || !a.Snapshot.AtLeast(sinceNodeTaintsPolicy) {
		return false
	}
	tolerated, hidden := map[string]bool{}, map[string]bool{}
	for _, node := range slices.Concat(a.Snapshot.Nodes, a.check.Offers()) {
		domain := node.Labels[spread.TopologyKey]
		switch {
		case !a.check.CountsNode(spread.TopologySpreadConstraint, node):
		case a.check.Passes(node, fit.Taint):
			tolerated[domain] = true
		case !a.Snapshot.Starting(node) && (node.Offer == nil || spread.Key != topology.Node):
			hidden[domain] = true
		}
	}
	maps.DeleteFunc(hidden, func(domain string, _ bool) bool { return tolerated[domain] })
	return len(hidden) > 0 && len(tolerated) >= int(ptr.Deref(spread.MinDomains, 1))
}

// leaveOut gives a requirement that hides from Karpenter the domains which only other pools reach, or nil.
// It leaves out nothing that the pod selects, however full or tainted that is today, unless Karpenter has no type for it.
func (a *adjuster) leaveOut(view *fit.KarpenterSpread) *corev1.NodeSelectorRequirement {
	selected := map[string]bool{}
	ownPools := map[*snapshot.Pool]bool{}
	for _, node := range a.check.Passing(slices.Concat(a.Snapshot.Nodes, a.check.Offers()), fit.NodeAffinity) {
		if domain, ok := node.Labels[view.TopologyKey]; ok && (node.Offer == nil || node.Pool.Barren == "") {
			selected[domain] = true
			ownPools[node.Pool] = ownPools[node.Pool] || node.Offer != nil
		}
	}
	if len(selected) < int(ptr.Deref(view.MinDomains, 1)) || slices.ContainsFunc(view.Unbounded, func(pool *snapshot.Pool) bool { return ownPools[pool] }) {
		return nil
	}
	if len(view.Unbounded) > 0 {
		return &corev1.NodeSelectorRequirement{Key: view.TopologyKey, Operator: corev1.NodeSelectorOpIn, Values: slices.Sorted(maps.Keys(selected))}
	}
	foreign := slices.DeleteFunc(slices.Sorted(maps.Keys(view.Offered)), func(domain string) bool { return selected[domain] })
	if len(foreign) == 0 {
		return nil
	}
	return &corev1.NodeSelectorRequirement{Key: view.TopologyKey, Operator: corev1.NodeSelectorOpNotIn, Values: foreign}
}

// perRevisionHelps is true where counting each revision by itself keeps a rollout even and cannot deadlock it.
func (a *adjuster) perRevisionHelps(constraint *corev1.TopologySpreadConstraint) bool {
	pod := a.check.Pod
	w := pod.Workload
	if w.Deployment == nil || !a.Snapshot.AtLeast(SinceMatchLabelKeys) || !fit.Selects(constraint.LabelSelector, pod.Labels) {
		return false
	}
	for other := range a.check.CountedPods(constraint) {
		if other.Workload != w {
			// The owner means to balance several workloads together.
			return false
		}
	}
	if rules.ConflictOf(a.Now, a.check) != nil {
		// Only the old revision's pods in the count let such a rollout go on at all.
		return false
	}
	surge, unavailable := w.Surge()
	if surge == 0 || unavailable > 0 || !fit.IsHard(constraint) {
		return surge > 0
	}
	// With no old pod to spare, the new revision needs a place beside the old one in every domain.
	nodes := slices.Concat(a.Snapshot.Nodes, lists.Filter(a.check.Offers(), a.Now.MayLaunch))
	roomy := map[string]bool{}
	for _, node := range a.check.Passing(nodes, fit.Fixed) {
		domain := node.Labels[constraint.TopologyKey]
		if a.check.Passes(node, fit.Every&^fit.Spread) && node.Offer != nil && constraint.TopologyKey == corev1.LabelHostname {
			return true
		}
		roomy[domain] = roomy[domain] || a.check.Passes(node, fit.Every&^fit.Spread)
	}
	return !slices.Contains(slices.Collect(maps.Values(roomy)), false)
}

func (p *Planner) adjustment(w *snapshot.Workload) *v1alpha1.Adjustment {
	adjustment, known := p.adjustments[w]
	if !known {
		adjustment = Adjustment(p.Cluster, w)
		p.adjustments[w] = adjustment
	}
	return adjustment
}

func (p *Planner) announceAdjustment(reason v1alpha1.Reason) {
	if adjustment := p.adjustment(p.subject); adjustment != nil {
		p.add(v1alpha1.Step{
			Action: v1alpha1.ActionAdjustPods, Target: p.subject.Reference, Reason: reason, Adjustment: adjustment,
			Description: fmt.Sprintf("give new pods of %s %s", p.subject, DescribeAdjustment(adjustment)),
		})
	}
}

// DescribeAdjustment words what an adjustment adds.
func DescribeAdjustment(adjustment *v1alpha1.Adjustment) string {
	var parts []string
	if len(adjustment.HonorTaints) > 0 {
		parts = append(parts, "nodeTaintsPolicy: Honor")
	}
	if len(adjustment.SpreadPerRevision) > 0 {
		parts = append(parts, "matchLabelKeys: ["+appsv1.DefaultDeploymentUniqueLabelKey+"]")
	}
	for _, r := range adjustment.Requirements {
		parts = append(parts, fmt.Sprintf("node affinity %s %s [%s]", r.Key, r.Operator, strings.Join(r.Values, ", ")))
	}
	return words.List(parts)
}

// LeaveOutDomain has Pending pods created again so that their spread does not count a domain which they cannot reach.
func (p *Planner) LeaveOutDomain(stuck *diagnose.Problem) bool {
	if why := p.readmit(stuck); why != "" {
		p.obstruct(why)
	}
	return true
}

// readmit has Pending pods created again where they would find a place with the adjustment, or says why none would.
func (p *Planner) readmit(stuck *diagnose.Problem) string {
	if p.adjustment(p.subject) == nil {
		return "nothing that can be added to the pods would take that domain out of the count"
	}
	var helped []*snapshot.Pod
	var batch *scheduling.Batch
	var last scheduling.Likeness
	for _, pod := range stuck.Pods {
		if like := scheduling.LikenessOf(p.Snapshot, pod); like != last {
			batch, last = scheduling.NewBatch(p.state), like
		}
		lacksIt := steer.AdjustSpec(pod.Spec.DeepCopy(), p.adjustment(p.subject))
		if lacksIt && !policy.OptsOut(pod) && batch.Schedule(p.successor(pod), func(check *fit.Check) []*snapshot.Node { return check.Launchable() }) != nil {
			helped = append(helped, pod)
		}
	}
	if len(helped) == 0 {
		return "the Pending pods would find no place even with that domain out of the count"
	}
	p.announceAdjustment(stuck.Reason)
	for _, pod := range helped {
		p.recreate(pod, stuck.Reason, "with that")
	}
	p.endRound()
	return ""
}

func (p *Planner) recreate(pod *snapshot.Pod, reason v1alpha1.Reason, how string) {
	p.add(v1alpha1.Step{
		Action: v1alpha1.ActionRecreatePod, Target: pod.Ref(), Reason: reason, Workload: &pod.Workload.Reference,
		Description: fmt.Sprintf("delete the Pending pod %s, so that it is created again %s", pod.Name, how),
	})
}

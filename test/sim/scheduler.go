package sim

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/test/fixture"
)

// schedule knows CPU, taints, node affinity, anti-affinity, soft spreads and preemption.
func (w *World) schedule() {
	if w.SchedulerPaused {
		return
	}
	queue := lists.Filter(all[*corev1.Pod](w.store), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" })
	slices.SortStableFunc(queue, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(*b.Spec.Priority, *a.Spec.Priority), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
	})
	for _, pod := range queue {
		nodes := w.feasible(pod)
		if len(nodes) > 0 {
			w.dice.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
			best := slices.MaxFunc(nodes, func(a, b *corev1.Node) int { return cmp.Compare(w.score(pod, a), w.score(pod, b)) })
			Update(w, pod.Name, func(p *corev1.Pod) {
				p.Spec.NodeName = best.Name
				w.setCondition(p, corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue})
			})
			continue
		}
		if w.preempt(pod); condition(pod, corev1.PodScheduled).Status == "" {
			Update(w, pod.Name, func(p *corev1.Pod) {
				w.setCondition(p, corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable})
			})
		}
	}
}

func (w *World) feasible(pod *corev1.Pod) []*corev1.Node {
	bound := w.bound()
	return lists.Filter(all[*corev1.Node](w.store), func(node *corev1.Node) bool { return w.fits(pod, node, bound) })
}

// preempt stops the fewest pods of lower priority on the first node where that helps, unless pods that are stopping will leave room.
func (w *World) preempt(pod *corev1.Pod) {
	staying, nodes := lists.Filter(w.bound(), isActive), all[*corev1.Node](w.store)
	if ptr.Deref(pod.Spec.PreemptionPolicy, "") == corev1.PreemptNever || slices.ContainsFunc(nodes, func(node *corev1.Node) bool { return w.fits(pod, node, staying) }) {
		return
	}
	for _, node := range nodes {
		lower := func(other *corev1.Pod) bool {
			return other.Spec.NodeName == node.Name && *other.Spec.Priority < *pod.Spec.Priority
		}
		spared := lists.Without(staying, lower)
		if !w.fits(pod, node, spared) {
			continue
		}
		for _, other := range lists.Filter(staying, lower) {
			if w.fits(pod, node, append(spared, other)) {
				spared = append(spared, other)
			} else {
				w.checkPreemption(pod, other)
				w.Delete(other)
			}
		}
		return
	}
}

func cpuOf(pod *corev1.Pod) int64 {
	return pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue()
}

func (w *World) fits(pod *corev1.Pod, node *corev1.Node, bound []*corev1.Pod) bool {
	taints := node.Spec.Taints
	if node.Spec.Unschedulable {
		taints = append(slices.Clip(taints), fixture.Taint(corev1.TaintNodeUnschedulable))
	}
	_, untolerated := helpers.FindMatchingUntoleratedTaint(klog.Logger{}, taints, pod.Spec.Tolerations, nil, false)
	if selected, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); untolerated || !selected {
		return false
	}
	free := node.Status.Allocatable.Cpu().MilliValue()
	for _, other := range bound {
		if other.Spec.NodeName == node.Name {
			free -= cpuOf(other)
		}
		if w.repels(pod, other, node, other.Spec.NodeName) || w.repels(other, pod, node, other.Spec.NodeName) {
			return false
		}
	}
	return cpuOf(pod) <= free
}

func antiAffinity(pod *corev1.Pod) corev1.PodAntiAffinity {
	return ptr.Deref(ptr.Deref(pod.Spec.Affinity, corev1.Affinity{}).PodAntiAffinity, corev1.PodAntiAffinity{})
}

func (w *World) repels(pod, other *corev1.Pod, node *corev1.Node, otherNode string) bool {
	return slices.ContainsFunc(antiAffinity(pod).RequiredDuringSchedulingIgnoredDuringExecution, func(term corev1.PodAffinityTerm) bool {
		return w.together(term.TopologyKey, node, otherNode) && selects(term, pod, other)
	})
}

func (w *World) together(key string, node *corev1.Node, otherNode string) bool {
	other := get[*corev1.Node](w.store, otherNode)
	return other != nil && other.Labels[key] == node.Labels[key]
}

func selects(term corev1.PodAffinityTerm, pod, other *corev1.Pod) bool {
	// Converting the whole selector would validate it each time, which is slow.
	return (len(term.Namespaces) == 0 && pod.Namespace == other.Namespace || slices.Contains(term.Namespaces, other.Namespace)) &&
		labels.SelectorFromValidatedSet(term.LabelSelector.MatchLabels).Matches(labels.Set(other.Labels)) &&
		!slices.ContainsFunc(term.LabelSelector.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool {
			value, has := other.Labels[r.Key]
			found := has && (len(r.Values) == 0 || slices.Contains(r.Values, value))
			return found != (r.Operator == metav1.LabelSelectorOpIn || r.Operator == metav1.LabelSelectorOpExists)
		})
}

func (w *World) score(pod *corev1.Pod, node *corev1.Node) (score int64) {
	if preferences := ptr.Deref(pod.Spec.Affinity, corev1.Affinity{}).NodeAffinity; preferences != nil {
		terms, _ := nodeaffinity.NewPreferredSchedulingTerms(preferences.PreferredDuringSchedulingIgnoredDuringExecution)
		score = terms.Score(node)
	}
	apart := lists.Map(antiAffinity(pod).PreferredDuringSchedulingIgnoredDuringExecution, func(t corev1.WeightedPodAffinityTerm) corev1.PodAffinityTerm { return t.PodAffinityTerm })
	for _, spread := range pod.Spec.TopologySpreadConstraints {
		apart = append(apart, corev1.PodAffinityTerm{TopologyKey: spread.TopologyKey, LabelSelector: spread.LabelSelector})
	}
	for _, term := range apart {
		score -= 10 * int64(lists.Count(w.bound(), func(other *corev1.Pod) bool {
			return w.together(term.TopologyKey, node, other.Spec.NodeName) && selects(term, pod, other)
		}))
	}
	return score
}

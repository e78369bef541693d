package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/internal/words"
)

// ineffective reports rules that seem to keep a workload's replicas apart, and whose selectors do something else.
func (c *Cluster) ineffective(w *snapshot.Workload) []*Problem {
	if w.Deployment == nil && w.StatefulSet == nil || w.Desired() < 2 || len(w.Pods) == 0 ||
		w.Template.Spec.Affinity == nil && len(w.Template.Spec.TopologySpreadConstraints) == 0 {
		return nil
	}
	// A pod has labels that its template lacks.
	pod := &snapshot.Pod{Pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Labels: labels.Merge(w.Pods[0].Labels, w.Template.Labels)}}, Workload: w}
	var problems []*Problem
	report := func(rule, key, what string) {
		p := problem(v1alpha1.ReasonIneffectiveRule, "its %s by %s does not do what it seems to: %s", rule, topology.Key(key).Name(), what).rated(finding.Info)
		p.Key = topology.Key(key)
		problems = append(problems, p)
	}
	for _, constraint := range lists.Pointers(w.Template.Spec.TopologySpreadConstraints) {
		switch selector := fit.SpreadSelector(constraint, pod); {
		case fit.IsBlank(selector):
			report("spread", constraint.TopologyKey, "its labelSelector is empty, so the scheduler counts no pod")
		case !fit.Selects(selector, pod.Labels):
			counted := cmp.Or(words.List(c.othersSelected(selector, w)), "no workload")
			report("spread", constraint.TopologyKey, fmt.Sprintf("its labelSelector (%s) matches the pods of %s, and not its own", metav1.FormatLabelSelector(selector), counted))
		}
	}
	for _, term := range antiAffinityTerms(&w.Template.Spec) {
		elsewhere := len(term.Namespaces) > 0 || term.NamespaceSelector != nil
		switch selector := fit.TermSelector(term, pod); {
		case selector == nil:
			report("anti-affinity", term.TopologyKey, "it has no labelSelector, and so matches no pod")
		case fit.IsBlank(selector) && !elsewhere:
			report("anti-affinity", term.TopologyKey, "its labelSelector is empty, and so matches every pod of the namespace")
		}
	}
	return problems
}

func antiAffinityTerms(spec *corev1.PodSpec) []*corev1.PodAffinityTerm {
	terms := lists.Pointers(snapshot.RequiredAntiAffinity(spec))
	if a := spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		for _, weighted := range lists.Pointers(a.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution) {
			terms = append(terms, &weighted.PodAffinityTerm)
		}
	}
	return terms
}

// sharedSelectors is evidence where a rule about a pod's siblings also counts another workload, as with a chart's common labels.
// By itself that is no finding: an owner may mean to balance a canary with its stable release.
func (c *Cluster) sharedSelectors(pod *snapshot.Pod) (lines []string) {
	note := func(rule, key string, selector *metav1.LabelSelector) {
		if fit.IsBlank(selector) || !fit.Selects(selector, pod.Labels) {
			return
		}
		if others := c.othersSelected(selector, pod.Workload); len(others) > 0 {
			lines = append(lines, fmt.Sprintf("its %s by %s may not do what it seems to: its labelSelector (%s) also matches the pods of %s",
				rule, topology.Key(key).Name(), metav1.FormatLabelSelector(selector), words.List(others)))
		}
	}
	for _, constraint := range lists.Pointers(pod.Spec.TopologySpreadConstraints) {
		note("spread", constraint.TopologyKey, fit.SpreadSelector(constraint, pod))
	}
	for _, term := range antiAffinityTerms(&pod.Spec) {
		note("anti-affinity", term.TopologyKey, fit.TermSelector(term, pod))
	}
	return lines
}

// othersSelected names the other workloads of a namespace that have a pod which a selector matches.
func (c *Cluster) othersSelected(selector *metav1.LabelSelector, own *snapshot.Workload) []string {
	names := map[string]bool{}
	for pod := range c.Now.Selected(selector) {
		if pod.Namespace == own.Namespace && pod.Workload.Reference != own.Reference {
			names[pod.Workload.String()] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

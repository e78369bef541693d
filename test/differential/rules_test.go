package differential

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	appLabel      = "app"
	tierLabel     = "tier"
	revisionLabel = "revision"
)

var (
	apps         = []string{"web", "db", "cache"}
	topologyKeys = []string{corev1.LabelHostname, corev1.LabelTopologyZone, rackLabel}
)

func (d dice) podLabels() map[string]string {
	labels := map[string]string{appLabel: oneOf(d, "web", oneOf(d, apps...))}
	if d.chance(50) {
		labels[tierLabel] = oneOf(d, "front", "back")
	}
	if d.chance(80) {
		labels[revisionLabel] = oneOf(d, "1", "2")
	}
	return labels
}

// podSelector is at times empty or nil, which each rule reads in its own way.
func (d dice) podSelector() *metav1.LabelSelector {
	if d.chance(8) {
		return oneOf(d, &metav1.LabelSelector{}, nil)
	}
	selector := &metav1.LabelSelector{}
	if d.chance(55) {
		selector.MatchLabels = map[string]string{appLabel: oneOf(d, apps...)}
		if d.chance(80) {
			return selector
		}
	}
	selector.MatchExpressions = []metav1.LabelSelectorRequirement{oneOf(d,
		metav1.LabelSelectorRequirement{Key: appLabel, Operator: metav1.LabelSelectorOpIn, Values: someOf(d, apps...)},
		metav1.LabelSelectorRequirement{Key: tierLabel, Operator: metav1.LabelSelectorOpNotIn, Values: []string{"front"}},
		metav1.LabelSelectorRequirement{Key: tierLabel, Operator: oneOf(d, metav1.LabelSelectorOpExists, metav1.LabelSelectorOpDoesNotExist)},
	)}
	return selector
}

func (d dice) term() corev1.PodAffinityTerm {
	term := corev1.PodAffinityTerm{LabelSelector: d.podSelector(), TopologyKey: oneOf(d, topologyKeys...)}
	if d.chance(20) {
		term.Namespaces = someOf(d, namespaces...)
	}
	if d.chance(20) {
		term.NamespaceSelector = oneOf(d,
			&metav1.LabelSelector{},
			&metav1.LabelSelector{MatchLabels: map[string]string{teamLabel: oneOf(d, "red", "blue")}},
			&metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
				{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: someOf(d, namespaces...)},
			}},
		)
	}
	if term.LabelSelector != nil && d.chance(35) {
		*oneOf(d, &term.MatchLabelKeys, &term.MismatchLabelKeys) = []string{revisionLabel}
	}
	return term
}

func (d dice) terms(percent int) (required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) {
	for range d.times(percent) {
		required = append(required, d.term())
	}
	for range d.times(10) {
		preferred = append(preferred, corev1.WeightedPodAffinityTerm{Weight: 100, PodAffinityTerm: d.term()})
	}
	return required, preferred
}

func (d dice) podAffinity(percent int) *corev1.PodAffinity {
	required, preferred := d.terms(percent)
	return &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required, PreferredDuringSchedulingIgnoredDuringExecution: preferred}
}

func (d dice) podAntiAffinity(percent int) *corev1.PodAntiAffinity {
	return new(corev1.PodAntiAffinity(*d.podAffinity(percent)))
}

func (d dice) spread(key string, pod *corev1.Pod) corev1.TopologySpreadConstraint {
	policy := func() *corev1.NodeInclusionPolicy {
		return oneOf(d, nil, new(corev1.NodeInclusionPolicyHonor), new(corev1.NodeInclusionPolicyIgnore))
	}
	own := &metav1.LabelSelector{MatchLabels: map[string]string{appLabel: pod.Labels[appLabel]}}
	constraint := corev1.TopologySpreadConstraint{
		TopologyKey:        key,
		MaxSkew:            oneOf(d, int32(1), 1, 1, 2),
		WhenUnsatisfiable:  corev1.DoNotSchedule,
		LabelSelector:      oneOf(d, own, own, d.podSelector()),
		NodeAffinityPolicy: policy(),
		NodeTaintsPolicy:   policy(),
	}
	if d.chance(12) {
		constraint.WhenUnsatisfiable = corev1.ScheduleAnyway
	} else if d.chance(25) {
		constraint.MinDomains = new(oneOf(d, int32(1), 2, 3, 4))
	}
	if constraint.LabelSelector != nil && d.chance(25) {
		constraint.MatchLabelKeys = []string{revisionLabel}
	}
	return constraint
}

package advice

import (
	"slices"
	"sort"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/rules"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/steer"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/internal/words"
)

// HoldSpread makes a broken rule one that a rollout restores and keeps.
func (a *Adviser) HoldSpread() *finding.Patch {
	s := a.problem.Violations[0]
	switch {
	case s.Annotated() || a.problem.Conflict != nil:
		return nil
	case s.Source == rules.SpreadConstraint && !s.Soft:
		if adjustment := plan.Adjustment(a.Cluster, a.workload); adjustment != nil && slices.Contains(adjustment.SpreadPerRevision, string(s.Key)) {
			return a.adjust(adjustment, "so that a rollout counts only its own revision and ends even")
		}
		return nil
	case s.Key == topology.Node || s.Key == topology.Zone:
		return a.addSpread(s.Key)
	default:
		return nil
	}
}

// LeaveSinglePoint prefers zones, since replicas on several nodes of one zone still go down together.
func (a *Adviser) LeaveSinglePoint() *finding.Patch {
	if patch := a.addSpread(topology.Zone); patch != nil || a.problem.Key == topology.Zone {
		return patch
	}
	return a.addSpread(topology.Node)
}

// addSpread adds a hard spread, where the rollout that this starts has somewhere to put a pod in another domain.
func (a *Adviser) addSpread(key topology.Key) *finding.Patch {
	w := a.workload
	if w.Deployment == nil || !a.Snapshot.AtLeast(plan.SinceMatchLabelKeys) || len(fit.ClaimNames(&w.Template.Spec)) > 0 ||
		slices.ContainsFunc(w.Template.Spec.TopologySpreadConstraints, a.countsNothing) {
		return nil
	}
	check := a.Now.Check(w.Replicas()[0].Successor())
	domains := check.Reach().Domains(key)
	if len(domains) < 2 {
		return nil
	}
	// A hard spread has to use every domain before it uses one twice, so a full one would leave pods Pending.
	roomy := 0
	for _, nodes := range domains {
		if slices.ContainsFunc(nodes, func(node *snapshot.Node) bool { return check.Passes(node, fit.Every&^fit.Spread) }) {
			if roomy++; roomy >= w.Desired() {
				break
			}
		}
	}
	if roomy < min(len(domains), w.Desired()) {
		return nil
	}
	constraints := lists.Without(w.Template.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return c.TopologyKey == string(key) && fit.Selects(c.LabelSelector, w.Template.Labels)
	})
	if slices.ContainsFunc(constraints, func(c corev1.TopologySpreadConstraint) bool { return c.TopologyKey == string(key) && fit.IsHard(&c) }) {
		return nil
	}
	return a.patchPods(podPatch{TopologySpreadConstraints: append(constraints, corev1.TopologySpreadConstraint{
		MaxSkew: 1, TopologyKey: string(key), WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: w.Deployment.Spec.Selector,
		MatchLabelKeys: []string{appsv1.DefaultDeploymentUniqueLabelKey}, NodeTaintsPolicy: new(corev1.NodeInclusionPolicyHonor),
	})}, "require an even spread over %ss; a pod then stays Pending rather than join its siblings", key.Noun())
}

func (a *Adviser) countsNothing(constraint corev1.TopologySpreadConstraint) bool {
	return fit.IsBlank(fit.SpreadSelector(&constraint, a.workload.Pods[0]))
}

// CountItsOwn gives the workload's selector to each spread that does not count its pods.
func (a *Adviser) CountItsOwn() *finding.Patch {
	w, mended := a.workload, false
	constraints := slices.Clone(w.Template.Spec.TopologySpreadConstraints)
	for _, c := range lists.Pointers(constraints) {
		if a.countsNothing(*c) || !fit.Selects(c.LabelSelector, w.Pods[0].Labels) {
			if c.LabelSelector, mended = w.Selector(), true; w.Deployment != nil && a.Snapshot.AtLeast(plan.SinceMatchLabelKeys) {
				c.MatchLabelKeys = []string{appsv1.DefaultDeploymentUniqueLabelKey}
			}
		}
	}
	if !mended {
		return nil
	}
	return a.patchPods(podPatch{TopologySpreadConstraints: constraints}, "have the spread count the workload's own pods")
}

// RaiseMaxSkew loosens the finer of two spreads that cannot both hold, by as little as will do.
func (a *Adviser) RaiseMaxSkew() *finding.Patch {
	conflict := a.problem.Conflict
	if conflict == nil || !a.editable() {
		return nil
	}
	constraints := slices.Clone(a.workload.Template.Spec.TopologySpreadConstraints)
	i := slices.IndexFunc(constraints, func(c corev1.TopologySpreadConstraint) bool {
		return c.TopologyKey == conflict.Fine.TopologyKey && fit.IsHard(&c)
	})
	if i < 0 {
		return nil
	}
	// With room for all replicas in each fine domain, only the coarse rule is left.
	constraints[i].MaxSkew = int32(sort.Search(conflict.Replicas, conflict.HoldsWith)) //nolint:gosec // a count of pods
	return a.patchPods(podPatch{TopologySpreadConstraints: constraints}, "raise maxSkew by %s to %d, with which both spreads can hold", conflict.Fine.Key.Name(), constraints[i].MaxSkew)
}

// LeaveOutDomain takes a domain that the pods cannot reach out of their spread.
func (a *Adviser) LeaveOutDomain() *finding.Patch {
	adjustment := plan.Adjustment(a.Cluster, a.workload)
	if adjustment == nil || len(adjustment.HonorTaints)+len(adjustment.Requirements) == 0 {
		return nil
	}
	return a.adjust(adjustment, "so that the spread counts only what the pods can use")
}

func (a *Adviser) adjust(adjustment *v1alpha1.Adjustment, purpose string) *finding.Patch {
	spec := a.workload.Template.Spec.DeepCopy()
	steer.AdjustSpec(spec, adjustment)
	var pod podPatch
	if len(adjustment.HonorTaints)+len(adjustment.SpreadPerRevision) > 0 {
		pod.TopologySpreadConstraints = spec.TopologySpreadConstraints
	}
	if len(adjustment.Requirements) > 0 {
		pod.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution,
		}}
	}
	return a.patchPods(pod, "add %s, %s", plan.DescribeAdjustment(adjustment), purpose)
}

// LowerMinDomains asks for no more domains than there are.
func (a *Adviser) LowerMinDomains() *finding.Patch {
	spread := a.problem.Spread
	if spread == nil || spread.MinDomains == nil || !a.editable() {
		return nil
	}
	usable := len(a.Now.Check(a.problem.Pods[0]).Reach().Domains(spread.Key))
	spec := a.workload.Template.Spec.DeepCopy()
	i := slices.IndexFunc(spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return c.TopologyKey == spread.TopologyKey && fit.IsHard(&c)
	})
	if i < 0 || usable == 0 || usable < len(spread.Counts) {
		return nil
	}
	spec.TopologySpreadConstraints[i].MinDomains = new(int32(usable)) //nolint:gosec // a count of nodes
	also := ""
	// The patch starts a rollout, which can end uneven while the old revision is counted.
	if adjustment := plan.Adjustment(a.Cluster, a.workload); adjustment != nil && slices.Contains(adjustment.SpreadPerRevision, spread.TopologyKey) {
		perRevision := &v1alpha1.Adjustment{SpreadPerRevision: []string{spread.TopologyKey}}
		steer.AdjustSpec(spec, perRevision)
		also = ", and add " + plan.DescribeAdjustment(perRevision) + " so that the rollout ends even"
	}
	return a.patchPods(podPatch{TopologySpreadConstraints: spec.TopologySpreadConstraints}, "lower minDomains to the %s that there %s%s",
		words.Count(usable, spread.Key.Noun()), words.Verb(usable, "is", "are"), also)
}

// FewerReplicas is for a rule of one replica per domain. Relaxing that rule would not do: the old pods would still repel the new.
func (a *Adviser) FewerReplicas() *finding.Patch {
	w := a.workload
	placed := len(a.Soon.Replicas(w))
	if w.Deployment == nil && w.StatefulSet == nil || a.problem.Spread != nil || a.problem.Distribution == nil ||
		len(a.problem.Pods) == 0 || w.RollingOut() || placed == 0 {
		return nil
	}
	return a.patchWorkload(workloadPatch{Spec: specPatch{Replicas: new(int32(placed))}}, //nolint:gosec // a count of pods
		"as a stopgap that adds no capacity, run only the %s that can be placed; scale back up once there is another %s",
		words.Count(placed, "replica"), a.problem.Key.Noun())
}

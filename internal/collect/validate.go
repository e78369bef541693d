package collect

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/elbowroom/elbowroom/internal/collect/defaults"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// validate refuses a defaulted manifest that the API server would refuse, where
// the fault would make a prediction meaningless. It is not the server's whole validation.
func validate(obj object) error {
	var err error
	switch o := obj.(type) {
	case *appsv1.Deployment:
		err = cmp.Or(validateSelector(o.Spec.Selector, &o.Spec.Template), validateReplicas(o.Spec.Replicas), validateStrategy(o.Spec.Strategy))
	case *appsv1.StatefulSet:
		err = cmp.Or(validateSelector(o.Spec.Selector, &o.Spec.Template), validateReplicas(o.Spec.Replicas))
	case *appsv1.ReplicaSet:
		err = cmp.Or(validateSelector(o.Spec.Selector, &o.Spec.Template), validateReplicas(o.Spec.Replicas))
	case *appsv1.DaemonSet:
		err = validateSelector(o.Spec.Selector, &o.Spec.Template)
	}
	if spec := podSpecOf(obj); spec != nil && err == nil {
		return cmp.Or(validateContainers(spec), validateSpreads(spec.TopologySpreadConstraints), validateAffinity(spec))
	}
	return err
}

// podSpecOf returns a pod's spec or a workload's template's, and nil for other kinds.
func podSpecOf(obj object) *corev1.PodSpec {
	if pod, ok := obj.(*corev1.Pod); ok {
		return &pod.Spec
	}
	if template := templateOf(obj); template != nil {
		return &template.Spec
	}
	return nil
}

// templateOf returns a workload's template or one like a pod, and nil for other kinds.
func templateOf(obj object) *corev1.PodTemplateSpec {
	switch o := obj.(type) {
	case *corev1.Pod:
		return &corev1.PodTemplateSpec{ObjectMeta: o.ObjectMeta, Spec: o.Spec}
	case *appsv1.Deployment:
		return &o.Spec.Template
	case *appsv1.ReplicaSet:
		return &o.Spec.Template
	case *appsv1.StatefulSet:
		return &o.Spec.Template
	case *appsv1.DaemonSet:
		return &o.Spec.Template
	case *batchv1.Job:
		return &o.Spec.Template
	case *corev1.ReplicationController:
		return cmp.Or(o.Spec.Template, &corev1.PodTemplateSpec{})
	}
	return nil
}

func validateSelector(spec *metav1.LabelSelector, template *corev1.PodTemplateSpec) error {
	selector, err := metav1.LabelSelectorAsSelector(spec)
	switch {
	case err != nil:
		return fmt.Errorf("spec.selector: %w", err)
	case spec == nil || selector.Empty():
		return errors.New("spec.selector is missing")
	case !selector.Matches(labels.Set(template.Labels)):
		return fmt.Errorf("spec.selector (%s) does not match the template's labels (%s)", selector, labels.Set(template.Labels))
	}
	return nil
}

func validateReplicas(replicas *int32) error {
	if *replicas < 0 {
		return errors.New("spec.replicas is negative")
	}
	return nil
}

func validateStrategy(strategy appsv1.DeploymentStrategy) error {
	switch strategy.Type {
	case appsv1.RecreateDeploymentStrategyType:
		if strategy.RollingUpdate != nil {
			return errors.New("spec.strategy.rollingUpdate is set, but the type is Recreate")
		}
		return nil
	case appsv1.RollingUpdateDeploymentStrategyType:
		surge, surgeErr := intstr.GetScaledValueFromIntOrPercent(strategy.RollingUpdate.MaxSurge, 100, true)
		down, downErr := intstr.GetScaledValueFromIntOrPercent(strategy.RollingUpdate.MaxUnavailable, 100, true)
		if surgeErr != nil || downErr != nil || surge < 0 || down < 0 || surge+down == 0 {
			return errors.New("spec.strategy.rollingUpdate: maxSurge and maxUnavailable must be counts or percentages, and not both 0")
		}
		return nil
	}
	return fmt.Errorf("spec.strategy.type is %q, not RollingUpdate or Recreate", strategy.Type)
}

func validateContainers(spec *corev1.PodSpec) error {
	if len(spec.Containers) == 0 {
		return errors.New("it has no containers")
	}
	for c := range defaults.Containers(spec) {
		amounts := corev1.ResourceList{}
		maps.Copy(amounts, c.Resources.Limits)
		maps.Copy(amounts, c.Resources.Requests)
		for _, name := range slices.Sorted(maps.Keys(amounts)) {
			request := amounts[name]
			if request.Sign() < 0 {
				return fmt.Errorf("container %s asks for a negative amount of %s", c.Name, name)
			}
			if limit, limited := c.Resources.Limits[name]; limited && request.Cmp(limit) > 0 {
				return fmt.Errorf("container %s requests %s of %s, above its limit of %s", c.Name, &request, name, &limit)
			}
		}
	}
	return nil
}

func validateSpreads(spreads []corev1.TopologySpreadConstraint) error {
	for _, spread := range spreads {
		known := spread.WhenUnsatisfiable == corev1.DoNotSchedule || spread.WhenUnsatisfiable == corev1.ScheduleAnyway
		if spread.MaxSkew < 1 || spread.TopologyKey == "" || !known {
			return errors.New("a topology spread constraint needs a topologyKey, a maxSkew of 1 or more, and whenUnsatisfiable: DoNotSchedule or ScheduleAnyway")
		}
		if _, err := metav1.LabelSelectorAsSelector(spread.LabelSelector); err != nil {
			return fmt.Errorf("topology spread constraint on %s: %w", spread.TopologyKey, err)
		}
	}
	return nil
}

func validateAffinity(spec *corev1.PodSpec) error {
	if a := spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		if _, err := nodeaffinity.NewNodeSelector(a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution); err != nil {
			return fmt.Errorf("node affinity: %w", err)
		}
	}
	for _, term := range snapshot.RequiredPodTerms(spec) {
		if term.TopologyKey == "" {
			return errors.New("a pod affinity or anti-affinity term has no topologyKey")
		}
		if _, err := metav1.LabelSelectorAsSelector(term.LabelSelector); err != nil {
			return fmt.Errorf("pod affinity or anti-affinity on %s: %w", term.TopologyKey, err)
		}
	}
	return nil
}

package predict

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/elbowroom/elbowroom/internal/snapshot"
)

const enforceLabel = "pod-security.kubernetes.io/enforce"

// Gaps lists what a manifest has that could affect scheduling and that Findings does not judge, and reports whether it judges anything.
func Gaps(s *snapshot.Snapshot, manifest snapshot.Manifest) (gaps []snapshot.Gap, judged bool) {
	gaps, written := slices.Clone(manifest.Gaps), snapshot.New(manifest.Objects, snapshot.Capacity{})
	judged = len(written.Workloads)+len(manifest.Holders)+len(manifest.DisruptionBudgets) > 0 || manifest.Capacity != nil
	for _, scaler := range manifest.Scalers {
		if target := targetOf(scaler); isScalable(written.Workload(target)) || isScalable(s.Workload(target)) || holderOf(manifest, target) != nil {
			judged = true
		} else {
			gaps = append(gaps, snapshot.Gap{
				Resource: "horizontalpodautoscalers", Object: "HorizontalPodAutoscaler/" + scaler.Name,
				Cause: fmt.Sprintf("its target %s is not in the manifest, and is no Deployment or StatefulSet of the cluster", target),
			})
		}
	}
	// These bear on every pod that is created from now on.
	forOthers := func(resource, object, namespace string) {
		if slices.ContainsFunc(s.Workloads, func(w *snapshot.Workload) bool {
			return (namespace == "" || w.Namespace == namespace) && written.Workload(w.Reference) == nil
		}) {
			gaps = append(gaps, snapshot.Gap{Resource: resource, Object: object, Cause: "the next pods of workloads outside the manifest were not held to it"})
		}
	}
	for _, limits := range manifest.LimitRanges {
		if !slices.ContainsFunc(s.LimitRanges, func(old *corev1.LimitRange) bool {
			return old.Namespace == limits.Namespace && equality.Semantic.DeepEqual(old.Spec, limits.Spec)
		}) {
			forOthers("limitranges", "LimitRange/"+limits.Name, limits.Namespace)
		}
	}
	for _, namespace := range manifest.Namespaces {
		if level := namespace.Labels[enforceLabel]; level != "" && level != s.Namespace(namespace.Name).Labels[enforceLabel] {
			forOthers("namespaces", "Namespace/"+namespace.Name, namespace.Name)
		}
	}
	for _, class := range manifest.PriorityClasses {
		if old := s.PriorityClass(class.Name); class.GlobalDefault && (old == nil || !old.GlobalDefault) {
			forOthers("priorityclasses", "PriorityClass/"+class.Name, "")
		}
	}
	return gaps, judged
}

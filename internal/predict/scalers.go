package predict

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/utils/ptr"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// bound gives the replica count that a HorizontalPodAutoscaler makes of another.
type bound func(scaler *autoscalingv2.HorizontalPodAutoscaler, count int32) int32

func withinBounds(scaler *autoscalingv2.HorizontalPodAutoscaler, count int32) int32 {
	if count == 0 {
		// That switches it off.
		return 0
	}
	return max(min(count, scaler.Spec.MaxReplicas), ptr.Deref(scaler.Spec.MinReplicas, 1))
}

func atMost(scaler *autoscalingv2.HorizontalPodAutoscaler, _ int32) int32 {
	return scaler.Spec.MaxReplicas
}

func targetOf(scaler *autoscalingv2.HorizontalPodAutoscaler) v1alpha1.Reference {
	return v1alpha1.Reference{Kind: scaler.Spec.ScaleTargetRef.Kind, Namespace: scaler.Namespace, Name: scaler.Spec.ScaleTargetRef.Name}
}

// scaled gives the manifest with the counts that its HorizontalPodAutoscalers set, on its own workloads or the cluster's.
func scaled(live *snapshot.Snapshot, manifest snapshot.Manifest, to bound) snapshot.Manifest {
	written := snapshot.New(manifest.Objects, snapshot.Capacity{})
	manifest.Holders = slices.Clone(manifest.Holders)
	for _, scaler := range manifest.Scalers {
		target := targetOf(scaler)
		if holder := holderOf(manifest, target); holder != nil {
			holder.Count = new(to(scaler, ptr.Deref(holder.Count, 1)))
		}
		current := live.Workload(target)
		w := cmp.Or(written.Workload(target), current)
		if !isScalable(w) {
			continue
		}
		if w.Meta.Annotations[snapshot.AnnotationReplicasUnset] == "" || !isScalable(current) {
			current = w
		}
		count := new(to(scaler, int32(current.Desired()))) //nolint:gosec // it was an int32
		if w.Deployment != nil {
			d := w.Deployment.DeepCopy()
			d.Spec.Replicas = count
			delete(d.Annotations, snapshot.AnnotationReplicasUnset)
			manifest.Deployments = snapshot.LayOver(manifest.Deployments, []*appsv1.Deployment{d}, replace)
		} else {
			set := w.StatefulSet.DeepCopy()
			set.Spec.Replicas = count
			delete(set.Annotations, snapshot.AnnotationReplicasUnset)
			manifest.StatefulSets = snapshot.LayOver(manifest.StatefulSets, []*appsv1.StatefulSet{set}, replace)
		}
	}
	return manifest
}

func isScalable(w *snapshot.Workload) bool {
	return w != nil && (w.Deployment != nil || w.StatefulSet != nil)
}

func holderOf(manifest snapshot.Manifest, ref v1alpha1.Reference) *snapshot.Holder {
	return lists.Find(lists.Pointers(manifest.Holders), func(holder *snapshot.Holder) bool { return refOf(holder.Kind, &holder.Meta) == ref })
}

// atMaximum adds, as information, what would not fit if all HorizontalPodAutoscalers were at their maximums at once.
func atMaximum(c *change, manifest snapshot.Manifest, findings []finding.Finding) []finding.Finding {
	if len(manifest.Scalers) == 0 {
		return findings
	}
	n, peak := &notes{change: c, findings: findings}, play(apply(c.live, scaled(c.live, manifest, atMost), c.policy), favourable)
	for _, f := range peak.addNotes(peak.findings(nil)) {
		scaler := lists.Find(manifest.Scalers, func(scaler *autoscalingv2.HorizontalPodAutoscaler) bool { return targetOf(scaler) == keyOf(f.Subject) })
		misplaced := f.Reason == v1alpha1.ReasonReplicasClumped || f.Reason == v1alpha1.ReasonSpotConcentration
		if scaler != nil && f.Severity != finding.Info && !misplaced && indexOf(findings, f) < 0 {
			n.add(f.Subject, f.Reason, finding.Info, "at the maximum of HorizontalPodAutoscaler/%s, %d replicas, %s", scaler.Name, scaler.Spec.MaxReplicas, f.Message)
		}
	}
	return n.findings
}

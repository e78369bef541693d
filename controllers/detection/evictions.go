package detection

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
)

// evictions holds, for each workload, the last eviction that was someone's choice and not a drain or a lost node.
type evictions struct {
	mu   sync.Mutex
	seen map[v1alpha1.Reference]eviction
}

type eviction struct {
	by string
	at time.Time
}

// WatchEvictions has the controller learn who evicts pods. A pass would miss that: the pod and its node are soon gone.
func (d *Controller) WatchEvictions(ctx context.Context) error {
	return d.View.WatchPods(ctx, func(old, pod *corev1.Pod) {
		owner := metav1.GetControllerOfNoCopy(pod)
		if wasEvicted(old) || !wasEvicted(pod) || pod.Labels[marks.HeldBy] != "" || owner == nil || !d.Leads() {
			return
		}
		if by := d.evictor(ctx, pod); by != "" {
			d.evictions.mu.Lock()
			defer d.evictions.mu.Unlock()
			if d.evictions.seen == nil {
				d.evictions.seen = map[v1alpha1.Reference]eviction{}
			}
			d.evictions.seen[snapshot.WorkloadOf(pod, owner)] = eviction{by: by, at: d.Clock.Now()}
		}
	})
}

func wasEvicted(pod *corev1.Pod) bool {
	condition := snapshot.PodCondition(pod, corev1.DisruptionTarget)
	return condition.Status == corev1.ConditionTrue && condition.Reason == "EvictionByEvictionAPI"
}

// evictor tells from the pod's node who evicted it. It is empty where the node is going for a reason that is not to save money.
func (d *Controller) evictor(ctx context.Context, pod *corev1.Pod) string {
	var node corev1.Node
	if err := d.View.Get(ctx, client.ObjectKey{Name: pod.Spec.NodeName}, &node); err != nil {
		return ""
	}
	if slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == "ToBeDeletedByClusterAutoscaler" }) {
		return "cluster-autoscaler's scale-down"
	}
	if !snapshot.BeingRemoved(&node) && !node.Spec.Unschedulable {
		return "a descheduler or another client of the Eviction API"
	}
	for _, owner := range node.OwnerReferences {
		var claim karpv1.NodeClaim
		if owner.Kind == "NodeClaim" && d.View.Get(ctx, client.ObjectKey{Name: owner.Name}, &claim) == nil {
			for _, condition := range claim.Status.Conditions {
				if condition.Type == karpv1.ConditionTypeDisruptionReason && condition.Reason == string(karpv1.DisruptionReasonUnderutilized) {
					return "Karpenter's consolidation"
				}
			}
		}
	}
	return ""
}

// NoteEvictions writes each on the repair that it followed, where it outlasts a restart.
func (d *Controller) NoteEvictions(ctx context.Context, pass *state.Pass) (err error) {
	d.evictions.mu.Lock()
	seen := d.evictions.seen
	d.evictions.seen = nil
	d.evictions.mu.Unlock()
	for _, workload := range slices.SortedFunc(maps.Keys(seen), snapshot.CompareReferences) {
		e := seen[workload]
		before := pass.History.For(workload).Repairs().Where(func(r *v1alpha1.Remediation) bool {
			return r.Status.Phase == v1alpha1.PhaseSucceeded && r.Status.FinishedAt.Time.Before(e.at)
		})
		if len(before) > 0 && before[0].Status.EvictedBy == "" {
			noted := before[0].DeepCopy()
			noted.Status.EvictedBy = e.by
			err = errors.Join(err, client.IgnoreNotFound(d.Live.Status().Patch(ctx, noted, client.MergeFrom(before[0]))))
		}
	}
	return err
}

package detection

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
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

// WatchEvictions has the loop learn who evicts pods. A pass would miss that: the pod and its node are soon gone.
func (l *Loop) WatchEvictions(ctx context.Context, informers cache.Informers) error {
	informer, err := informers.GetInformer(ctx, &corev1.Pod{}, cache.BlockUntilSynced(false))
	if err != nil {
		return err
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{UpdateFunc: func(oldObject, newObject any) {
		old, _ := oldObject.(*corev1.Pod)
		pod, _ := newObject.(*corev1.Pod)
		if old == nil || pod == nil || wasEvicted(old) || !wasEvicted(pod) || pod.Labels[marks.HeldBy] != "" {
			return
		}
		select {
		case <-l.Elected:
		default:
			return
		}
		if by, workload := l.evictor(ctx, pod), workloadOf(pod); by != "" && workload.Name != "" {
			l.evictions.mu.Lock()
			defer l.evictions.mu.Unlock()
			if l.evictions.seen == nil {
				l.evictions.seen = map[v1alpha1.Reference]eviction{}
			}
			l.evictions.seen[workload] = eviction{by: by, at: time.Now()}
		}
	}})
	return err
}

func wasEvicted(pod *corev1.Pod) bool {
	condition := snapshot.PodCondition(pod, corev1.DisruptionTarget)
	return condition.Status == corev1.ConditionTrue && condition.Reason == "EvictionByEvictionAPI"
}

func workloadOf(pod *corev1.Pod) v1alpha1.Reference {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return snapshot.WorkloadOf(pod, owner)
	}
	return v1alpha1.Reference{}
}

// evictor tells from the pod's node who evicted it. It is empty where the node is going for a reason that is not to save money.
func (l *Loop) evictor(ctx context.Context, pod *corev1.Pod) string {
	var node corev1.Node
	if err := l.Cached.Get(ctx, client.ObjectKey{Name: pod.Spec.NodeName}, &node); err != nil {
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
		if owner.Kind == "NodeClaim" && l.Cached.Get(ctx, client.ObjectKey{Name: owner.Name}, &claim) == nil {
			for _, condition := range claim.Status.Conditions {
				if condition.Type == karpv1.ConditionTypeDisruptionReason && condition.Reason == string(karpv1.DisruptionReasonUnderutilized) {
					return "Karpenter's consolidation"
				}
			}
		}
	}
	return ""
}

// noteEvictions writes each on the repair that it followed, where it outlasts a restart.
func (l *Loop) noteEvictions(ctx context.Context, past state.History) (err error) {
	l.evictions.mu.Lock()
	seen := l.evictions.seen
	l.evictions.seen = nil
	l.evictions.mu.Unlock()
	for workload, e := range seen {
		before := past.For(workload).Where(func(r *v1alpha1.Remediation) bool {
			return r.Status.Phase == v1alpha1.PhaseSucceeded && r.Status.FinishedAt.Time.Before(e.at)
		})
		if len(before) > 0 && before[0].Status.EvictedBy == "" {
			noted := before[0].DeepCopy()
			noted.Status.EvictedBy = e.by
			err = errors.Join(err, client.IgnoreNotFound(l.Live.Status().Patch(ctx, noted, client.MergeFrom(before[0]))))
		}
	}
	return err
}

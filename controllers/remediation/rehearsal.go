package remediation

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/apply"
	"github.com/elbowroom/elbowroom/internal/collect"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/metrics"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/steer"
)

// registrationLag is how long the API server may take to learn that the webhook wants a workload's pods.
const registrationLag = 5 * time.Second

// rehearse asks the API server what would become of the successor of a step's target, and puts the answer
// into c, where plans and checks find it. It waits if the webhook, which is to steer that pod, gave no answer.
func (r *run) rehearse(ctx context.Context, c *diagnose.Cluster, step *v1alpha1.StepStatus) (Wait, error) {
	pod := c.Snapshot.Pod(step.Target)
	rehearsal, answered, err := r.dryRun(ctx, c, pod, step)
	if err == nil && rehearsal.Modelled != "" {
		// Its own namespace still shows whether the webhook is reached.
		answered, err = r.Pods().Rehearse(ctx, plan.Placeholder(c, pod, &v1alpha1.Placement{}, r.Namespace, marks.IDOf(pod.UID), marks.Lease{}))
		if refusal, refused := errors.AsType[*apply.RefusedError](err); refused {
			err = failed("the webhook could not be tried, since a placeholder is refused: %s", refusal.Cause)
		}
	}
	if err != nil {
		return Wait{}, err
	}
	c.Rehearsals[pod.Workload], step.Unrehearsed = rehearsal, rehearsal.Modelled
	switch {
	case rehearsal.Refusal != "":
		metrics.ObserveRehearsal(metrics.RehearsalRefused)
	case !answered:
		return r.awaitWebhook()
	case rehearsal.Modelled != "":
		metrics.ObserveRehearsal(metrics.RehearsalModelled)
	default:
		metrics.ObserveRehearsal(metrics.RehearsalAdmitted)
	}
	r.status.UnansweredSince = nil
	return Wait{}, nil
}

func (r *run) dryRun(ctx context.Context, c *diagnose.Cluster, pod *snapshot.Pod, step *v1alpha1.StepStatus) (rehearsal diagnose.Rehearsal, answered bool, err error) {
	plain, err := r.readSuccessor(ctx, pod)
	if err != nil {
		return rehearsal, false, err
	}
	// Admission has to take it with Elbowroom's terms, and plans need it without.
	steered := plain.DeepCopy()
	if adjustment := plan.Adjustment(c, pod.Workload); adjustment != nil {
		steer.Adjust(steered, adjustment)
	}
	marks.Succeed(steered, pod.UID, r.id, r.MoveLease())
	steer.Successor(steered, step, r.id)
	if answered, err = r.Pods().Rehearse(ctx, steered); err == nil {
		_, err = r.Pods().Rehearse(ctx, plain)
	}
	switch refusal, refused := errors.AsType[*apply.RefusedError](err); {
	case errors.Is(err, apply.ErrMayNotRehearse):
		return diagnose.Rehearsal{Modelled: err.Error()}, false, nil
	case !refused:
		collect.Trim(plain)
		return diagnose.Rehearsal{Pod: plain}, answered, err
	case step.Reason == v1alpha1.ReasonRolloutDeadlock:
		// The pod that is to take the place exists already. This one would be of the old revision, and is not wanted.
		return diagnose.Rehearsal{Modelled: "the old revision's pod is refused"}, false, nil
	case step.Action == v1alpha1.ActionEvictPod && plan.OwnShareCovers(c.Snapshot, pod, refusal.Cause):
		return diagnose.Rehearsal{Modelled: "its quota has room for it only once " + pod.Name + " has gone"}, false, nil
	default:
		return diagnose.Rehearsal{Refusal: refusal.Cause}, false, nil
	}
}

func (r *run) awaitWebhook() (Wait, error) {
	if r.status.UnansweredSince == nil {
		r.status.UnansweredSince = &metav1.Time{Time: r.now}
	}
	unanswered := Wait{What: "the API server to reach Elbowroom's webhook, without which no pod is moved"}
	if r.now.Sub(r.status.UnansweredSince.Time) > registrationLag {
		metrics.ObserveRehearsal(metrics.RehearsalUnanswered)
	}
	return unanswered, r.await(unanswered, r.status.UnansweredSince.Time)
}

func (r *run) unansweredPoll() time.Duration {
	if r.now.Sub(r.status.UnansweredSince.Time) > registrationLag {
		return idlePoll
	}
	return poll / 4
}

// readSuccessor gives the pod that a pod's controller would send in its place, from the whole template as it is now.
func (r *run) readSuccessor(ctx context.Context, pod *snapshot.Pod) (*corev1.Pod, error) {
	owner := metav1.GetControllerOf(pod)
	if owner == nil {
		return nil, cancelled("%s has no controller", pod.Name)
	}
	key := client.ObjectKey{Namespace: pod.Namespace, Name: owner.Name}
	// It would demand the right to update the owner.
	owner.BlockOwnerDeletion = nil
	if owner.Kind == snapshot.KindStatefulSet {
		var set appsv1.StatefulSet
		err := r.Live.Get(ctx, key, &set)
		return member(&set, pod.Pod, fromTemplate(&set.Spec.Template, pod.Namespace, owner)), orGone(err, owner)
	}
	var set appsv1.ReplicaSet
	err := r.Live.Get(ctx, key, &set)
	return fromTemplate(&set.Spec.Template, pod.Namespace, owner), orGone(err, owner)
}

func orGone(err error, owner *metav1.OwnerReference) error {
	if err != nil && client.IgnoreNotFound(err) == nil {
		return cancelled("%s/%s has gone", owner.Kind, owner.Name)
	}
	return err
}

// fromTemplate leaves the name to the API server, since one that exists is refused.
func fromTemplate(template *corev1.PodTemplateSpec, namespace string, owner *metav1.OwnerReference) *corev1.Pod {
	return &corev1.Pod{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, GenerateName: owner.Name + "-", OwnerReferences: []metav1.OwnerReference{*owner},
		Labels: maps.Clone(template.Labels), Annotations: template.Annotations, Finalizers: template.Finalizers,
	}}
}

// member gives a new pod the identity and the claims of one that a StatefulSet has.
func member(set *appsv1.StatefulSet, old, pod *corev1.Pod) *corev1.Pod {
	pod.Spec.Hostname, pod.Spec.Subdomain = old.Name, set.Spec.ServiceName
	for _, key := range []string{appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel, appsv1.StatefulSetRevisionLabel} {
		marks.Label(pod, key, old.Labels[key])
	}
	for _, claim := range set.Spec.VolumeClaimTemplates {
		pod.Spec.Volumes = append(slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == claim.Name }), corev1.Volume{
			Name:         claim.Name,
			VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name + "-" + old.Name}},
		})
	}
	return pod
}

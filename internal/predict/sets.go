package predict

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

const (
	kindJob                   = "Job"
	kindReplicationController = "ReplicationController"
)

// podSet is a number of like pods that never roll out: a Job's, a ReplicaSet's, a ReplicationController's, or one bare pod.
type podSet struct {
	ref      v1alpha1.Reference
	count    int32
	template *corev1.PodTemplateSpec
	owners   []metav1.OwnerReference
}

func (c *change) applySets(o *snapshot.Objects, manifest snapshot.Objects) {
	add := func(apiVersion, kind string, meta *metav1.ObjectMeta, template *corev1.PodTemplateSpec, wanted, current *int32) {
		if ref := refOf(kind, meta); metav1.GetControllerOfNoCopy(meta) == nil && template != nil {
			c.named[ref] = true
			c.sets = append(c.sets, podSet{ref, *c.replicas(kind, meta, wanted, current), template, controlledBy(apiVersion, kind, meta)})
		}
	}
	o.Jobs = layOver(o.Jobs, manifest.Jobs, func(old, job *batchv1.Job) *batchv1.Job {
		// A Job that exists is not run again.
		if old == nil && !ptr.Deref(job.Spec.Suspend, false) {
			parallelism := ptr.Deref(job.Spec.Parallelism, 1)
			add("batch/v1", kindJob, &job.ObjectMeta, &job.Spec.Template, new(min(parallelism, ptr.Deref(job.Spec.Completions, parallelism))), nil)
		}
		return keepLive(old, job)
	})
	o.ReplicaSets = layOver(o.ReplicaSets, manifest.ReplicaSets, func(old, set *appsv1.ReplicaSet) *appsv1.ReplicaSet {
		add("apps/v1", snapshot.KindReplicaSet, &set.ObjectMeta, &set.Spec.Template, set.Spec.Replicas, ptr.Deref(old, appsv1.ReplicaSet{}).Spec.Replicas)
		return keepLive(old, set)
	})
	o.ReplicationControllers = layOver(o.ReplicationControllers, manifest.ReplicationControllers, func(old, r *corev1.ReplicationController) *corev1.ReplicationController {
		add("v1", kindReplicationController, &r.ObjectMeta, r.Spec.Template, r.Spec.Replicas, ptr.Deref(old, corev1.ReplicationController{}).Spec.Replicas)
		return keepLive(old, r)
	})
	for _, pod := range snapshot.Sorted(manifest.Pods) {
		ref := refOf(snapshot.KindPod, pod)
		c.named[ref] = true
		if !slices.ContainsFunc(o.Pods, func(p *corev1.Pod) bool { return p.Name == pod.Name && p.Namespace == pod.Namespace }) {
			c.sets = append(c.sets, podSet{ref: ref, count: 1, template: &corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}})
		}
	}
}

func (s *simulation) startSets() {
	for _, set := range s.sets {
		w := cmp.Or(s.applied.Workload(set.ref), &snapshot.Workload{Reference: set.ref})
		model := s.admit(w, set.template, set.owners)
		if model == nil {
			continue
		}
		if w.Kind == snapshot.KindPod {
			model.Name = w.Name
		}
		s.scale(w, s.replicasOf(w), int(set.count), model)
	}
}

// finishJobs ends each new Job that has a pod running. Its Pending pods would take that one's place in turn.
func (s *simulation) finishJobs() {
	for _, set := range s.sets {
		if w := s.applied.Workload(set.ref); set.ref.Kind == kindJob && slices.ContainsFunc(s.replicasOf(w), s.placed) {
			for _, pod := range s.replicasOf(w) {
				s.remove(pod)
			}
		}
	}
}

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
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

const (
	kindJob                   = "Job"
	kindCronJob               = "CronJob"
	kindReplicationController = "ReplicationController"
)

// podSet is a number of like pods that never roll out: a Job's, a ReplicaSet's, a ReplicationController's, or one bare pod.
type podSet struct {
	ref      v1alpha1.Reference
	count    int32
	template *corev1.PodTemplateSpec
	owners   []metav1.OwnerReference
	// held is set for a Holder's, which take the place of the pods that it has.
	held bool
}

func (c *change) applySets(o *snapshot.Objects, manifest snapshot.Objects) {
	add := func(apiVersion, kind string, meta *metav1.ObjectMeta, template *corev1.PodTemplateSpec, wanted, current *int32) {
		if ref := refOf(kind, meta); metav1.GetControllerOfNoCopy(meta) == nil && template != nil {
			c.named[ref] = true
			c.sets = append(c.sets, podSet{ref: ref, count: *c.replicas(kind, meta, wanted, current), template: template, owners: controlledBy(apiVersion, kind, meta)})
		}
	}
	o.Jobs = snapshot.LayOver(o.Jobs, manifest.Jobs, func(old, job *batchv1.Job) *batchv1.Job {
		// A Job that exists is not run again.
		if old == nil && !ptr.Deref(job.Spec.Suspend, false) {
			parallelism := ptr.Deref(job.Spec.Parallelism, 1)
			add("batch/v1", kindJob, &job.ObjectMeta, &job.Spec.Template, new(min(parallelism, ptr.Deref(job.Spec.Completions, parallelism))), nil)
		}
		return keepLive(old, job)
	})
	o.ReplicaSets = snapshot.LayOver(o.ReplicaSets, manifest.ReplicaSets, func(old, set *appsv1.ReplicaSet) *appsv1.ReplicaSet {
		add("apps/v1", snapshot.KindReplicaSet, &set.ObjectMeta, &set.Spec.Template, set.Spec.Replicas, ptr.Deref(old, appsv1.ReplicaSet{}).Spec.Replicas)
		return keepLive(old, set)
	})
	o.ReplicationControllers = snapshot.LayOver(o.ReplicationControllers, manifest.ReplicationControllers, func(old, r *corev1.ReplicationController) *corev1.ReplicationController {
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

func (c *change) applyHolders(holders []snapshot.Holder) {
	for _, holder := range lists.Pointers(holders) {
		ref, count := refOf(holder.Kind, &holder.Meta), holder.Count
		if live := findWorkload(c.live, ref); count == nil && live != nil && live.Replicated() {
			count = new(int32(max(live.Desired(), 1))) //nolint:gosec // a count of pods
		}
		c.named[ref] = true
		c.sets = append(c.sets, podSet{
			ref: ref, count: *c.replicas(holder.Kind, &holder.Meta, count, nil), template: &holder.Template,
			owners: controlledBy(holder.APIVersion, holder.Kind, &holder.Meta), held: true,
		})
	}
}

// findWorkload also finds one of a custom kind.
func findWorkload(s *snapshot.Snapshot, ref v1alpha1.Reference) *snapshot.Workload {
	return lists.Find(s.Workloads, func(w *snapshot.Workload) bool { return keyOf(w.Reference) == ref })
}

func (s *simulation) startSets() {
	started := map[v1alpha1.Reference]*snapshot.Workload{}
	for _, set := range s.sets {
		first := started[set.ref] == nil
		if first {
			started[set.ref] = cmp.Or(findWorkload(s.applied, set.ref), &snapshot.Workload{Reference: set.ref})
		}
		w := started[set.ref]
		model := s.admit(w, set.template, set.owners)
		if model == nil {
			continue
		}
		if w.Kind == snapshot.KindPod {
			model.Name = w.Name
		}
		if w.Kind == kindJob || w.Kind == kindCronJob {
			s.jobs = append(s.jobs, w)
		}
		if !set.held {
			s.scale(w, s.replicasOf(w), int(set.count), model)
			continue
		}
		if first {
			s.scale(w, s.replicasOf(w), 0, model)
		}
		s.scale(w, nil, int(set.count), model)
	}
}

// finishJobs ends each new Job that has a pod running. Its Pending pods would take that one's place in turn.
func (s *simulation) finishJobs() {
	for _, w := range s.jobs {
		if slices.ContainsFunc(s.replicasOf(w), s.placed) {
			for _, pod := range s.replicasOf(w) {
				s.remove(pod)
			}
		}
	}
}

package predict

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/words"
)

// MostTried is the most replicas whose rollout is played out for a patch. The cost grows with the square.
const MostTried = 1000

// Edit is a workload or a pool as a patch leaves it. One field is set.
type Edit struct {
	Deployment  *appsv1.Deployment
	StatefulSet *appsv1.StatefulSet
	DaemonSet   *appsv1.DaemonSet
	Pool        *snapshot.Pool
}

// Outcome is what comes of an edit for one workload.
type Outcome struct {
	// Cluster and Workload are as they come to rest.
	Cluster  *diagnose.Cluster
	Workload *snapshot.Workload
	// Failure says why the workload does not get there, or how another is harmed on the way.
	Failure string
	// ReadyLost is the most of its Ready replicas that are down at once.
	ReadyLost int
	// Preempted has a workload for each pod that has to start again elsewhere.
	Preempted []*snapshot.Workload
}

// Try plays an edit out with every tie in the workload's favour, and with every tie against it.
// It links no new snapshot, so that its cost does not grow with the pods of other workloads.
func Try(c *diagnose.Cluster, w *snapshot.Workload, edit Edit) (best, worst Outcome) {
	best, created := try(c, w, edit, favourable)
	if !created || best.Failure != "" {
		return best, best
	}
	worst, _ = try(c, w, edit, unfavourable)
	return best, worst
}

func try(c *diagnose.Cluster, original *snapshot.Workload, edit Edit, l luck) (outcome Outcome, created bool) {
	ch := newChange(c.Snapshot, c.Policy)
	ch.applied = withPool(c.Snapshot, edit.Pool)
	w, s := ch.edited(original, edit), newSimulation(ch, c.Soon.Fork(), l)
	s.state.Snapshot = ch.applied
	s.takeOver(w)

	fewest, queued := original.ReadyCount(), map[*snapshot.Pod]bool{}
	byWorkload := map[*snapshot.Workload]map[*snapshot.Pod]bool{}
	s.beforeLeaving = func(pod *snapshot.Pod, node *snapshot.Node) {
		if pod.Workload == w && s.ready(pod) {
			fewest = min(fewest, lists.Count(s.replicasOf(w), s.ready)-1)
		}
		// A pod that has been waiting for this place takes it first.
		free := s.state.Free(node)
		freed, ruledOut := free.Plus(pod.Requests), keptOutBy(c.Stuck, pod, byWorkload)
		for _, rival := range c.Stuck {
			if rival.Workload != original && rival.Requests.FitsIn(freed) && (!rival.Requests.FitsIn(free) || ruledOut[rival]) && !queued[rival] {
				s.queue, queued[rival] = append(s.queue, rival), true
			}
		}
	}
	s.run(w)

	outcome = Outcome{Workload: w, Failure: s.failure(w), ReadyLost: max(0, min(len(s.replicasOf(w)), original.ReadyCount())-fewest)}
	for _, pod := range s.made {
		if pod.Workload != w {
			outcome.Preempted = append(outcome.Preempted, pod.Workload)
		}
	}
	s.settle(w)
	outcome.Cluster = c.After(s.state)
	return outcome, len(s.made) > 0
}

// keptOutBy gives those of some Pending pods that a pod may keep off its node by more than its size. One replica stands for all.
func keptOutBy(pending []*snapshot.Pod, pod *snapshot.Pod, known map[*snapshot.Workload]map[*snapshot.Pod]bool) map[*snapshot.Pod]bool {
	if known[pod.Workload] != nil {
		return known[pod.Workload]
	}
	repels := func(a, b *snapshot.Pod) bool {
		return slices.ContainsFunc(snapshot.RequiredAntiAffinity(&a.Spec), func(term corev1.PodAffinityTerm) bool { return fit.Selects(term.LabelSelector, b.Labels) })
	}
	counts := func(c corev1.TopologySpreadConstraint) bool { return fit.Selects(c.LabelSelector, pod.Labels) }
	kept, ports, volumes := map[*snapshot.Pod]bool{}, holdsPort(pod), len(fit.ClaimNames(&pod.Spec)) > 0
	for _, rival := range pending {
		if ports && holdsPort(rival) || volumes && len(fit.ClaimNames(&rival.Spec)) > 0 || repels(rival, pod) || repels(pod, rival) ||
			slices.ContainsFunc(rival.Spec.TopologySpreadConstraints, counts) {
			kept[rival] = true
		}
	}
	known[pod.Workload] = kept
	return kept
}

func withPool(s *snapshot.Snapshot, revised *snapshot.Pool) *snapshot.Snapshot {
	if revised == nil {
		return s
	}
	swap := func(pool *snapshot.Pool) *snapshot.Pool {
		if pool.Ref == revised.Ref {
			return revised
		}
		return pool
	}
	changed := *s
	changed.Pools, changed.Static = lists.Map(s.Pools, swap), lists.Map(s.Static, swap)
	return &changed
}

// edited gives a copy of a workload with an edit applied. A patch says what else its owner must do for a new template to roll out.
func (c *change) edited(original *snapshot.Workload, edit Edit) *snapshot.Workload {
	w := *original
	c.named[keyOf(w.Reference)] = true
	switch {
	case edit.Deployment != nil:
		w.Deployment = c.deployment(original.Deployment, edit.Deployment.DeepCopy())
		w.Meta, w.Template = &w.Deployment.ObjectMeta, &w.Deployment.Spec.Template
		w.Deployment.Spec.Paused = w.Deployment.Spec.Paused && !c.revised[keyOf(w.Reference)]
		if set := c.replicaSetFor(w.Deployment); set != nil {
			w.ReplicaSets = append(slices.Clip(w.ReplicaSets), set)
		}
	case edit.StatefulSet != nil:
		w.StatefulSet = c.statefulSet(original.StatefulSet, edit.StatefulSet)
		w.Meta, w.Template = &w.StatefulSet.ObjectMeta, &w.StatefulSet.Spec.Template
		if c.revised[keyOf(w.Reference)] {
			w.StatefulSet.Spec.UpdateStrategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
		}
	case edit.DaemonSet != nil:
		w.DaemonSet = c.daemonSet(nil, edit.DaemonSet)
		w.Meta, w.Template = &w.DaemonSet.ObjectMeta, &w.DaemonSet.Spec.Template
		w.DaemonSet.Spec.UpdateStrategy.Type = appsv1.RollingUpdateDaemonSetStrategyType
	}
	return &w
}

// takeOver gives an edited workload pods of its own in the original's places. Those that are Pending get another try on every node.
func (s *simulation) takeOver(w *snapshot.Workload) {
	originals := w.Replicas()
	w.Pods = nil
	for _, original := range originals {
		pod, node := *original, s.state.NodeOf(original)
		pod.Workload = w
		s.state.Unbind(original)
		switch {
		case node != nil:
			s.state.Bind(&pod, node)
		case w.StatefulSet != nil && s.revised[keyOf(w.Reference)]:
			continue
		default:
			s.madeUp[&pod], s.queue = true, append(s.queue, &pod)
		}
		w.Pods = append(w.Pods, &pod)
	}
}

func (s *simulation) failure(w *snapshot.Workload) string {
	if refusal := cmp.Or(s.refused[keyOf(w.Reference)], s.quotaRefusal(w)); refusal != "" {
		return refusal
	}
	replicas := s.replicasOf(w)
	if lists.Count(replicas, s.starts) < len(replicas) || s.holdsUpUpdate(w) != nil || w.Deployment != nil && slices.ContainsFunc(replicas, w.Outdated) {
		if w.Deployment == nil && w.StatefulSet == nil {
			return "some of its pods would stay Pending"
		}
		return fmt.Sprintf("it would stall with %d of %d replicas Ready", min(lists.Count(replicas, s.ready), w.Desired()), w.Desired())
	}
	for _, subject := range slices.SortedFunc(maps.Keys(s.preempted), snapshot.CompareReferences) {
		if subject.Kind == snapshot.KindPod || slices.ContainsFunc(s.made, func(pod *snapshot.Pod) bool {
			return keyOf(pod.Workload.Reference) == subject && !s.gone[pod] && !s.placed(pod)
		}) {
			return fmt.Sprintf("it would preempt a pod of %s in %s, which has no other place", subject, subject.Namespace)
		}
		if harm := s.harmTo(s.applied.Workload(subject)); harm != "" {
			return fmt.Sprintf("it would preempt %s of %s in %s, %s", words.Count(len(s.preempted[subject]), "pod"), subject, subject.Namespace, harm)
		}
	}
	return ""
}

// harmTo says what a workload loses by its preempted pods although they start again. The scheduler breaks a budget where it must.
func (s *simulation) harmTo(w *snapshot.Workload) string {
	if w == nil || w.Kind == snapshot.KindDaemonSet {
		return ""
	}
	lost := lists.Filter(w.Replicas(), func(pod *snapshot.Pod) bool { return s.gone[pod] && snapshot.IsReady(pod.Pod) })
	switch {
	case len(lost) == 0:
		return ""
	case w.Kind == snapshot.KindJob || w.Kind == snapshot.KindCronJob:
		return "whose work would be lost"
	}
	for _, budget := range s.state.Budgets(lost[0]) {
		if int(budget.Status.DisruptionsAllowed) < len(lost) {
			return "against PodDisruptionBudget " + budget.Name
		}
	}
	if len(lost) == w.ReadyCount() {
		return "which would have no Ready replica meanwhile"
	}
	return ""
}

// settle leaves an edited workload as it would be read at the end. All its pods are the simulation's own.
func (s *simulation) settle(w *snapshot.Workload) {
	pods := s.replicasOf(w)
	objects := lists.Map(pods, s.atRest)
	for i, pod := range pods {
		if node := s.state.NodeOf(pod); node != pod.Node {
			pod.Pod, pod.Node = objects[i], node
		}
	}
	if w.Pods = pods; s.controllers[w] != nil {
		w.ReplicaSets = s.scaledSets()
	}
}

package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/test/fixture"
)

// promises is what the checks remember.
type promises struct {
	// Kills and Evictions count those of the controller, and Repairs the Remediations that began a step and have finished.
	Kills, Evictions, Repairs int
	// Held counts the evictions that the webhook refused, and Surges the pods that were moved for someone else.
	Held, Surges int
	// FewestReady is by app, since the controller started.
	FewestReady map[string]int

	broken error
	// changedIn is the controller's call during which someone else last changed an app. No API makes a check and a write one step.
	changedIn map[string]int
	// disturbed are the apps that a fault has hit, in which pods come and go for other reasons.
	disturbed map[string]bool
	// marked are the pods that their owners have told Elbowroom to leave.
	marked map[types.UID]bool
	// detachedAt is when each app's last move began.
	detachedAt map[string]time.Time
	// proven are the apps whose canary has lasted.
	proven map[string]bool
	// firstHeld is when each pod of a cordoned node first had its eviction refused.
	firstHeld map[types.UID]time.Time
}

func newPromises() promises {
	return promises{
		FewestReady: map[string]int{}, changedIn: map[string]int{}, disturbed: map[string]bool{},
		marked: map[types.UID]bool{}, detachedAt: map[string]time.Time{}, proven: map[string]bool{}, firstHeld: map[types.UID]time.Time{},
	}
}

func (w *World) breach(promise, format string, args ...any) {
	if w.broken == nil {
		w.broken = fmt.Errorf("at %s the promise %q is broken: %s", w.clock.Since(fixture.Now), promise, fmt.Sprintf(format, args...))
	}
}

// check sees each write just after it is made.
func (w *World) check(e event) {
	switch object := cmp.Or(e.object, e.old).(type) {
	case *corev1.Pod:
		old, _ := e.old.(*corev1.Pod)
		pod, _ := e.object.(*corev1.Pod)
		w.checkPod(e.by, old, pod)
	case *corev1.Node:
		if old, existed := e.old.(*corev1.Node); e.by == elbowroom && (!existed || old.Spec.Unschedulable != object.Spec.Unschedulable) {
			w.breach("a drain is left to its drainer", "the cordon of %s was changed", object.Name)
		}
	case *v1alpha1.Remediation:
		if old, _ := e.old.(*v1alpha1.Remediation); e.object != nil {
			w.checkRemediation(old, object)
		}
	default:
		if e.by == elbowroom {
			w.breach("Git stays the owner", "%T %s was written", object, object.GetName())
		}
		if set, isSet := object.(*appsv1.ReplicaSet); isSet && e.by != replicaSets {
			w.changedIn[set.Labels[fixture.AppLabel]] = w.call
		}
	}
}

func (w *World) checkPod(by string, old, pod *corev1.Pod) {
	app := appOf(cmp.Or(old, pod))
	leaves := old != nil && isActive(old) && (pod == nil || !isActive(pod))
	if old != nil && isReady(old) && (pod == nil || !isReady(pod)) {
		if w.FewestReady[app] = min(w.FewestReady[app], len(w.Ready(app))); by != elbowroom {
			w.changedIn[app] = w.call
		}
	}
	switch {
	case by == replicaSets && leaves:
		w.checkScaleDown(old)
	case by == scheduler && pod != nil && pod.Spec.NodeName == "":
		w.checkPending(pod)
	case by != elbowroom:
	case cmp.Or(old, pod).Annotations[v1alpha1.AnnotationRepair] == "false":
		w.breach("only what someone asked for", "%s has opted out, and was written", old.Name)
	case old == nil && !isPlaceholder(pod):
		w.breach("only what someone asked for", "the pod %s was created", pod.Name)
	case leaves && pod != nil && condition(pod, corev1.DisruptionTarget).Reason == byEviction:
		w.checkEviction(old)
	case leaves && old.Spec.NodeName != "" && !isPlaceholder(old):
		w.breach("running pods leave only through the Eviction API", "%s was deleted", old.Name)
	case old != nil && pod != nil && !isDetached(old) && isDetached(pod):
		if step := w.recorded(pod, v1alpha1.StepReplacing); step != nil && step.Reason == v1alpha1.ReasonDrainBlocked && lists.Count(w.podsOf(app), isDetached) > 1 {
			w.breach("evictions cannot multiply pods", "%s was detached beside another", pod.Name)
		}
		if w.detachedAt[app] = w.Now(); w.recorded(pod, v1alpha1.StepReplacing) == nil && !w.disturbed[app] {
			w.breach("intent is recorded before each write", "%s was detached, and no step says so", pod.Name)
		}
	}
}

// recorded gives the step that is in a state for this very pod, or nil.
func (w *World) recorded(pod *corev1.Pod, at v1alpha1.StepState) *v1alpha1.StepStatus {
	for _, r := range all[*v1alpha1.Remediation](w.store) {
		if step := lists.Find(lists.Pointers(r.Status.Steps), func(s *v1alpha1.StepStatus) bool { return s.Target.UID == pod.UID && s.State == at }); step != nil {
			return step
		}
	}
	return nil
}

func (w *World) checkEviction(pod *corev1.Pod) {
	app := appOf(pod)
	w.Evictions++
	d, set := get[*appsv1.Deployment](w.store, app), get[*appsv1.ReplicaSet](w.store, app+"-"+pod.Labels[hashLabel])
	step := w.recorded(pod, v1alpha1.StepEvicting)
	others := lists.Count(w.podsOf(app), func(other *corev1.Pod) bool { return w.isAvailable(other) && !isDetached(other) })
	switch outdated := d != nil && pod.Labels[hashLabel] != hashOf(&d.Spec.Template); {
	case w.changedIn[app] == w.call:
	case step == nil && (set != nil || !isDetached(pod)):
		w.breach("pods leave only by UID, as recorded", "%s (%s) was evicted, and no step names it", pod.Name, pod.UID)
	case w.marked[pod.UID] && (set != nil || !isDetached(pod)):
		// A detached pod whose ReplicaSet a rollout has deleted would have gone with that, marked or not.
		w.breach("never moved", "its owner has marked %s", pod.Name)
	case !isReady(pod):
	case step != nil && step.Reason == v1alpha1.ReasonDrainBlocked:
		w.checkSurge(pod)
	case isDetached(pod):
		w.checkMove(pod, others, d, set)
	case d != nil && d.Spec.Strategy.Type != appsv1.RecreateDeploymentStrategyType && !outdated:
		w.breach("replace first", "%s could have run twice, and was evicted", pod.Name)
	case others < max(w.desired(app)-1, 1):
		w.breach("replace first", "%s was evicted with %d other replicas available", pod.Name, others)
	case w.frozen[app] && !outdated:
		w.breach("replace first", "%s was evicted, and its successor is refused", pod.Name)
	}
}

func (w *World) checkMove(pod *corev1.Pod, others int, d *appsv1.Deployment, set *appsv1.ReplicaSet) {
	app, floor := appOf(pod), w.desired(appOf(pod))
	if set != nil {
		floor = min(floor, int(*set.Spec.Replicas))
	}
	if others < floor {
		w.breach("replace first", "%s was moved, and evicted with %d of %d available", pod.Name, others, floor)
	}
	if w.disturbed[app] || d == nil {
		return
	}
	replacement := slices.MaxFunc(w.podsOf(app), func(a, b *corev1.Pod) int { return cmp.Compare(a.UID, b.UID) })
	if !w.proven[app] && !w.readyFor(replacement, w.policy.CanaryTime()) && len(lists.Filter(w.podsOf(app), isDetached)) == 0 {
		w.breach("the canary", "%s was evicted before %s had lasted", pod.Name, replacement.Name)
	}
	if w.proven[app] = true; replacement.Spec.NodeName == pod.Spec.NodeName {
		w.breach("nothing irreversible that does not help", "%s was moved to its own node", pod.Name)
	}
}

func (w *World) desired(app string) int {
	if d := get[*appsv1.Deployment](w.store, app); d != nil {
		return int(*d.Spec.Replicas)
	}
	if set := get[*appsv1.StatefulSet](w.store, app); set != nil {
		return int(*set.Spec.Replicas)
	}
	return 0
}

// checkScaleDown sees the pod that a ReplicaSet deletes once a move has been undone. It must be the new one.
func (w *World) checkScaleDown(pod *corev1.Pod) {
	if app := appOf(pod); !w.disturbed[app] && isReady(pod) && pod.CreationTimestamp.Time.Before(w.detachedAt[app]) {
		w.breach("an undo keeps the old pods", "%s was deleted in place of the replacement", pod.Name)
	}
}

func (w *World) checkPreemption(pod, victim *corev1.Pod) {
	if pod.Annotations[marks.Replaces] != "" && !isPlaceholder(victim) && !w.disturbed[appOf(pod)] {
		w.breach("replace first", "the successor %s preempts %s", pod.Name, victim.Name)
	}
	w.disturbed[appOf(victim)] = true
}

// checkPending sees a pod that the scheduler has refused. Only a surplus pod may have been given a required term.
func (w *World) checkPending(pod *corev1.Pod) {
	required := ptr.Deref(ptr.Deref(pod.Spec.Affinity, corev1.Affinity{}).NodeAffinity, corev1.NodeAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution
	if app := appOf(pod); required != nil && w.desired(app) > 0 && pod.Annotations[marks.Replaces] == "" {
		w.breach("it fails open", "%s replaces no pod, and has a required term", pod.Name)
	}
}

func (w *World) checkRemediation(old, r *v1alpha1.Remediation) {
	began := func(step v1alpha1.StepStatus) bool { return step.StartedAt != nil }
	if old != nil && !old.Status.Phase.Finished() && r.Status.Phase.Finished() && slices.ContainsFunc(r.Status.Steps, began) {
		w.Repairs++
	}
	if old == nil || slices.ContainsFunc(old.Status.Steps, began) || !slices.ContainsFunc(r.Status.Steps, began) {
		return
	}
	for _, other := range all[*v1alpha1.Remediation](w.store) {
		if other == r || other.Spec.Subject != r.Spec.Subject || w.disturbed[r.Spec.Subject.Name] {
			continue
		}
		if other.Status.Phase == v1alpha1.PhaseFailed && w.clock.Since(other.Status.FinishedAt.Time) < time.Minute {
			w.breach("it converges", "%s began within a minute of the failure of %s", r.Name, other.Name)
		}
		if !other.Status.Phase.Finished() && slices.ContainsFunc(other.Status.Steps, began) {
			w.breach("one repair at a time", "%s began beside %s", r.Name, other.Name)
		}
	}
}

// Settle waits until nothing has happened for a while, and demands that nothing is left of any repair.
func (w *World) Settle() error {
	isOpen := func(r *v1alpha1.Remediation) bool { return !r.Status.Phase.Finished() }
	heldBack := func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" && marks.IsGuarded(pod) }
	if err := w.Until("the cluster to go quiet", 30*time.Minute, func() bool {
		return w.quietFor() > quietTime && len(w.timers) == 0 && !slices.ContainsFunc(all[*v1alpha1.Remediation](w.store), isOpen) &&
			!slices.ContainsFunc(all[*corev1.Pod](w.store), heldBack)
	}); err != nil {
		return err
	}
	const promise = "each repair is finished or undone"
	for _, node := range all[*corev1.Node](w.store) {
		if len(node.Spec.Taints)+len(node.Annotations) > 0 || node.Labels[marks.HeldBy] != "" {
			w.breach(promise, "node %s is left with %v and %v", node.Name, node.Spec.Taints, node.Annotations)
		}
	}
	for _, pod := range all[*corev1.Pod](w.store) {
		// A rollout that has stalled keeps its guards for some minutes. No pod waits for them, or the cluster would not be quiet.
		stalled := slices.ContainsFunc(w.podsOf(appOf(pod)), func(other *corev1.Pod) bool { return other.Labels[hashLabel] != pod.Labels[hashLabel] })
		marked := slices.ContainsFunc(slices.Collect(maps.Keys(pod.Labels)), func(key string) bool {
			return strings.HasPrefix(key, "elbowroom.dev/") && (!stalled || !strings.HasPrefix(key, "elbowroom.dev/guard-"))
		})
		if marked || len(pod.OwnerReferences) != 1 || isDetached(pod) || pod.Annotations[marks.Restore] != "" {
			w.breach(promise, "%s is left with %v, %v and the owners %v", pod.Name, pod.Labels, pod.Annotations, pod.OwnerReferences)
		}
		if d := get[*appsv1.Deployment](w.store, appOf(pod)); d != nil && pod.Spec.NodeName == "" && len(w.Ready(d.Name)) < w.desired(d.Name) &&
			len(w.feasible(newPod(&d.Spec.Template, "Deployment", d))) > 0 {
			w.breach("it fails open", "%s is needed and Pending, and its template fits", pod.Name)
		}
	}
	return w.broken
}

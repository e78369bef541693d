package sim

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
)

// faultTime is the most that a fault lasts.
const faultTime = 2 * time.Minute

// inflict has one thing happen to a pod, to its workload or to its node. It prefers a pod that is under repair.
func (w *World) inflict() {
	pods := lists.Filter(w.bound(), func(pod *corev1.Pod) bool { return isActive(pod) && w.desired(appOf(pod)) > 0 })
	if held := lists.Filter(pods, func(pod *corev1.Pod) bool { return pod.Labels[marks.HeldBy] != "" }); len(held) > 0 {
		pods = held
	}
	if len(pods) == 0 {
		return
	}
	pod := pods[w.dice.IntN(len(pods))]
	app, node := appOf(pod), pod.Spec.NodeName
	w.changedIn[app] = w.call
	// These leave the pods to the controller, and so to every check.
	gentle := []func(){
		func() { w.annotate(app, v1alpha1.AnnotationRepair, "false") },
		func() { w.markAll(app) },
		func() { w.lasting(func(on bool) { w.Freeze(app, on) }) },
		func() { w.lasting(func(on bool) { w.SetNeverReady(node, on) }) },
		func() {
			w.lasting(func(on bool) { w.WebhookDown = func(*corev1.Pod, bool) bool { return on && w.chance(0.7) } })
		},
	}
	rough := []func(){
		func() { w.scale(app, 1+w.dice.Int32N(3)) },
		func() { w.RollOut(app) },
		func() { w.Delete(pod) },
		func() { w.crash(pod) },
		func() { w.recreate(app) },
		func() { w.Drain(node); w.after(faultTime, func() { w.Cordon(node, false) }) },
		func() { w.Drain(node); w.after(faultTime/10, func() { w.Cordon(node, false) }) },
		func() { w.Evict(pod) },
		func() { w.lasting(func(on bool) { w.Drift(node, on) }) },
		func() { w.loseNode(node) },
		func() { w.deleteRemediations() },
	}
	i := w.dice.IntN(len(gentle) + len(rough))
	w.disturbed[app] = w.disturbed[app] || i >= len(gentle)
	slices.Concat(gentle, rough)[i]()
}

func (w *World) lasting(set func(on bool)) {
	set(true)
	w.after(faultTime, func() { set(false) })
}

// Freeze decides whether admission refuses an app's new pods.
func (w *World) Freeze(app string, on bool) {
	w.frozen[app] = on
	// Its controller tries again.
	Update(w, Namespace, func(*corev1.Namespace) {})
}

func (w *World) annotate(app, key, value string) {
	Update(w, app, func(d *appsv1.Deployment) { metav1.SetMetaDataAnnotation(&d.ObjectMeta, key, value) })
	Update(w, app, func(s *appsv1.StatefulSet) { metav1.SetMetaDataAnnotation(&s.ObjectMeta, key, value) })
}

func (w *World) markAll(app string) {
	for _, pod := range w.podsOf(app) {
		w.marked[pod.UID] = true
		Update(w, pod.Name, func(p *corev1.Pod) {
			metav1.SetMetaDataAnnotation(&p.ObjectMeta, karpv1.DoNotDisruptAnnotationKey, "24h")
		})
	}
}

func (w *World) scale(app string, replicas int32) {
	Update(w, app, func(d *appsv1.Deployment) { d.Spec.Replicas, d.Generation = &replicas, d.Generation+1 })
	Update(w, app, func(s *appsv1.StatefulSet) { s.Spec.Replicas, s.Generation = &replicas, s.Generation+1 })
}

// RollOut gives a Deployment another image.
func (w *World) RollOut(app string) {
	Update(w, app, func(d *appsv1.Deployment) {
		d.Generation++
		d.Spec.Template.Spec.Containers[0].Image = fmt.Sprint("app:", d.Generation)
	})
}

func (w *World) crash(pod *corev1.Pod) {
	w.setReady(pod.Name, corev1.ConditionFalse, "Crashed")
	w.after(faultTime, func() {
		if now := get[*corev1.Pod](w.store, pod.Name); now != nil && now.UID == pod.UID {
			w.setReady(pod.Name, corev1.ConditionTrue, "")
		}
	})
}

// recreate is what a careless deploy script does.
func (w *World) recreate(app string) {
	if d := get[*appsv1.Deployment](w.store, app); d != nil {
		w.Delete(d)
		w.Create(d)
	}
}

func (w *World) disturbAll() {
	for _, pod := range all[*corev1.Pod](w.store) {
		w.disturbed[appOf(pod)] = true
	}
}

// loseNode has a node of the same name come in its place, as a DaemonSet's Pending pod would otherwise be left.
func (w *World) loseNode(name string) {
	if node := get[*corev1.Node](w.store, name); node != nil {
		w.disturbAll()
		w.Delete(node)
		w.collectGarbage()
		w.after(faultTime, func() { w.AddNode(name, node.Labels[corev1.LabelTopologyZone]) })
	}
}

func (w *World) deleteRemediations() {
	for _, r := range all[*v1alpha1.Remediation](w.store) {
		w.Delete(r)
	}
}

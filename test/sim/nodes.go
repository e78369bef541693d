package sim

import (
	"cmp"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/test/fixture"
)

const (
	// startTime is how long a pod takes to become Ready, and launchTime how long a node takes to come.
	startTime  = 2 * time.Second
	launchTime = 4 * time.Second
	mostNodes  = 6
	// starting tells a pod that will become Ready from one that has crashed.
	starting = "Starting"
)

func newNode(name, zone string) *corev1.Node {
	return fixture.New().Node(fixture.Node{Name: name, Zone: zone})
}

// AddNode adds a node of 4 CPUs.
func (w *World) AddNode(name, zone string) { w.Create(newNode(name, zone)) }

// SetNeverReady decides whether the pods that start on a node become Ready.
func (w *World) SetNeverReady(node string, on bool) {
	w.unready[node] = on
	Update(w, node, func(*corev1.Node) {})
}

// autoscale launches a node of the NodePool, if there is one, for a pod that has waited and would fit it.
func (w *World) autoscale() {
	pools, nodes := all[*karpv1.NodePool](w.store), all[*corev1.Node](w.store)
	if len(pools) == 0 || len(nodes) >= mostNodes {
		return
	}
	for _, pod := range all[*corev1.Pod](w.store) {
		refused := condition(pod, corev1.PodScheduled)
		if refused.Status != corev1.ConditionFalse || w.clock.Since(refused.LastTransitionTime.Time) < launchTime || len(w.feasible(pod)) > 0 {
			continue
		}
		for _, zone := range zones {
			if node := newNode(fmt.Sprintf("new-%x", len(w.log)), zone); w.fits(pod, node, w.bound()) {
				node.Labels[karpv1.NodePoolLabelKey] = pools[0].Name
				w.Create(node)
				return
			}
		}
	}
}

func (w *World) runPods() {
	for _, pod := range w.bound() {
		switch ready := condition(pod, corev1.PodReady); {
		case pod.DeletionTimestamp != nil:
			if !w.Now().Before(pod.DeletionTimestamp.Time) {
				w.write(pod, nil)
			}
		case pod.Status.Phase != corev1.PodRunning:
			w.setReady(pod.Name, corev1.ConditionFalse, starting)
		case ready.Reason == starting && !w.unready[pod.Spec.NodeName] && w.clock.Since(ready.LastTransitionTime.Time) >= startTime:
			w.setReady(pod.Name, corev1.ConditionTrue, "")
		}
	}
}

func (w *World) setReady(pod string, status corev1.ConditionStatus, reason string) {
	Update(w, pod, func(p *corev1.Pod) {
		p.Status.Phase, p.Status.StartTime = corev1.PodRunning, cmp.Or(p.Status.StartTime, new(metav1.NewTime(w.Now())))
		w.setCondition(p, corev1.PodCondition{Type: corev1.PodReady, Status: status, Reason: reason})
	})
}

func (w *World) setCondition(pod *corev1.Pod, set corev1.PodCondition) {
	if set.LastTransitionTime = metav1.NewTime(w.Now()); condition(pod, set.Type).Status == set.Status {
		set.LastTransitionTime = condition(pod, set.Type).LastTransitionTime
	}
	pod.Status.Conditions = append(lists.Without(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == set.Type }), set)
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	return lists.Find(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
}

func appOf(pod *corev1.Pod) string  { return pod.Labels[fixture.AppLabel] }
func isActive(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil }

func isReady(pod *corev1.Pod) bool {
	return isActive(pod) && condition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

func isDetached(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == "Deployment"
}

func isPlaceholder(pod *corev1.Pod) bool { return pod.Namespace != Namespace }

func (w *World) readyFor(pod *corev1.Pod, span time.Duration) bool {
	return isReady(pod) && w.clock.Since(condition(pod, corev1.PodReady).LastTransitionTime.Time) >= span
}

func (w *World) isAvailable(pod *corev1.Pod) bool {
	if d := get[*appsv1.Deployment](w.store, appOf(pod)); d != nil {
		return w.readyFor(pod, time.Duration(d.Spec.MinReadySeconds)*time.Second)
	}
	return isReady(pod)
}

// podsOf lists an app's pods that have not been told to stop.
func (w *World) podsOf(app string) []*corev1.Pod {
	return lists.Filter(all[*corev1.Pod](w.store), func(pod *corev1.Pod) bool { return appOf(pod) == app && isActive(pod) })
}

// Ready lists an app's pods that serve.
func (w *World) Ready(app string) []*corev1.Pod { return lists.Filter(w.podsOf(app), isReady) }

func (w *World) bound() []*corev1.Pod {
	return lists.Filter(all[*corev1.Pod](w.store), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" })
}

package sim

import (
	"encoding/json"
	"k8s.io/apimachinery/pkg/runtime"
	"maps"
	"slices"
	"time"

	"github.com/awslabs/operatorpkg/status"
	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
)

// Evict is an eviction by someone other than the controller, which goes through its webhook. It reports whether the pod is going.
func (w *World) Evict(pod *corev1.Pod) bool {
	if serving := lists.Filter(w.replicas, func(r *replica) bool { return !r.dead }); len(serving) > 0 && (w.WebhookDown == nil || !w.WebhookDown(pod, false)) {
		w.call++
		raw, _ := json.Marshal(policyv1.Eviction{})
		request := admissionv1.AdmissionRequest{Namespace: pod.Namespace, Name: pod.Name, Object: runtime.RawExtension{Raw: raw}}
		if !serving[w.dice.IntN(len(serving))].controllers.Evictions.Handle(w.ctx, admission.Request{AdmissionRequest: request}).Allowed {
			w.checkHeld(pod)
			return false
		}
	}
	delete(w.firstHeld, pod.UID)
	return w.evict(pod, &metav1.DeleteOptions{}) == nil
}

// Drain cordons a node, and asks for its pods every few seconds for as long as that stays so.
func (w *World) Drain(node string) {
	w.disturbAll()
	w.Cordon(node, true)
	var ask func()
	ask = func() {
		if n := get[*corev1.Node](w.store, node); n == nil || !n.Spec.Unschedulable {
			return
		}
		left := false
		for _, pod := range w.bound() {
			if pod.Spec.NodeName == node && isActive(pod) && w.desired(appOf(pod)) > 0 && !w.Evict(pod) {
				left = true
			}
		}
		if left {
			w.after(5*time.Second, ask)
		}
	}
	w.after(2*time.Second, ask)
}

// Cordon sets a node's cordon, or lifts it.
func (w *World) Cordon(node string, on bool) {
	if Update(w, node, func(n *corev1.Node) { n.Spec.Unschedulable = on }); !on {
		clear(w.firstHeld)
	}
}

// Drift has a node of the NodePool, which it adds if need be, drift or stop drifting. Nothing here replaces it.
func (w *World) Drift(node string, on bool) {
	w.disturbAll()
	if len(all[*karpv1.NodePool](w.store)) == 0 {
		w.addNodePool()
	}
	if claim := get[*karpv1.NodeClaim](w.store, node); claim != nil {
		w.Delete(claim)
	}
	if clear(w.firstHeld); !on {
		return
	}
	labels := map[string]string{karpv1.NodePoolLabelKey: "default", karpv1.NodeInitializedLabelKey: "true"}
	Update(w, node, func(n *corev1.Node) { maps.Copy(n.Labels, labels) })
	w.Create(&karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: node, Labels: labels}, Status: karpv1.NodeClaimStatus{
		NodeName: node, Conditions: []status.Condition{{Type: karpv1.ConditionTypeDrifted, Status: metav1.ConditionTrue}},
	}})
}

// checkHeld sees each eviction that the webhook refuses.
func (w *World) checkHeld(pod *corev1.Pod) {
	const promise = "it never makes a drain worse"
	d, node := get[*appsv1.Deployment](w.store, appOf(pod)), get[*corev1.Node](w.store, pod.Spec.NodeName)
	if d != nil && (d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType || d.Spec.Template.Annotations[v1alpha1.AnnotationSurge] == "") ||
		get[*appsv1.StatefulSet](w.store, appOf(pod)) != nil {
		w.breach(promise, "the eviction of %s was held, which cannot surge or has not asked to", pod.Name)
	}
	// Under a budget that lets no pod go, one wait follows another.
	budget := get[*policyv1.PodDisruptionBudget](w.store, appOf(pod))
	if w.Held++; node == nil || !node.Spec.Unschedulable || budget != nil && budget.Spec.MinAvailable.IntValue() >= w.desired(appOf(pod)) {
		return
	}
	if first, held := w.firstHeld[pod.UID]; !held {
		w.firstHeld[pod.UID] = w.Now()
	} else if w.clock.Since(first) > w.policy.Surge.MaxWait.Duration {
		w.breach(promise, "the eviction of %s has been held for %s", pod.Name, w.clock.Since(first))
	}
}

// checkSurge sees the controller evict a pod that someone else wanted.
func (w *World) checkSurge(pod *corev1.Pod) {
	w.Surges++
	if !slices.ContainsFunc(w.podsOf(appOf(pod)), func(other *corev1.Pod) bool {
		return other.Annotations[marks.Replaces] == string(pod.UID) && w.isAvailable(other)
	}) {
		w.breach("replace first", "%s was surged, and evicted with no replacement available", pod.Name)
	}
}

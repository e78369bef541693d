package sim

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/elbowroom/elbowroom/internal/lists"
)

// current gives the stored object that a request is about, if that meets its preconditions.
func (w *World) current(like client.Object, conditions *metav1.Preconditions) (client.Object, error) {
	object := w.store.named(like, like.GetName())
	if object == nil {
		return nil, apierrors.NewNotFound(schema.GroupResource{}, like.GetName())
	}
	if conditions != nil && (ptr.Deref(conditions.UID, object.GetUID()) != object.GetUID() ||
		ptr.Deref(conditions.ResourceVersion, object.GetResourceVersion()) != object.GetResourceVersion()) {
		return nil, apierrors.NewConflict(schema.GroupResource{}, like.GetName(), errors.New("it has changed"))
	}
	return object, nil
}

func (w *World) create(object client.Object, dryRun bool) (client.Object, error) {
	if pod, isPod := object.(*corev1.Pod); isPod {
		if err := w.admit(pod, dryRun); err != nil {
			return nil, err
		}
	}
	if w.identify(object); w.store.named(object, object.GetName()) != nil {
		return nil, apierrors.NewAlreadyExists(schema.GroupResource{}, object.GetName())
	}
	if !dryRun {
		w.write(nil, object)
	}
	return object, nil
}

func (w *World) update(object client.Object) (client.Object, error) {
	old, err := w.current(object, &metav1.Preconditions{ResourceVersion: new(object.GetResourceVersion())})
	if err != nil {
		return nil, err
	}
	w.write(old, object)
	return object, nil
}

func (w *World) patch(object client.Object, mergePatch []byte) (client.Object, error) {
	if bytes.Contains(mergePatch, []byte(`"resourceVersion"`)) {
		// It applies only to the version that it was made from, and so gives the object that it was made for.
		return w.update(object)
	}
	old, err := w.current(object, nil)
	if err != nil {
		return nil, err
	}
	patched := reflect.New(reflect.TypeOf(old).Elem()).Interface().(client.Object)
	before, _ := json.Marshal(old)
	after, err := jsonpatch.MergePatch(before, mergePatch)
	if err = errors.Join(err, json.Unmarshal(after, patched)); err != nil {
		return nil, err
	}
	return w.update(patched)
}

// Delete removes an object. A pod that has a node is given its grace period.
func (w *World) Delete(object client.Object) {
	pod, isPod := object.(*corev1.Pod)
	switch {
	case !isPod || pod.Spec.NodeName == "" || ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, 1) == 0:
		w.write(object, nil)
	case pod.DeletionTimestamp == nil:
		w.stop(pod, "")
	}
}

// stop marks a running pod as deleted, with the reason for its disruption if it has one.
func (w *World) stop(pod *corev1.Pod, reason string) {
	Update(w, pod.Name, func(p *corev1.Pod) {
		p.DeletionTimestamp = new(metav1.NewTime(w.Now().Add(time.Duration(ptr.Deref(p.Spec.TerminationGracePeriodSeconds, 1+w.dice.Int64N(3))) * time.Second)))
		if reason != "" {
			w.setCondition(p, corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: reason})
		}
	})
}

const byEviction = "EvictionByEvictionAPI"

func (w *World) evict(like client.Object, options *metav1.DeleteOptions) error {
	object, err := w.current(like, options.Preconditions)
	if err != nil || object.GetDeletionTimestamp() != nil {
		return err
	}
	pod := object.(*corev1.Pod)
	budget := get[*policyv1.PodDisruptionBudget](w.store, appOf(pod))
	charged := budget != nil && pod.Status.Phase == corev1.PodRunning && (isReady(pod) || budget.Status.CurrentHealthy < budget.Status.DesiredHealthy)
	switch {
	case charged && budget.Status.DisruptionsAllowed <= 0:
		refusal := apierrors.NewTooManyRequests("Cannot evict pod", 0)
		refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause, Message: "the budget " + budget.Name + " needs more healthy pods"}}
		return refusal
	case len(options.DryRun) > 0:
		return nil
	case charged:
		w.as("API server", func() {
			Update(w, budget.Name, func(b *policyv1.PodDisruptionBudget) { b.Status.DisruptionsAllowed-- })
		})
	}
	w.stop(pod, byEviction)
	return nil
}

// admit resolves a pod's priority, calls the webhook on any replica, and applies the cluster's own rule.
func (w *World) admit(pod *corev1.Pod, dryRun bool) error {
	pod.Spec.Priority, pod.Status.Phase = new(int32(0)), corev1.PodPending
	if class := get[*schedulingv1.PriorityClass](w.store, pod.Spec.PriorityClassName); class != nil {
		pod.Spec.Priority, pod.Spec.PreemptionPolicy = new(class.Value), class.PreemptionPolicy
	}
	serving := lists.Filter(w.replicas, func(r *replica) bool { return !r.dead })
	if len(serving) > 0 && (w.WebhookDown == nil || !w.WebhookDown(pod, dryRun)) {
		if err := w.callWebhook(serving[w.dice.IntN(len(serving))], pod, dryRun); err != nil {
			w.breach("it fails open", "the webhook's patch of a pod of %s does not apply: %v", appOf(pod), err)
		}
	}
	if w.frozen[appOf(pod)] {
		return apierrors.NewForbidden(corev1.Resource("pods"), pod.GenerateName, errors.New("this app is frozen"))
	}
	return nil
}

func (w *World) callWebhook(r *replica, pod *corev1.Pod, dryRun bool) error {
	raw, _ := json.Marshal(pod)
	request := admissionv1.AdmissionRequest{
		UID: types.UID(fmt.Sprint("request-", len(w.log))), Operation: admissionv1.Create, Namespace: pod.Namespace, DryRun: &dryRun, Object: runtime.RawExtension{Raw: raw},
	}
	if w.actor != elbowroom {
		request.UserInfo.Username = "system:kube-controller-manager"
	}
	response := r.controllers.Pods.Handle(w.ctx, admission.Request{AdmissionRequest: request})
	if len(response.Patches) == 0 {
		return nil
	}
	// A lone annotation is the commonest answer, and the general way would take a tenth of the simulation's time.
	first := response.Patches[0]
	if key, annotates := strings.CutPrefix(first.Path, "/metadata/annotations/"); annotates && len(response.Patches) == 1 && first.Operation == "add" {
		pod.Annotations[strings.ReplaceAll(key, "~1", "/")] = first.Value.(string)
		return nil
	}
	operations, _ := json.Marshal(response.Patches)
	patch, _ := jsonpatch.DecodePatch(operations)
	patched, err := patch.Apply(raw)
	*pod = corev1.Pod{}
	return errors.Join(err, json.Unmarshal(patched, pod))
}

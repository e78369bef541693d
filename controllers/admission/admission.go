// Package admission is the webhook that changes pods as they are created. It reads
// only memory, never refuses a pod, and leaves one that it cannot make sense of as it is.
package admission

import (
	"context"
	"encoding/json"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/install"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
)

// rehearsedPath points at the answer that shows the controller that the API server reaches this webhook.
var rehearsedPath = "/metadata/annotations/" + strings.ReplaceAll(marks.Rehearsed, "/", "~1")

// Handler is the webhook.
type Handler struct {
	*state.Cluster
	Adjustments *AdjustmentCache

	inFlight inFlight
}

// Handle implements admission.Handler.
func (h *Handler) Handle(ctx context.Context, request admission.Request) admission.Response {
	return failOpen(ctx, func() (admission.Response, error) { return h.handle(ctx, request) })
}

// failOpen admits an object unchanged whatever goes wrong. controller-runtime would answer
// an error or a panic with a refusal, which failurePolicy: Ignore does not cover.
func failOpen(ctx context.Context, handle func() (admission.Response, error)) (response admission.Response) {
	err := state.Guard(func() (err error) {
		response, err = handle()
		return err
	})
	if err != nil || !response.Allowed {
		log.FromContext(ctx).Error(err, "admitting an object unchanged")
		return admission.Allowed("")
	}
	return response
}

// lookUp gives a workload, without its pods, and what it asks for. It is nil if the cache does not have it.
func (h *Handler) lookUp(ctx context.Context, ref v1alpha1.Reference) (*snapshot.Workload, policy.WorkloadPolicy, error) {
	w, namespace, err := h.Workload(ctx, ref)
	if w == nil {
		return nil, policy.WorkloadPolicy{}, err
	}
	return w, h.Policy.ForWorkload(w, namespace), nil
}

func (h *Handler) handle(ctx context.Context, request admission.Request) (admission.Response, error) {
	unchanged := admission.Allowed("")
	if !h.Ready() {
		return unchanged, nil
	}
	var pod corev1.Pod
	if err := json.Unmarshal(request.Object.Raw, &pod); err != nil {
		return unchanged, err
	}
	if _, asks := pod.Annotations[marks.Rehearsed]; asks && ptr.Deref(request.DryRun, false) {
		return admission.Patched("", jsonpatch.NewOperation("add", rehearsedPath, "true")), nil
	}
	pod.Namespace = request.Namespace
	owner := metav1.GetControllerOf(&pod)
	if request.Operation != admissionv1.Create || owner == nil || pod.Spec.NodeName != "" || !install.CreatedBy(owner, request.UserInfo.Username) ||
		h.Policy.Paused || h.Policy.Excludes(pod.Namespace) || policy.OptsOut(&pod) {
		return unchanged, nil
	}
	// The patch is made between two encodings by this program, so that it leaves alone the fields of a newer cluster.
	before, err := json.Marshal(&pod)
	if err != nil {
		return unchanged, err
	}
	if owner.Kind == snapshot.KindDaemonSet {
		err = h.grantPriority(ctx, &pod, owner)
	} else {
		err = h.place(ctx, &pod, owner, string(request.UID))
	}
	if err != nil {
		return unchanged, err
	}
	after, err := json.Marshal(&pod)
	return admission.PatchResponseFromRaw(before, after), err
}

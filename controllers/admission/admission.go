// Package admission is the webhook that changes pods as they are created. It reads
// only memory, never refuses a pod, and leaves one that it cannot make sense of as it is.
package admission

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
)

// Path is where the webhook is served.
const Path = "/mutate-pods"

// rehearsedPath points at the answer that shows the controller that the API server reaches this webhook.
var rehearsedPath = "/metadata/annotations/" + strings.ReplaceAll(marks.Rehearsed, "/", "~1")

// controllerManager creates pods itself where its controllers have no service accounts of their own.
const controllerManager = "system:kube-controller-manager"

// creators are the users that create each kind of owner's pods.
var creators = map[string]string{
	snapshot.KindReplicaSet:  "system:serviceaccount:kube-system:replicaset-controller",
	snapshot.KindStatefulSet: "system:serviceaccount:kube-system:statefulset-controller",
	snapshot.KindDaemonSet:   "system:serviceaccount:kube-system:daemon-set-controller",
}

// Creators lists the users whose pods the webhook may change, so that it need not be called for others.
func Creators() []string {
	users := []string{controllerManager}
	for _, user := range creators {
		users = append(users, user)
	}
	slices.Sort(users)
	return users
}

// Handler is the webhook.
type Handler struct {
	// Cached must read from informers.
	Cached   client.Reader
	Policy   policy.Policy
	Standing *Standing
	// Lease gives that of a move which begins now.
	Lease func() marks.Lease
	// Synced is closed once the informers can be read without waiting.
	Synced <-chan struct{}

	inFlight inFlight
}

// Handle implements admission.Handler.
func (h *Handler) Handle(ctx context.Context, request admission.Request) admission.Response {
	return failOpen(ctx, func() (admission.Response, error) { return h.handle(ctx, request) })
}

// failOpen admits an object unchanged whatever goes wrong. controller-runtime would answer
// an error or a panic with a refusal, which failurePolicy: Ignore does not cover.
func failOpen(ctx context.Context, handle func() (admission.Response, error)) (response admission.Response) {
	defer func() {
		if cause := recover(); cause != nil {
			log.FromContext(ctx).Error(fmt.Errorf("%v", cause), "admitting an object unchanged")
			response = admission.Allowed("")
		}
	}()
	response, err := handle()
	if err != nil || !response.Allowed {
		log.FromContext(ctx).Error(err, "admitting an object unchanged")
		return admission.Allowed("")
	}
	return response
}

// lookUp gives a workload, without its pods, and what it asks for. It is nil if the cache does not have it.
func (h *Handler) lookUp(ctx context.Context, ref v1alpha1.Reference) (*snapshot.Workload, policy.Wishes, error) {
	w, namespace, err := state.Workload(ctx, h.Cached, ref)
	if w == nil {
		return nil, policy.Wishes{}, err
	}
	return w, h.Policy.WishesOf(w, namespace), nil
}

func (h *Handler) handle(ctx context.Context, request admission.Request) (admission.Response, error) {
	unchanged := admission.Allowed("")
	select {
	case <-h.Synced:
	default:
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
	if request.Operation != admissionv1.Create || owner == nil || pod.Spec.NodeName != "" || !createdBy(owner, request.UserInfo.Username) ||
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

// createdBy reports whether the request comes from the controller that the owner reference names. Anyone can write such a reference.
func createdBy(owner *metav1.OwnerReference, user string) bool {
	creator, known := creators[owner.Kind]
	return known && owner.APIVersion == "apps/v1" && (user == creator || user == controllerManager)
}

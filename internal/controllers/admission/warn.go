package admission

import (
	"context"
	"encoding/json"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/report"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// WarnPath is where the webhook that checks annotations is served.
const WarnPath = "/check-annotations"

// Warner has kubectl print a warning for each mistake in an annotation. It refuses nothing.
type Warner struct {
	Policy   policy.Policy
	Standing *Standing
}

// annotated is the parts of a workload or a Namespace that carry annotations.
type annotated struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Replicas *int `json:"replicas"`
		Template struct {
			Metadata metav1.ObjectMeta `json:"metadata"`
		} `json:"template"`
	} `json:"spec"`
}

// Handle implements admission.Handler.
func (h *Warner) Handle(ctx context.Context, request admission.Request) admission.Response {
	return failOpen(ctx, func() (admission.Response, error) {
		var object annotated
		if err := json.Unmarshal(request.Object.Raw, &object); err != nil {
			return admission.Response{}, err
		}
		w, namespace := &snapshot.Workload{}, &corev1.Namespace{}
		if w.Kind = request.Kind.Kind; w.Kind == "Namespace" {
			namespace.ObjectMeta = object.Metadata
		} else {
			w.Meta, w.Template = &object.Metadata, &corev1.PodTemplateSpec{ObjectMeta: object.Spec.Template.Metadata}
		}
		wishes := h.Policy.WishesOf(w, namespace)
		// A Namespace's annotation is for workloads of any size.
		mistakes := slices.Concat(wishes.Mistakes, wishes.BeyondCap(ptr.Deref(object.Spec.Replicas, math.MaxInt)))
		if state := h.Standing.state.Load(); state != nil {
			mistakes = append(mistakes, wishes.UnknownKeys(state.Snapshot)...)
		}
		for i := range mistakes {
			mistakes[i] = report.Plain(mistakes[i])
		}
		return admission.Allowed("").WithWarnings(mistakes...), nil
	})
}

package admission

import (
	"context"
	"encoding/json"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/elbowroom/elbowroom/controllers/admission/scope"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/report"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// Warner has kubectl print a warning for each mistake in an annotation. It refuses nothing.
// Before it answers it has a newly annotated workload's pods sent to the pod webhook, so that the very first get their lanes.
type Warner struct {
	Policy      policy.Policy
	Adjustments *AdjustmentCache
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
		if request.Kind.Kind == "Namespace" {
			namespace.ObjectMeta, w.Namespace = object.Metadata, object.Metadata.Name
		} else {
			w.Kind, w.Namespace, w.Name = request.Kind.Kind, request.Namespace, object.Metadata.Name
			w.Meta, w.Template = &object.Metadata, &corev1.PodTemplateSpec{ObjectMeta: object.Spec.Template.Metadata}
		}
		asked := h.Policy.ForWorkload(w, namespace)
		// A Namespace's annotation is for workloads of any size.
		mistakes := slices.Concat(asked.Mistakes, asked.BeyondCap(ptr.Deref(object.Spec.Replicas, math.MaxInt)))
		if last := h.Adjustments.last.Load(); last != nil {
			mistakes = append(mistakes, asked.UnknownKeys(last.Snapshot)...)
			if !ptr.Deref(request.DryRun, false) {
				h.include(ctx, w, namespace, last.Snapshot)
			}
		}
		for i := range mistakes {
			mistakes[i] = report.Plain(mistakes[i])
		}
		return admission.Allowed("").WithWarnings(mistakes...), nil
	})
}

// include takes a workload with no kind for the namespace itself. One whose name is yet to be generated is left to the next pass.
func (h *Warner) include(ctx context.Context, w *snapshot.Workload, namespace *corev1.Namespace, s *snapshot.Snapshot) {
	valid := len(validation.IsDNS1123Label(w.Namespace)) == 0
	if w.Kind != "" {
		namespace = s.Namespace(w.Namespace)
		valid = valid && len(validation.IsDNS1123Subdomain(w.Name)) == 0 && (w.Kind == snapshot.KindDeployment || w.Kind == snapshot.KindStatefulSet)
	}
	if valid && scope.GivesLanes(h.Policy, namespace, w) {
		h.Adjustments.Scope.Include(ctx, w.Reference)
	}
	if valid && h.Policy.Surges(w.Namespace, h.Policy.ForWorkload(w, namespace)) != "" {
		h.Adjustments.Scope.IncludeEvictions(ctx, w.Namespace)
	}
}

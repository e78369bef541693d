package apply

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/internal/marks"
)

// ErrMayNotRehearse means that the controller's account may create no pod in the namespace, not even as a dry run.
var ErrMayNotRehearse = errors.New("the controller may not create pods there, not even as a dry run")

// Rehearse creates a pod as a dry run, which leaves it as the API server would store it, and reports
// whether Elbowroom's webhook answered. Admission's refusal is a *RefusedError.
func (w *Writer) Rehearse(ctx context.Context, pod *corev1.Pod) (answered bool, err error) {
	marks.Annotate(pod, marks.Rehearsed, "")
	err = w.client.Create(ctx, pod, client.DryRunAll)
	status, isStatus := errors.AsType[*apierrors.StatusError](err)
	if !isStatus || passes(status.ErrStatus.Code) {
		return err == nil && pod.Annotations[marks.Rehearsed] != "", err
	}
	// RBAC and admission both answer Forbidden.
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: pod.Namespace, Verb: "create", Resource: "pods"},
	}}
	if err := w.client.Create(ctx, review); err != nil {
		return false, fmt.Errorf("asking for the right to rehearse: %w", err)
	}
	if !review.Status.Allowed {
		return false, ErrMayNotRehearse
	}
	// The name is another each time, and would make each refusal news.
	cause := status.Error()
	if _, rest, named := strings.Cut(cause, `" is forbidden: `); named {
		cause = rest
	}
	return false, &RefusedError{Cause: cause}
}

// passes tells the answers that say nothing about the pod. A webhook that is down and fails closed gives 500, and would refuse the real pod too.
func passes(code int32) bool {
	return code == http.StatusUnauthorized || code == http.StatusConflict || code == http.StatusTooManyRequests || code > http.StatusInternalServerError
}

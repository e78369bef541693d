package apply_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/apply"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/test/fixture"
)

var (
	repair = marks.IDOf("repair")
	pods   = corev1.Resource("pods")
)

func serve(funcs interceptor.Funcs, objects ...client.Object) (client.Client, *apply.Writer) {
	api := fake.NewClientBuilder().WithObjects(objects...).WithInterceptorFuncs(funcs).Build()
	return api, apply.New(api)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// stored gives an object as the server has it now, or nil if it is gone.
func stored[T corev1.Pod | corev1.Node, P interface {
	*T
	client.Object
}](t *testing.T, api client.Client, object P) P {
	t.Helper()
	now := P(new(T))
	if err := api.Get(t.Context(), client.ObjectKeyFromObject(object), now); err != nil {
		must(t, client.IgnoreNotFound(err))
		return nil
	}
	return now
}

// outcome tells a refusal from other errors, as callers do.
func outcome(err error) string {
	if refusal, refused := errors.AsType[*apply.RefusedError](err); refused {
		return "refused: " + refusal.Cause
	}
	switch {
	case errors.Is(err, apply.ErrMayNotRehearse):
		return "may not"
	case err != nil:
		return "error"
	}
	return "ok"
}

func TestAPodOfTheSameNameAndAnotherUIDIsLeftAlone(t *testing.T) {
	pod := fixture.New().Pod("db-0", fixture.Pending)
	api, w := serve(interceptor.Funcs{}, pod)
	before, earlier := stored(t, api, pod), snapshot.PodRef(pod)
	earlier.UID = "earlier"
	must(t, errors.Join(w.Hold(t.Context(), earlier, repair, marks.Lease{}), w.SetCost(t.Context(), earlier, 1), w.DeleteUnscheduled(t.Context(), earlier)))
	if diff := cmp.Diff(before, stored(t, api, pod)); diff != "" {
		t.Error(diff)
	}
}

func TestEvictNamesTheUIDAndTellsRefusalsFromErrors(t *testing.T) {
	budget := apierrors.NewTooManyRequests("cannot evict", 10)
	budget.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause, Message: "web needs 2"}}
	conflict := apierrors.NewConflict(pods, "web", errors.New("another UID"))
	twoBudgets := apierrors.NewInternalError(errors.New("this pod has more than one PodDisruptionBudget"))
	for name, test := range map[string]struct {
		answer error
		want   string
	}{
		"evicted":        {nil, "ok"},
		"gone already":   {apierrors.NewNotFound(pods, "web"), "ok"},
		"a budget":       {budget, "refused: web needs 2"},
		"throttled":      {apierrors.NewTooManyRequests("slow down", 1), "refused: slow down"},
		"another pod":    {conflict, "refused: " + conflict.Error()},
		"two budgets":    {twoBudgets, "refused: " + twoBudgets.Error()},
		"a server error": {apierrors.NewInternalError(errors.New("etcd")), "error"},
	} {
		var sent []string
		_, w := serve(interceptor.Funcs{SubResourceCreate: func(_ context.Context, _ client.Client, _ string, _, body client.Object, _ ...client.SubResourceCreateOption) error {
			if e, ok := body.(*policyv1.Eviction); ok && e.DeleteOptions.Preconditions != nil {
				sent = append(sent, fmt.Sprintf("%s %v", *e.DeleteOptions.Preconditions.UID, e.DeleteOptions.DryRun))
			}
			return test.answer
		}})
		pod := v1alpha1.Reference{Kind: "Pod", Namespace: "default", Name: "web", UID: "uid"}
		if dry, wet := outcome(w.MayEvict(t.Context(), pod)), outcome(w.Evict(t.Context(), pod)); dry != test.want || wet != test.want {
			t.Errorf("%s: got %q and %q, want %q", name, dry, wet, test.want)
		}
		if !slices.Equal(sent, []string{"uid [All]", "uid []"}) {
			t.Errorf("%s: sent %q", name, sent)
		}
	}
}

func TestDeleteUnscheduledSparesABoundPod(t *testing.T) {
	// The scheduler gets in between the read and the delete.
	bindFirst := interceptor.Funcs{Delete: func(ctx context.Context, api client.WithWatch, object client.Object, options ...client.DeleteOption) error {
		bound := stored(t, api, &corev1.Pod{ObjectMeta: fixture.Meta("Pod", object.GetNamespace(), object.GetName())})
		bound.Spec.NodeName = "a"
		must(t, api.Update(ctx, bound))
		return api.Delete(ctx, object, options...)
	}}
	for name, test := range map[string]struct {
		node            string
		funcs           interceptor.Funcs
		stays, conflict bool
	}{
		"pending":         {node: fixture.Pending},
		"bound":           {node: "a", stays: true},
		"bound meanwhile": {node: fixture.Pending, funcs: bindFirst, stays: true, conflict: true},
	} {
		pod := fixture.New().Pod("web", test.node)
		api, w := serve(test.funcs, pod)
		err := w.DeleteUnscheduled(t.Context(), snapshot.PodRef(pod))
		if stays := stored(t, api, pod) != nil; stays != test.stays || apierrors.IsConflict(err) != test.conflict || err != nil && !test.conflict {
			t.Errorf("%s: stays is %t, with error %v", name, stays, err)
		}
	}
}

func TestANodeIsHeldByOneRepairAndComesBackAsItWas(t *testing.T) {
	for _, cordoned := range []bool{false, true} {
		node := fixture.New().Node(fixture.Node{Name: "a", Cordoned: cordoned, Annotations: map[string]string{marks.ScaleDownDisabled: "false"}})
		api, w := serve(interceptor.Funcs{}, node)
		before, other := stored(t, api, node), marks.IDOf("other")
		must(t, errors.Join(w.HoldNode(t.Context(), "a", repair, true), w.HoldNode(t.Context(), "a", repair, true)))
		if err := w.HoldNode(t.Context(), "a", other, true); !errors.Is(err, apply.ErrChanged) {
			t.Errorf("another repair's hold gave %v", err)
		}
		must(t, w.ReleaseNode(t.Context(), "a", other))
		held := stored(t, api, node)
		if !slices.Equal(held.Spec.Taints, append(slices.Clone(before.Spec.Taints), repair.Taint())) || held.Annotations[marks.ScaleDownDisabled] != "true" {
			t.Errorf("a held node has %v and %v", held.Spec.Taints, held.Annotations)
		}
		must(t, w.ReleaseNode(t.Context(), "a", repair))
		after := stored(t, api, node)
		after.ResourceVersion = before.ResourceVersion
		if diff := cmp.Diff(before, after); diff != "" {
			t.Errorf("cordoned by someone else: %t\n%s", cordoned, diff)
		}
	}
}

func TestRehearseTellsAdmissionsRefusalFromOtherAnswers(t *testing.T) {
	forbidden := apierrors.NewForbidden(pods, "web-x7k2p", errors.New("exceeded quota"))
	for name, test := range map[string]struct {
		answer          error
		webhook, denied bool
		want            string
	}{
		"the webhook answers":          {webhook: true, want: "ok"},
		"the webhook is skipped":       {want: "ok"},
		"quoted without the pod name":  {answer: forbidden, want: "refused: exceeded quota"},
		"a webhook that fails closed":  {answer: apierrors.NewInternalError(errors.New("down")), want: "refused: Internal error occurred: down"},
		"RBAC":                         {answer: forbidden, denied: true, want: "may not"},
		"throttling passes":            {answer: apierrors.NewTooManyRequests("slow down", 1), want: "error"},
		"an unavailable server passes": {answer: apierrors.NewServiceUnavailable("starting"), want: "error"},
		"a lost connection passes":     {answer: errors.New("connection reset"), want: "error"},
	} {
		api, w := serve(interceptor.Funcs{Create: func(ctx context.Context, api client.WithWatch, object client.Object, options ...client.CreateOption) error {
			if review, ok := object.(*authorizationv1.SelfSubjectAccessReview); ok {
				review.Status.Allowed = !test.denied
				return nil
			}
			if test.webhook {
				marks.Annotate(object, marks.Rehearsed, "true")
			}
			must(t, api.Create(ctx, object, options...))
			return test.answer
		}})
		// An answer that the template carries is not the webhook's.
		pod := fixture.New().Pod("web", fixture.Pending, fixture.Annotation(marks.Rehearsed, "true"))
		if answered, err := w.Rehearse(t.Context(), pod); answered != test.webhook || outcome(err) != test.want {
			t.Errorf("%s: got %t and %v, want %s", name, answered, err, test.want)
		}
		if stored(t, api, pod) != nil {
			t.Errorf("%s: the pod was created", name)
		}
	}
}

func TestFinishKeepsDoneStepsUndoesBegunOnesAndDropsTheRest(t *testing.T) {
	var r v1alpha1.Remediation
	r.Status.UndoingSince = new(fixture.Ago(fixture.Age))
	r.Status.Steps = []v1alpha1.StepStatus{{State: v1alpha1.StepDone}, {State: v1alpha1.StepReplacing}, {State: v1alpha1.StepPlanned}}
	apply.Finish(&r, v1alpha1.PhaseFailed, "timed out", fixture.Now)
	s := r.Status
	if got := fmt.Sprint(lists.Map(s.Steps, func(step v1alpha1.StepStatus) v1alpha1.StepState { return step.State })); got != "[Done Undone]" {
		t.Errorf("the steps are %s", got)
	}
	if s.Phase != v1alpha1.PhaseFailed || s.Message != "timed out" || !s.FinishedAt.Time.Equal(fixture.Now) || s.UndoingSince != nil ||
		!meta.IsStatusConditionTrue(s.Conditions, v1alpha1.ConditionComplete) {
		t.Errorf("the status is %+v", s)
	}
}

package cli

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/collect"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/test/fixture"
)

// turn is what the controller does between two looks at the Remediation. Its error is the look's.
type turn func(context.Context, client.Client, *v1alpha1.Remediation) error

// play stands in for the controller.
func (h *harness) play(turns ...turn) {
	h.api.WithInterceptorFuncs(interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
			if len(turns) > 0 {
				next, stored := turns[0], &v1alpha1.Remediation{}
				turns = turns[1:]
				if err := errors.Join(c.Get(ctx, key, stored), next(ctx, c, stored)); err != nil {
					return err
				}
			}
			return c.Get(ctx, key, obj)
		},
	})
}

func status(phase v1alpha1.Phase, message string, states ...v1alpha1.StepState) turn {
	return func(ctx context.Context, c client.Client, r *v1alpha1.Remediation) error {
		r.Status = v1alpha1.RemediationStatus{Phase: phase, Message: message}
		for _, state := range states {
			step := v1alpha1.Step{Action: v1alpha1.ActionMovePod, Target: v1alpha1.Reference{Kind: "Pod", Name: "web-0"}, Description: "to b"}
			r.Status.Steps = append(r.Status.Steps, v1alpha1.StepStatus{Step: step, State: state})
		}
		return c.Update(ctx, r)
	}
}

func (h *harness) wantRemediations(count int) []v1alpha1.Remediation {
	h.t.Helper()
	var list v1alpha1.RemediationList
	if err := h.client.List(h.t.Context(), &list); err != nil || len(list.Items) != count {
		h.t.Fatalf("want %d Remediations, got %v (%v)", count, list.Items, err)
	}
	return list.Items
}

func TestFixFollowsARepair(t *testing.T) {
	h := newHarness(t)
	h.stdin = " Yes\r\n"
	replacing := status(v1alpha1.PhaseRunning, "moving", v1alpha1.StepReplacing)
	hiccup := func(context.Context, client.Client, *v1alpha1.Remediation) error {
		return errors.New("connection reset")
	}
	h.play(replacing, hiccup, replacing, status(v1alpha1.PhaseSucceeded, "spread\x1b[2J", v1alpha1.StepDone))
	r := h.run("fix", "pod/web-0").want(0, "ReplicasClumped", "take 1 step for Deployment/web in shop? [y/N]", "Done ", `Succeeded  spread\x1b`, "!by itself")
	if strings.Count(r.stdout, "Replacing") != 1 || strings.Count(r.stdout, "Running") != 1 {
		t.Errorf("each change should show once:\n%s", r.stdout)
	}
	if got := h.wantRemediations(1)[0]; got.GenerateName != "web-" || got.Namespace != "shop" || got.Spec.Subject != (v1alpha1.Subject{Kind: "Deployment", Name: "web"}) {
		t.Errorf("got %+v", got)
	}
}

func TestFixEndings(t *testing.T) {
	deleted := func(ctx context.Context, c client.Client, r *v1alpha1.Remediation) error { return c.Delete(ctx, r) }
	for want, last := range map[string]turn{
		"Refused    mode is observe": status(v1alpha1.PhaseRefused, "mode is observe"),
		"Failed     timed out":       status(v1alpha1.PhaseFailed, "timed out"),
		"Cancelled  it was scaled":   status(v1alpha1.PhaseCancelled, "it was scaled"),
		"was deleted":                deleted,
	} {
		h := newHarness(t)
		h.play(last)
		h.run("fix", "deploy/web", "--yes").want(1, want, "![y/N]")
	}
}

func TestFixCreatesNothingWithoutAYes(t *testing.T) {
	for _, answer := range []string{"", "\n", "n\n", "yesterday\n"} {
		h := newHarness(t)
		h.stdin = answer
		h.run("fix", "deploy/web", "--timeout", "1s").want(1, "Nothing was changed")
		h.wantRemediations(0)
	}
}

func TestFixWithNoStep(t *testing.T) {
	h := newHarness(t)
	c := fixture.New()
	c.Nodes("a")
	c.Deployment("fine", fixture.In("shop")).On("a")
	c.Deployment("huge", fixture.In("shop"), fixture.CPU("64")).On(fixture.Pending)
	h.inventory = &collect.Inventory{Objects: c.Objects()}
	h.run("fix").want(2, "needs a KIND/NAME")
	h.run("fix", "deploy/huge", "--yes").want(1, "no step")
	h.wantRemediations(0)

	// Good news needs no controller.
	h = newHarness(t)
	h.withoutTheResource()
	h.run("fix", "deploy/cart", "--yes").want(0, "No findings")
}

func (h *harness) withoutTheResource() {
	h.api.WithInterceptorFuncs(interceptor.Funcs{
		List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error {
			return &meta.NoKindMatchError{}
		},
	})
}

func TestFixWithoutTheResource(t *testing.T) {
	h := newHarness(t)
	h.withoutTheResource()
	h.run("fix", "deploy/web").want(2, "needs Elbowroom's controller installed", "![y/N]")
}

func TestFixWithdrawsARequestThatNobodyTakes(t *testing.T) {
	h := newHarness(t)
	h.adjust = func(a *app) { a.pace.patience = 20 * time.Millisecond }
	h.run("fix", "deploy/web", "--yes").want(2, "No controller picked it up", "Deleted Remediation", "!goes on")
	h.wantRemediations(0)
}

func TestFixLeavesARepairThatHasBegun(t *testing.T) {
	running := status(v1alpha1.PhaseRunning, "moving")
	for name, turns := range map[string]func(interrupt func()) []turn{
		"seen": func(interrupt func()) []turn {
			return []turn{running, func(context.Context, client.Client, *v1alpha1.Remediation) error { interrupt(); return nil }}
		},
		"just after the last look": func(interrupt func()) []turn {
			return []turn{func(ctx context.Context, c client.Client, r *v1alpha1.Remediation) error {
				defer interrupt()
				return errors.Join(running(ctx, c, r), context.Canceled)
			}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t)
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			h.ctx = ctx
			h.play(turns(interrupt)...)
			h.run("fix", "deploy/web", "--yes").want(2, "Interrupted", "goes on", "kubectl delete remediation.elbowroom.dev/web-")
			h.wantRemediations(1)
		})
	}
}

func TestFixJoinsAnOpenRepairAndNeverDeletesIt(t *testing.T) {
	remediation := func(name, subject string, phase v1alpha1.Phase) *v1alpha1.Remediation {
		return &v1alpha1.Remediation{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name},
			Spec:       v1alpha1.RemediationSpec{Subject: v1alpha1.Subject{Kind: "Deployment", Name: subject}},
			Status:     v1alpha1.RemediationStatus{Phase: phase},
		}
	}
	h := newHarness(t)
	h.api.WithObjects(remediation("open", "web", ""), remediation("other", "cart", v1alpha1.PhaseRunning), remediation("past", "web", v1alpha1.PhaseFailed))
	h.run("fix", "deploy/web", "--timeout", "20ms").want(2, "Following Remediation open", "not finished after 20ms", "![y/N]")
	h.wantRemediations(3)
}

func TestFixShortensALongName(t *testing.T) {
	h := newHarness(t)
	start := strings.Repeat("w", 57-1)
	c := fixture.New()
	c.Nodes("a", "b")
	c.Deployment(start+".web", fixture.In("shop"), fixture.PreferApart(topology.Node)).On("a", "a")
	h.inventory = &collect.Inventory{Objects: c.Objects()}
	h.play(status(v1alpha1.PhaseSucceeded, "done"))
	h.run("fix", "deploy/"+start+".web", "--yes").want(0)
	if got := h.wantRemediations(1)[0].GenerateName; got != start+"-" {
		t.Errorf("got %s", got)
	}
}

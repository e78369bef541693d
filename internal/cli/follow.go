package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/report"
)

// follower prints a Remediation's progress. It polls, which outlives a restart of the API server with no further care.
type follower struct {
	*app
	client client.Client
	latest *v1alpha1.Remediation
	// created is set if this program made the Remediation, and so may delete it.
	created bool

	shownStatus string
	shownSteps  map[string]v1alpha1.StepState
}

var errDeleted = errors.New("the Remediation was deleted")

func (f *follower) follow(ctx context.Context, timeout time.Duration) error {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	f.shownSteps = map[string]v1alpha1.StepState{}
	start, lastSeen := time.Now(), time.Now()
	for {
		f.showChanges(time.Since(start))
		switch phase := f.latest.Status.Phase; {
		case phase == v1alpha1.PhaseSucceeded:
			return nil
		case phase.Finished():
			return exitProblem
		case !f.pickedUp() && time.Since(start) > f.pace.patience:
			return f.leave(ctx, fmt.Sprintf("No controller picked it up within %s: is Elbowroom's controller running?", f.pace.patience))
		}
		select {
		case <-ctx.Done():
			if errors.Is(ctx.Err(), context.DeadlineExceeded) {
				return f.leave(ctx, fmt.Sprintf("It has not finished after %s.", timeout))
			}
			return f.leave(ctx, "Interrupted.")
		case <-time.After(f.pace.poll):
		}
		switch err := f.refresh(ctx); {
		case err == nil:
			lastSeen = time.Now()
		case errors.Is(err, errDeleted):
			f.sayf("Remediation %s was deleted, which undoes its open steps.", f.latest.Name)
			return exitProblem
		case ctx.Err() == nil && time.Since(lastSeen) > f.pace.patience:
			return f.leave(ctx, fmt.Sprintf("Lost sight of it: %s.", err))
		}
	}
}

func (f *follower) refresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, f.pace.patience)
	defer cancel()
	fresh := &v1alpha1.Remediation{}
	err := f.client.Get(ctx, client.ObjectKeyFromObject(f.latest), fresh)
	if apierrors.IsNotFound(err) || err == nil && fresh.UID != f.latest.UID {
		return errDeleted
	}
	if err == nil {
		f.latest = fresh
	}
	return err
}

// pickedUp counts a message too: a request may be told to wait its turn before it has a phase.
func (f *follower) pickedUp() bool {
	return f.latest.Status.Phase != "" || f.latest.Status.Message != ""
}

func (f *follower) showChanges(elapsed time.Duration) {
	say := func(state, text string) { f.sayf("%6s  %-9s  %s", elapsed.Round(time.Second), state, text) }
	status := f.latest.Status
	for _, step := range status.Steps {
		// A planned step may yet be planned differently, and the plan has been shown.
		id := fmt.Sprintf("%d %s %s %s", step.Round, step.Action, step.Target, step.Target.UID)
		if step.State == v1alpha1.StepPlanned || step.State == f.shownSteps[id] {
			continue
		}
		text := fmt.Sprintf("%s %s", step.Action, step.Target)
		if f.shownSteps[id] == "" {
			text = report.StepText(step.Step)
		}
		if step.Replacement != nil {
			text += " (replacement: " + step.Replacement.Name + ")"
		}
		f.shownSteps[id] = step.State
		say(string(step.State), text)
	}
	if summary := string(status.Phase) + status.Message; summary != f.shownStatus {
		f.shownStatus = summary
		say(string(status.Phase), status.Message)
	}
}

// leave stops following, and says what becomes of the repair.
func (f *follower) leave(ctx context.Context, why string) error {
	f.notef("%s", why)
	if f.created && !f.pickedUp() {
		err := f.withdraw(ctx)
		if err == nil {
			f.notef("Deleted Remediation %s before it began, so that nothing happens later by surprise.", f.latest.Name)
			return exitUndecided
		}
		if !apierrors.IsConflict(err) {
			f.notef("Could not delete Remediation %s: %s.", f.latest.Name, err)
		}
	}
	command := func(verb string, more ...string) string {
		object := []string{verb, "remediation." + v1alpha1.GroupVersion.Group + "/" + f.latest.Name, "-n", f.latest.Namespace}
		return report.Kubectl(slices.Concat(object, f.cluster.kubectlFlags(), more)...)
	}
	f.notef("The repair goes on whenever the controller runs.")
	f.notef("  To watch it:  %s", command("get", "--watch"))
	f.notef("  To cancel it and undo its open steps:  %s", command("delete"))
	return exitUndecided
}

// withdraw deletes the Remediation, unless the controller has touched it since the last look.
func (f *follower) withdraw(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), f.pace.patience)
	defer cancel()
	unchanged := client.Preconditions{UID: &f.latest.UID, ResourceVersion: &f.latest.ResourceVersion}
	return client.IgnoreNotFound(f.client.Delete(ctx, f.latest, unchanged))
}

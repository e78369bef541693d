package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/analysis"
	"github.com/elbowroom/elbowroom/internal/apply"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/proof"
	"github.com/elbowroom/elbowroom/internal/report"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/words"
)

var repairableKinds = []string{snapshot.KindDeployment, snapshot.KindStatefulSet, snapshot.KindDaemonSet}

type fixOptions struct {
	yes        bool
	timeout    time.Duration
	configFile string
}

func (a *app) fixCommand() *cobra.Command {
	var o fixOptions
	kinds := lists.Filter(builtInKinds, func(k builtInKind) bool { return slices.Contains(repairableKinds, k.kind) })
	cmd := &cobra.Command{
		Use:   "fix KIND/NAME",
		Short: "Have the controller repair a workload, and follow its progress",
		Long: `Show a workload's findings and steps, ask, have the controller take the steps, and follow them.
The controller plans for itself and alone decides what is allowed. A repair that is under way is joined.

Exit code 0: repaired, or nothing to do. 1: not repaired. 2: could not tell.`,
		Example:           a.examples(`  elbowroom fix deployment/web -n shop`),
		ValidArgsFunction: a.completeSubject(&source{}, kinds),
		RunE:              func(cmd *cobra.Command, args []string) error { return a.fix(cmd.Context(), &o, args) },
	}
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "Do not ask")
	cmd.Flags().DurationVar(&o.timeout, "timeout", 0, "Stop following after this long, such as 10m; the repair goes on (default: no limit)")
	completeFlag(cmd, "timeout", cobra.NoFileCompletions)
	addConfigFlag(cmd, &o.configFile)
	return cmd
}

func (a *app) fix(ctx context.Context, o *fixOptions, args []string) error {
	named, err := parseSubject(args)
	switch {
	case err != nil:
		return err
	case named == nil:
		return usagef("fix needs a KIND/NAME, such as deployment/web")
	case o.timeout < 0:
		return usagef("--timeout must not be negative")
	}
	target, diagnosis, err := a.diagnoseOne(ctx, named, o.configFile)
	if err != nil {
		return err
	}
	c, err := a.cluster.client()
	if err != nil {
		return err
	}
	// In mid-repair the findings mislead, so this comes first. Its error matters only once there is something to ask for.
	open, listErr := openRemediation(ctx, c, target)
	if open != nil {
		return a.join(ctx, c, open, o.timeout)
	}
	if err := diagnosis.WriteText(a.out, a.styleFor(&source{})); err != nil {
		return err
	}
	steps := len(report.Steps(diagnosis.Findings))
	switch {
	case steps == 0:
		a.sayf("There is no step for the controller to take.")
		return outcome(diagnosis)
	case !slices.Contains(repairableKinds, target.Kind):
		a.sayf("The controller repairs only a %s.", strings.Join(repairableKinds, ", a "))
		return exitProblem
	case listErr != nil:
		return listErr
	}
	question := fmt.Sprintf("Have the controller take %s for %s in %s?", words.Count(steps, "step"), target, target.Namespace)
	if err := a.agree(o.yes, question); err != nil {
		return err
	}
	return a.request(ctx, c, target, o.timeout)
}

func (a *app) diagnoseOne(ctx context.Context, named *subject, configFile string) (v1alpha1.Reference, report.Diagnosis, error) {
	rules, err := loadPolicy(configFile)
	if err != nil {
		return v1alpha1.Reference{}, report.Diagnosis{}, err
	}
	progress := a.startProgress()
	defer progress.stop()
	s, within, err := a.look(ctx, &source{}, named, progress)
	if err != nil {
		return v1alpha1.Reference{}, report.Diagnosis{}, err
	}
	diagnosis := newDiagnosis(s, analysis.Findings(diagnose.New(s, rules), within.includes, proof.Patches), within.String())
	diagnosis.Requested = true
	return within.subjects[0].Reference, diagnosis, nil
}

// agree gives nil if the user said yes, on the command line or to the question.
func (a *app) agree(yes bool, question string) error {
	if yes {
		return nil
	}
	yes, err := a.confirm(question)
	if yes || err != nil {
		return err
	}
	a.sayf("Nothing was changed. --yes skips the question.")
	return exitProblem
}

// openRemediation gives the subject's unfinished Remediation, or nil.
func openRemediation(ctx context.Context, c client.Client, target v1alpha1.Reference) (*v1alpha1.Remediation, error) {
	var list v1alpha1.RemediationList
	if err := c.List(ctx, &list, client.InNamespace(target.Namespace)); meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
		return nil, errors.New("the cluster has no Remediation resource: fix needs Elbowroom's controller installed")
	} else if err != nil {
		return nil, fmt.Errorf("listing Remediations: %w", err)
	}
	var open *v1alpha1.Remediation
	subject := v1alpha1.Subject{Kind: target.Kind, Name: target.Name}
	for _, r := range lists.Pointers(list.Items) {
		// One that runs is preferred to one that waits behind it.
		if r.Spec.Subject == subject && !r.Status.Phase.Finished() && (open == nil || r.Status.Phase != "") {
			open = r
		}
	}
	return open, nil
}

func (a *app) join(ctx context.Context, c client.Client, open *v1alpha1.Remediation, timeout time.Duration) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	a.sayf("Following Remediation %s, which is already open for %s/%s.", open.Name, open.Spec.Subject.Kind, open.Spec.Subject.Name)
	return (&follower{app: a, client: c, latest: open}).follow(ctx, timeout)
}

func (a *app) request(ctx context.Context, c client.Client, target v1alpha1.Reference, timeout time.Duration) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	// The question may have stood for long enough for the controller to begin by itself.
	if open, err := openRemediation(ctx, c, target); err != nil {
		return err
	} else if open != nil {
		return a.join(ctx, c, open, timeout)
	}
	remediation := apply.NewRemediation(target)
	// An interrupted request could leave a Remediation that nobody knows of.
	createCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), a.pace.patience)
	defer cancel()
	if err := c.Create(createCtx, remediation); err != nil {
		return fmt.Errorf("creating a Remediation: %w", err)
	}
	a.sayf("Created Remediation %s.", remediation.Name)
	return (&follower{app: a, client: c, latest: remediation, created: true}).follow(ctx, timeout)
}

// interruptible catches Ctrl-C. Everywhere else it may simply end the program.
func interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
}

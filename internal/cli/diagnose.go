package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/elbowroom/elbowroom/internal/analysis"
	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/proof"
	"github.com/elbowroom/elbowroom/internal/report"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

type diagnoseOptions struct {
	source
	manifests  []string
	configFile string
	output     *formatFlag
}

func (a *app) diagnoseCommand() *cobra.Command {
	var o diagnoseOptions
	cmd := &cobra.Command{
		Use:   "diagnose [KIND/NAME]",
		Short: "Say why pods are stuck or badly placed, and what would fix it",
		Long: `Say why pods are stuck or badly placed, with the steps that repair it and the patch that makes it last.
It changes nothing. A pod or ReplicaSet stands for its top owner.
For a node or a NodePool, say what a drain or an upgrade would do.

Exit code 0: nothing above info. 1: a warning or worse. 2: could not tell.`,
		Example: a.examples(`  # The whole cluster
  elbowroom diagnose -A

  # One workload
  elbowroom diagnose deployment/web -n shop

  # What an upgrade would stop at, take down, or replace first
  elbowroom diagnose nodepool/default

  # Saved objects, with no cluster
  elbowroom diagnose -f snapshot.yaml

  # What a change would break, before it is merged
  helm template web ./chart | elbowroom diagnose -n shop --with -`),
		ValidArgsFunction: a.completeSubject(&o.source, builtInKinds),
		RunE:              func(cmd *cobra.Command, args []string) error { return a.diagnose(cmd.Context(), &o, args) },
	}
	o.addFlags(cmd)
	o.output = addFormatFlag(cmd, report.Text, report.JSON, report.YAML)
	addConfigFlag(cmd, &o.configFile)
	cmd.Flags().StringArrayVar(&o.manifests, "with", nil, "Say what would go wrong if this manifest file, folder or - (stdin) were applied; may be repeated")
	completeFlag(cmd, "with", completeObjectFiles)
	return cmd
}

func addConfigFlag(cmd *cobra.Command, file *string) {
	cmd.Flags().StringVar(file, "config", "", "The controller's configuration file, to judge and plan as it would")
	completeFlag(cmd, "config", completeObjectFiles)
}

func loadPolicy(file string) (policy.Policy, error) {
	configuration, err := config.Load(file)
	if err != nil {
		return policy.Policy{}, err
	}
	return policy.New(configuration), nil
}

func (a *app) diagnose(ctx context.Context, o *diagnoseOptions, args []string) error {
	named, err := parseSubject(args)
	if err != nil {
		return err
	}
	if slices.Contains(o.files, "-") && slices.Contains(o.manifests, "-") {
		return usagef("only one of -f and --with can read standard input")
	}
	rules, err := loadPolicy(o.configFile)
	if err != nil {
		return err
	}
	switch {
	case named.isOfNodes() && len(o.manifests) > 0:
		return usagef("--with takes a workload or no subject, and not %s", named)
	case named.isOfNodes():
		return a.previewDrain(ctx, o, named, rules)
	case len(o.manifests) > 0:
		return a.predict(ctx, o, named, rules)
	}
	progress := a.startProgress()
	defer progress.stop()
	s, within, err := a.look(ctx, &o.source, named, progress)
	if err != nil {
		return err
	}
	diagnosis := newDiagnosis(s, analysis.Findings(diagnose.New(s, rules), within.includes, proof.Patches), within.String())
	progress.stop()
	if err := a.writeDiagnosis(o, diagnosis); err != nil {
		return err
	}
	a.noteOtherNamespaces(s, within)
	return outcome(diagnosis)
}

func newDiagnosis(s *snapshot.Snapshot, findings []finding.Finding, scope string) report.Diagnosis {
	return report.Diagnosis{
		Findings: findings, Gaps: s.Gaps, Scope: scope,
		// These say what room there is or can be had, on which every finding rests.
		Inconclusive: s.Unread("nodes", "") || s.Unread("pods", "") || s.Unread("nodepools", ""),
	}
}

func (a *app) writeDiagnosis(o *diagnoseOptions, diagnosis report.Diagnosis) error {
	if o.output.format == report.Text {
		return diagnosis.WriteText(a.out, a.styleFor(&o.source))
	}
	a.noteGaps(diagnosis.Gaps)
	return diagnosis.Encode(a.out, o.output.format)
}

// outcome gives a diagnosis's exit code.
func outcome(diagnosis report.Diagnosis) error {
	switch {
	case slices.ContainsFunc(diagnosis.Findings, func(f finding.Finding) bool { return f.Severity != finding.Info }):
		return exitProblem
	case diagnosis.Inconclusive:
		return exitUndecided
	default:
		return nil
	}
}

package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/elbowroom/elbowroom/internal/exposure"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/report"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

type exposureOptions struct {
	source
	output *formatFlag
}

func (a *app) exposureCommand() *cobra.Command {
	var o exposureOptions
	cmd := &cobra.Command{
		Use:   "exposure [KIND/NAME]",
		Short: "Show what the loss of one node, zone or spot pool would leave",
		Long: `Show each workload's Ready replicas per node, zone and spot pool, and what is left if the worst one is lost.
A summary says which of them takes how many workloads wholly down.

Exit code 0: the picture is complete. 2: it is not.`,
		Example: a.examples(`  elbowroom exposure -A
  elbowroom exposure statefulset/db -n shop`),
		ValidArgsFunction: a.completeSubject(&o.source, builtInKinds),
		RunE:              func(cmd *cobra.Command, args []string) error { return a.exposure(cmd.Context(), &o, args) },
	}
	o.addFlags(cmd)
	o.output = addFormatFlag(cmd, report.Text, report.JSON, report.YAML)
	return cmd
}

func (a *app) exposure(ctx context.Context, o *exposureOptions, args []string) error {
	named, err := parseSubject(args)
	if err != nil {
		return err
	}
	progress := a.startProgress()
	defer progress.stop()
	s, within, err := a.look(ctx, &o.source, named, progress)
	if err != nil {
		return err
	}
	if named != nil && !slices.ContainsFunc(within.subjects, (*snapshot.Workload).Replicated) {
		return fmt.Errorf("%s has no replicas that stand in for each other, so it has no exposure to show", within.subjects[0])
	}
	exposed := exposure.Of(within.workloads(s))
	gaps := lists.Filter(s.Gaps, func(gap snapshot.Gap) bool { return blursExposure(gap, within) })
	progress.stop()

	if o.output.format == report.Text {
		err = report.Exposure{Report: exposed, Gaps: gaps, Scope: within.String()}.WriteText(a.out, a.style(nil))
	} else {
		a.noteGaps(gaps)
		err = report.EncodeExposure(a.out, o.output.format, exposed, gaps)
	}
	if err != nil {
		return err
	}
	a.noteOtherNamespaces(s, within)
	if s.Unread("nodes", "") || s.Unread("pods", within.namespace) {
		return exitUndecided
	}
	return nil
}

// blursExposure leaves out the gaps that matter only to scheduling.
func blursExposure(gap snapshot.Gap, within scope) bool {
	return slices.Contains([]string{"nodes", "pods", "deployments", "replicasets", "statefulsets"}, gap.Resource) &&
		(gap.Namespace == "" || gap.Namespace != within.namespace)
}

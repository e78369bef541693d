package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/elbowroom/elbowroom/internal/cleanup"
)

func (a *app) cleanupCommand() *cobra.Command {
	var yes, handBack bool
	var timeout time.Duration
	var options cleanup.Options
	cmd := &cobra.Command{
		Use:   "cleanup",
		Short: "Undo what the controller left open, once it is gone",
		Long: `With the controller gone: undo its open moves, and remove its taints, holds, pins and deletion costs.
The instance types, NodePools and limits that it added are taken back where unused, and otherwise listed.
A NodePool of its own that still has nodes is closed, so that it launches no more.
It covers all namespaces, and is safe to run again.

Exit code 0: done. 1: declined. 2: not everything could be undone.`,
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case timeout <= 0:
				return usagef("--timeout must be more than zero")
			case handBack:
				options.HandBackTime = timeout
			case cmd.Flags().Changed("timeout"):
				return usagef("--timeout is for --hand-back")
			}
			return a.cleanup(cmd.Context(), options, yes)
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "Do not ask")
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "List what would be done, and change nothing")
	cmd.Flags().BoolVar(&handBack, "hand-back", false, "Have Karpenter drain the NodePools that Elbowroom created, so that their pods go back to yours")
	cmd.Flags().DurationVar(&timeout, "timeout", 30*time.Minute, "How long --hand-back waits")
	return cmd
}

func (a *app) cleanup(ctx context.Context, options cleanup.Options, yes bool) error {
	if *a.cluster.flags.Namespace != "" {
		return usagef("cleanup covers the whole cluster, and cannot be kept to a namespace")
	}
	config, err := a.cluster.config()
	if err != nil {
		return err
	}
	c, err := a.cluster.client()
	if err != nil {
		return err
	}
	report := func(line string) { a.sayf("%s", line) }
	if options.DryRun {
		if err := cleanup.Run(ctx, c, options, report); err != nil {
			return fmt.Errorf("the list is incomplete: %w", err)
		}
		a.sayf("This was a dry run. Nothing was changed.")
		return nil
	}
	a.notef("warning: cleanup is for when the controller is gone. One that still runs would have its repairs undone under it.")
	question := "Undo Elbowroom's open moves, taints, holds and unused changes to NodePools"
	if options.HandBackTime > 0 {
		question += ", and have the nodes of its own NodePools drained,"
	}
	if err := a.agree(yes, fmt.Sprintf("%s in all namespaces of %s?", question, config.Host)); err != nil {
		return err
	}
	if err := cleanup.Run(ctx, c, options, report); err != nil {
		return fmt.Errorf("the cleanup is incomplete, and can be run again: %w", err)
	}
	a.sayf("Nothing is left to undo.")
	return nil
}

package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/elbowroom/elbowroom/internal/apply"
)

func (a *app) cleanupCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "cleanup",
		Short: "Undo what the controller left open, once it is gone",
		Long: `With the controller gone: undo its open moves, and remove its cordons, holds, pins and deletion costs.
The instance types, NodePools and limits that it added are taken back where unused, and otherwise listed.
It covers all namespaces, and is safe to run again.

Exit code 0: done. 1: declined. 2: not everything could be undone.`,
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return a.cleanup(cmd.Context(), yes) },
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "Do not ask")
	return cmd
}

func (a *app) cleanup(ctx context.Context, yes bool) error {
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
	a.notef("warning: cleanup is for when the controller is gone. One that still runs would have its repairs undone under it.")
	if err := a.agree(yes, fmt.Sprintf("Undo Elbowroom's open moves, cordons, holds and unused changes to NodePools in all namespaces of %s?", config.Host)); err != nil {
		return err
	}
	if err := apply.Cleanup(ctx, c, func(line string) { a.sayf("%s", line) }); err != nil {
		return fmt.Errorf("the cleanup is incomplete, and can be run again: %w", err)
	}
	a.sayf("Nothing is left to undo.")
	return nil
}

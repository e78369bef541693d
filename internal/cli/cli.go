// Package cli is the elbowroom command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/elbowroom/elbowroom/internal/version"
)

// The names that the program answers to, besides its own.
const (
	pluginName = "kubectl-elbowroom"
	// completerName is what kubectl runs to complete a plugin's arguments.
	completerName = "kubectl_complete-elbowroom"
)

// exitCode is the error of a command that has already said why it ends so.
type exitCode int

const (
	exitProblem   exitCode = 1
	exitUndecided exitCode = 2
)

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// usageError is a mistake on the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// app is what the commands share.
type app struct {
	*console
	cluster *cluster
	pace    pace
	// name is the program as the user types it.
	name string
}

// Run runs a command line, whose first word is the program's path, and gives the exit code.
func Run(ctx context.Context, argv []string, streams genericiooptions.IOStreams) int {
	tuneCollector()
	return newApp(streams).run(ctx, argv)
}

func newApp(streams genericiooptions.IOStreams) *app {
	console := newConsole(streams)
	return &app{console: console, cluster: newCluster(console), pace: defaultPace, name: "elbowroom"}
}

func (a *app) run(ctx context.Context, argv []string) int {
	args := argv[1:]
	switch strings.TrimSuffix(filepath.Base(argv[0]), ".exe") {
	case completerName:
		args = slices.Concat([]string{cobra.ShellCompRequestCmd}, args)
		fallthrough
	case pluginName:
		a.name = "kubectl elbowroom"
	}
	root := a.rootCommand()
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if a.out.err != nil {
		err = fmt.Errorf("writing the output: %w", a.out.err)
	}
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	// errors.Join puts each error on a line of its own.
	a.notef("error: %s", strings.ReplaceAll(strings.TrimSpace(err.Error()), "\n", "; "))
	if _, ok := errors.AsType[usageError](err); ok {
		a.notef("See '%s --help'.", cmd.CommandPath())
	}
	return int(exitUndecided)
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "elbowroom",
		Short: "Explain stuck and badly placed pods, and repair them",
		Long: `Elbowroom finds pods that are stuck or badly placed, says why in numbers, and prints the lasting fix.
Only fix needs anything installed in the cluster.`,
		Annotations:                map[string]string{cobra.CommandDisplayNameAnnotation: a.name},
		Version:                    version.String(),
		Args:                       knownCommand,
		RunE:                       func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
		SuggestionsMinimumDistance: 2,
		SilenceErrors:              true,
		SilenceUsage:               true,
	}
	root.SetIn(a.in)
	root.SetOut(a.out)
	root.SetErr(a.errOut)
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError{err} })
	root.SetVersionTemplate("elbowroom {{.Version}}\n")
	// Declared here so that it does not take -v, which means verbosity to kubectl's users.
	root.Flags().Bool("version", false, "Print the version")
	// kubectl's twenty flags would bury each command's own.
	root.SetUsageTemplate(strings.Replace(root.UsageTemplate(), "{{.InheritedFlags.FlagUsages | trimTrailingWhitespaces}}",
		"  kubectl's, such as -n, --context and --kubeconfig. '{{.Root.CommandPath}} --help' lists them.", 1))
	a.cluster.flags.AddFlags(root.PersistentFlags())
	a.completeKubectlFlags(root)
	root.AddCommand(a.diagnoseCommand(), a.exposureCommand(), a.snapshotCommand(), a.fixCommand(), a.cleanupCommand(), a.versionCommand())
	return root
}

func knownCommand(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if near := root.SuggestionsFor(args[0]); len(near) > 0 {
		return usagef("unknown command %q; did you mean %s?", args[0], near[0])
	}
	return usagef("unknown command %q", args[0])
}

func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return usagef("%s takes no arguments, but got %q", cmd.Name(), args[0])
	}
	return nil
}

// examples puts the program's name, as the user types it, in place of each "elbowroom".
func (a *app) examples(text string) string { return strings.ReplaceAll(text, "elbowroom", a.name) }

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "version",
		Short:             "Print the version",
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		Run:               func(*cobra.Command, []string) { a.sayf("elbowroom %s", version.String()) },
	}
}

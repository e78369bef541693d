package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/elbowroom/elbowroom/internal/collect"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/report"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/words"
)

// source is where a command's objects come from: files, or else the cluster.
type source struct {
	files         []string
	allNamespaces bool
}

func (s *source) live() bool { return len(s.files) == 0 }

func (s *source) addFileFlag(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&s.files, "filename", "f", nil, "Read saved objects from a file, a folder or - (stdin) in place of a cluster; may be repeated")
	completeFlag(cmd, "filename", completeObjectFiles)
}

func (s *source) addFlags(cmd *cobra.Command) {
	s.addFileFlag(cmd)
	cmd.Flags().BoolVarP(&s.allNamespaces, "all-namespaces", "A", false, "Report on all namespaces (the default with -f)")
}

// namespace is the one that the user is in. For files it is empty without -n, so that no kubeconfig is read.
func (a *app) namespace(from *source) (string, error) {
	if from.live() {
		return a.cluster.namespace()
	}
	return *a.cluster.flags.Namespace, nil
}

func (a *app) read(ctx context.Context, from *source, progress *progress) (*collect.Inventory, error) {
	if from.live() {
		namespace, err := a.cluster.namespace()
		if err != nil {
			return nil, err
		}
		return a.cluster.read(ctx, namespace, progress)
	}
	if !a.inTerminal || !slices.Contains(from.files, "-") {
		progress.set("Reading saved objects")
	}
	return collect.FromFiles(from.files, a.in)
}

// look reads the objects and finds the part of them that the user asked about.
func (a *app) look(ctx context.Context, from *source, named *subject, progress *progress) (*snapshot.Snapshot, scope, error) {
	namespace, err := a.namespace(from)
	if err != nil {
		return nil, scope{}, err
	}
	if from.allNamespaces {
		namespace = ""
	}
	inventory, err := a.read(ctx, from, progress)
	if err != nil {
		return nil, scope{}, err
	}
	progress.set(fmt.Sprintf("Judging %s on %s", words.Count(len(inventory.Pods), "pod"), words.Count(len(inventory.Nodes), "node")))
	s := inventory.Snapshot()
	within, err := newScope(s, namespace, named)
	return s, within, err
}

// styleFor leaves the cluster's flags out of commands where no cluster was read.
func (a *app) styleFor(from *source) report.Style {
	if from.live() {
		return a.style(a.cluster.kubectlFlags())
	}
	return a.style(nil)
}

// noteGaps is for output that programs read, where a person would not see the gaps.
func (a *app) noteGaps(gaps []snapshot.Gap) {
	for _, gap := range gaps {
		a.notef("warning: %s", report.GapMessage(gap))
	}
}

// noteOtherNamespaces keeps a quiet default namespace from passing for a quiet cluster.
func (a *app) noteOtherNamespaces(s *snapshot.Snapshot, within scope) {
	if *a.cluster.flags.Namespace != "" || within.subjects != nil {
		return
	}
	if others := len(s.Workloads) - len(within.workloads(s)); others > 0 {
		a.notef("%s in other namespaces %s left out; -A includes them.", words.Count(others, "workload"), words.Verb(others, "was", "were"))
	}
}

// formatFlag is --output. The first of its choices is the default.
type formatFlag struct {
	format  report.Format
	choices []string
}

func addFormatFlag(cmd *cobra.Command, choices ...report.Format) *formatFlag {
	flag := &formatFlag{format: choices[0], choices: lists.Map(choices, func(choice report.Format) string { return string(choice) })}
	cmd.Flags().VarP(flag, "output", "o", "Output format: "+strings.Join(flag.choices, ", "))
	completeFlag(cmd, "output", cobra.FixedCompletions(flag.choices, cobra.ShellCompDirectiveNoFileComp))
	return flag
}

func (f *formatFlag) String() string { return string(f.format) }

func (*formatFlag) Type() string { return "format" }

func (f *formatFlag) Set(value string) error {
	if value = strings.ToLower(value); !slices.Contains(f.choices, value) {
		return fmt.Errorf("the formats are %s", words.List(f.choices))
	}
	f.format = report.Format(value)
	return nil
}

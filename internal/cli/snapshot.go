package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/elbowroom/elbowroom/internal/collect"
	"github.com/elbowroom/elbowroom/internal/report"
	"github.com/elbowroom/elbowroom/internal/words"
)

type snapshotOptions struct {
	source
	output     *formatFlag
	outputFile string
}

func (a *app) snapshotCommand() *cobra.Command {
	var o snapshotOptions
	cmd := &cobra.Command{
		Use:   "snapshot",
		Short: "Save what diagnose needs, for a bug report",
		Long: `Save what diagnose -f needs, without env values, commands, secrets or foreign annotations.
Names and labels stay. It covers all namespaces, since all their pods fill the nodes.`,
		Example: a.examples(`  elbowroom snapshot --output-file snapshot.yaml

  # Strip a dump before sharing it
  elbowroom snapshot -f dump/ > snapshot.yaml`),
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !cmd.Flags().Changed("output") && strings.EqualFold(filepath.Ext(o.outputFile), ".json") {
				o.output.format = report.JSON
			}
			return a.snapshot(cmd.Context(), &o)
		},
	}
	o.addFileFlag(cmd)
	// kubectl's users add -A by habit.
	cmd.Flags().BoolP("all-namespaces", "A", true, "Has no effect: a snapshot always covers all namespaces")
	o.output = addFormatFlag(cmd, report.YAML, report.JSON)
	cmd.Flags().StringVar(&o.outputFile, "output-file", "", "Write to this file, which only you can read, in place of stdout")
	return cmd
}

func (a *app) snapshot(ctx context.Context, o *snapshotOptions) error {
	progress := a.startProgress()
	defer progress.stop()
	inventory, err := a.read(ctx, &o.source, progress)
	if err != nil {
		return err
	}
	a.noteGaps(inventory.Gaps)
	save := func(w io.Writer) error { return inventory.Save(w, collect.Format(o.output.format)) }
	if o.outputFile == "" || o.outputFile == "-" {
		progress.stop()
		return a.show(save)
	}
	progress.set("Writing " + o.outputFile)
	if err := replaceFile(o.outputFile, save); err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err // Its path may be the temporary file's.
		}
		return fmt.Errorf("writing %s: %w", o.outputFile, err)
	}
	progress.stop()
	a.notef("Saved %s and %s to %s.", words.Count(len(inventory.Nodes), "node"), words.Count(len(inventory.Pods), "pod"), o.outputFile)
	return nil
}

// show writes a document to stdout: as it is for a pipe, and escaped for a terminal.
func (a *app) show(write func(io.Writer) error) error {
	if a.outColumns == 0 {
		return write(a.out)
	}
	var document strings.Builder
	if err := write(&document); err != nil {
		return err
	}
	_, err := io.WriteString(a.out, report.PlainLines(document.String()))
	return err
}

// replaceFile leaves either the old file or the whole new one, with mode 0600.
func replaceFile(path string, write func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		// A rename would replace the pipe or device itself.
		file, err := os.OpenFile(filepath.Clean(path), os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(write(file), file.Close())
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".elbowroom-*")
	if err != nil {
		return err
	}
	if err = errors.Join(write(file), file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}

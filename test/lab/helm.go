package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

var helmRecipe = recipe{name: "helm", pkg: "helm.sh/helm/v4/cmd/helm"}

// HelmProgram returns the path of Helm, and builds it from the module in the
// helm folder if need be. progress may be nil.
func HelmProgram(ctx context.Context, progress io.Writer) (string, error) {
	return helmRecipe.alone(ctx, progress)
}

// Helm runs a command that needs no cluster, such as template or lint, in the
// caller's working directory, and returns its stdout. An error includes its stderr.
func Helm(ctx context.Context, args ...string) (stdout string, err error) {
	home, err := os.MkdirTemp("", "elbowroom-helm-")
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(home)) }()
	// As a flag, a missing kubeconfig is an error, and not a reason to try localhost:8080.
	return runHelm(ctx, []string{"HOME=" + home}, filepath.Join(home, "no-kubeconfig"), args)
}

// Helm runs Helm as the administrator, in the caller's working directory, and
// returns its stdout. An error includes its stderr.
func (c *Cluster) Helm(ctx context.Context, args ...string) (string, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.running, cancel)()
	return runHelm(ctx, c.environment(), c.Kubeconfig, args)
}

func runHelm(ctx context.Context, env []string, kubeconfig string, args []string) (string, error) {
	program, err := HelmProgram(ctx, nil)
	if err != nil {
		return "", err
	}
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, append([]string{"--kubeconfig=" + kubeconfig}, args...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = env, &stdout, &stderr
	if err := runTied(cmd); err != nil {
		return stdout.String(), fmt.Errorf("helm %s: %w: %s",
			strings.Join(args, " "), errors.Join(ctx.Err(), err), strings.TrimSpace(stderr.String()))
	}
	return stdout.String(), nil
}

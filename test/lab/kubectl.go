package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

// Kubectl runs kubectl as the administrator, in the caller's working directory,
// and returns its stdout. An error includes its stderr.
func (c *Cluster) Kubectl(ctx context.Context, stdin string, args ...string) (string, error) {
	if c.running.Err() != nil {
		return "", errors.New("kubectl: the cluster is stopped")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.running, cancel)()

	var stdout, stderr bytes.Buffer
	// As a flag, a missing kubeconfig is an error. From the environment, it
	// would send kubectl to localhost:8080.
	cmd := exec.CommandContext(ctx, filepath.Join(c.bin, kubectl), append([]string{"--kubeconfig=" + c.Kubeconfig}, args...)...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = c.environment(), strings.NewReader(stdin), &stdout, &stderr
	if err := runTied(cmd); err != nil {
		return stdout.String(), fmt.Errorf("kubectl %s: %w: %s",
			strings.Join(args, " "), errors.Join(ctx.Err(), err), strings.TrimSpace(stderr.String()))
	}
	return stdout.String(), nil
}

// Apply runs kubectl apply on one or more YAML documents.
func (c *Cluster) Apply(ctx context.Context, manifest string) error {
	_, err := c.Kubectl(ctx, manifest, "apply", "--filename=-")
	return err
}

// Package e2e_test runs the built programs against the lab's real control plane, a cluster for each test.
package e2e_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/elbowroom/elbowroom/test/lab"
)

// programs is the folder with elbowroom and elbowroom-controller.
var programs string

func TestMain(m *testing.M) {
	flag.Parse()
	if testing.Short() {
		fmt.Println("SKIPPED: the end-to-end tests do not run with -short")
		return
	}
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// slow marks a test that takes minutes. With those, the suite would take twice as long.
func slow(t *testing.T) {
	t.Helper()
	if os.Getenv("ELBOWROOM_SLOW") == "" {
		t.Skip("SKIPPED: it takes minutes, and runs under make test SLOW=1")
	}
}

func run(m *testing.M) (err error) {
	ctx := context.Background()
	if _, err := lab.Programs(ctx, os.Stderr); err != nil {
		return err
	}
	if programs, err = os.MkdirTemp("", "elbowroom-e2e-"); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(programs) }()
	build := exec.CommandContext(ctx, "go", "build", "-ldflags=-s -w", "-o", programs, "../../cmd/...")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building: %w\n%s", err, output)
	}
	if code := m.Run(); code != 0 {
		return fmt.Errorf("tests failed with exit code %d", code)
	}
	return nil
}

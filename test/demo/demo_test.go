package main

import (
	"os/exec"
	"testing"

	"github.com/elbowroom/elbowroom/test/lab"
)

func TestTheDemoRepairsBothFaults(t *testing.T) {
	if testing.Short() {
		t.Skip("SKIPPED under -short: the demo was NOT run")
	}
	bin := t.TempDir()
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-s -w", "-o", bin, "../../cmd/...").CombinedOutput(); err != nil {
		t.Fatalf("building: %v\n%s", err, output)
	}
	if err := run(t.Context(), bin, false); err != nil {
		t.Fatal(err)
	}
}

func TestOnlyAFullRepairWithNoDipPasses(t *testing.T) {
	if err := (outcome{2, 2, 2, 4}).check(); err != nil {
		t.Error(err)
	}
	for _, bad := range []outcome{{1, 2, 2, 4}, {2, 1, 2, 4}, {2, 2, 1, 4}, {2, 2, 2, 3}, {2, 2, lab.Lost, 4}} {
		if bad.check() == nil {
			t.Errorf("this passed: %s", bad)
		}
	}
}

package cli

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/elbowroom/elbowroom/internal/snapshot"
)

func wantOnlyFile(t *testing.T, path, want string) {
	t.Helper()
	got, _ := os.ReadFile(path)
	entries, _ := os.ReadDir(filepath.Dir(path))
	if string(got) != want || len(entries) != 1 {
		t.Errorf("the folder holds %v, and the file %q", entries, got)
	}
}

func TestSnapshotReplacesAFileWithAPrivateOne(t *testing.T) {
	h := newHarness(t)
	h.inventory.Gaps = []snapshot.Gap{{Resource: "events", Cause: "forbidden"}}
	path := h.file("snapshot.json", "old")
	if err := os.Chmod(path, 0o644); err != nil {
		t.Fatal(err)
	}
	h.run("snapshot", "--output-file", path).want(0, "Saved 2 nodes and 8 pods", "Could not read events")
	wantOnlyFile(t, path, h.saved())
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("got %v, %v", info.Mode(), err)
	}
	h.run("snapshot", "--output-file", filepath.Join(path, "below")).want(2, "writing "+path, "!.elbowroom-")
}

func TestAFailedWriteLeavesTheOldFile(t *testing.T) {
	path := newHarness(t).file("snapshot.yaml", "old")
	broken := errors.New("broken")
	err := replaceFile(path, func(w io.Writer) error {
		_, _ = io.WriteString(w, "half")
		return broken
	})
	if !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
	wantOnlyFile(t, path, "old")
}

func TestSnapshotIsEscapedOnATerminal(t *testing.T) {
	h := newHarness(t)
	h.inventory.Nodes[0].Labels["note"] = "a\u202eb"
	h.adjust = func(a *app) { a.outColumns = 80 }
	h.run("snapshot").want(0, `a\u202eb`, "!\u202e")
}

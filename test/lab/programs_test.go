package lab

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestReadyProgramsAreChecked(t *testing.T) {
	dir := t.TempDir()
	t.Setenv(envBin, dir)
	// This test's own binary stands in for each program, and is never run.
	self, err := os.Executable()
	must(t, err)
	add := func(names ...string) {
		for _, name := range names {
			must(t, os.Symlink(self, filepath.Join(dir, name)))
		}
	}

	add(etcd, apiServer, scheduler, kubectl)
	_, err = programs(t.Context(), nil, Options{SchedulerOnly: true})
	must(t, err)
	_, err = Programs(t.Context(), nil)
	wantError(t, err, "lacks kube-controller-manager, kwok, karpenter")

	add(controllerManager, kwok, karpenter)
	_, err = Programs(t.Context(), nil)
	wantError(t, err, "would listen on every interface")
}

func TestPatchFailsIfTheTextHasChanged(t *testing.T) {
	path := filepath.Join(t.TempDir(), "operator.go")
	must(t, os.WriteFile(path, []byte(loopbackPatch.from), 0o600))
	wantError(t, loopbackPatch.rewrite(path), "1 times, not 2")
}

func TestCacheKeyFollowsTheModule(t *testing.T) {
	t.Setenv(envCache, t.TempDir())
	module := t.TempDir()
	dirFor := func(sum string) string {
		must(t, os.WriteFile(filepath.Join(module, "go.mod"), nil, 0o600))
		must(t, os.WriteFile(filepath.Join(module, "go.sum"), []byte(sum), 0o600))
		dir, err := cacheDir(module)
		must(t, err)
		return dir
	}
	first := dirFor("a")
	equal(t, "root", filepath.Dir(first), os.Getenv(envCache))
	equal(t, "folder for the same files", dirFor("a"), first)
	equal(t, "other files share the folder", dirFor("b") == first, false)
}

func TestLockWaitsForItsHolder(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	first, err := tryLock(path)
	must(t, err)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := lock(ctx, path, cancel); !errors.Is(err, context.Canceled) {
		t.Fatalf("locking a held lock: %v, want to wait until cancelled", err)
	}
	second, err := lock(t.Context(), path, func() { must(t, first.Close()) })
	must(t, err)
	must(t, second.Close())
}

package e2e_test

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
)

func TestThePluginFromTheArchiveWorksUnderKubectl(t *testing.T) {
	slow(t)
	w := newWorld(t, lab.Options{})
	const version = "v1.2.3"
	out, unpacked := t.TempDir(), t.TempDir()
	for _, command := range [][]string{
		{"go", "run", "../../hack/dist", "-source", "../..", "-out", out, "-version", version, "-platforms", runtime.GOOS + "/" + runtime.GOARCH},
		{"tar", "-C", unpacked, "-xzf", filepath.Join(out, fmt.Sprintf("kubectl-elbowroom_%s_%s_%s.tar.gz", version, runtime.GOOS, runtime.GOARCH))},
	} {
		if output, err := exec.CommandContext(w.ctx, command[0], command[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", command, err, output)
		}
	}
	labPrograms, err := lab.Programs(w.ctx, nil)
	w.must(err)
	expect := func(wantExit int, wantText string, args ...string) {
		t.Helper()
		kubectl := exec.CommandContext(w.ctx, filepath.Join(labPrograms, "kubectl"), append([]string{"elbowroom"}, args...)...)
		kubectl.Dir, kubectl.Env = unpacked, []string{"PATH=" + unpacked, "HOME=" + w.Dir, "KUBECONFIG=" + w.Kubeconfig}
		output, err := kubectl.CombinedOutput()
		if _, exited := errors.AsType[*exec.ExitError](err); !exited {
			w.must(err)
		}
		if exit := kubectl.ProcessState.ExitCode(); exit != wantExit || !strings.Contains(string(output), wantText) {
			t.Errorf("kubectl elbowroom %s exited %d, want %d and %q:\n%s", args, exit, wantExit, wantText, output)
		}
	}

	w.addNodes("worker-1")
	w.create(deployment("web", 2, fixture.PreferApart(hostname)))
	w.ready("web", 2)
	expect(0, "elbowroom "+version, "version")
	expect(0, "kubectl elbowroom diagnose", "diagnose", "--help")
	expect(1, string(v1alpha1.ReasonReplicasClumped), "diagnose", "deployment/web", "-n", namespace)
	expect(0, "worker-1", "exposure", "deployment/web")
}

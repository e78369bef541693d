package sim_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Each mutant is the controller with one safety check broken, through the compiler's overlay. The checkout is not touched.
func TestBrokenChecksAreCaught(t *testing.T) {
	if os.Getenv("ELBOWROOM_SIM_MUTANTS") == "" {
		t.Skip("SKIPPED: it compiles the controller five times; `make soak` runs it")
	}
	for name, mutant := range map[string]struct {
		file    string
		changes []string
		caught  string
	}{
		"the UID precondition": {"internal/apply/pods.go",
			[]string{"Preconditions: &metav1.Preconditions{UID: &pod.UID}, DryRun", "DryRun"}, "pods leave only by UID"},
		"the wait for availability": {"controllers/remediation/livestep.go",
			[]string{"snapshot.IsAvailable(pod.Pod, s.workload.MinReady(), s.now)", "snapshot.IsReady(pod.Pod)"}, "replace first"},
		"the undo's deletion cost": {"internal/apply/undo.go",
			[]string{"max(lowest-1, math.MinInt32)", "max(lowest*0, math.MinInt32)"}, "an undo keeps the old pods"},
		"the rehearsal's refusal": {"controllers/remediation/rehearsal.go",
			[]string{"diagnose.Rehearsal{Refusal: refusal.Cause}, false", "diagnose.Rehearsal{Pod: plain}, true"}, "its successor is refused"},
		"the owner's mark": {"internal/policy/protection.go",
			[]string{`if value == "" || value == "false" {`, `if value != "true" {`}, "never moved"},
	} {
		t.Run(name, func(t *testing.T) {
			path, err := filepath.Abs("../../" + mutant.file)
			source, readErr := os.ReadFile(path)
			broken, dir := strings.NewReplacer(mutant.changes...).Replace(string(source)), t.TempDir()
			overlay, _ := json.Marshal(map[string]map[string]string{"Replace": {path: filepath.Join(dir, "mutant.go")}})
			if err = errors.Join(err, readErr, os.WriteFile(filepath.Join(dir, "mutant.go"), []byte(broken), 0o600), os.WriteFile(filepath.Join(dir, "overlay.json"), overlay, 0o600)); err != nil {
				t.Fatal(err)
			}
			if broken == string(source) {
				t.Fatalf("%s no longer has %q", mutant.file, mutant.changes[0])
			}
			command := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-count=1", "-overlay", filepath.Join(dir, "overlay.json"), "-run", "Promises", ".")
			command.Env = append(os.Environ(), "ELBOWROOM_SIM_REPAIRS=1000", "ELBOWROOM_SIM_SEED=1")
			output, _ := command.CombinedOutput()
			breach := regexp.MustCompile(`seed \d+: .*`).Find(output)
			if t.Logf("%s", breach); !bytes.Contains(breach, []byte(mutant.caught)) {
				t.Errorf("it was not caught as %q:\n%s", mutant.caught, output[max(0, len(output)-2000):])
			}
		})
	}
}

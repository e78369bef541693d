package report

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/exposure"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// hostile would clear the screen, set the title, forge a line and reverse the text.
const hostile = "x\x1b[2J\x1b]0;title\a\r\nFORGED\u009b31m\u202eevil\u2028\u0085\x7f\U000e0041y"

func wantHarmless(t *testing.T, output string) {
	t.Helper()
	if i := strings.IndexAny(output, "\x1b\a\r\u009b\u202e\u2028\u0085\x7f\U000e0041"); i >= 0 {
		t.Errorf("byte %d is not escaped in %q", i, output)
	}
	if strings.Contains(output, "\nFORGED") || !strings.Contains(output, "FORGED") {
		t.Errorf("the hostile text is lost, or has a line of its own, in %q", output)
	}
}

func TestPlain(t *testing.T) {
	for text, want := range map[string]string{
		"":                        "",
		`web "1" \ é 東京 ■ �`:      `web "1" \ é 東京 ■ �`,
		"\x1b[31mred":             `\x1b[31mred`,
		"a\nb\tc\r\x00\x7f":       `a\nb\tc\r\x00\x7f`,
		"\u009b1m\u202ea\u2066":   `\u009b1m\u202ea\u2066`,
		"\u2028\u200b\U000e0041.": `\u2028\u200b\U000e0041.`,
		"bad \x9b\xff bytes":      `bad \x9b\xff bytes`,
	} {
		if got := Plain(text); got != want || Plain(got) != got {
			t.Errorf("Plain(%q) = %q, want %q", text, got, want)
		}
	}
}

func hostileFinding() finding.Finding {
	ref := v1alpha1.Reference{Kind: hostile, Namespace: hostile, Name: hostile}
	body, _ := json.Marshal(map[string]string{hostile: hostile})
	return finding.Finding{
		Reason: hostile, Severity: finding.Warning, Subject: ref, Message: hostile, Evidence: []string{hostile},
		Distribution: &finding.Distribution{Key: hostile, Domains: []finding.Domain{{Name: hostile, Note: hostile}}},
		Steps:        []v1alpha1.Step{{Action: hostile, Target: ref, Description: hostile}},
		Repair:       finding.Repair{Obstacles: []string{hostile}, Setting: hostile},
		Patches:      []finding.Patch{{Target: ref, Description: hostile, Type: hostile, Patch: body}},
	}
}

func TestTextEscapesEveryField(t *testing.T) {
	f, gaps := hostileFinding(), []snapshot.Gap{{Resource: hostile, Namespace: hostile, Cause: hostile}}
	exposed := exposure.Report{
		Workloads: []exposure.Workload{{Subject: f.Subject, Ready: 1, Spreads: slices.Repeat([]exposure.Spread{{Distribution: *f.Distribution}}, 3)}},
		Outages:   []exposure.Outage{{Key: "zone", Name: hostile, Replicated: []v1alpha1.Reference{f.Subject}}},
	}
	for _, style := range []Style{{}, {Width: 60, KubectlFlags: []string{hostile}}} {
		wantHarmless(t, text(t, Diagnosis{Findings: []finding.Finding{f}, Gaps: gaps, Scope: hostile}, style))
		wantHarmless(t, text(t, Exposure{Report: exposed, Gaps: gaps, Scope: hostile}, style))
	}
}

func TestDocumentsEscapeAndKeepTheMeaning(t *testing.T) {
	want := hostileFinding()
	want.Evidence = append(want.Evidence, "yes", "Off", "1:30", "12", "1e3", "0x1f", "null", "~", "", " a: #b ", "<<", "2026-01-02", "\u202e")
	want.Patches[0].Patch = json.RawMessage(`{"a":null,"b":9007199254740993,"c":[true,{}]}`)
	for _, format := range []Format{JSON, YAML} {
		var output strings.Builder
		if err := (Diagnosis{Findings: []finding.Finding{want}}).Encode(&output, format); err != nil {
			t.Fatal(err)
		}
		wantHarmless(t, output.String())
		document := []byte(output.String())
		if format == YAML {
			document, _ = yaml.YAMLToJSON(document)
		}
		var got struct{ Findings []finding.Finding }
		if err := json.Unmarshal(document, &got); err != nil {
			t.Fatalf("%s: %v", format, err)
		}
		got.Findings[0].Patches[0].Patch, _ = json.Marshal(got.Findings[0].Patches[0].Patch)
		if diff := cmp.Diff([]finding.Finding{want}, got.Findings); diff != "" {
			t.Errorf("%s: %s", format, diff)
		}
	}
}

// argvOf runs a command line in a real shell, where kubectl only prints its arguments.
func argvOf(t *testing.T, command string) []string {
	t.Helper()
	if _, err := exec.LookPath("sh"); err != nil {
		t.Skip("there is no sh")
	}
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "kubectl"), []byte("#!/bin/sh\nprintf '%s\\0' \"$@\"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	shell := exec.CommandContext(t.Context(), "sh", "-c", command)
	shell.Dir, shell.Env = dir, []string{"PATH=" + dir, "HOME=" + dir}
	output, err := shell.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s", command, err, output)
	}
	return strings.Split(strings.TrimSuffix(string(output), "\x00"), "\x00")
}

func TestPatchCommandSurvivesAShell(t *testing.T) {
	for _, name := range []string{"web", "-f", "it's", `"$HOME"`, "$(echo x)`echo y`", "a b;echo c", "*", "~", "#", `a\n%s!`, "a\n1'\"\\c%s!\tb", hostile} {
		body, _ := json.Marshal(map[string]string{"key": name})
		command := PatchCommand(finding.Patch{
			Target: v1alpha1.Reference{Kind: "Deployment", Namespace: name, Name: name}, Type: finding.MergePatch, Patch: body,
		}, "--context", name)
		if Plain(command) != command {
			t.Errorf("%q is not one line of visible characters", command)
		}
		argv := argvOf(t, command)
		if diff := cmp.Diff([]string{"patch", "deployment/" + name, "--context", name, "-n", name, "--type", "merge", "-p"}, argv[:len(argv)-1]); diff != "" {
			t.Errorf("%s: %s", command, diff)
		}
		var patch map[string]string
		if err := json.Unmarshal([]byte(argv[len(argv)-1]), &patch); err != nil || patch["key"] != name {
			t.Errorf("%s: the patch arrives as %q (%v)", command, patch, err)
		}
	}
}

func TestPatchCommandOutsideANamespace(t *testing.T) {
	for kind, want := range map[string]string{
		"NodePool": `kubectl patch nodepool.karpenter.sh/a --type merge -p '{"b":1}'`,
		"--all":    `kubectl patch --type merge -p '{"b":1}' -- --all/a`,
	} {
		patch := finding.Patch{Target: v1alpha1.Reference{Kind: kind, Name: "a"}, Type: finding.MergePatch, Patch: []byte("{\n \"b\": 1}")}
		if got := PatchCommand(patch); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

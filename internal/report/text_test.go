package report

import (
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/exposure"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

var update = flag.Bool("update", false, "rewrite the files in testdata")

func text(t *testing.T, report interface{ WriteText(io.Writer, Style) error }, style Style) string {
	t.Helper()
	var output strings.Builder
	if err := report.WriteText(&output, style); err != nil {
		t.Fatal(err)
	}
	return output.String()
}

func wantGolden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Errorf("%s (go test -update rewrites it): %s", name, diff)
	}
}

func deployment(name string) v1alpha1.Reference {
	return v1alpha1.Reference{Kind: "Deployment", Namespace: "shop", Name: name}
}

func move(pod string) v1alpha1.Step {
	return v1alpha1.Step{Action: v1alpha1.ActionMovePod, Target: v1alpha1.Reference{Kind: "Pod", Name: pod}, Description: "move " + pod + " to zone b"}
}

// sample has two findings of one subject that share a plan and a patch, with another subject's between them.
func sample() Diagnosis {
	clumped := finding.Finding{
		Reason: v1alpha1.ReasonReplicasClumped, Severity: finding.Critical, Subject: deployment("web"),
		Message:  "all 3 replicas stand in one zone, against a spread constraint that allows a skew of 1",
		Evidence: []string{"zone b has room for 2"},
		Distribution: &finding.Distribution{Key: "zone", Domains: []finding.Domain{
			{Name: "a", Replicas: 3}, {Name: "b"}, {Name: "edge", Note: "tainted"},
		}},
		Steps:  []v1alpha1.Step{move("web-1"), move("web-2")},
		Repair: finding.Repair{Setting: "set mode to all"},
		Patches: []finding.Patch{{
			Target: deployment("web"), Description: "Make the spread a hard rule", Type: finding.StrategicPatch,
			Patch: []byte(`{"spec":{"template":{"spec":{"topologySpreadConstraints":[{"topologyKey":"zone","maxSkew":1}]}}}}`),
		}},
	}
	spot := clumped
	spot.Reason, spot.Severity, spot.Message, spot.Evidence, spot.Distribution = v1alpha1.ReasonSpotConcentration, finding.Info, "all are on spot", nil, nil
	large := finding.Finding{
		Reason: v1alpha1.ReasonPodTooLarge, Severity: finding.Warning, Subject: deployment("batch"), Message: "it needs 9 CPUs",
		Repair: finding.Repair{Obstacles: []string{"no larger type is allowed"}},
	}
	return Diagnosis{
		Findings: []finding.Finding{clumped, large, spot}, Scope: "in namespace shop",
		Gaps: []snapshot.Gap{{Resource: "pods", Namespace: "shop", Cause: "forbidden"}}, Inconclusive: true,
	}
}

func TestDiagnosisText(t *testing.T) { wantGolden(t, "diagnosis.txt", text(t, sample(), Style{})) }

func TestColourOnlyAddsSequences(t *testing.T) {
	coloured, plain := text(t, sample(), Style{Colour: true}), text(t, sample(), Style{})
	if stripped := regexp.MustCompile("\x1b\\[[0-9;]+m").ReplaceAllString(coloured, ""); stripped != plain || coloured == plain {
		t.Errorf("got %q", coloured)
	}
}

func TestSentencesWrapAndCommandsDoNot(t *testing.T) {
	output := text(t, sample(), Style{Width: 50})
	for line := range strings.SplitSeq(output, "\n") {
		if width(line) > 50 != strings.Contains(line, "kubectl patch") {
			t.Errorf("%d columns: %s", width(line), line)
		}
	}
}

func TestARequestHidesWhatTheControllerDoesUnasked(t *testing.T) {
	d := sample()
	d.Requested = true
	if output := text(t, d, Style{}); strings.Contains(output, "by itself") {
		t.Errorf("got %s", output)
	}
}

func TestAFleetFitsAScreen(t *testing.T) {
	f := finding.Finding{
		Reason: v1alpha1.ReasonReplicasClumped, Severity: finding.Warning, Subject: deployment("web"), Message: "uneven",
		Distribution: &finding.Distribution{Key: "node"}, Repair: finding.Repair{Automatic: true},
	}
	for i := range 3000 {
		f.Distribution.Domains = append(f.Distribution.Domains, finding.Domain{Name: fmt.Sprint("node-", i), Replicas: i % 4})
		f.Steps = append(f.Steps, move(fmt.Sprint("web-", i)))
	}
	f.Distribution.Domains[1500].Replicas = 9000
	wantGolden(t, "fleet.txt", text(t, Diagnosis{Findings: []finding.Finding{f}, Scope: "here"}, Style{}))
}

func TestExposureText(t *testing.T) {
	spread := func(key string, left int, domains ...finding.Domain) exposure.Spread {
		return exposure.Spread{Distribution: finding.Distribution{Key: key, Domains: domains}, Left: left}
	}
	web := exposure.Workload{Subject: deployment("web"), Desired: 4, Ready: 3, Spreads: []exposure.Spread{
		spread("node", 1, finding.Domain{Name: "n1", Replicas: 2}, finding.Domain{Name: "n2", Replicas: 1}),
		spread("zone", 1, finding.Domain{Name: "a", Replicas: 2}),
		spread("spot-pool", 1, finding.Domain{Name: "m5.large in a", Replicas: 2}),
	}}
	web.Spreads[1].Unknown, web.Spreads[2].OnDemand = 1, 1
	db := exposure.Workload{Subject: deployment("db"), Desired: 1, Ready: 1, Spreads: []exposure.Spread{
		spread("node", 0, finding.Domain{Name: "n2", Replicas: 1}), spread("zone", 1), spread("spot-pool", 1),
	}}
	db.Spreads[1].Unknown, db.Spreads[2].OnDemand = 1, 1
	r := exposure.Report{Workloads: []exposure.Workload{db, web}}
	for i := range maxOutages + 2 {
		r.Outages = append(r.Outages, exposure.Outage{Key: "node", Name: fmt.Sprint("n", i), SingleReplica: []v1alpha1.Reference{db.Subject}})
	}
	r.Outages[0].Replicated = []v1alpha1.Reference{deployment("api"), deployment("cart")}
	wantGolden(t, "exposure.txt", text(t, Exposure{Report: r, Scope: "in namespace shop"}, Style{}))
}

func TestAFindingsPatchesAreAlternatives(t *testing.T) {
	patch := func(body string) finding.Patch {
		return finding.Patch{Target: deployment("web"), Type: finding.MergePatch, Patch: []byte(body)}
	}
	d := Diagnosis{Findings: []finding.Finding{
		{Reason: v1alpha1.ReasonPodTooLarge, Subject: deployment("web"), Patches: []finding.Patch{patch(`{"a":1}`), patch(`{"b":1}`)}},
		{Reason: v1alpha1.ReasonReplicasClumped, Subject: deployment("web"), Patches: []finding.Patch{patch(`{"c":1}`)}},
	}}
	got := text(t, d, Style{})
	for _, want := range []string{"for PodTooLarge, alternative 2 of 2 (one is enough)\n", "Lasting fix for ReplicasClumped\n", "kubectl"} {
		if !strings.Contains(got, want) {
			t.Errorf("%q is missing from:\n%s", want, got)
		}
	}
	d.Predicted = true
	if got := text(t, d, Style{}); strings.Contains(got, "kubectl") {
		t.Errorf("a prediction offers to patch the cluster:\n%s", got)
	}
}

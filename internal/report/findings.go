package report

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/internal/words"
)

const maxSteps = 12

var severityColours = map[finding.Severity]colour{finding.Critical: red, finding.Warning: yellow, finding.Info: cyan}

// Diagnosis is what the text form of findings shows.
type Diagnosis struct {
	// Findings are worst first.
	Findings []finding.Finding
	Gaps     []snapshot.Gap
	// Drain is set where the subject is a node or a pool.
	Drain *finding.Drain
	// Scope ends the summary "No findings ...", as in "in namespace shop".
	Scope string
	// Inconclusive is set where the gaps could hide anything.
	Inconclusive bool
	// Requested is set where the user is about to ask for the steps, so that what the controller does unasked is beside the point.
	Requested bool
	// Predicted is set where the findings are about a manifest, so that there is nothing in the cluster to patch yet.
	Predicted bool
}

// WriteText writes the findings by subject, each subject's plan and patches once.
func (d Diagnosis) WriteText(w io.Writer, style Style) error {
	p := &page{Style: style}
	subjects := bySubject(d.Findings)
	for _, findings := range subjects {
		p.line(0, span{bold, located(findings[0].Subject)})
		for _, f := range findings {
			p.finding(f)
		}
		p.plan(findings, d.Requested)
		p.patches(findings, d.Predicted)
	}
	p.drain(d.Drain)
	p.gaps(d.Gaps)
	p.paragraph(0, "", d.summary(len(subjects)))
	return p.writeTo(w)
}

func (d Diagnosis) summary(subjects int) span {
	if len(d.Findings) == 0 {
		if d.Inconclusive {
			return span{yellow, "Could not tell whether anything is wrong " + d.Scope + "."}
		}
		return span{green, "No findings " + d.Scope + "."}
	}
	var parts []string
	for _, severity := range []finding.Severity{finding.Critical, finding.Warning, finding.Info} {
		n := lists.Count(d.Findings, func(f finding.Finding) bool { return f.Severity == severity })
		if n > 1 && severity == finding.Warning {
			parts = append(parts, words.Count(n, string(severity)))
		} else if n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, severity))
		}
	}
	total := words.Count(len(d.Findings), "finding")
	if subjects > 1 {
		total += " on " + words.Count(subjects, "workload")
	}
	text := fmt.Sprintf("%s %s: %s.", total, d.Scope, strings.Join(parts, ", "))
	if d.Inconclusive {
		text += " There may be more."
	}
	return span{bold, text}
}

// bySubject keeps the order, so that each subject stands where its worst finding did.
func bySubject(findings []finding.Finding) [][]finding.Finding {
	var groups [][]finding.Finding
	places := map[v1alpha1.Reference]int{}
	for _, f := range findings {
		place, seen := places[f.Subject]
		if !seen {
			place, places[f.Subject] = len(groups), len(groups)
			groups = append(groups, nil)
		}
		groups[place] = append(groups[place], f)
	}
	return groups
}

func (p *page) finding(f finding.Finding) {
	p.line(2, span{severityColours[f.Severity], strings.ToUpper(string(f.Severity))}, span{normal, " "}, span{bold, string(f.Reason)})
	p.paragraph(4, "", span{normal, f.Message})
	for _, evidence := range f.Evidence {
		p.paragraph(4, "- ", span{normal, evidence})
	}
	if d := f.Distribution; d != nil && len(d.Domains) > 0 {
		p.line(4, span{normal, "Replicas per " + noun(d.Key) + ":"})
		p.bars(6, d.Domains)
	}
	p.blank()
}

// noun takes a key as users write it, or as a label.
func noun(key string) string {
	if named, ok := topology.Named(key); ok {
		return named.Noun()
	}
	return topology.Key(key).Noun()
}

// Steps gives the one plan that a subject's findings share.
func Steps(findings []finding.Finding) []v1alpha1.Step {
	type identity struct {
		action      v1alpha1.Action
		target      v1alpha1.Reference
		description string
	}
	var steps []v1alpha1.Step
	seen := map[identity]bool{}
	for _, f := range findings {
		for _, step := range f.Steps {
			if id := (identity{step.Action, step.Target, step.Description}); !seen[id] {
				seen[id], steps = true, append(steps, step)
			}
		}
	}
	slices.SortStableFunc(steps, func(a, b v1alpha1.Step) int { return cmp.Compare(a.Round, b.Round) })
	return steps
}

// StepText names a step's action and says what it does.
func StepText(step v1alpha1.Step) string {
	if strings.Contains(step.Description, step.Target.Name) {
		return fmt.Sprintf("%s: %s", step.Action, step.Description)
	}
	return strings.TrimSuffix(fmt.Sprintf("%s %s: %s", step.Action, step.Target, step.Description), ": ")
}

func (p *page) plan(findings []finding.Finding, requested bool) {
	steps := Steps(findings)
	var obstacles, consents []string
	for _, f := range findings {
		obstacles = appendNew(obstacles, f.Repair.Obstacles...)
		if len(f.Steps) > 0 && !requested {
			consents = appendNew(consents, consent(f.Repair))
		}
	}
	if len(steps) > 0 {
		p.line(2, span{bold, "Steps"})
		p.steps(steps)
		for _, text := range consents {
			p.paragraph(4, "", span{normal, text})
		}
		p.blank()
	}
	if len(obstacles) > 0 {
		title := "Why there is no step"
		if len(steps) > 0 {
			title = "Where the steps fall short"
		}
		p.line(2, span{bold, title})
		for _, obstacle := range obstacles {
			p.paragraph(4, "- ", span{normal, obstacle})
		}
		p.blank()
	}
}

func (p *page) steps(steps []v1alpha1.Step) {
	shown := steps
	if len(steps) > maxSteps {
		shown = steps[:maxSteps-2]
	}
	for i, step := range shown {
		p.paragraph(4, fmt.Sprintf("%*d. ", len(strconv.Itoa(len(shown))), i+1), span{normal, StepText(step)})
	}
	if more := len(steps) - len(shown); more > 0 {
		p.line(4, span{faint, fmt.Sprintf("... and %d more steps; diagnose -o yaml lists them all", more)})
	}
}

func consent(repair finding.Repair) string {
	switch {
	case repair.Automatic:
		return "The controller would take these steps by itself."
	case repair.Setting != "":
		return sentence("The controller would not take these steps by itself. To let it, " + repair.Setting)
	default:
		return "The controller would not take these steps by itself."
	}
}

// patches shows each finding's patches as alternatives, and one that several findings share only once.
func (p *page) patches(findings []finding.Finding, predicted bool) {
	var shown []finding.Patch
	for _, f := range findings {
		for i, patch := range f.Patches {
			same := func(other finding.Patch) bool {
				return other.Target == patch.Target && bytes.Equal(other.Patch, patch.Patch)
			}
			if slices.ContainsFunc(shown, same) {
				continue
			}
			shown = append(shown, patch)
			title := "Lasting fix"
			if len(findings) > 1 {
				title += " for " + string(f.Reason)
			}
			if len(f.Patches) > 1 {
				title += fmt.Sprintf(", alternative %d of %d (one is enough)", i+1, len(f.Patches))
			}
			p.line(2, span{bold, title})
			p.patch(patch, predicted)
		}
	}
}

func (p *page) patch(patch finding.Patch, predicted bool) {
	p.paragraph(4, "", span{normal, sentence(patch.Description)})
	// A patch that is not JSON still shows, in the command.
	if text, err := toYAML(patch.Patch); err == nil {
		p.paragraph(4, "", span{normal, "Merge this into the manifest of " + patch.Target.String() + ":"})
		for line := range strings.Lines(text) {
			p.line(6, span{green, strings.TrimSuffix(line, "\n")})
		}
	}
	if !predicted {
		p.line(4, span{normal, "Or apply it now:"})
		p.line(6, span{cyan, PatchCommand(patch, p.KubectlFlags...)})
	}
	p.blank()
}

func appendNew(list []string, items ...string) []string {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

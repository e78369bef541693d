package report

import (
	"bytes"
	"encoding/json"
	"io"

	"github.com/elbowroom/elbowroom/internal/exposure"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// Format is a value of --output.
type Format string

// The formats.
const (
	Text Format = "text"
	JSON Format = "json"
	YAML Format = "yaml"
)

type findingsDocument struct {
	Findings []findingDocument `json:"findings"`
	Drain    *finding.Drain    `json:"drain,omitempty"`
	Gaps     []gapDocument     `json:"gaps,omitempty"`
}

type findingDocument struct {
	finding.Finding
	Patches []patchDocument `json:"patches"`
}

type patchDocument struct {
	finding.Patch
	Command string `json:"command"`
}

type exposureDocument struct {
	exposure.Report
	Gaps []gapDocument `json:"gaps,omitempty"`
}

type gapDocument struct {
	snapshot.Gap
	Message string `json:"message"`
}

// Encode writes a diagnosis as JSON or YAML.
func (d Diagnosis) Encode(w io.Writer, format Format) error {
	withCommand := func(patch finding.Patch) patchDocument {
		return patchDocument{Patch: patch, Command: PatchCommand(patch)}
	}
	documents := lists.Map(d.Findings, func(f finding.Finding) findingDocument {
		return findingDocument{Finding: f, Patches: lists.Map(f.Patches, withCommand)}
	})
	return encode(w, format, findingsDocument{Findings: documents, Drain: d.Drain, Gaps: gapDocuments(d.Gaps)})
}

// EncodeExposure writes exposure as JSON or YAML.
func EncodeExposure(w io.Writer, format Format, r exposure.Report, gaps []snapshot.Gap) error {
	return encode(w, format, exposureDocument{Report: r, Gaps: gapDocuments(gaps)})
}

func gapDocuments(gaps []snapshot.Gap) []gapDocument {
	return lists.Map(gaps, func(gap snapshot.Gap) gapDocument { return gapDocument{Gap: gap, Message: GapMessage(gap)} })
}

func encode[D findingsDocument | exposureDocument](w io.Writer, format Format, document D) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(document); err != nil {
		return err
	}
	if format == YAML {
		text, err := toYAML(encoded.Bytes())
		if err == nil {
			_, err = io.WriteString(w, text)
		}
		return err
	}
	_, err := io.WriteString(w, PlainJSON(encoded.String()))
	return err
}

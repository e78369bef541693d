// Package finding defines what Elbowroom reports. The JSON form is public.
package finding

import (
	"encoding/json"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
)

// Severity says how urgent a finding is.
type Severity string

// The severities, least urgent first.
const (
	Info     Severity = "info"
	Warning  Severity = "warning"
	Critical Severity = "critical"
)

// Rank orders severities: the worse, the higher.
func (s Severity) Rank() int {
	switch s {
	case Critical:
		return 2
	case Warning:
		return 1
	default:
		return 0
	}
}

// Finding is one thing that is wrong with one workload.
type Finding struct {
	Reason   v1alpha1.Reason    `json:"reason"`
	Severity Severity           `json:"severity"`
	Subject  v1alpha1.Reference `json:"subject"`
	Message  string             `json:"message"`
	// Evidence is the arithmetic behind the message, a sentence each.
	Evidence     []string        `json:"evidence"`
	Distribution *Distribution   `json:"distribution,omitempty"`
	Steps        []v1alpha1.Step `json:"steps"`
	Repair       Repair          `json:"repair"`
	Patches      []Patch         `json:"patches"`
}

// Distribution is how a workload's replicas stand over the values of one key.
type Distribution struct {
	Key     string   `json:"key"`
	Domains []Domain `json:"domains"`
}

// Domain is one value of a topology key.
type Domain struct {
	Name     string `json:"name"`
	Replicas int    `json:"replicas"`
	// Note says why the workload cannot use the domain.
	Note string `json:"note,omitempty"`
}

// Repair says whether the controller would take a finding's steps.
type Repair struct {
	Automatic bool `json:"automatic"`
	// Obstacles say why there is no step, or why the steps fall short.
	Obstacles []string `json:"obstacles,omitempty"`
	// Setting names what would let the controller take the steps.
	Setting string `json:"setting,omitempty"`
}

// PatchType is a value of kubectl patch's --type.
type PatchType string

// The patch types in use.
const (
	StrategicPatch PatchType = "strategic"
	MergePatch     PatchType = "merge"
)

// Patch is a lasting fix for the object's owner to commit.
type Patch struct {
	Target      v1alpha1.Reference `json:"target"`
	Description string             `json:"description"`
	Type        PatchType          `json:"type"`
	Patch       json.RawMessage    `json:"patch"`
	// ReadyLost is the most Ready replicas that are down at once while it is rolled out, with those that it preempts.
	ReadyLost int `json:"readyLost,omitempty"`
}

package finding_test

import (
	"encoding/json"
	"testing"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
)

func TestWorseSeveritiesRankHigher(t *testing.T) {
	unknown, info, warning, critical := finding.Severity("").Rank(), finding.Info.Rank(), finding.Warning.Rank(), finding.Critical.Rank()
	if unknown > info || info >= warning || warning >= critical {
		t.Errorf("the ranks are %d, %d, %d and %d", unknown, info, warning, critical)
	}
}

// Scripts read these names.
func TestTheJSONFormIsStable(t *testing.T) {
	web := v1alpha1.Reference{Kind: "Deployment", Namespace: "shop", Name: "web"}
	const ref = `{"kind":"Deployment","namespace":"shop","name":"web"}`
	got, err := json.Marshal(finding.Finding{
		Reason: v1alpha1.ReasonReplicasClumped, Severity: finding.Warning, Subject: web, Message: "m", Evidence: []string{"e"},
		Distribution: &finding.Distribution{Key: "zone", Domains: []finding.Domain{{Name: "a", Replicas: 2}, {Name: "b", Note: "n"}}},
		Steps:        []v1alpha1.Step{},
		Repair:       finding.Repair{Obstacles: []string{"o"}, Setting: "s"},
		Patches:      []finding.Patch{{Target: web, Description: "d", Type: finding.StrategicPatch, Patch: json.RawMessage(`{"spec":{}}`)}},
	})
	const want = `{"reason":"ReplicasClumped","severity":"warning","subject":` + ref + `,"message":"m","evidence":["e"],` +
		`"distribution":{"key":"zone","domains":[{"name":"a","replicas":2},{"name":"b","replicas":0,"note":"n"}]},"steps":[],` +
		`"repair":{"automatic":false,"obstacles":["o"],"setting":"s"},` +
		`"patches":[{"target":` + ref + `,"description":"d","type":"strategic","patch":{"spec":{}}}]}`
	if err != nil || string(got) != want {
		t.Errorf("got  %s, %v\nwant %s", got, err, want)
	}
}

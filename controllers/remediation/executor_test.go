package remediation

import (
	"os"
	"regexp"
	"testing"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/state"
)

func TestEveryActionHasAnExecutorAndOnlyThoseThatStopAPodEvict(t *testing.T) {
	api, err := os.ReadFile("../../api/v1alpha1/step.go")
	actions := regexp.MustCompile(` Action = "(\w+)"`).FindAllStringSubmatch(string(api), -1)
	if len(actions) == 0 {
		t.Fatal("no action was found:", err)
	}
	for _, match := range actions {
		step := v1alpha1.Step{Action: v1alpha1.Action(match[1])}
		executor := new(run).executorOf(step)
		if _, evicts := executor.(evictor); executor == nil || evicts != state.Disrupts(step) {
			t.Errorf("%s has the executor %T", step.Action, executor)
		}
	}
}

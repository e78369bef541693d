package predict

import (
	"fmt"
	"slices"
	"strings"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/words"
)

var (
	would = strings.NewReplacer(" is Pending:", " would stay Pending:", " are Pending:", " would stay Pending:",
		"replicas stand ", "replicas would stand ", "replicas run ", "replicas would run ",
		"no room for its pod", "there would be no room for its pod")
	can = strings.NewReplacer(" is Pending:", " can stay Pending:", " are Pending:", " can stay Pending:",
		"replicas stand ", "replicas can end ", "replicas run ", "replicas can end ")
)

// asPrediction words what happens however the ties fall.
func (s *simulation) asPrediction(f finding.Finding) finding.Finding {
	f.Message = reword(f.Message, would, "once applied, ")
	return s.withRealSteps(f)
}

// asRisk words what happens only if they fall badly.
func (s *simulation) asRisk(f finding.Finding) finding.Finding {
	f.Message = reword(f.Message, can, "with bad luck, ")
	f.Evidence = append(f.Evidence, "it depends on how the scheduler and the ReplicaSet break ties, and may also end well")
	return s.withRealSteps(f)
}

// asUnchanged keeps a finding that the manifest is not to blame for from failing a pipeline.
func (s *simulation) asUnchanged(f finding.Finding) finding.Finding {
	f.Severity, f.Message = finding.Info, "already so, and the manifest does not change it: "+f.Message
	return s.withRealSteps(f)
}

func reword(message string, tense *strings.Replacer, otherwise string) string {
	if reworded := tense.Replace(message); reworded != message {
		return reworded
	}
	return otherwise + message
}

// withRealSteps leaves out a repair that acts on pods which do not exist yet, and says in a line what it would be.
func (s *simulation) withRealSteps(f finding.Finding) finding.Finding {
	// Pods in a cluster have a UID, and made-up ones have none.
	unborn := func(ref v1alpha1.Reference) bool { return ref.Kind == snapshot.KindPod && ref.UID == "" }
	var actions []string
	imagined := false
	for i := range f.Steps {
		step := &f.Steps[i]
		if step.MakesRoomFor != nil && unborn(*step.MakesRoomFor) {
			step.Description = strings.ReplaceAll(step.Description, step.MakesRoomFor.Name, "the new pod")
			step.MakesRoomFor = nil
		}
		step.Placement = nil
		imagined = imagined || unborn(step.Target) || step.Action == v1alpha1.ActionEvictPod && s.touched[keyOf(f.Subject)]
		if plan.Active(*step) && !slices.Contains(actions, string(step.Action)) {
			actions = append(actions, string(step.Action))
		}
	}
	if !imagined {
		return f
	}
	line := fmt.Sprintf("the controller would then repair it by itself, with %s", words.List(actions))
	if !f.Repair.Automatic {
		line = fmt.Sprintf("the controller could then repair it, with %s; to let it, %s", words.List(actions), f.Repair.Setting)
	}
	f.Evidence, f.Steps, f.Repair.Obstacles = append(f.Evidence, line), slices.DeleteFunc(f.Steps, plan.Active), nil
	return f
}

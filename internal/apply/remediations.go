package apply

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
)

// longestPrefix leaves room for a dash and the API server's five characters in a name that fits a label.
const longestPrefix = 57

// NewRemediation gives one that asks for a workload to be repaired.
func NewRemediation(subject v1alpha1.Reference) *v1alpha1.Remediation {
	prefix := strings.TrimRight(subject.Name[:min(len(subject.Name), longestPrefix)], ".-")
	return &v1alpha1.Remediation{
		ObjectMeta: metav1.ObjectMeta{Namespace: subject.Namespace, GenerateName: prefix + "-"},
		Spec:       v1alpha1.RemediationSpec{Subject: v1alpha1.Subject{Kind: subject.Kind, Name: subject.Name}},
	}
}

// Finish puts a Remediation into a final phase. Steps that never began are dropped.
func Finish(remediation *v1alpha1.Remediation, phase v1alpha1.Phase, message string, now time.Time) {
	status := &remediation.Status
	status.Phase, status.Outcome, status.Message, status.FinishedAt = phase, "", message, &metav1.Time{Time: now}
	status.UnansweredSince, status.UndoingSince = nil, nil
	status.Steps = slices.DeleteFunc(status.Steps, func(step v1alpha1.StepStatus) bool { return step.State == v1alpha1.StepPlanned })
	for i := range status.Steps {
		if step := &status.Steps[i]; step.State != v1alpha1.StepDone {
			step.State, step.Since = v1alpha1.StepUndone, status.FinishedAt
		}
	}
	SetComplete(remediation)
}

// SetComplete brings a Remediation's condition in step with its phase.
func SetComplete(remediation *v1alpha1.Remediation) {
	status := &remediation.Status
	condition := metav1.Condition{
		Type: v1alpha1.ConditionComplete, Status: metav1.ConditionFalse, Reason: string(status.Phase),
		Message: status.Message, ObservedGeneration: remediation.Generation,
	}
	if status.Phase.Finished() {
		condition.Status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&status.Conditions, condition)
}

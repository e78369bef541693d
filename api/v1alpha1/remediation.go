package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Remediation is one repair of one workload. Its spec names only the subject:
// the controller alone works out the steps, and records them before it acts.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Kind",type=string,JSONPath=`.spec.subject.kind`
// +kubebuilder:printcolumn:name="Subject",type=string,JSONPath=`.spec.subject.name`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.steps[0].reason`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`
type Remediation struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="spec is immutable"
	Spec RemediationSpec `json:"spec"`
	// +optional
	Status RemediationStatus `json:"status,omitzero"`
}

// RemediationList is a list of Remediations.
//
// +kubebuilder:object:root=true
type RemediationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Remediation `json:"items"`
}

// RemediationSpec asks for a repair.
type RemediationSpec struct {
	Subject Subject `json:"subject"`
}

// Subject is a workload in the Remediation's own namespace.
type Subject struct {
	// +kubebuilder:validation:Enum=Deployment;StatefulSet;DaemonSet
	Kind string `json:"kind"`
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
}

// Phase is where a Remediation stands. It is empty until the controller has looked at it.
type Phase string

const (
	// PhaseRunning means that steps are being taken.
	PhaseRunning Phase = "Running"
	// PhaseUndoing means that the open steps are being taken back.
	PhaseUndoing Phase = "Undoing"
	// PhaseSucceeded means that every step was taken and no further one is called for.
	PhaseSucceeded Phase = "Succeeded"
	// PhaseFailed means that a step did not work and was undone. The next repair backs off.
	PhaseFailed Phase = "Failed"
	// PhaseCancelled means that the workload or the configuration changed, and open steps were undone.
	PhaseCancelled Phase = "Cancelled"
	// PhaseRefused means that nothing was done: no step helps, or none is allowed.
	PhaseRefused Phase = "Refused"
)

// Finished reports whether nothing more will happen in this phase.
func (p Phase) Finished() bool { return p != "" && p != PhaseRunning && p != PhaseUndoing }

// ConditionComplete is True once a Remediation has finished; its reason is the phase.
const ConditionComplete = "Complete"

// RemediationStatus is the plan and its progress.
type RemediationStatus struct {
	// +optional
	Phase Phase `json:"phase,omitempty"`
	// Outcome is the phase that follows Undoing.
	// +optional
	Outcome Phase `json:"outcome,omitempty"`
	// +optional
	Message string `json:"message,omitempty"`
	// +optional
	SubjectUID types.UID `json:"subjectUID,omitempty"`
	// Severity is that of the worst finding which the repair has been for.
	// +optional
	Severity string `json:"severity,omitempty"`
	// Revision changes whenever the subject is rolled out, scaled or created again.
	// +optional
	Revision string `json:"revision,omitempty"`
	// +optional
	Steps []StepStatus `json:"steps,omitempty"`
	// Blocked is set where the repair failed for a cause that only a person can mend, such as a quota or a missing permission.
	// +optional
	Blocked bool `json:"blocked,omitempty"`
	// EvictedBy names what evicted one of the subject's pods after the repair. If the finding then returns, the repair was undone.
	// +optional
	EvictedBy string `json:"evictedBy,omitempty"`
	// UnansweredSince is set while rehearsals come back without the webhook's answer.
	// +optional
	UnansweredSince *metav1.Time `json:"unansweredSince,omitempty"`
	// +optional
	UndoingSince *metav1.Time `json:"undoingSince,omitempty"`
	// +optional
	FinishedAt *metav1.Time `json:"finishedAt,omitempty"`
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// StepState is where a step stands. Each state is recorded before the writes that it stands for.
type StepState string

const (
	// StepPlanned has not begun, and may yet be planned differently.
	StepPlanned StepState = "Planned"
	// StepPreparing protects the workload's pods, or waits for a placeholder's place.
	StepPreparing StepState = "Preparing"
	// StepReplacing waits for the replacement of a moved pod.
	StepReplacing StepState = "Replacing"
	// StepReady waits for the other steps of its round.
	StepReady StepState = "Ready"
	// StepEvicting removes the pod and waits for what is to follow it.
	StepEvicting StepState = "Evicting"
	// StepDone was carried out.
	StepDone StepState = "Done"
	// StepUndone was begun and taken back.
	StepUndone StepState = "Undone"
)

// StepStatus is a Step and its progress.
type StepStatus struct {
	Step  `json:",inline"`
	State StepState `json:"state"`
	// +optional
	StartedAt *metav1.Time `json:"startedAt,omitempty"`
	// Since is when the step entered its state.
	// +optional
	Since *metav1.Time `json:"since,omitempty"`
	// Controller is the ReplicaSet or StatefulSet that makes the target's successor.
	// +optional
	Controller *Reference `json:"controller,omitempty"`
	// Revision and Replicas are the workload's when the step began.
	// +optional
	Revision string `json:"revision,omitempty"`
	// +optional
	Replicas int `json:"replicas,omitempty"`
	// Replacement is the target's successor, once it has been seen.
	// +optional
	Replacement *Reference `json:"replacement,omitempty"`
	// Unsteered is set where the replacement did not pass the webhook.
	// +optional
	Unsteered bool `json:"unsteered,omitempty"`
	// Unrehearsed says why the successor was judged by a model of admission, and not by a dry run.
	// +optional
	Unrehearsed string `json:"unrehearsed,omitempty"`
	// ReservedNode is tainted, until the pod that follows the target is bound, so that no other takes its room.
	// +optional
	ReservedNode string `json:"reservedNode,omitempty"`
	// ReadyAt is when the replacement first became Ready.
	// +optional
	ReadyAt *metav1.Time `json:"readyAt,omitempty"`
	// StoppedAt is when the evicted target was seen to have gone.
	// +optional
	StoppedAt *metav1.Time `json:"stoppedAt,omitempty"`
}

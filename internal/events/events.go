// Package events tells a workload's owner what was found and what was done, where kubectl describe shows it.
package events

import (
	"slices"
	"strings"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/report"
)

// Reasons of events, beside those of findings and the names of actions.
const (
	reasonResolved = "Resolved"
	reasonHeldBack = "RepairHeldBack"
	reasonGaveUp   = "SurgeGaveUp"
	reasonLeases   = "LeasesUnconfirmed"
	// reasonRepair, followed by the phase, ends a repair: RepairSucceeded.
	reasonRepair = "Repair"
)

// longest is what the events API takes.
const longest = 1024

var apiVersions = map[string]string{
	"Deployment": "apps/v1", "StatefulSet": "apps/v1", "DaemonSet": "apps/v1", "ReplicaSet": "apps/v1",
	"Job": "batch/v1", "CronJob": "batch/v1", "Pod": "v1", "ReplicationController": "v1",
}

// Recorder writes events on workloads.
type Recorder struct {
	sink      record.EventRecorder
	notifiers []Notifier
}

// New wraps an event recorder. The notifiers hear of findings, their resolution and failed repairs.
func New(sink record.EventRecorder, notifiers ...Notifier) *Recorder {
	return &Recorder{sink: sink, notifiers: notifiers}
}

// FindingText is what Found would say, by which a caller can tell whether that has changed.
func FindingText(f *finding.Finding) string {
	switch {
	case f.Repair.Setting != "":
		return f.Message + ". To have it repaired, " + f.Repair.Setting
	case !slices.ContainsFunc(f.Steps, plan.Active) && len(f.Repair.Obstacles) > 0:
		return f.Message + ". Not repaired: " + strings.Join(f.Repair.Obstacles, "; ")
	default:
		return f.Message
	}
}

// Found reports a finding that has stood for the settle time.
func (r *Recorder) Found(f *finding.Finding) {
	r.emit(f.Subject, corev1.EventTypeWarning, string(f.Reason), FindingText(f))
	r.notify(Notice{Kind: NoticeFound, Subject: f.Subject, Reason: f.Reason, Text: Clip(FindingText(f))})
}

// Resolved reports that a finding which was reported has gone.
func (r *Recorder) Resolved(subject v1alpha1.Reference, reason v1alpha1.Reason) {
	r.emit(subject, corev1.EventTypeNormal, reasonResolved, string(reason)+" no longer holds")
	r.notify(Notice{Kind: NoticeResolved, Subject: subject, Reason: reason})
}

// Gone reports that a finding has gone with its subject, which leaves nothing to put an event on.
func (r *Recorder) Gone(subject v1alpha1.Reference, reason v1alpha1.Reason) {
	r.notify(Notice{Kind: NoticeResolved, Subject: subject, Reason: reason, Text: "it no longer exists"})
}

// HeldBack reports why a repair that is allowed and possible does not start.
func (r *Recorder) HeldBack(subject v1alpha1.Reference, why string) {
	r.emit(subject, corev1.EventTypeWarning, reasonHeldBack, why)
}

// SurgeGaveUp reports why a pod's eviction no longer waits for a replacement.
func (r *Recorder) SurgeGaveUp(subject v1alpha1.Reference, text string) {
	r.emit(subject, corev1.EventTypeWarning, reasonGaveUp, text)
}

// LeasesUnconfirmed reports, on the workload whose pod it was asked with, that Karpenter has not shown that it reads durations.
func (r *Recorder) LeasesUnconfirmed(subject v1alpha1.Reference, text string) {
	r.emit(subject, corev1.EventTypeNormal, reasonLeases, text)
}

// Began reports a step, on the subject and on the workload whose pod it is about.
func (r *Recorder) Began(subject v1alpha1.Reference, step *v1alpha1.Step) {
	text := step.Description
	if step.Action == v1alpha1.ActionMovePod {
		text += ". Every replica keeps serving, but until the replacement is available the Deployment's status counts one fewer"
	}
	r.emit(subject, corev1.EventTypeNormal, string(step.Action), text)
	if w := step.Workload; w != nil && w.UID != subject.UID {
		r.emit(*w, corev1.EventTypeNormal, string(step.Action), "for "+subject.String()+" in "+subject.Namespace+": "+text)
	}
}

// Finished reports how a repair ended.
func (r *Recorder) Finished(subject v1alpha1.Reference, phase v1alpha1.Phase, message string) {
	kind := corev1.EventTypeNormal
	if phase == v1alpha1.PhaseFailed {
		kind = corev1.EventTypeWarning
		r.notify(Notice{Kind: NoticeFailed, Subject: subject, Text: Clip(message)})
	}
	r.emit(subject, kind, reasonRepair+string(phase), message)
}

func (r *Recorder) emit(subject v1alpha1.Reference, kind, reason, text string) {
	r.sink.Event(&corev1.ObjectReference{
		APIVersion: apiVersions[subject.Kind], Kind: subject.Kind, Namespace: subject.Namespace, Name: subject.Name, UID: subject.UID,
	}, kind, reason, Clip(text))
}

// Clip makes text from the cluster safe for a terminal, and short enough for an event or a status.
func Clip(text string) string {
	const ellipsis = "…"
	if text = report.Plain(text); len(text) <= longest {
		return text
	}
	end := longest - len(ellipsis)
	for !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + ellipsis
}

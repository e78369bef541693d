package events

import "github.com/elbowroom/elbowroom/api/v1alpha1"

// Notifier passes the events that people should hear of to somewhere outside the cluster.
type Notifier interface {
	// Notify must not block, and is called from several goroutines.
	Notify(Notice)
}

// NoticeKind says what a Notice tells of.
type NoticeKind int

const (
	// NoticeFound is a settled finding. It comes again when its text changes.
	NoticeFound NoticeKind = iota
	// NoticeResolved ends a NoticeFound of the same subject and reason.
	NoticeResolved
	// NoticeFailed is a failed repair. It has no reason.
	NoticeFailed
)

// Notice is one thing to tell. Its subject and text come from the cluster, and are not escaped for any markup.
type Notice struct {
	Kind    NoticeKind
	Subject v1alpha1.Reference
	Reason  v1alpha1.Reason
	Text    string
}

func (r *Recorder) notify(notice Notice) {
	for _, notifier := range r.notifiers {
		notifier.Notify(notice)
	}
}

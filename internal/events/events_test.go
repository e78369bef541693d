package events

import (
	"slices"
	"testing"

	"k8s.io/client-go/tools/record"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
)

type listener []Notice

func (l *listener) Notify(notice Notice) { *l = append(*l, notice) }

func TestNotifiersHearOnlyOfFindingsAndFailures(t *testing.T) {
	const reason = v1alpha1.ReasonReplicasClumped
	var heard listener
	sink, web := record.NewFakeRecorder(10), v1alpha1.Reference{Kind: "Deployment", Namespace: "shop", Name: "web"}
	r := New(sink, &heard)
	r.Found(&finding.Finding{Subject: web, Reason: reason, Message: "2/0"})
	r.HeldBack(web, "paused")
	r.Began(web, &v1alpha1.Step{Action: v1alpha1.ActionMovePod})
	r.Finished(web, v1alpha1.PhaseFailed, "no node came")
	r.Finished(web, v1alpha1.PhaseSucceeded, "done")
	r.Resolved(web, reason)
	r.Gone(web, reason)
	want := listener{
		{NoticeFound, web, reason, "2/0"}, {NoticeFailed, web, "", "no node came"},
		{NoticeResolved, web, reason, ""}, {NoticeResolved, web, reason, "it no longer exists"},
	}
	if !slices.Equal(heard, want) || len(sink.Events) != 6 {
		t.Errorf("got %d events and the notices %v", len(sink.Events), heard)
	}
}

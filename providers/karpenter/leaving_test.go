package karpenter_test

import (
	"maps"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/providers/karpenter"
	"github.com/elbowroom/elbowroom/test/fixture"
)

func TestDeadlinesComeFromAGracePeriodAndFromASpotNotice(t *testing.T) {
	claim := func(node string) *karpv1.NodeClaim {
		return &karpv1.NodeClaim{Spec: karpv1.NodeClaimSpec{TerminationGracePeriod: &metav1.Duration{Duration: time.Hour}}, Status: karpv1.NodeClaimStatus{NodeName: node}}
	}
	expired, hurried := claim("expired"), claim("hurried")
	expired.DeletionTimestamp, hurried.DeletionTimestamp = new(metav1.NewTime(fixture.Now)), new(metav1.NewTime(fixture.Now))
	hurried.Annotations = map[string]string{karpv1.NodeClaimTerminationTimestampAnnotationKey: fixture.Now.Add(time.Minute).Format(time.RFC3339)}
	notice := &corev1.Event{
		Reason: "SpotInterrupted", InvolvedObject: corev1.ObjectReference{Kind: "Node", Name: "interrupted"},
		Source: corev1.EventSource{Component: "karpenter"}, LastTimestamp: metav1.NewTime(fixture.Now),
	}
	got := karpenter.Describe(&snapshot.Objects{Events: []*corev1.Event{notice}}, karpenter.Input{Claims: []*karpv1.NodeClaim{claim("running"), expired, hurried}}).Deadlines
	want := map[string]time.Time{"expired": fixture.Now.Add(time.Hour), "hurried": fixture.Now.Add(time.Minute), "interrupted": fixture.Now.Add(2 * time.Minute)}
	if !maps.EqualFunc(got, want, time.Time.Equal) {
		t.Errorf("got %v, want %v", got, want)
	}
}

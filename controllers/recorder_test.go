package controllers

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"
)

func TestEachStepOfALongRepairHasAnEventOfItsOwn(t *testing.T) {
	correlator := record.NewEventCorrelatorWithOptions(eventCorrelation())
	for step := range 60 {
		message := fmt.Sprintf("move pod web-%d", step)
		result, err := correlator.EventCorrelate(&corev1.Event{
			InvolvedObject: corev1.ObjectReference{Kind: "Deployment", Namespace: "shop", Name: "web"}, Reason: "MovePod", Message: message,
		})
		if err != nil || result.Skip {
			t.Fatalf("%q was dropped: %v", message, err)
		}
		if result.Event.Message != message {
			t.Fatalf("%q became %q", message, result.Event.Message)
		}
	}
}

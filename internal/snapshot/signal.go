package snapshot

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/elbowroom/elbowroom/internal/lists"
)

// SignalKind classifies an autoscaler's event.
type SignalKind int

// The kinds of signal. Every kind after Launching means that no node is on its way.
const (
	Launching SignalKind = iota + 1
	Declined
	DeclinedTooLarge
	DeclinedLabels
	DeclinedLimit
	DeclinedNoCapacity
)

// Signal is what an autoscaler said about a pod. It confirms a cause, or settles one where offers are guesses.
type Signal struct {
	From Autoscaler
	Kind SignalKind
	Text string
	Time time.Time
	// Since is when the autoscaler began to say things of this kind, with no other kind between.
	Since time.Time
}

// Declines reports whether the autoscaler said that it brings no node.
func (s Signal) Declines() bool { return s.Kind > Launching }

// EventTime gives when an event last occurred, whichever of its fields says so.
func EventTime(event *corev1.Event) time.Time {
	times := []time.Time{event.CreationTimestamp.Time, event.LastTimestamp.Time, event.EventTime.Time}
	if event.Series != nil {
		times = append(times, event.Series.LastObservedTime.Time)
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

// LatestSignals keeps the latest event on each pod to which classify gives a kind.
func LatestSignals(events []*corev1.Event, from Autoscaler, classify func(*corev1.Event) SignalKind) map[types.UID]Signal {
	events = Sorted(lists.Filter(events, func(event *corev1.Event) bool {
		return event.InvolvedObject.Kind == KindPod && event.InvolvedObject.UID != ""
	}))
	slices.SortStableFunc(events, func(a, b *corev1.Event) int { return EventTime(a).Compare(EventTime(b)) })
	signals := map[types.UID]Signal{}
	for _, event := range events {
		signal := Signal{From: from, Kind: classify(event), Text: event.Message, Time: EventTime(event), Since: EventTime(event)}
		if before := signals[event.InvolvedObject.UID]; before.Kind == signal.Kind {
			signal.Since = before.Since
		}
		if signal.Kind != 0 {
			signals[event.InvolvedObject.UID] = signal
		}
	}
	return signals
}

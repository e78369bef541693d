package marks

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// forever is the one value of DoNotDisrupt that every Karpenter takes for a hold.
const forever = "true"

// Lease says until when a hold or a pin is to keep Karpenter off a pod. The zero Lease never lapses.
type Lease struct {
	From, Until time.Time
	// NoKarpenter and OnlyKarpenter leave out the annotation of an autoscaler that the cluster
	// does not have. If it turns up on a held pod all the same, it is the owner's.
	NoKarpenter, OnlyKarpenter bool
}

// LeaseOf gives the lease that a pod's DoNotDisrupt stands for.
func LeaseOf(pod *corev1.Pod) Lease {
	span, err := time.ParseDuration(pod.Annotations[DoNotDisrupt])
	if err != nil {
		return Lease{}
	}
	from := pod.CreationTimestamp.Time
	return Lease{From: from, Until: startOf(pod, from).Add(span)}
}

// PodHolds gives the annotations that keep autoscalers from evicting a pod, and GitOps tools from pruning it.
func (l Lease) PodHolds(pod *corev1.Pod) map[string]string {
	holds := PodHolds()
	holds[DoNotDisrupt] = l.value(pod)
	// An owner's mark that lasts longer is not cut short.
	own := OwnersAnnotation(pod, DoNotDisrupt)
	if l.lasts(pod, own, l.Until) {
		holds[DoNotDisrupt] = own
	}
	if l.NoKarpenter || holds[DoNotDisrupt] == own && !isOurs(pod, DoNotDisrupt) {
		delete(holds, DoNotDisrupt)
	}
	if l.OnlyKarpenter {
		delete(holds, SafeToEvict)
	}
	return holds
}

// Due reports whether a held or pinned pod needs this lease written: half of its own has run, or that is of the other form.
func (l Lease) Due(pod *corev1.Pod) bool {
	switch {
	case l.NoKarpenter:
		return false
	case NeverLapses(pod):
		return !l.Until.IsZero()
	default:
		return !l.lasts(pod, pod.Annotations[DoNotDisrupt], l.From.Add(l.Until.Sub(l.From)/2))
	}
}

// NeverLapses reports whether a hold or a pin would keep Karpenter off a pod with the controller gone.
func NeverLapses(pod *corev1.Pod) bool {
	return pod.Annotations[DoNotDisrupt] == forever && OwnersAnnotation(pod, DoNotDisrupt) != forever
}

// lasts reports whether a value of DoNotDisrupt holds a pod until a time. Where leases are not written, no duration is relied on.
func (l Lease) lasts(pod *corev1.Pod, value string, until time.Time) bool {
	span, err := time.ParseDuration(value)
	return value == forever || err == nil && !l.Until.IsZero() && !startOf(pod, l.From).Add(span).Before(until)
}

// value is in Go's own form, such as 4h0m17s, which an owner is unlikely to write.
func (l Lease) value(pod *corev1.Pod) string {
	if l.Until.IsZero() {
		return forever
	}
	// Karpenter rejects a duration that is not positive.
	return max(l.Until.Sub(startOf(pod, l.From)).Round(time.Second), time.Second).String()
}

// startOf gives the time from which Karpenter counts a duration. It holds a pod that has
// not started whatever the duration, and that pod's lease ends later by as much as its start does.
func startOf(pod *corev1.Pod, now time.Time) time.Time {
	if pod.Status.StartTime == nil {
		return now
	}
	return pod.Status.StartTime.Time
}

package state

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/collect"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// A lease is renewed once half of it has run.
const (
	pinLease = 4 * time.Hour
	// leastMoveLease leaves time for a pass to renew it.
	leastMoveLease = 5 * time.Minute
	// evidenceLasts is how long Karpenter is trusted to read durations after it last said so. It may have been rolled back since.
	evidenceLasts = time.Hour
)

// durationReasons are those of the events that Karpenter puts on a pod whose do-not-disrupt it has read as a duration.
var durationReasons = []string{"DoNotDisruptUntil", "DoNotDisruptGracePeriodElapsed"}

// autoscalers is what decides how a hold is written. With the zero value it holds under any of them.
type autoscalers struct {
	noKarpenter, onlyKarpenter bool
	// readDuration is when Karpenter last read one.
	readDuration time.Time
}

// NoteAutoscalers keeps what leases need of an inventory, so that the webhook can have one without reading the cluster.
func (v *View) NoteAutoscalers(inventory *collect.Inventory) {
	now := autoscalers{noKarpenter: len(inventory.NodePools)+len(inventory.NodeClaims) == 0, readDuration: v.noted().readDuration}
	now.onlyKarpenter = !now.noKarpenter && inventory.AutoscalerStatus == nil && !slices.ContainsFunc(inventory.Events, func(event *corev1.Event) bool {
		return event.Source.Component == "cluster-autoscaler"
	})
	for _, event := range inventory.Events {
		if at := snapshot.EventTime(event); slices.Contains(durationReasons, event.Reason) && at.After(now.readDuration) {
			now.readDuration = at
		}
	}
	v.autoscalers.Store(&now)
}

func (v *View) noted() autoscalers {
	if noted := v.autoscalers.Load(); noted != nil {
		return *noted
	}
	return autoscalers{}
}

// MoveLease gives the lease of a hold that begins now. Half of it still outlasts a step.
func (v *View) MoveLease(p policy.Policy) marks.Lease {
	return v.lease(p, max(2*(p.Limits.MoveTimeout.Duration+p.CanaryTime()), leastMoveLease))
}

// PinLease gives the lease of a pin that is set now.
func (v *View) PinLease(p policy.Policy) marks.Lease { return v.lease(p, pinLease) }

func (v *View) lease(p policy.Policy, span time.Duration) marks.Lease {
	noted, now := v.noted(), time.Now()
	lease := marks.Lease{NoKarpenter: noted.noKarpenter, OnlyKarpenter: noted.onlyKarpenter}
	// An older Karpenter takes a duration for no hold at all.
	if p.KarpenterLeases == v1alpha1.LeasesAlways || p.KarpenterLeases == v1alpha1.LeasesAuto && now.Sub(noted.readDuration) < evidenceLasts {
		lease.From, lease.Until = now, now.Add(span)
	}
	return lease
}

// WantsEvidence reports whether Karpenter should be given a duration to read, so that leases can begin or go on.
func (v *View) WantsEvidence(p policy.Policy) bool {
	noted := v.noted()
	return p.KarpenterLeases == v1alpha1.LeasesAuto && !noted.noKarpenter && time.Since(noted.readDuration) > evidenceLasts/2
}

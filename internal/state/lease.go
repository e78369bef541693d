package state

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/collect"
	"github.com/elbowroom/elbowroom/internal/marks"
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

// noteAutoscalers keeps what leases need of an inventory, so that the webhook can have one without reading the cluster.
func (c *Cluster) noteAutoscalers(inventory *collect.Inventory) {
	now := autoscalers{noKarpenter: len(inventory.NodePools)+len(inventory.NodeClaims) == 0, readDuration: c.noted().readDuration}
	now.onlyKarpenter = !now.noKarpenter && inventory.AutoscalerStatus == nil && !slices.ContainsFunc(inventory.Events, func(event *corev1.Event) bool {
		return event.Source.Component == "cluster-autoscaler"
	})
	for _, event := range inventory.Events {
		if at := snapshot.EventTime(event); slices.Contains(durationReasons, event.Reason) && at.After(now.readDuration) {
			now.readDuration = at
		}
	}
	c.autoscalers.Store(&now)
}

func (c *Cluster) noted() autoscalers {
	if noted := c.autoscalers.Load(); noted != nil {
		return *noted
	}
	return autoscalers{}
}

// MoveLease gives the lease of a hold that begins now. Half of it still outlasts a step.
func (c *Cluster) MoveLease() marks.Lease {
	return c.lease(max(2*(c.Policy.Limits.MoveTimeout.Duration+c.Policy.CanaryTime()), leastMoveLease))
}

// PinLease gives the lease of a pin that is set now.
func (c *Cluster) PinLease() marks.Lease { return c.lease(pinLease) }

func (c *Cluster) lease(span time.Duration) marks.Lease {
	noted, now := c.noted(), c.Clock.Now()
	lease := marks.Lease{NoKarpenter: noted.noKarpenter, OnlyKarpenter: noted.onlyKarpenter}
	// An older Karpenter takes a duration for no hold at all.
	if c.Policy.KarpenterLeases == v1alpha1.LeasesAlways || c.Policy.KarpenterLeases == v1alpha1.LeasesAuto && now.Sub(noted.readDuration) < evidenceLasts {
		lease.From, lease.Until = now, now.Add(span)
	}
	return lease
}

// WantsEvidence reports whether Karpenter should be given a duration to read, so that leases can begin or go on.
func (c *Cluster) WantsEvidence() bool {
	noted := c.noted()
	return c.Policy.KarpenterLeases == v1alpha1.LeasesAuto && !noted.noKarpenter && c.Clock.Since(noted.readDuration) > evidenceLasts/2
}

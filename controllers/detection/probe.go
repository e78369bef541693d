package detection

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/apply"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

const (
	// probeTime is how long a pod that has no pin carries a duration. Karpenter looks every 10 s, unless it is busy.
	probeTime = 2 * time.Minute
	// pinnedProbeTime is less than the 15 s after which Karpenter checks a consolidation
	// again, so one that knows no durations finds the pin back before it evicts the pod.
	pinnedProbeTime = 12 * time.Second
	// The pause after a probe with no answer doubles from the one to the other.
	firstProbePause = 30 * time.Second
	mostProbePause  = time.Hour
)

// probe asks Karpenter whether it reads durations, by giving it one on a pod that consents. It answers with an event.
// A pod with no pin gets a duration that has run out, which holds nothing under any version.
type probe struct {
	// pod is empty between two probes. pin is the one that it had before.
	pod, workload v1alpha1.Reference
	pin           string
	until, next   time.Time
	pause         time.Duration
}

// keeps reports whether the probe is on a pod. It gives way if the pod needs another pin than it had.
func (p *probe) keeps(pod *snapshot.Pod, pin string) bool {
	if p.pod.UID == pod.UID && p.pin != pin {
		p.pod = v1alpha1.Reference{}
	}
	return p.pod.UID == pod.UID
}

// probeKarpenter begins or ends a probe. The duration is written as a pin, so keepPins takes it back, after a restart too.
func (l *Loop) probeKarpenter(ctx context.Context, c *diagnose.Cluster, whole bool) error {
	p, now, wanted := &l.probe, c.Snapshot.Now, l.View.WantsEvidence(l.Policy)
	if p.pod.UID != "" {
		pod := c.Snapshot.Pod(p.pod)
		cutShort := pod == nil || pod.Terminating() || pod.Labels[marks.HeldBy] != ""
		if wanted && !cutShort && now.Before(p.until) {
			return nil
		}
		if wanted && !cutShort {
			l.probeUnanswered(ctx, now)
		}
		if p.pod = (v1alpha1.Reference{}); pod != nil {
			l.changes.again(pod.Workload)
		}
		return nil
	}
	if !wanted {
		p.pause = 0
	}
	if !wanted || !whole || now.Before(p.next) {
		return nil
	}
	pod := pickProbed(c)
	if pod == nil {
		return nil
	}
	writer := apply.New(l.Live)
	p.pod, p.workload, p.pin = pod.Ref(), pod.Workload.Reference, pod.Annotations[marks.Pinned]
	if p.pin == "" {
		p.until = now.Add(probeTime)
		return writer.PinUnder(ctx, pod.Ref(), marks.DoNotDisrupt, marks.Lease{From: now, Until: pod.Status.StartTime.Time})
	}
	// By a timer, since passes over a large cluster may be further apart. A failed write is left to keepPins.
	p.until = time.Now().Add(pinnedProbeTime)
	time.AfterFunc(pinnedProbeTime, func() { _ = writer.RenewPin(ctx, pod.Ref(), l.View.PinLease(l.Policy)) })
	return writer.RenewPin(ctx, pod.Ref(), marks.Lease{From: now, Until: now.Add(time.Hour)})
}

func (l *Loop) probeUnanswered(ctx context.Context, now time.Time) {
	p := &l.probe
	if p.pause == 0 {
		const text = `Karpenter has not been seen to read a duration in do-not-disrupt, so holds and pins are written as "true", ` +
			"and stay while the controller is down. If it does read them, set karpenterLeases to always"
		log.FromContext(ctx).Info(text)
		l.Events.LeasesUnconfirmed(p.workload, text)
	}
	p.pause = min(max(2*p.pause, firstProbePause), mostProbePause)
	p.next = now.Add(p.pause)
}

// pickProbed gives a pod that Karpenter is likely to look at, with no pin if it can be, or nil.
// It picks at random, since Karpenter may never get to a pod beside one that blocks its node.
func pickProbed(c *diagnose.Cluster) *snapshot.Pod {
	var free, pinned []*snapshot.Pod
	for _, w := range c.Snapshot.Workloads {
		if w.Template == nil || !slices.ContainsFunc(w.Pods, isSeenByKarpenter) || c.Policy.Withheld(w, c.Wishes(w), false) != "" {
			continue
		}
		pins := plan.Pins(c, w)
		for _, pod := range w.Pods {
			_, marked := pod.Annotations[marks.DoNotDisrupt]
			switch {
			case !isSeenByKarpenter(pod) || pod.Labels[marks.HeldBy] != "":
			case !marked && pod.Annotations[marks.Pinned] == "" && pins[pod] == "":
				free = append(free, pod)
			case marks.NeverLapses(pod.Pod) && pins[pod] == marks.DoNotDisrupt:
				pinned = append(pinned, pod)
			}
		}
	}
	if len(free) == 0 {
		free = pinned
	}
	if len(free) == 0 {
		return nil
	}
	return free[rand.IntN(len(free))] //nolint:gosec // no secret depends on it
}

func isSeenByKarpenter(pod *snapshot.Pod) bool {
	node := pod.Node
	return node != nil && pod.Status.StartTime != nil && snapshot.IsReady(pod.Pod) && !pod.Terminating() && fit.Usable(node) &&
		node.Labels[karpv1.NodeInitializedLabelKey] == "true" && node.Annotations[marks.DoNotDisrupt] != "true"
}

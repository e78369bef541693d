package podmarks

import (
	"context"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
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

// ProbeKarpenter begins or ends a probe. The duration is written as a pin, so KeepPins takes it back, after a restart too.
func (m *Controller) ProbeKarpenter(ctx context.Context, pass *state.Pass) error {
	p, now, wanted := &m.probe, pass.Snapshot.Now, m.WantsEvidence()
	defer func() { pass.Busy = pass.Busy || p.pod.UID != "" }()
	if p.pod.UID != "" {
		pod := pass.Snapshot.Pod(p.pod)
		cutShort := pod == nil || pod.Terminating() || pod.Labels[marks.HeldBy] != ""
		if wanted && !cutShort && now.Before(p.until) {
			return nil
		}
		if wanted && !cutShort {
			m.probeUnanswered(ctx, now)
		}
		if p.pod = (v1alpha1.Reference{}); pod != nil {
			pass.Again = append(pass.Again, pod.Workload)
		}
		return nil
	}
	if !wanted {
		p.pause = 0
	}
	if !wanted || !pass.Whole || now.Before(p.next) {
		return nil
	}
	pod := pickProbed(pass)
	if pod == nil {
		return nil
	}
	writer := m.Pods()
	p.pod, p.workload, p.pin = pod.Ref(), pod.Workload.Reference, pod.Annotations[marks.Pinned]
	if p.pin == "" {
		p.until = now.Add(probeTime)
		return writer.Pin(ctx, pod.Ref(), marks.DoNotDisrupt, marks.Lease{From: now, Until: pod.Status.StartTime.Time})
	}
	// By a timer, since passes over a large cluster may be further apart. A failed write is left to KeepPins.
	p.until = m.Clock.Now().Add(pinnedProbeTime)
	m.Clock.AfterFunc(pinnedProbeTime, func() { _ = writer.RenewPin(ctx, pod.Ref(), m.PinLease()) })
	return writer.RenewPin(ctx, pod.Ref(), marks.Lease{From: now, Until: now.Add(time.Hour)})
}

func (m *Controller) probeUnanswered(ctx context.Context, now time.Time) {
	p := &m.probe
	if p.pause == 0 {
		const text = `Karpenter has not been seen to read a duration in do-not-disrupt, so holds and pins are written as "true", ` +
			"and stay while the controller is down. If it does read them, set karpenterLeases to always"
		log.FromContext(ctx).Info(text)
		m.Events.LeasesUnconfirmed(p.workload, text)
	}
	p.pause = min(max(2*p.pause, firstProbePause), mostProbePause)
	p.next = now.Add(p.pause)
}

// pickProbed gives a pod that Karpenter is likely to look at, with no pin if it can be, or nil.
// It picks at random, since Karpenter may never get to a pod beside one that blocks its node.
func pickProbed(pass *state.Pass) *snapshot.Pod {
	var free, pinned []*snapshot.Pod
	for _, w := range pass.Snapshot.Workloads {
		if w.Template == nil || !slices.ContainsFunc(w.Pods, isSeenByKarpenter) || pass.Policy.DeniedBy(w, pass.PolicyOf(w), false) != "" {
			continue
		}
		pins := plan.Pins(pass.Cluster, w)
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
	return state.Rotated(pass, free)[0]
}

func isSeenByKarpenter(pod *snapshot.Pod) bool {
	node := pod.Node
	return node != nil && pod.Status.StartTime != nil && snapshot.IsReady(pod.Pod) && !pod.Terminating() && fit.Usable(node) &&
		node.Labels[karpv1.NodeInitializedLabelKey] == "true" && node.Annotations[marks.DoNotDisrupt] != "true"
}

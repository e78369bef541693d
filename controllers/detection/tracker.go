package detection

import (
	"slices"
	"time"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/events"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/metrics"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// quietTime is the least between two events for one finding, whose numbers may change with every pod.
const quietTime = time.Minute

// tracker remembers how long each finding has stood, and what was last said of it.
// It is lost on a restart, which costs one more settle time.
type tracker struct {
	entries  map[trackerKey]*entry
	heldBack map[v1alpha1.Reference]string

	now      time.Time
	settle   time.Duration
	recorder *events.Recorder
}

type trackerKey struct {
	subject v1alpha1.Reference
	reason  v1alpha1.Reason
}

type entry struct {
	since, seen, told time.Time
	// text is empty until the finding has settled.
	text     string
	severity finding.Severity
}

// workloadIndex also has the workloads of other API groups, which Snapshot.Workload does not find.
type workloadIndex map[v1alpha1.Reference]*snapshot.Workload

func indexOf(workloads []*snapshot.Workload) workloadIndex {
	index := make(workloadIndex, len(workloads))
	for _, w := range workloads {
		index[w.Reference] = w
	}
	return index
}

func (t *tracker) begin(now time.Time, settle time.Duration, recorder *events.Recorder) {
	if t.entries == nil {
		t.entries, t.heldBack = map[trackerKey]*entry{}, map[v1alpha1.Reference]string{}
	}
	t.now, t.settle, t.recorder = now, settle, recorder
}

// observe takes in a workload's findings, and reports whether one that the controller would repair has settled.
func (t *tracker) observe(findings []finding.Finding) (due bool) {
	for i := range findings {
		p := &findings[i]
		key := trackerKey{p.Subject, p.Reason}
		e := t.entries[key]
		if e == nil {
			e = &entry{since: t.now}
			t.entries[key] = e
		}
		if e.seen, e.severity = t.now, p.Severity; t.now.Sub(e.since) < t.settle {
			continue
		}
		due = due || p.Repair.Automatic
		if t.now.Sub(e.told) < quietTime {
			continue
		}
		if text := events.FindingText(p); text != e.text {
			e.text, e.told = text, t.now
			t.recorder.Found(p)
		}
	}
	return due
}

// since gives when a finding that has been observed first was.
func (t *tracker) since(f *finding.Finding) time.Time {
	return t.entries[trackerKey{f.Subject, f.Reason}].since
}

// keep carries over the findings of a workload that could not be judged, which does not resolve them.
func (t *tracker) keep(subject v1alpha1.Reference) {
	for _, reason := range v1alpha1.Reasons() {
		if e := t.entries[trackerKey{subject, reason}]; e != nil {
			e.seen = t.now
		}
	}
}

// end forgets the findings that have gone, and reports whether any has yet to settle.
func (t *tracker) end(present workloadIndex) (settling bool) {
	for key, e := range t.entries {
		if e.seen.Equal(t.now) {
			settling = settling || e.text == ""
			continue
		}
		w, exists := present[key.subject]
		// Placement is not judged while a pod is being moved, which does not make it right.
		if exists && slices.ContainsFunc(w.Pods, func(pod *snapshot.Pod) bool { return pod.Labels[marks.HeldBy] != "" && !pod.Terminating() }) {
			continue
		}
		if e.text != "" && exists {
			t.recorder.Resolved(key.subject, key.reason)
		} else if e.text != "" {
			t.recorder.Gone(key.subject, key.reason)
		}
		delete(t.entries, key)
		delete(t.heldBack, key.subject)
	}
	return settling
}

// settled lists the findings that have been reported and not resolved.
func (t *tracker) settled(present workloadIndex) []metrics.Finding {
	var settled []metrics.Finding
	for key, e := range t.entries {
		if w := present[key.subject]; w != nil && e.text != "" {
			settled = append(settled, metrics.Finding{Workload: w, Reason: key.reason, Severity: e.severity})
		}
	}
	return settled
}

// holdBack says once why a repair does not start.
func (t *tracker) holdBack(subject v1alpha1.Reference, why string) {
	if t.heldBack[subject] != why {
		t.heldBack[subject] = why
		t.recorder.HeldBack(subject, why)
	}
}

package lab

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// Lost is what a Tracker counts once its log has stopped. No true count is
// negative, so an assertion on it fails; Err says why.
const Lost = -1

// Tracker tells what has happened to one app's pods since Track. Each read
// first catches up with the API server. It is safe for concurrent use.
type Tracker struct {
	log            *PodLog
	namespace, app string
	firstEvent     int
	readyAtStart   int
}

// Track follows the pods in a namespace that have the label app=APP.
func (l *PodLog) Track(namespace, app string) *Tracker {
	l.catchUp(false)
	pods, events, _ := l.state() // An error stays, for the first read to find.
	t := &Tracker{log: l, namespace: namespace, app: app, firstEvent: len(events)}
	for _, pod := range pods {
		if t.serves(pod) {
			t.readyAtStart++
		}
	}
	return t
}

// Ready is the number of pods that are Ready and not terminating.
func (t *Tracker) Ready() int { return t.count(false).ready }

// FewestReady is the lowest that Ready has been, however briefly.
func (t *Tracker) FewestReady() int { return t.count(false).fewestReady }

// Created is the number of pods created. It may take a second to be sure.
func (t *Tracker) Created() int { return t.count(true).created }

// Removed is the number of pods that began to terminate or were deleted
// outright. It may take a second to be sure.
func (t *Tracker) Removed() int { return t.count(true).removed }

// Nodes counts the Ready pods by node name. It is nil if the log has stopped.
func (t *Tracker) Nodes() map[string]int {
	t.log.catchUp(false)
	pods, _, err := t.log.state()
	if err != nil {
		return nil
	}
	nodes := map[string]int{}
	for _, pod := range pods {
		if t.serves(pod) {
			nodes[pod.Spec.NodeName]++
		}
	}
	return nodes
}

// Err returns why the counts are Lost, or nil.
func (t *Tracker) Err() error { return t.log.Err() }

type counts struct{ ready, fewestReady, created, removed int }

func (t *Tracker) count(transients bool) counts {
	t.log.catchUp(transients)
	_, events, err := t.log.state()
	if err != nil {
		return counts{Lost, Lost, Lost, Lost}
	}
	n := counts{ready: t.readyAtStart, fewestReady: t.readyAtStart}
	for _, event := range events[t.firstEvent:] {
		if t.serves(event.Previous) {
			n.ready--
		}
		if event.Type != watch.Deleted && t.serves(event.Pod) {
			n.ready++
		}
		n.fewestReady = min(n.fewestReady, n.ready)

		switch {
		case !t.follows(event.Pod):
		case event.Type == watch.Added:
			n.created++
		case event.Previous.DeletionTimestamp == nil && (event.Type == watch.Deleted || event.Pod.DeletionTimestamp != nil):
			n.removed++
		}
	}
	return n
}

func (t *Tracker) follows(pod *corev1.Pod) bool {
	return pod != nil && pod.Namespace == t.namespace && pod.Labels["app"] == t.app
}

func (t *Tracker) serves(pod *corev1.Pod) bool {
	return t.follows(pod) && PodReady(pod)
}

// PodReady reports whether a pod is Ready and not terminating.
func PodReady(pod *corev1.Pod) bool {
	ready := podCondition(pod, corev1.PodReady)
	return pod.DeletionTimestamp == nil && ready != nil && ready.Status == corev1.ConditionTrue
}

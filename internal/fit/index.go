package fit

import (
	"iter"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

type label struct{ key, value string }

// index finds a snapshot's pods by label, so that a question about one workload does not cost a pass over all pods.
type index struct {
	all     []*snapshot.Pod
	byLabel map[label][]*snapshot.Pod
	// watchers holds pods with a required affinity or anti-affinity term, under
	// a label that the term demands of other pods, or under no label.
	watchers map[label][]*snapshot.Pod
	// nominated holds, by node name, the Pending pods that the scheduler keeps room for.
	nominated map[string][]*snapshot.Pod

	columns memo[topology.Key, *Column]
	reaches memo[string, *Reach]
	offers  offerCache
	daemons memo[*snapshot.Workload, *snapshot.Pod]
}

func newIndex(s *snapshot.Snapshot) *index {
	pods := s.Pods
	x := &index{
		all: pods, byLabel: make(map[label][]*snapshot.Pod, len(s.Workloads)), watchers: map[label][]*snapshot.Pod{},
		nominated: map[string][]*snapshot.Pod{},
	}
	for _, pod := range pods {
		if name := pod.Status.NominatedNodeName; name != "" && pod.Unscheduled() {
			x.nominated[name] = append(x.nominated[name], pod)
		}
		for key, value := range pod.Labels {
			x.byLabel[label{key, value}] = append(x.byLabel[label{key, value}], pod)
		}
	}
	for _, pod := range pods {
		if pod.Spec.Affinity == nil {
			continue
		}
		for _, term := range slices.Concat(snapshot.RequiredAntiAffinity(&pod.Spec), snapshot.RequiredAffinity(&pod.Spec)) {
			demanded := x.rarest(term.LabelSelector)
			if demanded == nil {
				demanded = []label{{}}
			}
			for _, l := range demanded {
				x.watchers[l] = append(x.watchers[l], pod)
			}
		}
	}
	return x
}

// rarest gives labels of which every match has one, picking those that the fewest pods have; nil if there are none.
func (x *index) rarest(selector *metav1.LabelSelector) []label {
	if selector == nil {
		return nil
	}
	var best []label
	fewest := 0
	consider := func(key string, values ...string) {
		labels, count := make([]label, 0, len(values)), 0
		for _, value := range values {
			if l := (label{key, value}); !slices.Contains(labels, l) {
				labels, count = append(labels, l), count+len(x.byLabel[l])
			}
		}
		if best == nil || count < fewest || count == fewest && len(best) > 0 && key < best[0].key {
			best, fewest = labels, count
		}
	}
	for key, value := range selector.MatchLabels {
		consider(key, value)
	}
	for _, r := range selector.MatchExpressions {
		if r.Operator == metav1.LabelSelectorOpIn {
			consider(r.Key, r.Values...)
		}
	}
	return best
}

// candidates yields every pod that the selector might match.
func (x *index) candidates(selector *metav1.LabelSelector) iter.Seq[*snapshot.Pod] {
	labels := x.rarest(selector)
	if labels == nil {
		return slices.Values(x.all)
	}
	return under(x.byLabel, labels)
}

// watching yields every pod that might have a required term about a pod with these labels, some more than once.
func (x *index) watching(podLabels map[string]string) iter.Seq[*snapshot.Pod] {
	labels := []label{{}}
	for key, value := range podLabels {
		labels = append(labels, label{key, value})
	}
	return under(x.watchers, labels)
}

func under(pods map[label][]*snapshot.Pod, labels []label) iter.Seq[*snapshot.Pod] {
	return func(yield func(*snapshot.Pod) bool) {
		for _, l := range labels {
			for _, pod := range pods[l] {
				if !yield(pod) {
					return
				}
			}
		}
	}
}

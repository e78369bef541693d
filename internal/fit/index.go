package fit

import (
	"iter"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

type label struct{ key, value string }

// index finds a snapshot's pods by label, so that a question about one workload does not cost a pass over all pods.
// Each part is made when it is first asked for, since most snapshots of a controller are asked little.
type index struct {
	all   []*snapshot.Pod
	byKey memo[string, map[string][]*snapshot.Pod]
	// watchers gives the pods with a required affinity or anti-affinity term, under
	// a label that the term demands of other pods, or under no label.
	watchers func() map[label][]*snapshot.Pod
	budgets  func() map[budgetKey][]*policyv1.PodDisruptionBudget
	// nominated holds, by node name, the Pending pods that the scheduler keeps room for.
	nominated map[string][]*snapshot.Pod

	columns memo[topology.Key, *Column]
	reaches memo[string, *Reach]
	offers  offerCache
	daemons memo[*snapshot.Workload, *snapshot.Pod]
}

func newIndex(s *snapshot.Snapshot) *index {
	x := &index{all: s.Pods, offers: offerCache{pools: len(s.Pools)}, nominated: map[string][]*snapshot.Pod{}}
	x.watchers = sync.OnceValue(x.findWatchers)
	x.budgets = sync.OnceValue(func() map[budgetKey][]*policyv1.PodDisruptionBudget { return indexBudgets(s.DisruptionBudgets) })
	for _, pod := range s.InFlux {
		if name := pod.Status.NominatedNodeName; name != "" && pod.Unscheduled() {
			x.nominated[name] = append(x.nominated[name], pod)
		}
	}
	return x
}

// labelled gives the pods that have a label.
func (x *index) labelled(l label) []*snapshot.Pod {
	return x.byKey.get(l.key, func() map[string][]*snapshot.Pod {
		byValue, first, run, has := map[string][]*snapshot.Pod{}, 0, "", false
		// Siblings stand together, so most lists are a piece of all.
		flush := func(end int) {
			if earlier := byValue[run]; has && earlier == nil {
				byValue[run] = x.all[first:end:end]
			} else if has {
				byValue[run] = append(earlier, x.all[first:end]...)
			}
		}
		for i, pod := range x.all {
			if value, ok := pod.Labels[l.key]; ok != has || value != run {
				flush(i)
				first, run, has = i, value, ok
			}
		}
		flush(len(x.all))
		return byValue
	})[l.value]
}

func (x *index) findWatchers() map[label][]*snapshot.Pod {
	watchers := map[label][]*snapshot.Pod{}
	var last *corev1.Affinity
	var demanded []label
	for _, pod := range x.all {
		if pod.Spec.Affinity == nil {
			continue
		}
		// Siblings often share theirs.
		if pod.Spec.Affinity != last {
			last, demanded = pod.Spec.Affinity, nil
			for _, term := range snapshot.RequiredPodTerms(&pod.Spec) {
				labels := x.rarest(term.LabelSelector)
				if labels == nil {
					labels = []label{{}}
				}
				demanded = append(demanded, labels...)
			}
		}
		for _, l := range demanded {
			watchers[l] = append(watchers[l], pod)
		}
	}
	return watchers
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
				labels, count = append(labels, l), count+len(x.labelled(l))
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
	return under(x.labelled, labels)
}

// watching yields every pod that might have a required term about a pod with these labels, some more than once.
func (x *index) watching(podLabels map[string]string) iter.Seq[*snapshot.Pod] {
	labels := []label{{}}
	for key, value := range podLabels {
		labels = append(labels, label{key, value})
	}
	return under(func(l label) []*snapshot.Pod { return x.watchers()[l] }, labels)
}

func under(pods func(label) []*snapshot.Pod, labels []label) iter.Seq[*snapshot.Pod] {
	return func(yield func(*snapshot.Pod) bool) {
		for _, l := range labels {
			for _, pod := range pods(l) {
				if !yield(pod) {
					return
				}
			}
		}
	}
}

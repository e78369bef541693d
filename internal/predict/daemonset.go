package predict

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/elbowroom/elbowroom/internal/collect/defaults"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// post is a node that a DaemonSet should run on, with its pod of each revision.
type post struct {
	node         string
	old, current *snapshot.Pod
}

// daemonSetController gives one turn of the DaemonSet controller, or nil if it could create no pod.
func (s *simulation) daemonSetController(w *snapshot.Workload) func() {
	model := s.daemonModel(w)
	if model == nil {
		return nil
	}
	surge, _ := daemonLimits(w.DaemonSet, 1)
	posts := s.postsOf(w, model, surge > 0)
	surge, unavailable := daemonLimits(w.DaemonSet, len(posts))
	rolls := w.DaemonSet.Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType
	return func() {
		underWay := 0
		for _, p := range posts {
			if p.current != nil && s.gone[p.current] {
				p.current = nil
			}
			if p.old != nil && !s.gone[p.old] && rolls && (!s.ready(p.old) || p.current != nil && s.placed(p.current)) {
				s.remove(p.old)
			}
			if p.old != nil && s.gone[p.old] {
				p.old = nil
			}
			if p.old == nil && p.current == nil {
				p.current = s.create(w, pinned(model, p.node))
			}
			if p.current != nil && !s.placed(p.current) && (surge == 0 || p.old != nil) {
				underWay++
			}
		}
		for _, p := range posts {
			if !rolls || underWay >= cmp.Or(surge, unavailable) {
				return
			}
			if p.current == nil {
				if surge == 0 {
					s.remove(p.old)
				}
				p.current = s.create(w, pinned(model, p.node))
				underWay++
			}
		}
	}
}

// postsOf lists the nodes that exist and are to have a pod, and removes the pods from those that are no longer selected.
func (s *simulation) postsOf(w *snapshot.Workload, model *corev1.Pod, surges bool) []*post {
	// The oldest come first. A rollout that is under way has left a second pod on some nodes, and pods of an older revision on others.
	pods := slices.SortedStableFunc(slices.Values(s.replicasOf(w)), func(a, b *snapshot.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), lists.FalseFirst(a.Node == nil, b.Node == nil))
	})
	running := map[string][]*snapshot.Pod{}
	for _, pod := range pods {
		node := cmp.Or(pod.Spec.NodeName, pod.PinnedTo())
		running[node] = append(running[node], pod)
	}
	outdated := func(pod *snapshot.Pod) bool {
		return s.revised[keyOf(w.Reference)] || revisionOf(pod) != revisionOf(pods[len(pods)-1])
	}
	check := s.state.Check(snapshot.NewPod(model, w))
	var posts []*post
	for _, node := range s.applied.Nodes {
		here, selected := running[node.Name], check.Passes(node, fit.NodeAffinity)
		if selected && (!check.Passes(node, fit.Taint) || snapshot.BeingRemoved(node.Node)) {
			continue
		}
		p := &post{node: node.Name}
		for i, pod := range here {
			switch {
			case !selected, i > 1, i == 1 && (!surges || outdated(pod)):
				s.remove(pod)
			case i == 0 && (len(here) > 1 || outdated(pod)):
				p.old = pod
			default:
				p.current = pod
			}
		}
		if selected {
			posts = append(posts, p)
		}
	}
	return posts
}

func daemonLimits(set *appsv1.DaemonSet, nodes int) (surge, unavailable int) {
	update := ptr.Deref(set.Spec.UpdateStrategy.RollingUpdate, appsv1.RollingUpdateDaemonSet{})
	scaled := func(limit *intstr.IntOrString) int {
		// One that does not parse, the API server would refuse.
		count, _ := intstr.GetScaledValueFromIntOrPercent(intstr.ValueOrDefault(limit, intstr.FromInt32(0)), nodes, true)
		return max(count, 0)
	}
	return scaled(update.MaxSurge), max(scaled(update.MaxUnavailable), 1)
}

// daemonModel is admit with the tolerations that the DaemonSet controller adds.
func (s *simulation) daemonModel(w *snapshot.Workload) *corev1.Pod {
	model := s.admit(w, w.Template, controlledBy("apps/v1", snapshot.KindDaemonSet, w.DaemonSet))
	if model != nil {
		defaults.DaemonTolerations(&model.Spec)
	}
	return model
}

// pinned replaces the required node affinity with one node's name, as the DaemonSet controller does.
func pinned(model *corev1.Pod, node string) *corev1.Pod {
	pod, affinity := *model, ptr.Deref(model.Spec.Affinity, corev1.Affinity{})
	affinity.NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{
			{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}},
		}}},
	}}
	pod.Spec.Affinity = &affinity
	return &pod
}

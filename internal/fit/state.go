// Package fit answers whether a pod would schedule on a node, real or yet to be
// launched, and if not, why, in numbers. A differential test holds it to
// kube-scheduler's filters.
package fit

import (
	"iter"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// State is a snapshot with simulated changes laid over it. Several goroutines may ask and fork it while none changes it.
type State struct {
	Snapshot *snapshot.Snapshot

	index *index

	nodes     []*snapshot.Node
	occupancy map[*snapshot.Node]*snapshot.Load
	placed    map[*snapshot.Pod]*snapshot.Node
	// invented are the placed pods that the index does not know.
	invented []*snapshot.Pod
}

// New gives the state of a snapshot as it is.
func New(s *snapshot.Snapshot) *State {
	return &State{
		Snapshot:  s,
		index:     newIndex(s),
		nodes:     slices.Clip(s.Nodes),
		occupancy: map[*snapshot.Node]*snapshot.Load{},
		placed:    map[*snapshot.Pod]*snapshot.Node{},
	}
}

// Fork gives a copy that can be changed on its own. It costs as much as the changes made so far.
func (s *State) Fork() *State {
	fork := *s
	fork.nodes, fork.invented = slices.Clip(s.nodes), slices.Clip(s.invented)
	fork.occupancy, fork.placed = maps.Clone(s.occupancy), maps.Clone(s.placed)
	return &fork
}

// Without gives a fork in which the pods are gone.
func (s *State) Without(pods ...*snapshot.Pod) *State {
	fork := s.Fork()
	for _, pod := range pods {
		fork.Unbind(pod)
	}
	return fork
}

// Nodes lists the snapshot's nodes, then those that were added.
func (s *State) Nodes() []*snapshot.Node { return s.nodes }

// Added lists the nodes that the simulation has launched.
func (s *State) Added() []*snapshot.Node { return s.nodes[len(s.Snapshot.Nodes):] }

// NodeOf gives the node that a pod is on, or nil.
func (s *State) NodeOf(pod *snapshot.Pod) *snapshot.Node {
	if node, changed := s.placed[pod]; changed {
		return node
	}
	return pod.Node
}

// PodsOn lists a node's pods.
func (s *State) PodsOn(node *snapshot.Node) []*snapshot.Pod { return s.load(node).Pods }

// Free gives what a node has left, which is negative where it is overcommitted.
func (s *State) Free(node *snapshot.Node) snapshot.Resources {
	return node.Allocatable.Minus(s.load(node).Requested)
}

// EmptyRoom gives what a node would have free with only its DaemonSets' pods on it.
func (s *State) EmptyRoom(node *snapshot.Node) snapshot.Resources {
	return node.Allocatable.Minus(s.load(node).Daemons)
}

// load may be shared with other forks, and is replaced rather than changed.
func (s *State) load(node *snapshot.Node) *snapshot.Load {
	if load := s.occupancy[node]; load != nil {
		return load
	}
	return &node.Load
}

// Bind puts a pod on a node, and launches that node if it was only on offer.
func (s *State) Bind(pod *snapshot.Pod, node *snapshot.Node) {
	s.Unbind(pod)
	if node.Offer != nil && !slices.Contains(s.Added(), node) {
		s.nodes = append(s.nodes, node)
	}
	if _, known := s.placed[pod]; !known && s.Snapshot.Pod(pod.Ref()) != pod {
		s.invented = append(s.invented, pod)
	}
	load := *s.load(node)
	load.Pods = slices.Clip(load.Pods)
	load.Add(pod)
	s.occupancy[node] = &load
	s.placed[pod] = node
}

// Unbind takes a pod off its node, if it has one.
func (s *State) Unbind(pod *snapshot.Pod) {
	node := s.NodeOf(pod)
	if node == nil {
		return
	}
	rest := &snapshot.Load{Pods: make([]*snapshot.Pod, 0, len(s.PodsOn(node)))}
	for _, other := range s.PodsOn(node) {
		if other != pod {
			rest.Add(other)
		}
	}
	s.occupancy[node] = rest
	s.placed[pod] = nil
}

// Selected yields the bound pods, of any namespace, that a selector matches, with their nodes.
func (s *State) Selected(selector *metav1.LabelSelector) iter.Seq2[*snapshot.Pod, *snapshot.Node] {
	return func(yield func(*snapshot.Pod, *snapshot.Node) bool) {
		if selector == nil {
			return
		}
		for pod, node := range s.bound(s.index.candidates(selector)) {
			if Selects(selector, pod.Labels) && !yield(pod, node) {
				return
			}
		}
	}
}

// Replicas lists a workload's bound pods that are neither terminating nor detached.
func (s *State) Replicas(w *snapshot.Workload) []*snapshot.Pod {
	replicas := make([]*snapshot.Pod, 0, len(w.Pods))
	// A workload that a simulation has rewritten lists invented pods.
	known := w.Pods
	if len(s.invented) > 0 && s.Snapshot.Workload(w.Reference) != w {
		known = lists.Filter(known, func(pod *snapshot.Pod) bool { return s.Snapshot.Pod(pod.Ref()) == pod })
	}
	for pod := range s.bound(slices.Values(known)) {
		if pod.Workload == w && !pod.Terminating() && !pod.Detached() {
			replicas = append(replicas, pod)
		}
	}
	return replicas
}

// bound yields those of the given pods, and of all invented ones, that are on a node.
func (s *State) bound(pods iter.Seq[*snapshot.Pod]) iter.Seq2[*snapshot.Pod, *snapshot.Node] {
	return func(yield func(*snapshot.Pod, *snapshot.Node) bool) {
		for _, some := range []iter.Seq[*snapshot.Pod]{pods, slices.Values(s.invented)} {
			for pod := range some {
				if node := s.NodeOf(pod); node != nil && !yield(pod, node) {
					return
				}
			}
		}
	}
}

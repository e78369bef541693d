package predict

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// simulation is one run of a change. A pod is Ready as soon as it is bound, and gone as soon as it is deleted.
type simulation struct {
	*change
	state *fit.State
	luck  luck

	// controllers each take one step when called, and are held by the workload that they keep.
	controllers map[*snapshot.Workload]func()
	members     map[*snapshot.Workload][]*snapshot.Pod
	queue       []*snapshot.Pod
	// freed are the nodes that have lost a pod since the scheduler's last turn.
	freed []*snapshot.Node
	// events counts all that has happened, which tells when nothing more does.
	events int

	made         []*snapshot.Pod
	madeUp, gone map[*snapshot.Pod]bool
	serials      map[*snapshot.Workload]int

	// The rest is what there is to tell, by workload. touched ones had a pod created or deleted.
	touched                  map[v1alpha1.Reference]bool
	preempted                map[v1alpha1.Reference][]preemption
	onNewNodes               map[v1alpha1.Reference][]*snapshot.Node
	missingClass, unmodelled map[v1alpha1.Reference]string
}

// play runs the controllers, the scheduler and the autoscalers until they all rest.
func play(c *change, l luck) *simulation {
	s := &simulation{
		change: c, state: c.start.Fork(), luck: l,
		controllers: map[*snapshot.Workload]func(){}, members: map[*snapshot.Workload][]*snapshot.Pod{},
		madeUp: map[*snapshot.Pod]bool{}, gone: map[*snapshot.Pod]bool{}, serials: map[*snapshot.Workload]int{},
		touched: map[v1alpha1.Reference]bool{}, preempted: map[v1alpha1.Reference][]preemption{},
		onNewNodes:   map[v1alpha1.Reference][]*snapshot.Node{},
		missingClass: map[v1alpha1.Reference]string{}, unmodelled: map[v1alpha1.Reference]string{},
	}
	s.queue = lists.Filter(c.applied.Pods, func(pod *snapshot.Pod) bool { return pod.Unscheduled() && !s.placed(pod) })
	var steps []func()
	for _, w := range c.applied.Workloads {
		if step := s.controllerOf(w); step != nil {
			s.controllers[w], steps = step, append(steps, step)
		}
	}
	s.startSets()
	reconcile := func() {
		for _, step := range steps {
			step()
		}
		s.schedule()
	}
	// The slower actors get their turn only when the quicker ones rest.
	for slices.ContainsFunc([]func(){reconcile, s.autoscale, s.finishJobs}, s.acts) {
		continue
	}
	return s
}

func (s *simulation) acts(actor func()) bool {
	before := s.events
	actor()
	return s.events != before
}

func (s *simulation) controllerOf(w *snapshot.Workload) func() {
	switch {
	case !s.named[keyOf(w.Reference)]:
		return nil
	case w.Deployment != nil:
		return s.deploymentController(w)
	case w.StatefulSet != nil:
		return s.statefulSetController(w)
	case w.DaemonSet != nil:
		return s.daemonSetController(w)
	default:
		return nil
	}
}

// replicasOf lists a workload's pods as they are now. The caller must not change the list.
func (s *simulation) replicasOf(w *snapshot.Workload) []*snapshot.Pod {
	if _, known := s.members[w]; !known {
		s.members[w] = w.Replicas()
	}
	return s.members[w]
}

func (s *simulation) placed(pod *snapshot.Pod) bool {
	return pod.Spec.NodeName != "" || s.state.NodeOf(pod) != nil
}

// ready takes a pod that was running and not Ready to stay so.
func (s *simulation) ready(pod *snapshot.Pod) bool {
	return s.placed(pod) && (s.madeUp[pod] || pod.Spec.NodeName == "" || snapshot.IsReady(pod.Pod))
}

// create adds a pod like the model, which may be shared. It makes up a name if the model has none.
func (s *simulation) create(w *snapshot.Workload, model *corev1.Pod) *snapshot.Pod {
	object := *model
	if object.Name == "" {
		s.serials[w]++
		object.Name = fmt.Sprintf("%s-%s-%d", w.Name, newRevision, s.serials[w])
	}
	object.CreationTimestamp = metav1.NewTime(s.applied.Now)
	pod := snapshot.NewPod(&object, w)
	s.members[w], s.made, s.madeUp[pod] = append(s.replicasOf(w), pod), append(s.made, pod), true
	if object.Spec.NodeName == "" {
		s.queue = append(s.queue, pod)
	} else if node := s.applied.Node(object.Spec.NodeName); node != nil {
		s.state.Bind(pod, node)
	}
	s.touched[keyOf(w.Reference)] = true
	s.events++
	return pod
}

func (s *simulation) remove(pod *snapshot.Pod) {
	if node := s.state.NodeOf(pod); node != nil {
		s.state.Unbind(pod)
		s.freed = append(s.freed, node)
	}
	w := pod.Workload
	s.members[w], s.gone[pod] = lists.Filter(s.replicasOf(w), func(p *snapshot.Pod) bool { return p != pod }), true
	s.touched[keyOf(w.Reference)] = true
	s.events++
}

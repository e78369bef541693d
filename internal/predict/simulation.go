package predict

import (
	"cmp"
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
	touched             map[v1alpha1.Reference]bool
	preempted           map[v1alpha1.Reference][]preemption
	onNewNodes          map[v1alpha1.Reference][]*snapshot.Node
	refused, unmodelled map[v1alpha1.Reference]string
	// displaced holds one of the drifted nodes that had the workload's pods.
	displaced map[v1alpha1.Reference]string
	// jobs are the workloads whose pods finish.
	jobs []*snapshot.Workload
	// beforeLeaving, if set, is told of each pod that is about to leave a node.
	beforeLeaving func(*snapshot.Pod, *snapshot.Node)
}

func newSimulation(c *change, state *fit.State, l luck) *simulation {
	return &simulation{
		change: c, state: state, luck: l,
		controllers: map[*snapshot.Workload]func(){}, members: map[*snapshot.Workload][]*snapshot.Pod{},
		madeUp: map[*snapshot.Pod]bool{}, gone: map[*snapshot.Pod]bool{}, serials: map[*snapshot.Workload]int{},
		touched: map[v1alpha1.Reference]bool{}, preempted: map[v1alpha1.Reference][]preemption{},
		onNewNodes: map[v1alpha1.Reference][]*snapshot.Node{},
		refused:    map[v1alpha1.Reference]string{}, unmodelled: map[v1alpha1.Reference]string{}, displaced: map[v1alpha1.Reference]string{},
	}
}

// play runs a change on the whole cluster.
func play(c *change, l luck) *simulation {
	s := newSimulation(c, c.start.Fork(), l)
	s.queue = lists.Filter(c.applied.Pods, func(pod *snapshot.Pod) bool { return pod.Unscheduled() && !s.placed(pod) })
	s.run(c.applied.Workloads...)
	return s
}

// run has the workloads' controllers, the scheduler and the autoscalers act until they all rest.
func (s *simulation) run(workloads ...*snapshot.Workload) {
	var steps []func()
	for _, w := range workloads {
		if step := s.controllerOf(w); step != nil {
			s.controllers[w], steps = step, append(steps, step)
		}
	}
	s.startSets()
	if len(s.drifted) > 0 {
		s.restartDisplaced()
	}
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

// starts reports whether a pod has a node, and can have its volumes there.
func (s *simulation) starts(pod *snapshot.Pod) bool {
	if !s.placed(pod) {
		return false
	}
	holder := s.volumeHolder(pod)
	return holder == nil || holder == s.state.NodeOf(pod)
}

// volumeHolder gives the node on which an earlier pod of a Deployment has a volume that this one needs and only one node can have, or nil.
func (s *simulation) volumeHolder(pod *snapshot.Pod) *snapshot.Node {
	if pod.Workload.Deployment == nil || pod.Status.Phase == corev1.PodRunning {
		return nil
	}
	for _, claim := range s.state.SingleNodeClaims(&pod.Spec, pod.Namespace) {
		holders := lists.Filter(s.replicasOf(pod.Workload), func(other *snapshot.Pod) bool {
			return s.placed(other) && slices.Contains(fit.ClaimNames(&other.Spec), claim)
		})
		if len(holders) > 0 {
			return s.state.NodeOf(cmp.Or(lists.Find(holders, func(other *snapshot.Pod) bool { return other.Status.Phase == corev1.PodRunning }), holders[0]))
		}
	}
	return nil
}

// ready takes a pod that was running and not Ready to stay so.
func (s *simulation) ready(pod *snapshot.Pod) bool {
	return s.starts(pod) && (s.madeUp[pod] || pod.Spec.NodeName == "" || snapshot.IsReady(pod.Pod))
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
		if s.beforeLeaving != nil {
			s.beforeLeaving(pod, node)
		}
		s.state.Unbind(pod)
		s.freed = append(s.freed, node)
	}
	w := pod.Workload
	s.members[w], s.gone[pod] = lists.Filter(s.replicasOf(w), func(p *snapshot.Pod) bool { return p != pod }), true
	s.touched[keyOf(w.Reference)] = true
	s.events++
}

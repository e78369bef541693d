package remediation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/apply"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// claim is room on a node that a step keeps for one pod.
type claim struct {
	step *LiveStep
	// pod is nil until it has been created.
	pod *corev1.Pod
	// onlyHold is set where a placeholder keeps the room. The node is then only held, so that no other repair taints it.
	onlyHold bool
}

// keepRoom taints the nodes whose room the round keeps for a pod that is not bound yet, and frees all others.
func (r *run) keepRoom(ctx context.Context, steps []*LiveStep) (Wait, error) {
	claims, err := r.claims(ctx, steps)
	if err != nil {
		return Wait{}, err
	}
	var held corev1.NodeList
	if err := r.View.List(ctx, &held, client.MatchingLabels{marks.HeldBy: string(r.id)}, client.UnsafeDisableDeepCopy); err != nil {
		return Wait{}, err
	}
	for i := range held.Items {
		standsIn := marks.ReservedBy(&held.Items[i]) != r.id && slices.ContainsFunc(steps, (*LiveStep).awaitsBinding)
		if _, claimed := claims[held.Items[i].Name]; !claimed && !standsIn {
			if err := r.Pods().ReleaseNode(ctx, held.Items[i].Name, r.id); err != nil {
				return Wait{}, err
			}
		}
	}
	if len(claims) == 0 {
		return Wait{}, nil
	}
	var waiting Wait
	cluster := r.Snapshot().Snapshot
	for _, name := range slices.Sorted(maps.Keys(claims)) {
		c, node := claims[name], cluster.Node(name)
		if node == nil {
			continue
		}
		if c.pod != nil && !slices.Contains(c.pod.Spec.Tolerations, r.id.Toleration()) {
			if err := r.Pods().Tolerate(ctx, snapshot.PodRef(c.pod), r.id); err != nil {
				return Wait{}, err
			}
		}
		reserve := !c.onlyHold && c.harmless(cluster, node)
		if err := r.Pods().HoldNode(ctx, name, r.id, reserve); errors.Is(err, apply.ErrChanged) {
			return nodeIsHeld(name), nil
		} else if err != nil {
			return Wait{}, err
		}
		// What is checked next has to show every pod that got in before the taint.
		if reserve && marks.ReservedBy(node.Node) != r.id {
			waiting = Wait{Requeue: true}
		}
	}
	return waiting, nil
}

// awaitsBinding reports whether an evicted pod's successor has yet to take its placeholder's room.
// That node stays held when the placeholder has gone, or another repair could taint it first.
func (s *LiveStep) awaitsBinding() bool {
	if s.reservation() == nil || s.State != v1alpha1.StepEvicting {
		return false
	}
	successors := s.successors()
	return len(successors) == 0 || successors[0].Unscheduled()
}

// harmless reports whether the taint would cost no other pod its only place.
func (c claim) harmless(cluster *snapshot.Snapshot, node *snapshot.Node) bool {
	var pod *snapshot.Pod
	if c.pod != nil {
		pod = cluster.Pod(snapshot.PodRef(c.pod))
	} else if target := cluster.Pod(c.step.Target); target != nil {
		pod = target.Successor()
	}
	if pod == nil {
		return plan.Reservable(node, nil)
	}
	return plan.Reservable(node, pod.Workload) && !plan.Strands(cluster, node, pod)
}

func (r *run) claims(ctx context.Context, steps []*LiveStep) (map[string]claim, error) {
	claims := map[string]claim{}
	for _, s := range steps {
		node := s.ReservedNode
		if reservation := s.reservation(); node == "" && reservation != nil && s.State == v1alpha1.StepEvicting {
			placeholder, err := r.readPod(ctx, *reservation)
			if err != nil {
				return nil, err
			}
			if placeholder != nil {
				claims[placeholder.Spec.NodeName] = claim{step: s, onlyHold: true}
			}
		}
		if node != "" && s.Reason != v1alpha1.ReasonRolloutDeadlock && !s.Placement.SharesNode {
			if successors := s.successors(); len(successors) == 0 || s.targetRuns() && !s.target.Detached() {
				claims[node] = claim{step: s}
			} else if successors[0].Unscheduled() {
				claims[node] = claim{step: s, pod: successors[0].Pod}
			}
		}
		if s.MakesRoomFor == nil || s.State != v1alpha1.StepEvicting {
			continue
		}
		if s.Reason == v1alpha1.ReasonDaemonSetNoRoom {
			node = s.Node
		}
		pod, err := r.readPod(ctx, *s.MakesRoomFor)
		if err != nil {
			return nil, err
		}
		if node != "" && pod != nil && pod.Spec.NodeName == "" {
			claims[node] = claim{step: s, pod: pod}
		}
	}
	return claims, nil
}

// awaitDaemon waits, after a round that made room for a DaemonSet's pod, while that is unbound and its node has the room for it.
// If another DaemonSet has taken that room, the next round makes more.
func (r *run) awaitDaemon(ctx context.Context, s *LiveStep) (Wait, error) {
	if s.MakesRoomFor == nil || s != s.round[len(s.round)-1] {
		return Wait{}, nil
	}
	pod, err := r.readPod(ctx, *s.MakesRoomFor)
	if pod == nil || pod.Spec.NodeName != "" || s.nodeIsGoing() || s.target != nil {
		return Wait{}, err
	}
	var onNode corev1.PodList
	if err := r.Live.List(ctx, &onNode, client.MatchingFields{"spec.nodeName": s.Node}); err != nil {
		return Wait{}, err
	}
	node := snapshot.New(snapshot.Objects{Nodes: []*corev1.Node{s.node.Node}, Pods: append(lists.Pointers(onNode.Items), pod)}, snapshot.Capacity{})
	leaving := lists.Filter(node.Pods, (*snapshot.Pod).Terminating)
	if !fit.New(node).Without(leaving...).Check(node.Pod(*s.MakesRoomFor)).Passes(node.Nodes[0], fit.Room) {
		return Wait{}, nil
	}
	return Wait{What: fmt.Sprintf("%s to be bound to %s", pod.Name, s.Node)}, nil
}

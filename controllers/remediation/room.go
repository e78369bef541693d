package remediation

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/apply"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/plan"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// claim is room on a node that a step keeps for one pod.
type claim struct {
	step *scene
	// pod is nil until it has been created.
	pod *corev1.Pod
}

// keepRoom taints the nodes whose room the round keeps for a pod that is not bound yet, and frees all others.
func (r *run) keepRoom(ctx context.Context, scenes []*scene) (wait, error) {
	claims, err := r.claims(ctx, scenes)
	if err != nil {
		return wait{}, err
	}
	var held corev1.NodeList
	if err := r.Cached.List(ctx, &held, client.MatchingLabels{marks.HeldBy: string(r.id)}, client.UnsafeDisableDeepCopy); err != nil {
		return wait{}, err
	}
	for i := range held.Items {
		if _, claimed := claims[held.Items[i].Name]; !claimed {
			if err := r.writer.ReleaseNode(ctx, held.Items[i].Name, r.id); err != nil {
				return wait{}, err
			}
		}
	}
	if len(claims) == 0 {
		return wait{}, nil
	}
	var waiting wait
	cluster := r.View.Snapshot()
	for name, c := range claims {
		node := cluster.Node(name)
		if node == nil {
			continue
		}
		if c.pod != nil && !slices.Contains(c.pod.Spec.Tolerations, r.id.Toleration()) {
			if err := r.writer.Tolerate(ctx, snapshot.PodRef(c.pod), r.id); err != nil {
				return wait{}, err
			}
		}
		reserve := c.harmless(cluster, node)
		if err := r.writer.HoldNode(ctx, name, r.id, reserve); errors.Is(err, apply.ErrChanged) {
			return wait{what: "another repair to finish with node " + name, blameless: true}, nil
		} else if err != nil {
			return wait{}, err
		}
		// What is checked next has to show every pod that got in before the taint.
		if reserve && marks.ReservedBy(node.Node) != r.id {
			waiting = nextPass
		}
	}
	return waiting, nil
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

func (r *run) claims(ctx context.Context, scenes []*scene) (map[string]claim, error) {
	claims := map[string]claim{}
	for _, s := range scenes {
		node := s.ReservedNode
		if node != "" && s.Reason != v1alpha1.ReasonRolloutDeadlock {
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

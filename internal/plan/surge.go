package plan

import (
	"cmp"
	"fmt"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/rules"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/surge"
)

// Surge plans the move of the first that has a place, of some pods of one workload that someone else wants off their nodes.
func Surge(c *diagnose.Cluster, pods []*snapshot.Pod) *Plan {
	// It has no subject, since a surge consents to no adjustment.
	p := newPlanner(c, nil)
	for _, pod := range pods {
		if why := cmp.Or(surge.Obstacle(c.Now, pod), p.refusal(pod), NotNow(pod.Workload)); why != "" {
			p.obstruct(why)
			continue
		}
		want, _ := marks.WantOf(pod)
		r, obstacles := p.anyPlace(pod, want.Cause)
		if r == nil {
			p.obstruct(obstacles...)
			continue
		}
		r.placement.SharesNode = r.placement.MayLaunch && !MayPreempt(c, pod)
		step := r.steps(v1alpha1.ReasonDrainBlocked)[0]
		step.Description += ", since " + map[marks.Cause]string{
			marks.Drain: "its node is being drained", marks.Eviction: "its eviction was asked for", marks.Drift: "its node has drifted",
		}[want.Cause]
		p.add(step)
		break
	}
	return &p.plan
}

// NotNow says why a replacement could not be told from a workload's other new pods, or is empty. Unlike a repair, a surge needs no other replica to be up.
func NotNow(w *snapshot.Workload) string {
	if w.RollingOut() || w.Moving() || len(w.Replicas()) != w.Desired() {
		return fmt.Sprintf("%s is not moved while %s", w, w.Unsettled())
	}
	return ""
}

// anyPlace gives up one wish after another: a node that stays, and then the spread that an annotation asks for. The pod's own required rules always hold.
func (p *Planner) anyPlace(pod *snapshot.Pod, cause marks.Cause) (r *relocation, obstacles []string) {
	aims := []aim{{lasting: true}}
	if len(p.Snapshot.Pools) > 0 {
		aims = append(aims, aim{lasting: true, launch: true})
	}
	// For a drift, another drifted node would only send the pod back.
	if len(p.Snapshot.Retiring) > 0 && cause != marks.Drift {
		aims = append(aims, aim{})
	}
	for _, measured := range [][]*rules.Compliance{rules.Measure(p.state, pod.Workload, p.PolicyOf(pod.Workload)), nil} {
		obstacles = nil
		for _, a := range aims {
			clear(p.homeless)
			r, why := p.relocate(p.state, p.state, pod, measured, a)
			if r != nil {
				return r, nil
			}
			obstacles = append(obstacles, why)
		}
	}
	return nil, obstacles
}

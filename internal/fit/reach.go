package fit

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// reachRules depend on nothing but a pod's selectors and tolerations.
const reachRules = Cordon | Taint | NodeAffinity

// Reach is the snapshot's nodes that a pod could use if they were empty, leaving
// its volumes aside. Most pods share one, so it is worked out once for all of them.
type Reach struct {
	nodes   []*snapshot.Node
	domains memo[topology.Key, map[string][]*snapshot.Node]
}

// Reach gives the pod's reach.
func (c *Check) Reach() *Reach {
	if c.reach != nil {
		return c.reach
	}
	spec := &c.Pod.Spec
	signature, _ := json.Marshal(struct { // these types always encode
		Selector    map[string]string
		Terms       []corev1.NodeSelectorTerm
		Tolerations []corev1.Toleration
	}{spec.NodeSelector, snapshot.RequiredNodeTerms(spec), spec.Tolerations})
	c.reach = c.state.index.reaches.get(string(signature), func() *Reach {
		return &Reach{nodes: lists.Filter(c.Passing(c.state.Snapshot.Nodes, reachRules), Usable)}
	})
	return c.reach
}

// Usable reports whether it makes sense to send any pod to the node, whatever the pod tolerates.
func Usable(node *snapshot.Node) bool { return node.Ready() && !node.Draining() }

// Domains groups the reachable nodes by a key. The caller must not change the result.
func (r *Reach) Domains(key topology.Key) map[string][]*snapshot.Node {
	return r.domains.get(key, func() map[string][]*snapshot.Node {
		domains := map[string][]*snapshot.Node{}
		for _, node := range r.nodes {
			if value, ok := key.Value(node.Labels); ok {
				domains[value] = append(domains[value], node)
			}
		}
		return domains
	})
}

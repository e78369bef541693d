package fit

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// Offers lists the nodes that autoscalers could launch, each with the DaemonSet
// pods that it would get. They differ in every label that the pod's rules or
// the given keys read. Whether the pod fits them, or a limit allows them, is still open.
// Other checks may be given the same nodes, so the caller must not change them.
func (c *Check) Offers(keys ...topology.Key) []*snapshot.Node {
	if len(c.state.Snapshot.Pools) == 0 {
		return nil
	}
	var nodes []*snapshot.Node
	question := c.question(keys)
	for _, pool := range c.state.Snapshot.Pools {
		nodes = append(nodes, c.state.index.offers.get(offersKey{pool, question}, func() []*snapshot.Node { return c.OffersOf(pool, keys...) })...)
	}
	return nodes
}

// question is equal for pods that every pool gives the same offers.
func (c *Check) question(keys []topology.Key) string {
	spec := &c.Pod.Spec
	signature, _ := json.Marshal(struct { // these types always encode
		Labels   map[string][]string
		Requests corev1.ResourceList
		Selector map[string]string
		Terms    []corev1.NodeSelectorTerm
		Pins     []VolumePin
		Blocked  string
		Added    int
	}{c.labelsThatMatter(keys), c.Pod.Requests.List(), spec.NodeSelector, snapshot.RequiredNodeTerms(spec), c.volumes.pins, c.volumes.blocked, len(c.state.Added())})
	return string(signature)
}

// OffersOf is Offers for one pool, which need not exist.
func (c *Check) OffersOf(pool *snapshot.Pool, keys ...topology.Key) []*snapshot.Node {
	daemons := c.state.daemonChecks()
	request := snapshot.NodeRequest{Labels: c.labelsThatMatter(keys), Requests: c.Pod.Requests, Serial: len(c.state.Added()) + 1}
	request.AvoidedTypes, request.DaemonLabels = c.avoidedTypes(), selectedLabels(daemons)
	request.Daemons = func(labels map[string]string) snapshot.Resources {
		return c.state.nodeFor(pool, &snapshot.Offer{Labels: labels}, request.Serial, daemons).Daemons
	}
	request.Admits = func(labels map[string]string) bool {
		return c.Passes(c.state.nodeFor(pool, &snapshot.Offer{Labels: labels}, request.Serial, nil), NodeAffinity|Volume)
	}
	offers := pool.Catalogue.Offers(request)
	nodes := make([]*snapshot.Node, len(offers))
	for i := range offers {
		nodes[i] = c.state.nodeFor(pool, &offers[i], request.Serial, daemons)
	}
	return nodes
}

// Coming lists the nodes that have been asked for and have not joined.
func (s *State) Coming() []*snapshot.Node {
	var nodes []*snapshot.Node
	daemons := s.daemonChecks()
	for _, pool := range slices.Concat(s.Snapshot.Pools, s.Snapshot.Static) {
		for i := range pool.Coming {
			node := s.nodeFor(pool, &pool.Coming[i], -len(nodes)-1, daemons)
			node.Name = "a node that " + pool.Ref.String() + " is launching"
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// IsComing reports whether a node is one of Coming.
func IsComing(node *snapshot.Node) bool {
	if node.Offer == nil {
		return false
	}
	for i := range node.Pool.Coming {
		if node.Offer == &node.Pool.Coming[i] {
			return true
		}
	}
	return false
}

func (s *State) nodeFor(pool *snapshot.Pool, offer *snapshot.Offer, serial int, daemons []*Check) *snapshot.Node {
	labels := maps.Clone(offer.Labels)
	labels[corev1.LabelHostname] = "new-node-" + strconv.Itoa(serial)
	name := "a new node of " + pool.Ref.String()
	if offer.Certainty != snapshot.Assumed {
		name = fmt.Sprintf("a new %s of %s", labels[corev1.LabelInstanceTypeStable], pool.Ref)
	}
	node := &snapshot.Node{
		Node:        &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}, Spec: corev1.NodeSpec{Taints: pool.Taints}},
		Allocatable: offer.Allocatable,
		Pool:        pool,
		Offer:       offer,
	}
	for _, daemon := range daemons {
		if daemon.Passes(node, Taint|NodeAffinity) {
			pod := *daemon.Pod
			node.Add(&pod)
		}
	}
	return node
}

func (s *State) daemonChecks() []*Check {
	return lists.Map(s.Snapshot.Daemons, func(w *snapshot.Workload) *Check { return s.Check(s.DaemonPod(w)) })
}

// DaemonPod gives the pod that a DaemonSet would create, not yet pinned to a node. The caller must not change it.
// It is as large as the template with its namespace's defaults, or as the newest pod, which has all that admission adds.
func (s *State) DaemonPod(w *snapshot.Workload) *snapshot.Pod {
	return s.index.daemons.get(w, func() *snapshot.Pod {
		object := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: w.Name, Labels: w.Template.Labels}, Spec: w.Template.Spec}
		s.Snapshot.AddDefaultResources(w.Namespace, &object.Spec)
		pod := snapshot.NewPod(object, w)
		if len(w.Pods) > 0 {
			newest := slices.MaxFunc(w.Pods, func(a, b *snapshot.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
			pod.Requests = pod.Requests.Plus(newest.Requests.Beyond(pod.Requests))
		}
		return pod
	})
}

// Launchable lists the offers that the pod fits and that an autoscaler would launch for it now.
func (c *Check) Launchable(keys ...topology.Key) []*snapshot.Node {
	return lists.Filter(c.Passing(c.Offers(keys...), Every), func(node *snapshot.Node) bool {
		return c.state.MayLaunch(node) && c.BlockedByKarpenter(node) == nil && !c.IgnoredBy(node.Pool)
	})
}

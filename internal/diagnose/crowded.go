package diagnose

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/internal/words"
)

// crowded is the cause where the pod's peers, by anti-affinity or a host port, have taken every domain.
func (b *blocked) crowded() *Problem {
	w := b.check.Pod.Workload
	nodes := lists.Filter(b.eligible, b.largeEnough)
	var blocker fit.Obstacle
	shared := false
	for _, node := range nodes {
		o, found := b.check.First(node, fit.AntiAffinity|fit.Repelled|fit.HostPort, b.isPeer)
		if !found {
			return nil
		}
		shared = shared || o.Pod.Workload != w
		// Of rules by node and by zone, the zone's is the one that another node would not satisfy.
		if blocker.Pod == nil || keyOf(&blocker) == topology.Node {
			blocker = o
		}
	}
	if blocker.Pod == nil {
		return nil
	}
	key, rule := keyOf(&blocker), "its anti-affinity"
	if blocker.Rule == fit.HostPort {
		rule = "host port " + blocker.Detail
	}
	usable, column := map[string]bool{}, b.state.Column(key)
	for _, node := range nodes {
		if domain, ok := column.Value(node); ok && !usable[domain] {
			usable[domain] = true
		}
	}
	p := problem(v1alpha1.ReasonNotEnoughDomains, "%s allows one replica per %s, so %s need %s, and %s",
		rule, key.Noun(), words.Count(w.Desired(), "replica"), domains(w.Desired(), key), onlySoMany(len(usable)))
	if shared || w.Desired() <= len(usable) {
		p.Message = rule + " allows one pod per " + key.Noun() + ", and every " + key.Noun() + " that exists or may be launched has one"
	}
	p.Key, p.Distribution = key, b.picture(b.state, b.check, key, b.offers)
	return p.because(b.tally()...)
}

// isPeer reports whether the pod in the way is a sibling, or one of a set that the pod's own term makes it part of.
// One that is stuck terminating is not: the domain is there, once it has gone.
func (b *blocked) isPeer(o fit.Obstacle) bool {
	pod := b.check.Pod
	return !o.Pod.Terminating() && (o.Pod.Workload == pod.Workload ||
		o.Rule == fit.AntiAffinity && slices.ContainsFunc(snapshot.RequiredAntiAffinity(&pod.Spec), func(term corev1.PodAffinityTerm) bool {
			return b.state.TermMatches(&term, pod, pod) && b.state.TermMatches(&term, pod, o.Pod)
		}))
}

func keyOf(o *fit.Obstacle) topology.Key {
	if o.Rule == fit.HostPort {
		return topology.Node
	}
	return o.Key
}

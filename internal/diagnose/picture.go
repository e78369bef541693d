package diagnose

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// emptyShown bounds the domains without replicas in a picture, of each of the usable and the unusable kind.
const emptyShown = 4

// picture shows a workload's replicas per domain, beside some of the domains that have none.
func (c *Cluster) picture(state *fit.State, check *fit.Check, key topology.Key, offers []*snapshot.Node) *finding.Distribution {
	name := func(node *snapshot.Node) (string, bool) {
		if key == topology.Node {
			return node.Name, node.Offer == nil
		}
		return key.Value(node.Labels)
	}
	domains := map[string]finding.Domain{}
	for _, pod := range state.Replicas(check.Pod.Workload) {
		if domain, ok := name(state.NodeOf(pod)); ok && pod.Node != nil {
			domains[domain] = finding.Domain{Name: domain, Replicas: domains[domain].Replicas + 1}
		}
	}
	reachable, launchable := check.Reach().Domains(key), map[string]bool{}
	for _, offer := range check.Passing(offers, fit.Fixed) {
		domain, _ := name(offer)
		launchable[domain] = true
	}
	var usable, unusable int
	nodes := c.Snapshot.Nodes
	if key != topology.Node {
		nodes = state.Column(key).Firsts
	}
	for _, node := range slices.Concat(nodes, offers) {
		domain, ok := name(node)
		if _, shown := domains[domain]; !ok || shown || snapshot.IsUnknown(domain) {
			continue
		}
		value, _ := key.Value(node.Labels)
		if reachable[value] != nil || launchable[domain] {
			if usable++; usable <= emptyShown {
				domains[domain] = finding.Domain{Name: domain}
			}
		} else if note := unusableBecause(check, node, key); note != "" {
			if unusable++; unusable <= emptyShown {
				domains[domain] = finding.Domain{Name: domain, Note: note}
			}
		}
		if usable >= emptyShown && unusable >= emptyShown {
			break
		}
	}
	picture := &finding.Distribution{Key: key.Name(), Domains: slices.AppendSeq([]finding.Domain{}, maps.Values(domains))}
	slices.SortFunc(picture.Domains, func(a, b finding.Domain) int { return cmp.Or(b.Replicas-a.Replicas, cmp.Compare(a.Name, b.Name)) })
	return picture
}

// unusableBecause is empty for a node that is of no interest: one of the many that the pod does not select.
func unusableBecause(check *fit.Check, node *snapshot.Node, key topology.Key) string {
	switch {
	case node.Offer != nil:
		return "offered only by " + node.Pool.Ref.String()
	case !check.Passes(node, fit.NodeAffinity) && key == topology.Node && !countedAnyway(check, node):
		return ""
	case !node.Ready():
		return "not Ready"
	}
	if obstacles := check.Obstacles(node, fit.Cordon|fit.Taint|fit.NodeAffinity); len(obstacles) > 0 {
		return obstacles[0].Summary()
	}
	return "being drained"
}

func countedAnyway(check *fit.Check, node *snapshot.Node) bool {
	return slices.ContainsFunc(check.Pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return check.CountsNode(&c, node)
	})
}

// nodeNames turns hostname labels into node names, which is what kubectl shows.
func (c *Cluster) nodeNames(hostnames []string) []string {
	names := slices.Clone(hostnames)
	for _, node := range c.Snapshot.Nodes {
		if i := slices.Index(hostnames, node.Labels[corev1.LabelHostname]); i >= 0 {
			names[i] = node.Name
		}
	}
	return names
}

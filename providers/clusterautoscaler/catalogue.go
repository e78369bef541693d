package clusterautoscaler

import (
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/providers/instancetype"
)

// catalogue holds one offer for each kind of node seen in a group. cluster-autoscaler takes just one of them for all.
type catalogue []snapshot.Offer

// distinguishing are the keys in which a group's nodes should not differ.
var distinguishing = []topology.Key{topology.Zone, topology.InstanceType, topology.CapacityType}

func newCatalogue(nodes []*corev1.Node) catalogue {
	var c catalogue
	for _, node := range nodes {
		if !slices.ContainsFunc(c, func(offer snapshot.Offer) bool { return len(differences(offer.Labels, node.Labels)) == 0 }) {
			c = append(c, snapshot.Offer{
				Labels:      node.Labels,
				Capacity:    snapshot.ResourcesOf(node.Status.Capacity),
				Allocatable: snapshot.ResourcesOf(node.Status.Allocatable),
			})
		}
	}
	return c
}

func differences(a, b map[string]string) []topology.Key {
	return lists.Without(distinguishing, func(key topology.Key) bool {
		inA, _ := key.Value(a)
		inB, _ := key.Value(b)
		return inA == inB
	})
}

func (c catalogue) mixed() []string {
	names := map[string]bool{}
	for _, offer := range c {
		for _, key := range differences(c[0].Labels, offer.Labels) {
			names[key.Noun()] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// Offers implements snapshot.Catalogue. Only the cloud knows what a group without nodes
// launches, so it is assumed to be what the pod asks for, until cluster-autoscaler says otherwise.
func (c catalogue) Offers(request snapshot.NodeRequest) []snapshot.Offer {
	if len(c) > 0 {
		return c
	}
	labels := map[string]string{corev1.LabelOSStable: "linux", corev1.LabelInstanceTypeStable: snapshot.Unknown + strconv.Itoa(request.Serial) + ".type"}
	for key, named := range request.Labels {
		if len(named) > 0 {
			labels[key] = named[0]
		} else if labels[key] == "" {
			labels[key] = snapshot.Unknown + "value"
		}
	}
	assumed := instancetype.Assume(request.Requests, instancetype.MostCPUs, instancetype.MostMemory)
	allocatable := instancetype.WithEnoughDisk(assumed.Roomiest(), request.Requests)
	return []snapshot.Offer{{Labels: labels, Capacity: assumed.Capacity(), Allocatable: allocatable, Certainty: snapshot.Assumed}}
}

// Domains implements snapshot.Catalogue. cluster-autoscaler counts as the scheduler does.
func (catalogue) Domains(string) (values []string, more bool) { return nil, false }

package clusterautoscaler

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/providers/instancetype"
)

// priceLabel is a convention of eks-node-viewer's, and all that tells a price without cloud credentials.
const priceLabel = "eks-node-viewer/instance-price"

// Annotate adds to what the autoscalers' providers know. The view may be nil.
func Annotate(capacity *snapshot.Capacity, view *cloud.View, nodes []*corev1.Node) {
	capacity.Prices, capacity.PricedOnDemand = map[string]float64{}, map[string]bool{}
	// A NodePool may launch a type in any of its zones, so the dearest has to be within the cap.
	note := func(name string, price float64) { capacity.Prices[name] = max(capacity.Prices[name], price) }
	for _, node := range nodes {
		if price, err := strconv.ParseFloat(node.Labels[priceLabel], 64); err == nil && price > 0 {
			name := node.Labels[corev1.LabelInstanceTypeStable]
			note(name, price)
			capacity.PricedOnDemand[name] = capacity.PricedOnDemand[name] || !topology.IsSpot(node.Labels)
		}
	}
	if view == nil {
		return
	}
	for _, t := range view.InstanceTypes {
		note(t.Name, 0)
		for _, offering := range t.Spot {
			note(t.Name, offering.Price)
		}
	}
	capacity.Added += len(view.Groups)
	capacity.Catalogued = len(view.InstanceTypes) > 0
	for _, group := range view.Groups {
		if pool := PoolOf(capacity.Pools, group); pool != nil {
			describeOwned(pool, group, view)
		}
	}
	for _, source := range slices.Sorted(maps.Keys(view.Templates)) {
		capacity.Clonable = append(capacity.Clonable, &snapshot.Pool{
			Ref:        v1alpha1.Reference{Kind: Kind, Name: source},
			Autoscaler: snapshot.ClusterAutoscaler,
			Catalogue:  clones{view: view, source: source},
			Taints:     view.Templates[source].Taints,
		})
	}
	for _, source := range slices.Sorted(maps.Keys(view.Refusals)) {
		capacity.Clonable = append(capacity.Clonable, &snapshot.Pool{
			Ref: v1alpha1.Reference{Kind: Kind, Name: source}, Unavailable: view.Refusals[source],
		})
	}
}

// PoolOf gives an owned group as cluster-autoscaler reports it, or nil until it has noticed the group.
func PoolOf(pools []*snapshot.Pool, group cloud.Group) *snapshot.Pool {
	return lists.Find(pools, func(pool *snapshot.Pool) bool {
		return pool.Autoscaler == snapshot.ClusterAutoscaler && group.AutoscalerName != "" && strings.HasPrefix(pool.Ref.Name, group.AutoscalerName)
	})
}

// describeOwned replaces guesses about an owned group with what the cloud says of it.
func describeOwned(pool *snapshot.Pool, group cloud.Group, view *cloud.View) {
	if template, known := view.Templates[group.Source]; known && len(pool.Nodes) == 0 {
		pool.Catalogue, pool.Taints = clones{view: view, source: group.Source, only: &group.Pool}, template.Taints
	}
	switch {
	case group.Failure != nil:
		pool.Unavailable, pool.OutOfQuota = group.Failure.Message, group.Failure.Cause == cloud.Quota
	case group.State != cloud.Ready:
		pool.Unavailable = "the group is " + strings.ToLower(string(group.State))
	}
}

// clones offers the spot pools that a source has no clone for, or only the one pool of a clone.
type clones struct {
	view   *cloud.View
	source string
	only   *cloud.Pool
}

// Offers implements snapshot.Catalogue.
func (c clones) Offers(request snapshot.NodeRequest) []snapshot.Offer {
	template := c.view.Templates[c.source]
	var offers []snapshot.Offer
	for _, t := range c.view.InstanceTypes {
		if c.only == nil && !slices.Contains(template.InstanceTypes, t.Name) {
			continue
		}
		for _, offering := range t.Spot {
			pool := cloud.Pool{Source: c.source, InstanceType: t.Name, Zone: offering.Zone}
			cloned := slices.ContainsFunc(c.view.Groups, func(g cloud.Group) bool { return g.Pool == pool })
			if c.only != nil && *c.only == pool || c.only == nil && !cloned && slices.Contains(template.Zones, offering.Zone) {
				offers = append(offers, offer(template, t, offering, request))
			}
		}
	}
	return offers
}

func offer(template cloud.Template, t cloud.InstanceType, offering cloud.Offering, request snapshot.NodeRequest) snapshot.Offer {
	labels := map[string]string{corev1.LabelOSStable: "linux"}
	maps.Copy(labels, template.Labels)
	labels[corev1.LabelInstanceTypeStable], labels[corev1.LabelTopologyZone], labels[corev1.LabelArchStable] = t.Name, offering.Zone, t.Architecture
	for key := range request.Labels {
		if topology.IsZoneAlias(key) {
			labels[key] = offering.Zone
		}
	}
	machine := instancetype.Sold(&t)
	allocatable := machine.Roomiest()
	if instancetype.EC2().Get(t.Name) != nil {
		_, allocatable = instancetype.EKS{}.Size(machine)
	}
	allocatable.Pods = cmp.Or(template.Pods, t.Pods, machine.Capacity().Pods)
	return snapshot.Offer{
		Labels: labels, Capacity: snapshot.ResourcesOf(t.Capacity), Allocatable: instancetype.WithEnoughDisk(allocatable, request.Requests),
		Certainty: snapshot.Listed, Basis: "the cloud's list of types and the usual reserves", Price: offering.Price,
	}
}

// Domains implements snapshot.Catalogue.
func (clones) Domains(string) (values []string, more bool) { return nil, false }

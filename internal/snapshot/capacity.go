package snapshot

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
)

// Autoscaler names what launches a pool's nodes.
type Autoscaler string

// The autoscalers that Elbowroom knows.
const (
	Karpenter         Autoscaler = "Karpenter"
	ClusterAutoscaler Autoscaler = "cluster-autoscaler"
)

// Capacity is what providers know about nodes that do not exist yet.
type Capacity struct {
	Pools []*Pool
	// Static are the pools that keep a set number of nodes, whatever is Pending.
	Static []*Pool
	// Signals holds each autoscaler's latest word on a pod, by the pod's UID.
	Signals map[types.UID]Signal
	// Retiring names the nodes that their autoscaler wants to replace, as for an upgrade. Deleted has those of them that it has begun to drain.
	Retiring, Deleted map[string]bool
	// Deadlines says, by node, when its pods are stopped whatever holds them.
	Deadlines map[string]time.Time
	// Awaited holds, by node, the devices that it was launched for and does not show yet.
	Awaited map[string]Resources
	// Uninitialized names the nodes that Karpenter has yet to find usable. It counts on them meanwhile, and launches no others.
	Uninitialized map[string]bool
	// Prices holds the highest hourly price seen for each type that is on sale, which from a cloud is a spot price; zero where it is not known.
	Prices map[string]float64
	// PricedOnDemand names the types for which that covers an on-demand node.
	PricedOnDemand map[string]bool
	// Catalogued means that Prices has every type that is on sale.
	Catalogued bool
	// Clonable are the node groups that may be cloned. Their catalogues offer each spot pool that has no clone yet.
	Clonable []*Pool
	// Added counts the pools and groups that Elbowroom owns, working or not.
	Added int
	// Expires is when some of this stops being true by itself, or zero.
	Expires time.Time
}

// ExpireBy notes that something which is true now will not be after a time.
func (c *Capacity) ExpireBy(at time.Time) {
	if !at.IsZero() && (c.Expires.IsZero() || at.Before(c.Expires)) {
		c.Expires = at
	}
}

// Merge adds the pools and signals that another provider knows.
func (c Capacity) Merge(other Capacity) Capacity {
	signals := map[types.UID]Signal{}
	maps.Copy(signals, c.Signals)
	maps.Copy(signals, other.Signals)
	c.Pools, c.Signals = slices.Concat(c.Pools, other.Pools), signals
	c.ExpireBy(other.Expires)
	return c
}

// Pool is a Karpenter NodePool or a cluster-autoscaler node group.
type Pool struct {
	Ref        v1alpha1.Reference
	Autoscaler Autoscaler
	Catalogue  Catalogue
	// FamilyLabel is the label that names the instance family of its nodes, if there is one.
	FamilyLabel string
	// Drops, if set, reports whether its autoscaler pays no heed to a pod's preference.
	Drops func(preference []corev1.NodeSelectorRequirement) bool
	// Nodes are the names of its nodes.
	Nodes                 []string
	Taints, StartupTaints []corev1.Taint
	// Limits and Usage are in resources of whole nodes, and in ResourceNodes.
	Limits corev1.ResourceList
	Usage  Resources
	// Coming are nodes that have been asked for and have not joined.
	Coming []Offer
	// Requested counts nodes that have been asked for, where their shape may not be known yet.
	Requested int
	// LastLaunch is when the pool last asked for a node, where that is known.
	LastLaunch time.Time
	// LastShortage is when the cloud last had no capacity for one, where that is known.
	LastShortage time.Time
	// Unavailable says why the pool launches nothing at present.
	Unavailable string
	// Failing says how a recent launch failed. The autoscaler may yet succeed with another type.
	Failing string
	// Barren is its autoscaler's word that it finds no instance type for the pool, whose domains it still counts.
	Barren string
	// NotJoining says that the nodes which it launches do not join the cluster.
	NotJoining string
	// OutOfQuota is set where the cause of that is a cloud quota.
	OutOfQuota bool
	// Mixed names the ways in which a group's nodes differ although its autoscaler takes them as alike.
	Mixed []string
	// ManagedBy names the tool that would revert an edit of the pool.
	ManagedBy string
	// NotEdited says why nothing is added to the pool, in a clause that follows its name.
	NotEdited string
	// Source names the pool that a companion was made from.
	Source string
	// Replicas is the size of a static pool, and nil for any other.
	Replicas *int64
}

// Expect adds so many nodes to those that are coming, of a kind that the pool is known to launch.
func (p *Pool) Expect(nodes int) {
	offers := p.Catalogue.Offers(NodeRequest{})
	if nodes > 0 && len(offers) > 0 && p.Unavailable+p.Failing == "" {
		likeliest := slices.MinFunc(offers, func(a, b Offer) int { return cmp.Compare(a.Certainty, b.Certainty) })
		p.Coming = slices.Concat(p.Coming, slices.Repeat([]Offer{likeliest}, nodes))
	}
}

// ResourceNodes counts nodes in a pool's limits.
const ResourceNodes corev1.ResourceName = "nodes"

// Catalogue is the contract between the pure core and an autoscaler's provider.
type Catalogue interface {
	// Offers lists nodes that the pool could launch. It need not filter by the request,
	// and may leave out a node where another that it lists would do as well for the request.
	Offers(request NodeRequest) []Offer
	// Domains lists the values of a label that the autoscaler counts in a spread
	// on this pool's account, and whether it counts others that are not known.
	Domains(key string) (values []string, more bool)
}

// Widener is a Catalogue whose pool can be allowed more.
type Widener interface {
	Catalogue
	// Known lists the values of a label that the cloud is known to have, allowed or not.
	Known(key string) []string
	// Widen gives the catalogue that also allows a value, if there is a change that does so and drifts no node.
	Widen(key, value string) (Widener, bool)
	// Requirements is how the pool would be written.
	Requirements() []Requirement
	// OnDemandPrice gives what a type costs by the hour in the pool's own region, or zero where that is not known.
	OnDemandPrice(name string) float64
	// Companion gives the pool that Elbowroom would put beside this one, with some types.
	// It is false for a pool that is a companion itself.
	Companion(types ...string) (Widener, bool)
	// OwnersLimits are the pool's limits before Elbowroom raised any. It is false for a pool of Elbowroom's own.
	OwnersLimits() (corev1.ResourceList, bool)
}

// Requirement is one of a NodePool's requirements.
type Requirement struct {
	Key       string                      `json:"key"`
	Operator  corev1.NodeSelectorOperator `json:"operator"`
	Values    []string                    `json:"values,omitempty"`
	MinValues *int                        `json:"minValues,omitempty"`
}

// NodeRequest is what a pod cares about in a new node.
type NodeRequest struct {
	// Labels holds each label key that matters, with the values that the pod asks for by name.
	Labels map[string][]string
	// AvoidedTypes are the instance types that the pod rules out by name.
	AvoidedTypes []string
	// DaemonLabels are the keys that DaemonSets select by. Daemons, if set, gives what they take of a node with these labels.
	DaemonLabels []string
	Daemons      func(labels map[string]string) Resources
	// Admits, if set, reports whether the pod selects a node with these labels.
	Admits func(labels map[string]string) bool
	// Requests sizes an offer whose size is open.
	Requests Resources
	// Serial differs for each node that a simulation adds, and keeps unknown types apart.
	Serial int
}

// Certainty says how well an offer is known.
type Certainty int

const (
	// Seen offers have the size of a node that exists or is coming.
	Seen Certainty = iota
	// Listed offers are sized from what their cloud says or publishes of the type.
	Listed
	// Estimated offers are sized from the name of their type.
	Estimated
	// Assumed offers stand for whatever else a pool may launch.
	Assumed
)

// Unknown begins a label value that stands for one which the cloud has and Elbowroom has not seen.
const Unknown = "unknown-"

// IsUnknown reports whether a domain is such a stand-in.
func IsUnknown(value string) bool { return strings.Contains(value, Unknown) }

// Offer is a node that a pool could launch.
type Offer struct {
	Labels map[string]string
	// Capacity counts against the pool's limits.
	Capacity, Allocatable Resources
	Certainty             Certainty
	// Basis says where the size comes from, if it was not seen.
	Basis string
	// Withheld says why the autoscaler would not launch it for the pod, although the pool has it.
	Withheld string
	// Price is by the hour, and ListPrice is on demand in one region, which is good for comparing types. Each is zero where it is not known.
	Price, ListPrice float64
}

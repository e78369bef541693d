// Package cloud is the contract between the controller and a cloud: what is sold there, and the
// spot node groups that Elbowroom owns. It imports no SDK; the providers that implement it do.
package cloud

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Provider is one cluster's cloud. No method waits for a long operation, sets a group's
// size, or changes a group that Elbowroom does not own. Failures are of type *Error.
type Provider interface {
	// InstanceTypes lists what the cluster's region sells. It is cached, and cheap to call.
	InstanceTypes(ctx context.Context) ([]InstanceType, error)
	// Template describes the nodes that a clone of one of the user's groups would have.
	Template(ctx context.Context, source string) (Template, error)
	// Groups lists the groups that carry this cluster's owner tag.
	Groups(ctx context.Context) ([]Group, error)
	// Ensure starts to create a group at size zero, or takes its creation one step further. It is
	// called until the group is no longer Creating, and makes no second one however often that is.
	Ensure(ctx context.Context, pool Pool) (Group, error)
	// Delete starts to delete an owned group, after checking once more that it is owned and empty.
	Delete(ctx context.Context, name string) error
}

// InstanceType is a kind of machine.
type InstanceType struct {
	Name string
	// Architecture is amd64 or arm64.
	Architecture string
	// Capacity has cpu, memory and any accelerators, under the names that their device plugins use.
	Capacity corev1.ResourceList
	// Pods is how many a node takes with the cloud's default network, or zero where that does not depend on the type.
	Pods int64
	// Spot lists where it is sold as spot.
	Spot []Offering
}

// Offering is a type in one zone.
type Offering struct {
	// Zone is as in the node label topology.kubernetes.io/zone.
	Zone string
	// Price is in US dollars an hour, or zero where it is not known.
	Price float64
}

// Template is what a clone takes over from its source.
type Template struct {
	// Labels and Taints are those of a clone's nodes, with the ones that the cloud adds for spot.
	// They lack the type, the zone, the architecture and the name of the group.
	Labels map[string]string
	Taints []corev1.Taint
	// Zones are those that a clone can be put in.
	Zones []string
	// InstanceTypes are those that the source's image and settings can run on.
	InstanceTypes []string
	// Pods is how many a node takes, where the source fixes that; else zero.
	Pods int64
}

// Pool is a spot pool, and the group to clone for it. It determines the clone's name.
type Pool struct {
	Source, InstanceType, Zone string
}

// State is where a group stands.
type State string

// The states of a group.
const (
	Creating State = "Creating"
	Ready    State = "Ready"
	// Failed groups could not be created, and can only be deleted.
	Failed   State = "Failed"
	Deleting State = "Deleting"
)

// Group is a node group that Elbowroom owns.
type Group struct {
	Pool
	Name  string
	State State
	// AutoscalerName is what cluster-autoscaler's status calls the group: the whole name, or where
	// the cloud adds a suffix that its API does not tell, the beginning. It is empty until it is known.
	AutoscalerName string
	// Size is the larger of the nodes that it has and the nodes that it has been asked for.
	Size    int
	Created time.Time
	// Failure is why its creation failed, or why a launch did in the last few minutes.
	Failure *Error
}

// Cause says what can be done about an Error.
type Cause string

// The causes of an Error.
const (
	// NoCapacity is cured by another pool.
	NoCapacity Cause = "NoCapacity"
	// Quota, Permission and Unsupported are cured only by a person. The message names the quota, the missing action, or what cannot be cloned.
	Quota       Cause = "Quota"
	Permission  Cause = "Permission"
	Unsupported Cause = "Unsupported"
	// Transient is throttling, another operation under way, or a fault that may pass.
	Transient Cause = "Transient"
)

// Error is a classified failure.
type Error struct {
	Cause   Cause
	Message string
	// RetryAfter is set where the cloud has said how long to wait.
	RetryAfter time.Duration
}

func (e *Error) Error() string { return e.Message }

// View is what was last read from a Provider.
type View struct {
	InstanceTypes []InstanceType
	// Templates are by source. Their types have been cut down to those that the configuration allows.
	Templates map[string]Template
	Groups    []Group
	// Refusals says, by source, why it cannot be cloned.
	Refusals map[string]string
}

package policy

import "k8s.io/apimachinery/pkg/types"

// EditReverted follows the name of a pool that something has put back as it was.
const EditReverted = "whose last edit was reverted"

// Setbacks keep a repair from trying again what has just failed.
type Setbacks struct {
	// Resting are the additions that brought no node.
	Resting []Rest
	// Starved are the workloads for which an autoscaler brought no node, although one seemed to be on offer.
	Starved []types.UID
	// Denied are the workloads for which capacity could not be added.
	Denied []types.UID
	// Reverted names the NodePools whose edits were undone.
	Reverted []string
}

// Rest is a type that a NodePool did not launch, or that a clone of a node group did not in one zone.
type Rest struct {
	Pool, InstanceType, Zone string
}

// AllowsType reports whether an instance type may be added to a pool.
func (p Policy) AllowsType(name string) bool { return matchesAny(p.Capacity.InstanceTypes, name) }

// WithinRaise reports whether a limit is at most a percentage above the one that was set.
func WithinRaise(set, raised int64, percent int32) bool {
	return float64(raised) <= float64(set)*(100+float64(percent))/100
}

// Affords reports whether an hourly price is within the cap. One that is not known, which is zero, is not.
func (p Policy) Affords(price float64) bool {
	return p.Capacity.MaxHourlyPrice == 0 || price > 0 && price <= p.Capacity.MaxHourlyPrice
}
